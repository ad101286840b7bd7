"""A comparison and its rules, as a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from evalgate.base.values import pluralize, shorten
from evalgate.commands.diff.sections import (
    MAX_LISTED,
    MAX_ROWS,
    rule_outcomes,
    rule_sections,
    title_of,
    verdict_outcome,
)
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate import stats
from evalgate.gate.comparison import CaseChange, CaseLabel, Comparison, join_names
from evalgate.gate.pairing import PASS_RATE
from evalgate.gate.rules import evaluate_rules, worst
from evalgate.report.confusion import add_confusion_tables
from evalgate.report.model import Outcome, Report, Section
from evalgate.report.wording import percent
from evalgate.spec import Rule
from evalgate.trials.verdict import Verdict

_ORDER = {label: rank for rank, label in enumerate(get_args(CaseLabel))}
_CHECK_NOTES = {
    "added": "New checks, not compared",
    "dropped": "Tracked checks that were edited or removed, not compared",
}


def diff_report(
    baseline: Baseline, comparison: Comparison, rules: Sequence[Rule], gaps: Sequence[str] = ()
) -> Report:
    """`gaps` say why the new trials are incomplete; then there is no verdict either way."""
    first, new = baseline.snapshot.first, comparison.pairing.new
    title = title_of(first.workflow, first.variant)
    results = evaluate_rules(rules, new, comparison) if new.trials and not gaps else []
    compared: Verdict = "inconclusive" if gaps else comparison.verdict
    verdict = worst([compared, *(result.verdict for result in results)])
    reasons = list(gaps) or [*comparison.failures, *comparison.doubts]
    cases = sorted(comparison.cases, key=lambda case: case.id)
    cases.sort(key=lambda case: _ORDER[case.label])
    counts = Counter(case.label for case in cases)
    summary = "the run is incomplete" if gaps else headline(comparison)
    report = Report("diff", f"{title}: {summary}", verdict, first.workflow)
    report.sections = [
        Section(rows=list(_case_rows(cases, counts, verdict))),
        Section(rows=list(_metric_rows(comparison))),
        *rule_sections(results),
        *(Section(text=reason) for reason in reasons if not _is_in_headline(reason, comparison)),
    ]
    if verdict == "pass":
        report.sections.append(Section(text=_unseen(comparison)))
    report.sections = [section for section in report.sections if section.rows or section.text]
    report.notes += _notes(baseline, comparison)
    report.outcomes = [
        verdict_outcome(title, "no regression", compared, " ".join([f"{summary}.", *reasons])),
        *rule_outcomes(title, results),
        *(_outcome(title, case, compared) for case in cases[:MAX_LISTED]),
    ]
    report.read_snapshots = [baseline.snapshot.lasting_reader()]
    report.data = {
        "variant": first.variant,
        "snapshot": baseline.snapshot.name,
        "reasons": reasons,
        "changes": comparison.changes,
        "max_drop": comparison.max_drop,
        "growth": comparison.growth,
        "tracked": comparison.tracked,
        "rules": results,
        "overlap": comparison.overlap,
        "left_out": comparison.left_out,
        "errors": len(new.errors),
        "checks": {
            "rescored": sorted(baseline.rescored),
            **{k: comparison.pairing.check_names(k) for k in ("added", "removed", "edited")},
        },
        "labels": {label: counts[label] for label in _ORDER},
        "cases": cases[:MAX_LISTED],
    }
    add_confusion_tables(report, new)
    return report


def _is_in_headline(reason: str, comparison: Comparison) -> bool:
    """The gate's test is one-sided, so an interval that touches zero does not explain a failure."""
    return reason.startswith("The pass rate") and comparison.changes[PASS_RATE].high < -0.0005


def headline(comparison: Comparison) -> str:
    change = comparison.changes.get(PASS_RATE)
    if not change:
        return "nothing could be compared"
    # Suspect cases run more often, so the plain rates' difference is not the best estimate.
    plain = abs(change.new - change.old - change.change) < 0.0005
    movement = f"{'' if plain else 'est. '}{_movement(change)}"
    text = f"pass rate {percent(change.old)} -> {percent(change.new)}, {movement}"
    if comparison.assessed and (unknown := int(comparison.assessed.new.unknown.sum())):
        text += f", if {pluralize(unknown, 'trial')} with no result failed"
    return text


