"""The parts that the reports of runs, diffs and gates share."""

import math
import shlex
from collections.abc import Sequence

from evalgate.base.values import shorten
from evalgate.commands.analyze.next_commands import workflow_argument
from evalgate.gate.reason import Reason, ReasonKind
from evalgate.gate.rules import RuleResult, worst
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.rules import workflow_file
from evalgate.report.model import Outcome, Report, Section
from evalgate.report.wording import distinct_names
from evalgate.spec import DEFAULT_VARIANT
from evalgate.spec.rule import COMPARISON_METRICS
from evalgate.trials.verdict import Verdict

MAX_ROWS = 10  # of one kind, for people
MAX_LISTED = 10_000  # for programs
ID_WIDTH = 36
_CASE_COLUMNS = ["result", "case", "passed", "reason", "input"]


def title_of(workflow: str, variant: str) -> str:
    """Name a workflow, with its variant unless that is the default."""
    return workflow if variant in (DEFAULT_VARIANT, "") else f"{workflow} ({variant})"


def command_for(verb: str, workflow: str, variant: str = DEFAULT_VARIANT) -> str:
    """Return the command line that applies a verb to one variant."""
    chosen = [] if variant == DEFAULT_VARIANT else ["--variant", variant]
    return f"evalgate {verb} {shlex.join([workflow, *chosen])}"


def argument_for(project: Project, name: str) -> str:
    """Return how a command line names the workflow with this `name`, which a file need not have."""
    file = workflow_file(project, name)
    return workflow_argument(project, file) if file else name


def case_table(rows: list[list[str]], tally: Tally, title: str = "") -> Section:
    """Lay out rows of a label, an id, passes, a reason and an input, less any empty column."""
    ids = [row[1] for row in rows]
    for row, name in zip(rows, distinct_names(ids, ID_WIDTH), strict=True):
        row[1] = name
    kept = [index for index in range(len(_CASE_COLUMNS)) if any(row[index] for row in rows)]
    columns, *cells = ([row[index] for index in kept] for row in (_CASE_COLUMNS, *rows))
    table = Section(title, columns, cells, brief=len(set(columns) - {"input"}), case=ids)
    table.workflow, table.variant = tally.workflow, tally.variant
    return table


def rule_detail(result: RuleResult) -> str:
    """Say what a rule read, what is not known and, if it failed, its own message."""
    value = "unknown" if result.value is None else _number(result.value)
    said = result.message if result.verdict == "fail" else ""
    if result.within_noise:
        said = "within re-run noise" if result.verdict == "pass" else "could be noise"
    return "; ".join(filter(None, (f"is {value}", result.gap, said)))


def rule_reasons(results: Sequence[RuleResult], verdict: Verdict, tally: Tally) -> list[Reason]:
    """Return a reason for each rule that failed, or for each that is inconclusive."""
    reasons = []
    for result in (result for result in results if result.verdict == verdict):
        kind: ReasonKind = "errors" if tally.errors else "missing_value"
        cause = f'rule "{shorten(result.rule, 60)}" cannot be told ({result.gap or "noise"})'
        if verdict == "fail" and result.value is not None:
            kind, cause = (
                "rule",
                f'rule "{shorten(result.rule, 60)}" failed at {_number(result.value)}',
            )
        elif not tally.errors and (result.within_noise or result.metric in COMPARISON_METRICS):
            kind = "needs_repeats"
        reasons.append(Reason(kind, cause, f"{result.rule}: {rule_detail(result)}."))
    return reasons


def rule_sections(results: Sequence[RuleResult], title: str = "") -> list[Section]:
    """Return a table of the rules, those that do not hold first; none if there are no rules."""
    ordered = sorted(results, key=lambda r: ("fail", "inconclusive", "pass").index(r.verdict))
    rows = [[result.verdict, result.rule, rule_detail(result)] for result in ordered]
    heading, columns = f"Rules for {title}" if title else "Rules", ["result", "rule", "value"]
    return [Section(heading, columns, rows, brief=len(columns))] if rows else []


def rule_outcomes(group: str, results: Sequence[RuleResult]) -> list[Outcome]:
    """Return one outcome for each rule."""
    return [verdict_outcome(group, r.rule, r.verdict, rule_detail(r)) for r in results]


def verdict_outcome(group: str, name: str, verdict: str, message: str) -> Outcome:
    """Return a verdict as JUnit knows it, where inconclusive is an error."""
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
    whole = Report(first.kind, f"{first.headline}; {len(reports) - 1} more below", verdict)
    for step in first.next_steps:
        whole.suggest(step.command, step.when)
    whole.workflow = first.workflow if len(workflows) == 1 else ""
    for report in reports:
        title = f"{(report.verdict or '').upper()}  {report.headline}".strip()
        whole.sections += [Section(text=title), *report.sections]
        whole.outcomes += report.outcomes
        whole.properties += report.properties
        whole.read_snapshots += report.read_snapshots
    whole.notes = list(dict.fromkeys(note for report in reports for note in report.notes))
    whole.data["results"] = [
        {"workflow": r.workflow, "verdict": r.verdict, "headline": r.headline, **r.data}
        for r in reports
    ]
    return whole
