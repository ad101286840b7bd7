"""Whether a new tally is worse than an old one, and what happened to each case."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

import numpy as np
from msgspec import Struct

from evalgate.base.values import pluralize, shorten
from evalgate.gate import stats
from evalgate.gate.assessment import (
    Assessed,
    Settings,
    assess_pairs,
    chosen_pairs,
    commonest_checks,
)
from evalgate.gate.pairing import PASS_RATE, Pairing, pair
from evalgate.gate.readings import samples_of
from evalgate.gate.stats.labels import confirming_batch
from evalgate.gate.tally import Key, Tally
from evalgate.spec import PROTECTED
from evalgate.spec.case import has_label
from evalgate.trials.verdict import Verdict

__all__ = ["CaseChange", "Comparison", "Settings", "compare", "join_names"]

MIN_OVERLAP = 0.8
# `error`: the case has no usable new result.
CaseLabel = Literal["broke", "error", "fixed", "flaky", "edited", "removed", "added", "unchanged"]
_USAGE: dict[str, Key] = {"tokens": ("own_tokens", ""), "cost": ("own_cost", "")}
_REFRESH = "If that is meant, take a new snapshot with --accept."


class CaseChange(Struct, omit_defaults=True, gc=False):
    id: str
    label: CaseLabel
    old: tuple[int, int] | None = None  # passes and trials
    new: tuple[int, int] | None = None
    reason: str = ""
    suspect: bool = False  # it may be broken, but has too few results to tell


@dataclass
class Comparison:
    pairing: Pairing  # of the chosen cases
    overlap: float  # the share of the old cases that can still be compared
    max_drop: float
    assessed: Assessed | None = None
    cases: list[CaseChange] = field(default_factory=list)
    left_out: int = 0  # comparable cases that were not run
    changes: dict[str, stats.Change] = field(default_factory=dict)  # errors count as failures
    tracked: dict[str, tuple[float, float]] = field(default_factory=dict)  # old and new means
    growth: dict[str, stats.Growth] = field(default_factory=dict)
    growing: set[int] = field(default_factory=set)  # new rows whose usage needs more repeats
    failures: list[str] = field(default_factory=list)
    # Why it cannot pass, each with what would help: what was not compared, and what is unsettled.
    blind_spots: list[str] = field(default_factory=list)
    open_questions: list[str] = field(default_factory=list)

    @property
    def doubts(self) -> list[str]:
        return [*self.blind_spots, *self.open_questions]

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.failures else "inconclusive" if self.doubts else "pass"


def compare(old: Tally, new: Tally, settings: Settings | None = None) -> Comparison:
    """Compare like with like. Cases declared in `new` but never run count as left out."""
    settings = settings or Settings()
    whole = pair(old, new, settings.rescored)
    pairing = chosen_pairs(whole, settings)
    result = Comparison(pairing, len(whole.shared) / max(len(old.cases), 1), settings.max_drop)
    result.blind_spots += _blind_spots(whole, result.overlap)
    result.blind_spots += _edited_tracked_checks(whole) if settings.forbid_check_edits else ()
    if any(new.cases[row].trials for row in pairing.new_rows):
        result.assessed = assessed = assess_pairs(pairing, settings)
        result.changes = _reported_changes(assessed)
        if settings.rescored and not assessed.old.known.total.any():
            result.blind_spots.append(
                "Under the edited checks, nothing in the snapshot passes, so no drop could show. "
                "Look for a mistake in them."
            )
        result.cases += _paired_cases(pairing, assessed)
        result.failures += _failures(pairing, assessed, settings)
        if assessed.decision == "inconclusive":
            result.open_questions += _open_questions(pairing, assessed, settings)
        _add_usage(result, settings)
        _add_tracked(result)
    elif not result.doubts:
        result.blind_spots.append("No case of the snapshot has a new trial. Run those cases.")
    result.left_out = len(whole.shared) - len(result.cases)
    result.cases += (CaseChange(case_id, "edited") for case_id in whole.edited)
    result.cases += (CaseChange(case_id, "removed") for case_id in whole.removed)
    result.cases += (_added(new, case_id) for case_id in whole.added)
    return result


def join_names(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shorten(name, 40) for name in names[:most]) + more


def _blind_spots(pairing: Pairing, overlap: float) -> Iterator[str]:
    old = pairing.old
    if edited := pairing.check_names("edited"):
        yield (
            f"These checks were edited, and the snapshot's outputs were not rescored: "
            f"{join_names(edited)}. {_REFRESH}"
        )
    if removed := pairing.check_names("removed"):
        yield (
            f"These checks were removed or are no longer required, so a drop in them would go "
            f"unseen: {join_names(removed)}. {_REFRESH}"
        )
    gone = [*pairing.removed, *pairing.edited]
    if lost := [case for case in gone if has_label(old.cases[old.rows[case]].tags, PROTECTED)]:
        yield f"Protected cases were removed or edited: {join_names(lost)}. {_REFRESH}"
    if overlap < MIN_OVERLAP:
        yield (
            f"Only {len(pairing.shared):,} of the snapshot's {pluralize(len(old.cases), 'case')} "
            f"can be compared, and {MIN_OVERLAP:.0%} are needed. Bring the others back, or take "
            "a new snapshot with --accept."
        )


def _edited_tracked_checks(pairing: Pairing) -> Iterator[str]:
    if dropped := pairing.check_names("dropped"):
        yield f"Tracked checks were edited or removed: {join_names(dropped)}. {_REFRESH}"


def _reported_changes(assessed: Assessed) -> dict[str, stats.Change]:
    """Show the rates that snapshots and rules show. The change stays the unbiased estimate."""
    changes = assessed.changes(assessed.worst)
    if change := changes.get(PASS_RATE):
        ran = assessed.new.filled(0.0).count > 0
        before, after = assessed.old.pass_rate(ran, 1.0), assessed.new.pass_rate(ran)
        changes[PASS_RATE] = replace(change, old=before, new=after)
    kindest = dict(zip(assessed.names, assessed.best.changes, strict=True))
    for name, change in changes.items():
        if (other := kindest[name]) and other.decision != change.decision:  # it hangs on errors
            changes[name] = replace(change, decision="inconclusive")
    return changes


def _paired_cases(pairing: Pairing, assessed: Assessed) -> Iterator[CaseChange]:
    old, new = assessed.old, assessed.new
    sides = [side.known.total.astype(int).tolist() for side in (old, new)]
    counts = [(side.known.count + side.unknown).tolist() for side in (old, new)]
    labels = stats.label_cases(old.known, new.known) if new.unknown.any() else assessed.best.labels
    unconfirmed = confirming_batch(old.known, new.known, np.zeros(len(labels), bool))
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


def _failures(pairing: Pairing, assessed: Assessed, settings: Settings) -> Iterator[str]:
    """Say what fails even if every unknown result had been a pass."""
    kindest = assessed.best
    if kindest.decision != "fail":
        return
    limit = f"more than {points(settings.max_drop)}"
    for name, change in assessed.changes(kindest).items():
        if change.decision == "fail":
            yield f"The {name.replace('pass_rate', 'pass rate')} fell by {limit}, beyond noise."
    if kindest.broken_protected:
        ids = pairing.ids
        yield f"Protected cases broke: {join_names([ids[i] for i in kindest.broken_protected])}."
    if kindest.below_best and assessed.changes(kindest)[PASS_RATE].decision != "fail":
        yield f"Small drops have added up: the pass rate is {limit} below its best since --accept."


def _open_questions(pairing: Pairing, assessed: Assessed, settings: Settings) -> Iterator[str]:
    errors = sum(pairing.new.cases[row].errors for row in pairing.new_rows)
    hidden = int(assessed.old.unknown.sum() + assessed.new.unknown.sum()) - errors
    if errors:
        yield (
            f"The verdict hangs on {pluralize(errors, 'trial')} that ended in an error "
            f"({pairing.new.commonest_error()}). Fix the cause and run them again."
        )
    if hidden:
        yield (
            f"In {pluralize(hidden, 'trial')}, a check that only one side has stopped the others "
            "from running. Give a new check `required: false` for now, or take a new snapshot "
            "with --accept."
        )
    if errors or hidden:
        return
    state = assessed.worst
    more = pluralize(max(state.repeats_needed, 1), "more repeat")
    remedy = {
        "repeats": f"About {more} of each case would settle it (--trials).",
        "cases": "More cases would settle it: raise --sample, or leave it out.",
        "snapshot": "A snapshot with more repeats would settle it (test snapshot --trials).",
    }[state.remedy]
    if state.open_protected:
        ids = pairing.ids
        unsure = join_names([ids[i] for i in state.open_protected])
        yield f"Protected cases look broken, on too few repeats to tell: {unsure}. {remedy}"
    else:
        drop = points(settings.detect_drop)
        yield f"A drop of {drop} or more can be neither shown nor ruled out. {remedy}"


def points(share: float) -> str:
    number = f"{share * 100:.3g}"
    return f"{number} {'point' if number == '1' else 'points'}"


def _add_usage(result: Comparison, settings: Settings) -> None:
    pairing = result.pairing
    for name, key in _USAGE.items():
        old = samples_of(pairing.old, key)[pairing.old_rows]
        new = samples_of(pairing.new, key)[pairing.new_rows]
        grown = stats.growth(old, new)
        if not grown:
            continue
        result.growth[name] = grown
        # What was free has no multiple.
        if not grown.old or name in settings.unbounded:
            continue
        ratio = grown.new / grown.old
        problem = (
            f"The {name} for a trial grew to {ratio:.1f} times the snapshot's; the limit is "
            f"{stats.GROWTH_LIMIT}."
        )
        if grown.exceeded:
            result.failures.append(problem)
        elif round(ratio, 6) > stats.GROWTH_LIMIT:
            result.open_questions.append(f"{problem} More repeats would tell if that is noise.")
            past = (old.count > 0) & (new.means > stats.GROWTH_LIMIT * old.means)
            result.growing.update(pairing.new_rows[past].tolist())


def _add_tracked(result: Comparison) -> None:
    for name in commonest_checks(result.pairing, "tracked"):
        old, new = (side.known for side in result.pairing.scores(name))
        if (both := (old.count > 0) & (new.count > 0)).any():
            result.tracked[name] = float(old.means[both].mean()), float(new.means[both].mean())
