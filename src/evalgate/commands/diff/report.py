"""A comparison and its rules, as a report: the cause, one estimate, then the evidence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from evalgate.base.values import pluralize, shorten
from evalgate.commands.diff.report_notes import (
    cannot_break,
    comparison_notes,
    explain_pattern,
    never_passing,
    unseen_drop,
)
from evalgate.commands.diff.sections import (
    MAX_LISTED,
    MAX_ROWS,
    case_table,
    rule_outcomes,
    rule_reasons,
    rule_sections,
    title_of,
    verdict_outcome,
)
from evalgate.commands.diff.slices import add_changes_by_slice
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.comparison import CaseChange, CaseLabel, Comparison, Reason
from evalgate.gate.explain import moved_cases
from evalgate.gate.pairing import PASS_RATE
from evalgate.gate.rules import evaluate_rules, worst
from evalgate.gate.stats.pattern import Pattern, pattern_of
from evalgate.gate.tally import REASON_WIDTH, Tally
from evalgate.report import figures
from evalgate.report.confusion import add_confusion_tables
from evalgate.report.model import Outcome, Report, Section
from evalgate.report.wording import adds_up, movement, percent
from evalgate.spec import Rule
from evalgate.trials.verdict import Verdict

_ORDER = {label: rank for rank, label in enumerate(get_args(CaseLabel))}
_UNTOUCHED = (
    "Every case asked the same as before, and scored the same on the recorded replies. A change "
    "at the provider would not show here."
)
_MEANINGS = {
    "worse": "could be luck",
    "better": "could be luck",
    "flaky": "both passed and failed",
}


def diff_report(
    baseline: Baseline,
    comparison: Comparison,
    rules: Sequence[Rule],
    gaps: Sequence[str] = (),
    *,
    untouched: bool = False,
) -> Report:
    """Judge a comparison by its own reasons and by the rules, and say why.

    `gaps` say why the new trials are incomplete; then there is no verdict either way. The
    commands to run next are left to `next_steps.py`, as they depend on how the diff was asked for.
    `untouched` says that replays stand for every case that was judged.
    """
    first, new = baseline.snapshot.first, comparison.pairing.new
    title = title_of(first.workflow, first.variant)
    results = evaluate_rules(rules, new, comparison) if new.trials and not gaps else []
    compared: Verdict = "inconclusive" if gaps else comparison.verdict
    verdict = worst([compared, *(result.verdict for result in results)])
    own = [Reason("incomplete", "the run is incomplete", gap) for gap in gaps]
    own = own or [*comparison.failures, *comparison.doubts]
    failing = [] if gaps else [*comparison.failures, *rule_reasons(results, "fail", new)]
    reasons = list(dict.fromkeys([*failing, *own, *rule_reasons(results, "inconclusive", new)]))
    cases = sorted(comparison.cases, key=lambda case: (_ORDER[case.label], case.id))
    counts = Counter(case.label for case in cases)
    summary = reasons[0].cause if gaps else headline(comparison, reasons)
    report = Report("diff", f"{title}: {summary}", verdict, first.workflow)
    pattern, never = _pattern(comparison, reasons), never_passing(comparison)

    said = [Section(text=reason.text) for reason in own if not _is_in_headline(reason, reasons)]
    if verdict == "pass":
        said.append(
            Section(text=_UNTOUCHED * bool(cases) if untouched else unseen_drop(comparison))
        )
        said += [Section(text=cannot_break(never))] * bool(never)
    rows = [*_score_rows(comparison), *_case_rows(cases, counts, verdict, new)]
    table = case_table(sorted(rows, key=lambda row: row[0] != "broke"), new)
    by_cases = verdict == "fail" and reasons[0].kind in ("tag", "protected", "pass_rate", "score")
    # What explains the headline comes right under it.
    metrics = list(_metric_rows(comparison)) if _has_results(comparison) else []
    evidence = [Section(rows=metrics), *rule_sections(results)]
    report.sections = [table, *evidence, *said] if by_cases else [*said, *evidence, table]
    report.sections.append(Section(text=explain_pattern(pattern) if pattern else ""))
    report.sections = [section for section in report.sections if section.rows or section.text]
    report.notes += comparison_notes(baseline, comparison)
    texts = [reason.text for reason in own]
    whole = summary if gaps else headline(comparison)
    report.outcomes = [
        verdict_outcome(title, "no regression", compared, " ".join([f"{whole}.", *texts])),
        *rule_outcomes(title, results),
        *(_outcome(title, case, compared) for case in cases[:MAX_LISTED]),
    ]
    report.read_snapshots = [baseline.lasting_reader()]
    report.data = {
        "variant": first.variant,
        "snapshot": baseline.snapshot.name,
        "reasons": texts,
        "reason_kinds": [reason.kind for reason in reasons],
        "trials_needed": _trials_needed(comparison) if verdict == "inconclusive" else 0,
        "pattern": pattern,
        "changes": comparison.changes,
        "max_drop": comparison.max_drop,
        "growth": comparison.growth,
        "slower": comparison.slower,
        "tracked": comparison.tracked,
        "rules": results,
        "overlap": comparison.overlap,
        "left_out": comparison.left_out,
        "errors": len(new.errors),
        "checks": {
            "rescored": sorted(baseline.rescored),
            **{k: comparison.pairing.check_names(k) for k in ("added", "removed", "edited")},
        },
        "labels": {k: counts[k] for k in _ORDER if counts[k] or k not in ("worse", "better")},
        "never_passed": never[:MAX_LISTED],
        "cases": cases[:MAX_LISTED],
    }
    add_changes_by_slice(report, title, comparison)
    add_confusion_tables(report, new)
    return report


def headline(comparison: Comparison, reasons: Sequence[Reason] | None = None) -> str:
    """Give the first reason's cause, or else what moved, and then the pass rate's change.

    The reasons are by default the comparison's own.
    """
    reasons = [*comparison.failures, *comparison.doubts] if reasons is None else reasons
    change, assessed = comparison.changes.get(PASS_RATE), comparison.assessed
    if reasons and reasons[0].kind == "no_key" and not assessed:
        return reasons[0].cause
    if not change or not assessed or not _has_results(comparison):
        return "; ".join([*(reason.cause for reason in reasons[:1]), "nothing could be compared"])
    cause = (
        reasons[0].cause if reasons else moved_cases([c.label for c in comparison.cases if c.old])
    )
    if slower := comparison.slower:
        cause += f"; {slower.new / slower.old:,.1f} times slower"
    text = f"{cause}; pass rate {movement(change.change, change.low, change.high)}"
    if unknown := int(assessed.new.unknown.sum()):
        text += f", if {pluralize(unknown, 'trial')} with no result failed"
    added = [case.new for case in comparison.cases if case.label == "added" and case.new]
    if failing := sum(not passed for passed, _ in added):
        text += f"; {failing:,} of {pluralize(len(added), 'new case')} did not pass"
    return text


def _has_results(comparison: Comparison) -> bool:
    """With errors alone, a rate would read as a fall to zero."""
    return bool(comparison.assessed and comparison.assessed.new.known.count.any())


def _is_in_headline(reason: Reason, reasons: Sequence[Reason]) -> bool:
    return reason.kind == "pass_rate" and reason is reasons[0]


def _trials_needed(comparison: Comparison) -> int:
    """Return a value for `--trials` that would probably settle an open question."""
    more = comparison.assessed.worst.repeats_needed if comparison.assessed else 0
    trials = [case.trials for case in comparison.pairing.new.cases if case.trials]
    return max(min(trials, default=0) + max(more, 1), 2 * min(trials, default=0), 4)


def _pattern(comparison: Comparison, reasons: Sequence[Reason]) -> Pattern | None:
    """Losses that gather in a tag are no reshuffle, whatever else won."""
    kinds = {reason.kind for reason in reasons}
    if "pass_rate" not in kinds or "tag" in kinds:
        return None
    return pattern_of(case.label for case in comparison.cases)


def _case_rows(
    cases: list[CaseChange], counts: Counter[CaseLabel], verdict: Verdict, new: Tally
) -> Iterator[list[str]]:
    for label in _ORDER:
        if label == "unchanged" or not counts[label]:
            continue
        named = [case for case in cases if case.label == label]
        if label == "flaky":  # name those that never failed before and, as leads, that fell far
            fallen = (
                case
                for case in named
                if case.old
                and (case.old[0] == case.old[1] or (_fall(case) >= 0.5 and verdict != "pass"))
            )
            named = sorted(fallen, key=_fall, reverse=True)
        shown = named[: MAX_ROWS if label == "broke" else MAX_ROWS // 2]
        for case in shown:
            if label in ("fixed", "better", "removed"):
                yield [label, case.id, _results(case), _MEANINGS.get(label, ""), ""]
            else:
                given = new.cases[new.rows[case.id]].input
                yield [label, case.id, _results(case), shorten(case.reason, REASON_WIDTH), given]
        if rest := counts[label] - len(shown):
            how_many = f"{rest:,} more" if shown else pluralize(rest, "case")
            yield [label, how_many, "", _MEANINGS.get(label, ""), ""]


def _score_rows(comparison: Comparison) -> Iterator[list[str]]:
    """Name the cases behind a score that fell, if none of them went from passing to failing."""
    pairing, changes = comparison.pairing, comparison.changes
    fallen = [n for n, c in changes.items() if n != PASS_RATE and c.decision == "fail"]
    if not fallen or any(case.label == "broke" for case in comparison.cases):
        return
    old, new = (side.known for side in pairing.scores(fallen[0].removesuffix(" score")))
    falls = (old.means - new.means) * (old.count > 0) * (new.count > 0)
    for i in (-falls).argsort(kind="stable")[: MAX_ROWS // 2].tolist():
        if falls[i] > 1e-9:
            case = pairing.new.cases[pairing.new_rows[i]]
            scores = f"{fallen[0]} {old.means[i]:.2f} -> {new.means[i]:.2f}"
            yield ["fell", case.id, "", scores, case.input]


def _fall(case: CaseChange) -> float:
    return case.old[0] / case.old[1] - case.new[0] / case.new[1] if case.old and case.new else 0.0


def _results(case: CaseChange) -> str:
    if case.label == "error":
        return ""
    return " -> ".join(f"{side[0]}/{side[1]}" for side in (case.old, case.new) if side)


def _metric_rows(comparison: Comparison) -> Iterator[list[str]]:
    """Show the metrics that moved."""
    for name, change in comparison.changes.items():
        # Where suspect cases ran more often, plain rates would seem to contradict the estimate.
        if name == PASS_RATE and adds_up(change.old, change.new, change.change):
            yield ["pass rate", f"{percent(change.old)} -> {percent(change.new)}", ""]
        elif name == PASS_RATE:
            yield ["pass rate", percent(change.old), "in the snapshot"]
        elif change.decision != "pass":
            moved = movement(change.change, change.low, change.high)
            yield [name, f"{change.old:.3f} -> {change.new:.3f}", moved]
    for name, grown in comparison.growth.items():
        if grown.old and not 0.9 < grown.new / grown.old < 1.1:
            form = "${:.5f}" if name == "cost" else "{:,.0f}"
            yield [name, f"{form.format(grown.old)} -> {form.format(grown.new)}", "for a trial"]
    if slower := comparison.slower:
        times = " -> ".join(map(figures.seconds, (slower.old, slower.new)))
        yield ["latency", times, "for a trial; only a rule fails on it"]


def _outcome(group: str, case: CaseChange, verdict: Verdict) -> Outcome:
    """A case turns a CI report red only where the gate itself is not green."""
    message = " ".join(filter(None, (case.label, _results(case), case.reason)))
    if case.label in ("unchanged", "fixed", "better", "flaky"):
        return Outcome(group, case.id, "passed", message)
    if verdict != "pass" and case.label in ("broke", "error"):
        return Outcome(group, case.id, "failed" if case.label == "broke" else "error", message)
    return Outcome(group, case.id, "skipped", message)