def _movement(change: stats.Change) -> str:
    size, low, high = (round(v * 100, 1) + 0.0 for v in (change.change, change.low, change.high))
    if size < 0:
        return f"down {-size} points (95%: {0.0 - high} to {0.0 - low})"
    return f"{f'up {size} points' if size else 'no change'} (95%: {low} to {high})"


def _unseen(comparison: Comparison) -> str:
    drop = comparison.changes[PASS_RATE].unseen_drop
    return f"A drop of up to {drop * 100:.1f} points could have gone unseen."


def _case_rows(
    cases: list[CaseChange], counts: Counter[CaseLabel], verdict: Verdict
) -> Iterator[list[str]]:
    # When the gate does not pass, the flaky cases that fell furthest are the first leads.
    fallen = [case for case in cases if case.label == "flaky" and _fall(case) >= 0.5]
    leads = sorted(fallen, key=_fall, reverse=True) if verdict != "pass" else []
    for label in _ORDER:
        if label == "unchanged" or not counts[label]:
            continue
        named = leads if label == "flaky" else [case for case in cases if case.label == label]
        shown = named[: MAX_ROWS if label == "broke" else MAX_ROWS // 2]
        for case in shown:
            reason = shorten(case.reason, 100) if label != "fixed" else ""
            yield [label, shorten(case.id, 40), _results(case), reason]
        if rest := counts[label] - len(shown):
            how_many = f"{rest:,} more" if shown else pluralize(rest, "case")
            yield [label, how_many, "", "within their usual noise" * (label == "flaky")]


def _fall(case: CaseChange) -> float:
    return case.old[0] / case.old[1] - case.new[0] / case.new[1] if case.old and case.new else 0.0


def _results(case: CaseChange) -> str:
    if case.label == "error":
        return ""
    return " -> ".join(f"{side[0]}/{side[1]}" for side in (case.old, case.new) if side)


def _metric_rows(comparison: Comparison) -> Iterator[list[str]]:
    """Show the other metrics that moved."""
    for name, change in comparison.changes.items():
        if name != PASS_RATE and (change.decision != "pass" or not change.low <= 0 <= change.high):
            yield [name, f"{change.old:.3f} -> {change.new:.3f}", _movement(change)]
    for name, (old, new) in comparison.tracked.items():
        if round(old, 2) != round(new, 2):
            yield [f"{name} score", f"{old:.3f} -> {new:.3f}", "tracked only"]
    for name, grown in comparison.growth.items():
        if grown.old and not 0.9 < grown.new / grown.old < 1.1:
            form = "${:.5f}" if name == "cost" else "{:,.0f}"
            yield [name, f"{form.format(grown.old)} -> {form.format(grown.new)}", "for a trial"]


def _notes(baseline: Baseline, comparison: Comparison) -> Iterator[str]:
    if unsure := sum(case.suspect and case.label == "broke" for case in comparison.cases):
        yield f"Of the cases that broke, {unsure:,} ran too few times to rule out a slip."
    if baseline.rescored:
        names = join_names(sorted(baseline.rescored))
        yield f"The snapshot's outputs were rescored with the edited checks: {names}."
    for which, text in _CHECK_NOTES.items():
        if checks := comparison.pairing.check_names(which):
            yield f"{text}: {join_names(checks)}."
    if comparison.left_out and comparison.assessed:
        total = comparison.left_out + sum(1 for case in comparison.cases if case.old)
        yield f"{comparison.left_out:,} of {pluralize(total, 'case')} were left out."
    if "tokens" in comparison.growth and "cost" not in comparison.growth:
        yield "Cost is unknown, so it was not compared."


def _outcome(group: str, case: CaseChange, verdict: Verdict) -> Outcome:
    """A case turns a CI report red only where the gate itself is not green."""
    message = " ".join(filter(None, (case.label, _results(case), case.reason)))
    if case.label in ("unchanged", "fixed", "flaky"):
        return Outcome(group, case.id, "passed", message)
    if verdict != "pass" and case.label in ("broke", "error"):
        return Outcome(group, case.id, "failed" if case.label == "broke" else "error", message)
    return Outcome(group, case.id, "skipped", message)
