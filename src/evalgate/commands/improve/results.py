"""What happened to each split and each case, for programs and for people."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from msgspec import Struct

from evalgate.base.values import shorten
from evalgate.commands.improve.acceptance import HeldOutTrials, SplitPassRates, has_broken
from evalgate.commands.improve.splits import HELD_OUT
from evalgate.report.model import Section
from evalgate.report.wording import percent
from evalgate.trials import Trial

_ORDER = ("broke", "worse", "error", "flaky", "failing", "better", "fixed", "passing")
_ROWS_A_CHANGE = 4


class CaseRuns(Struct):
    """One case's results under one set of prompts."""

    passed: int
    trials: int
    scores: dict[str, float]  # each check's mean


class CaseComparison(Struct):
    """One case under the prompts in use and under the candidate."""

    id: str
    split: str
    change: str  # one of _ORDER
    baseline: CaseRuns
    candidate: CaseRuns
    reason: str  # of the candidate's failure


def case_results(evidence: HeldOutTrials) -> list[CaseComparison]:
    """Return every case that both sides ran, the worst news first."""
    old_scores, new_scores = map(_mean_scores, (evidence.baseline, evidence.candidate))
    results = []
    for case in evidence.changes():
        if case.old and case.new:
            steady = "passing" if case.new[0] else "failing"
            change = "broke" if has_broken(case) else case.label
            sides = (
                CaseRuns(*case.old, old_scores[case.id]),
                CaseRuns(*case.new, new_scores[case.id]),
            )
            split = evidence.splits.names[case.id]
            change_or_state = steady if change == "unchanged" else change
            results.append(CaseComparison(case.id, split, change_or_state, *sides, case.reason))
    return sorted(results, key=lambda r: (_ORDER.index(r.change), r.split != HELD_OUT, r.id))


def _mean_scores(trials: Sequence[Trial]) -> defaultdict[str, dict[str, float]]:
    values = defaultdict(list)
    for trial in trials:
        for score in trial.scores:
            if score.score is not None:
                values[trial.case.id, score.name].append(score.score)
    means: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for (case_id, check), scores in values.items():
        means[case_id][check] = fmean(scores)
    return means


def rates_section(rates: Mapping[str, SplitPassRates]) -> Section:
    """Return the table of pass rates by split."""
    rows = [
        [s, f"{r.cases:,}", percent(r.baseline), percent(r.candidate)] for s, r in rates.items()
    ]
    return Section(columns=["split", "cases", "baseline", "candidate"], rows=rows)


def case_section(results: Sequence[CaseComparison], *, whole: bool = False) -> Section:
    """List the cases. Unless `whole`, only those that broke are all named."""
    rows: list[list[str]] = []
    unnamed = []
    for change in _ORDER:
        found = [result for result in results if result.change == change]
        most = len(found) if whole or change == "broke" else _ROWS_A_CHANGE * (change != "passing")
        rows += map(_row, found[:most])
        if rest := len(found[most:]):
            unnamed.append(f"{rest:,} {change}")
    more = f"Not listed: {', '.join(unnamed)}." if unnamed else ""
    return Section(f"Cases ({len(results):,})", rows=rows, text=more)


def _row(result: CaseComparison) -> list[str]:
    passes = " -> ".join(f"{s.passed}/{s.trials}" for s in (result.baseline, result.candidate))
    return [result.change, result.id, result.split, passes, shorten(result.reason, 70)]
