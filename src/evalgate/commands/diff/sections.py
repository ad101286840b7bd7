"""The parts that the reports of runs, diffs and gates share."""

import math
import shlex
from collections.abc import Sequence

from evalgate.gate.rules import RuleResult, worst
from evalgate.report.model import Outcome, Report, Section
from evalgate.spec import DEFAULT_VARIANT

MAX_ROWS = 10  # of one kind, for people
MAX_LISTED = 10_000  # for programs


def title_of(workflow: str, variant: str) -> str:
    return workflow if variant in (DEFAULT_VARIANT, "") else f"{workflow} ({variant})"


def command_for(verb: str, workflow: str, variant: str = DEFAULT_VARIANT) -> str:
    chosen = [] if variant == DEFAULT_VARIANT else ["--variant", variant]
    return f"evalgate {verb} {shlex.join([workflow, *chosen])}"


def rule_detail(result: RuleResult) -> str:
    value = "unknown" if result.value is None else _number(result.value)
    said = result.message if result.verdict == "fail" else ""
    return "; ".join(filter(None, (f"is {value}", result.gap, said)))


def rule_sections(results: Sequence[RuleResult], title: str = "") -> list[Section]:
    rows = [[result.verdict, result.rule, rule_detail(result)] for result in results]
    return [Section(title=f"Rules for {title}" if title else "Rules", rows=rows)] if rows else []


def rule_outcomes(group: str, results: Sequence[RuleResult]) -> list[Outcome]:
    return [verdict_outcome(group, r.rule, r.verdict, rule_detail(r)) for r in results]


def verdict_outcome(group: str, name: str, verdict: str, message: str) -> Outcome:
    if verdict == "pass":
        return Outcome(group, name, "passed", message)
    return Outcome(group, name, "failed" if verdict == "fail" else "error", message)


def _number(value: float) -> str:
    return f"{value:,.0f}" if math.fabs(value) >= 10_000 else f"{round(value, 12):.4g}"


def unsettled(kind: str, headline: str, reasons: Sequence[str], workflow: str = "") -> Report:
    """Report that there is too little to judge."""
    sections = [Section(text=reason) for reason in reasons]
    outcome = Outcome(workflow or kind, kind, "error", " ".join([f"{headline}.", *reasons]))
    data = {"reasons": list(reasons)}
    return Report(kind, headline, "inconclusive", workflow, sections, outcomes=[outcome], data=data)


def joined(reports: Sequence[Report]) -> Report:
    """Make one report of those on several workflows or variants. The worst verdict stands."""
    if len(reports) == 1:
        return reports[0]
    verdicts = [report.verdict for report in reports if report.verdict]
    verdict = worst(verdicts) if verdicts else None
    first = next(report for report in reports if report.verdict == verdict)
    workflows = {report.workflow for report in reports}
    whole = Report(
        first.kind, f"{first.headline}; {len(reports) - 1} more below", verdict, next=first.next
    )
    whole.workflow = first.workflow if len(workflows) == 1 else ""
    for report in reports:
        title = f"{(report.verdict or '').upper()}  {report.headline}".strip()
        whole.sections += [Section(text=title), *report.sections]
        whole.outcomes += report.outcomes
        whole.read_snapshots += report.read_snapshots
    whole.notes = list(dict.fromkeys(note for report in reports for note in report.notes))
    whole.data["results"] = [
        {"workflow": r.workflow, "verdict": r.verdict, "headline": r.headline, **r.data}
        for r in reports
    ]
    return whole
