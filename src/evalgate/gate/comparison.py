"""Whether a new tally is worse than an old one, and what happened to each case."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

import numpy as np
from msgspec import Struct

from evalgate.gate import explain, stats
from evalgate.gate.assessment import (
    Assessed,
    Settings,
    assess_pairs,
    chosen_pairs,
    commonest_checks,
)
from evalgate.gate.explain import join_names, points
from evalgate.gate.pairing import PASS_RATE, Pairing, pair
from evalgate.gate.readings import samples_of
from evalgate.gate.reason import Reason, ReasonKind
from evalgate.gate.stats.labels import confirming_batch
from evalgate.gate.tally import Key, Tally
from evalgate.trials.verdict import Verdict

__all__ = ["CaseChange", "Comparison", "Reason", "Settings", "compare", "join_names", "points"]

# `error`: the case has no usable new result.
CaseLabel = Literal[
    "broke", "worse", "error", "fixed", "better", "flaky", "edited", "removed", "added", "unchanged"
]
_USAGE: dict[ReasonKind, Key] = {"tokens": ("seen_tokens", ""), "cost": ("own_cost", "")}
NOTABLE_SECONDS = 0.03  # a snapshot keeps hundredths, and a busy machine adds about as much


class CaseChange(Struct, omit_defaults=True, gc=False):
    """What happened to one case. `stats.label_cases` defines the labels of those that pair."""

    id: str
    label: CaseLabel
    old: tuple[int, int] | None = None  # passes and trials
    new: tuple[int, int] | None = None
    reason: str = ""
    suspect: bool = False  # it may be broken, but has too few results to tell


@dataclass
class Comparison:
    """All that a diff found. Callers may add reasons of their own before reading `verdict`."""

    pairing: Pairing  # of the chosen cases
    overlap: float  # the share of the old cases that can still be compared
    max_drop: float
    assessed: Assessed | None = None
    cases: list[CaseChange] = field(default_factory=list)
    left_out: int = 0  # comparable cases that were not run
    changes: dict[str, stats.Change] = field(default_factory=dict)  # errors count as failures
    tracked: dict[str, tuple[float, float]] = field(default_factory=dict)  # old and new means
    growth: dict[str, stats.Growth] = field(default_factory=dict)
    slower: stats.Growth | None = None  # seconds, if they grew a lot; only a rule fails on that
    repeats: dict[int, int] = field(default_factory=dict)  # by new row: what would settle usage
    failures: list[Reason] = field(default_factory=list)
    # Why it cannot pass, each with what would help: what was not compared, and what is unsettled.
    blind_spots: list[Reason] = field(default_factory=list)
    open_questions: list[Reason] = field(default_factory=list)

    @property
    def doubts(self) -> list[Reason]:
        """What stands in the way of a pass, short of failing."""
        return [*self.blind_spots, *self.open_questions]

    @property
    def verdict(self) -> Verdict:
        """A failure outranks a doubt, and only neither is a pass."""
        return "fail" if self.failures else "inconclusive" if self.doubts else "pass"


def compare(old: Tally, new: Tally, settings: Settings | None = None) -> Comparison:
    """Compare like with like. Cases declared in `new` but never run count as left out."""
    settings = settings or Settings()
    whole = pair(old, new, settings.rescored)
    pairing = chosen_pairs(whole, settings)
    result = Comparison(pairing, len(whole.shared) / max(len(old.cases), 1), settings.max_drop)
    result.blind_spots += explain.blind_spots(whole, result.overlap, settings)
    if any(new.cases[row].trials for row in pairing.new_rows):
        result.assessed = assessed = assess_pairs(pairing, settings)
        result.changes = _reported_changes(assessed)
        if settings.rescored and not assessed.old.known.total.any():
            cause = "nothing in the snapshot passes"
            text = f"Under the edited checks, {cause}, so no drop could show. Look for a mistake"
            result.blind_spots.append(Reason("nothing_passes", cause, f"{text} in them."))
        result.cases += _paired_cases(pairing, assessed)
        result.failures += explain.failures(pairing, assessed, settings)
        if assessed.decision == "inconclusive":
            result.open_questions += explain.open_questions(pairing, assessed, settings)
        _add_usage(result, settings)
        _add_latency(result)
        _add_tracked(result)
    elif not result.doubts:
        text = "No case of the snapshot has a new trial. Run those cases."
        result.blind_spots.append(Reason("incomplete", "no case of the snapshot ran", text))
    result.left_out = len(whole.shared) - len(result.cases)
    result.cases += (CaseChange(case_id, "edited") for case_id in whole.edited)
    result.cases += (CaseChange(case_id, "removed") for case_id in whole.removed)
    result.cases += (_added(new, case_id) for case_id in whole.added)
    return result


def _reported_changes(assessed: Assessed) -> dict[str, stats.Change]:
    """Show the rates that snapshots and rules show. The change stays the unbiased estimate.

    That can overshoot in a lucky run, so it is held to the room that the old rate leaves.
    """
    changes = assessed.changes(assessed.worst)
    if change := changes.get(PASS_RATE):
        ran = assessed.new.filled(0.0).count > 0
        before, after = assessed.old.pass_rate(ran, 1.0), assessed.new.pass_rate(ran)
        changes[PASS_RATE] = replace(change, old=before, new=after)
        if change.change > (room := 1 - before):
            changes[PASS_RATE] = replace(changes[PASS_RATE], change=room, low=min(change.low, room))
    kindest = dict(zip(assessed.names, assessed.best.changes, strict=True))
    for name, change in changes.items():
        if (other := kindest[name]) and other.decision != change.decision:  # it hangs on errors
            changes[name] = replace(change, decision="inconclusive")
    return changes


def _paired_cases(pairing: Pairing, assessed: Assessed) -> Iterator[CaseChange]:
    old, new = assessed.old, assessed.new
    sides = [side.known.total.astype(int).tolist() for side in (old, new)]
    counts = [(side.known.count + side.unknown).tolist() for side in (old, new)]
    labels = assessed.labels
    unconfirmed = confirming_batch(old.known, new.known, np.zeros(len(labels), bool), thorough=True)
    errors = pairing.new.error_reasons()
    results = cache(lambda passes, trials: (passes, trials))  # few differ, so cases share them
    for i, row in enumerate(pairing.new_rows.tolist()):
        case = pairing.new.cases[row]
        before, after = results(sides[0][i], counts[0][i]), results(sides[1][i], counts[1][i])
        if not after[1]:
            continue
        label: CaseLabel = labels[i] if new.known.count[i] else "error"
        suspect = bool(unconfirmed[i]) or (label == "error" and before[0] > 0)
        reason = errors.get(case.id, case.reason) if label == "error" else case.reason
        yield CaseChange(case.id, label, before, after, reason, suspect)


def _added(new: Tally, case_id: str) -> CaseChange:
    case = new.cases[new.rows[case_id]]
    results = (case.passed, case.trials) if case.trials else None
    return CaseChange(case_id, "added", new=results, reason=case.reason)


def _paired(result: Comparison, key: Key) -> tuple[stats.Samples, stats.Samples]:
    pairing = result.pairing
    old, new = samples_of(pairing.old, key), samples_of(pairing.new, key)
    return old[pairing.old_rows], new[pairing.new_rows]


def _add_usage(result: Comparison, settings: Settings) -> None:
    for name, key in _USAGE.items():
        old, new = _paired(result, key)
        grown = stats.growth(old, new)
        if not grown:
            continue
        result.growth[name] = grown
        # What was free has no multiple.
        if not grown.old or name in settings.unbounded:
            continue
        ratio = grown.new / grown.old
        digits = 1 if round(ratio, 1) > stats.GROWTH_LIMIT else 3
        cause = f"{name} for a trial grew to {ratio:.{digits}f} times the snapshot's"
        problem = f"The {cause}; the limit is {stats.GROWTH_LIMIT}."
        if grown.exceeded:
            result.failures.append(Reason(name, cause, problem))
        elif grown.unclear:
            if ratio <= stats.GROWTH_LIMIT:
                cause = f"{name} for a typical case grew past {stats.GROWTH_LIMIT} times"
                problem = f"The {cause} the snapshot's, and a few large cases blur the mean."
            text = f"{problem} More repeats would tell if that is noise."
            reason = Reason("needs_repeats", f"{cause}, which could be noise", text)
            result.open_questions.append(reason)
        batch, pairing = stats.growth_batch(old, new), result.pairing
        for i in np.flatnonzero(batch).tolist():
            row = int(pairing.new_rows[i])
            if pairing.new.cases[row].trials < stats.MAX_REPEATS:  # errors give no value
                result.repeats[row] = max(result.repeats.get(row, 0), int(batch[i]))


def _add_latency(result: Comparison) -> None:
    grown = stats.growth(*_paired(result, ("own_seconds", "")))
    if grown and grown.exceeded and grown.old and grown.new - grown.old >= NOTABLE_SECONDS:
        result.slower = grown


def _add_tracked(result: Comparison) -> None:
    for name in commonest_checks(result.pairing, "tracked"):
        old, new = (side.known for side in result.pairing.scores(name))
        if (both := (old.count > 0) & (new.count > 0)).any():
            result.tracked[name] = float(old.means[both].mean()), float(new.means[both].mean())
