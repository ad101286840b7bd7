"""The verdict and the report of a plain run."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import isclose
from typing import Any, get_args

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import pluralize
from evalgate.commands.diff.sections import (
    MAX_LISTED,
    MAX_ROWS,
    case_table,
    rule_outcomes,
    rule_reasons,
    rule_sections,
    title_of,
)
from evalgate.gate.metric_names import BUILT_IN, stem_of
from evalgate.gate.rules import RuleResult, evaluate_rules, worst
from evalgate.gate.slices import by_check, by_tag
from evalgate.gate.tally import RunLabel, Tally
from evalgate.report.confusion import add_confusion_tables
from evalgate.report.model import Outcome, Report, Section
from evalgate.report.slices import add_slices, count_labels
from evalgate.report.wording import percent
from evalgate.spec import Case, Rule, Workflow
from evalgate.spec.case import has_label
from evalgate.spec.rule import COMPARISON_METRICS
from evalgate.trials.record import OWN_CODE_KINDS
from evalgate.trials.verdict import Verdict

LABELS = get_args(RunLabel)
_MOST_ROWS = {"failed": MAX_ROWS, "mixed": MAX_ROWS // 2, "error": 3}  # errors share a cause
_AROUND_NAME = re.compile(r"^.*\.|-\d+$")  # of a check, as in STEP.NAME-2


def check_rules(rules: Sequence[Rule], workflow: Workflow, cases: Iterable[Case] = ()) -> None:
    """Refuse, before any call, a rule that these steps, checks and cases can give no value."""
    if not rules:
        return
    checks = [*workflow.checks, *(check for step in workflow.steps for check in step.checks)]
    tags: set[str] = set()
    splits: set[str | None] = set()
    for case in cases:
        checks += [*case.checks, *(check for turn in case.turns for check in turn.checks)]
        tags.update(case.tags)
        splits.add(case.split)
    steps = [step.id for step in workflow.steps]
    names = {*BUILT_IN, *COMPARISON_METRICS, *steps}
    names |= {name for check in checks for name in (check.name, check.type) if name}
    # Users' code may report any metric.
    has_code = any(step.kind in OWN_CODE_KINDS for step in workflow.steps) or any(
        check.type == "python" for check in checks
    )
    for rule in rules:
        for kind, name, known in (
            ("step", rule.step, steps),
            ("tag", splits and rule.tag, tags),
            ("split", splits and rule.split, splits),
        ):
            if isinstance(name, str) and not (
                name in known if kind == "step" else has_label(known, name)
            ):
                advice = suggest(name, filter(None, known))
                raise UsageError(
                    f'the rule names an unknown {kind}, "{name}". {advice}', rule.place
                )
        stems = {rule.metric, stem_of(rule.metric)}
        for stem in stems & names:
            if any(check.name == f"{stem}-2" for check in checks):
                raise UsageError(
                    f'a check is named "{stem}-2", which is how a second "{stem}" is numbered, so '
                    "the rule would count both. Rename one of them.",
                    rule.place,
                )
        if not has_code and not names & (stems | {_AROUND_NAME.sub("", s) for s in stems}):
            advice = suggest(rule.metric, names)
            raise UsageError(f'unknown metric "{rule.metric}". {advice}', rule.place)


def measure_report(
    tallies: Mapping[str, Tally], rules: Sequence[Rule], *, gate: bool, planned: int
) -> Report:
    """Report on one tally for each variant. `planned` counts the trials of all of them.

    With `gate`, rules give the verdict. Without rules any failed case fails, unless the tallies
    are of several models, which are only ranked.
    """
    unseen = max(0, planned - sum(tally.trials for tally in tallies.values()))
    absolute = [rule for rule in rules if not rule.needs_baseline]
    workflow = next((tally.workflow for tally in tallies.values() if tally.workflow), "")
    report = Report("run", "no trial ran", workflow=workflow)
    verdicts: list[Verdict] = []
    summaries, causes = [], []
    ranking = len(tallies) > 1 and all("@" in variant for variant in tallies)
    gate = gate and (bool(absolute) or not ranking)
    for variant, tally in tallies.items():
        results = evaluate_rules(absolute, tally, unseen=unseen) if gate else []
        if gate and (verdict := _quality(tally, results)):
            verdicts.append(verdict)
        if gate and verdict == "fail":
            broken = rule_reasons(results, "fail", tally)
            failed = pluralize(sum(1 for case in tally.cases if case.failed), "case")
            causes.append((variant, broken[0].cause if broken else f"{failed} failed"))
        if tally.errors or unseen or not tally.trials:
            verdicts.append("inconclusive")
        title = title_of(workflow, variant)
        heading = title if len(tallies) > 1 else ""
        report.sections += [*case_sections(tally, heading), *rule_sections(results, heading)]
        report.outcomes += case_outcomes(title, tally, decisive=gate and not results)
        report.outcomes += rule_outcomes(title, results)
        reasons = [
            *rule_reasons(results, "fail", tally),
            *rule_reasons(results, "inconclusive", tally),
        ]
        said = "; ".join([*(reason.cause for reason in reasons[:1]), describe(tally, unseen)])
        report.headline = f"{title}: {said}" if tally.trials else "no trial ran"
        slices = _add_slices(report, title, heading, tally)
        summaries.append({"variant": variant, **summarise(tally), "rules": results, **slices})
    report.verdict = worst(verdicts) if verdicts or not tallies else None
    report.data = {"variants": summaries, "unfinished": unseen}
    if len(tallies) > 1:
        from evalgate.commands.run.ranking import add_ranking  # numpy

        add_ranking(report, tallies, next((f"{why} in {name}" for name, why in causes), ""))
    elif summaries:
        report.data |= summaries[0]
    for variant, tally in tallies.items():
        add_confusion_tables(report, tally, variant * (len(tallies) > 1))
    if unseen:
        report.headline += f"; {pluralize(unseen, 'trial')} of {planned:,} did not run"
    if gate and len(absolute) < len(rules):
        report.notes.append("Rules that need a baseline are left to `evalgate test diff`.")
    return report


def _quality(tally: Tally, results: Sequence[RuleResult]) -> Verdict | None:
    if results:
        return worst(result.verdict for result in results)
    if any(case.failed for case in tally.cases):
        return "fail"
    return None if any(case.unchecked for case in tally.cases) else "pass"


def _add_slices(report: Report, title: str, heading: str, tally: Tally) -> dict[str, Any]:
    """Add the tables by tag and by check, and return the same for programs."""
    tags, checks = by_tag(tally), by_check(tally)
    rows = [
        [
            t.tag,
            f"{t.cases:,}",
            "" if t.pass_rate is None else percent(t.pass_rate),
            count_labels(t.labels, LABELS),
        ]
        for t in tags
    ]
    columns, several = ["tag", "cases", "pass rate", "results"], len(tally.cases) > 1
    add_slices(report, title, columns, rows, heading=heading, shown=several)
    rows = [
        [
            c.check,
            f"{c.cases:,}",
            f"{c.score:.3f}",
            "tracked only" if c.failed is None else pluralize(c.failed, "case"),
        ]
        for c in checks
    ]
    # One check that is met or not would only repeat the pass rate.
    telling = len(checks) > 1 or any(not isclose(c.score, tally.pass_rate()) for c in checks)
    columns = ["check", "cases", "score", "failed in"]
    add_slices(report, title, columns, rows, heading=heading, shown=several and telling)
    return {"by_tag": tags[:MAX_LISTED], "by_check": checks[:MAX_LISTED]}


def summarise(tally: Tally) -> dict[str, Any]:
    """Count the cases that ran. `labels` has the words that people see; `failed` includes mixed."""
    counts = Counter[str](case.label for case in tally.cases if case.trials)
    checked = counts and not counts["unchecked"]
    return {
        "cases": counts.total(),
        "trials": tally.trials,
        "passed": counts["passed"],
        "failed": counts["failed"] + counts["mixed"],
        "errors": counts["error"],
        "unchecked": counts["unchecked"],
        "pass_rate": tally.pass_rate() if checked else None,
        "labels": {label: counts[label] for label in LABELS},
    }


def describe(tally: Tally, unseen: int = 0) -> str:
    """Count the cases by label, and give the pass rate if every result is known."""
    found = summarise(tally)
    cases = pluralize(found["cases"], "case")
    if found["unchecked"] == found["cases"]:
        return f"{cases} ran, with no required check"
    text = f"{found['passed']:,} of {cases} passed"
    if found["trials"] > found["cases"]:
        text += " every time"
        text += f", {failed}" if (failed := count_labels(found["labels"], LABELS[:2])) else ""
    if tally.errors:
        return f"{text}; {pluralize(len(tally.errors), 'trial')} ended in an error"
    if found["unchecked"]:
        return f"{text}; {found['unchecked']:,} had no required check"
    return text if unseen else f"{text}, pass rate {percent(found['pass_rate'])}"


def case_sections(tally: Tally, title: str = "") -> list[Section]:
    """List the cases that failed or errored, the least successful first."""
    errors = tally.error_reasons()
    repeated = any(case.trials > 1 for case in tally.cases)
    rows = []
    for label, most in _MOST_ROWS.items():
        cases = [case for case in tally.cases if case.label == label]
        cases.sort(key=lambda case: (case.passed / case.trials, case.id))
        for case in cases[:most]:
            share = f"{case.passed}/{case.trials}" if repeated else ""
            reason = case.reason if case.failed else errors[case.id]
            rows.append([label, case.id, share, reason, case.input])
        if len(cases) > most:
            rows.append([label, f"{len(cases) - most:,} more", "", "", ""])
    return [case_table(rows, tally, title)] if rows else []


def case_outcomes(group: str, tally: Tally, *, decisive: bool = True) -> list[Outcome]:
    """One for each case, up to a limit. A failure that decides nothing shows as skipped."""
    errors = tally.error_reasons()
    ran = [case for case in tally.cases if case.trials]
    ran.sort(key=lambda case: (case.label == "passed", case.id))
    outcomes = []
    for case in ran[:MAX_LISTED]:
        outcome = Outcome(group, case.id, "passed", seconds=case.seconds)
        if case.failed:
            outcome.status, outcome.message = "failed" if decisive else "skipped", case.reason
        elif case.errors:
            outcome.status, outcome.message = "error", errors[case.id]
        elif case.unchecked:
            outcome.status, outcome.message = "skipped", "no required check looked at it"
        outcomes.append(outcome)
    return outcomes
