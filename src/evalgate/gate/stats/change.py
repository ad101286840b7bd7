"""One metric's change, and the boundaries that turn it into a decision."""

from dataclasses import dataclass

import numpy as np

from evalgate.gate.stats.estimate import estimate, fair_means
from evalgate.gate.stats.labels import CONFIRMING_RUNS, LARGE_CHANGE, collapsed, luck
from evalgate.gate.stats.posterior import Posterior
from evalgate.gate.stats.samples import ROUNDING, Floats, Mask, Samples
from evalgate.trials.verdict import Verdict

# These boundaries are set by simulation, with the repeated looks: see docs/statistics.md.
MAX_FALSE_ALARM_PROBABILITY = 0.08
MAX_SAMPLED_FALSE_ALARM_PROBABILITY = 0.02
MAX_NO_DROP_PROBABILITY = 0.05
STRICT_ERROR_SHARE = 0.4
"""Plain means have no prior to pull a chance result back; small or flaky suites get more looks."""
SMALL_SUITE = 40
FLAKY_SUITE = 0.32
"""The share of cases with mixed old results."""
MAX_MISS_PROBABILITY = 0.03
MAX_SAMPLED_MISS_PROBABILITY = 0.015
RULED_OUT_SHARE = 0.75
"""A pass rules out the drop that lies this far along from `max_drop` to `detect_drop`."""
FEW_CASES = 10
LIKELY = 0.7
"""A smaller drop that is this likely to exceed `max_drop` is followed up too."""
NEARLY_SHOWN = 0.94
"""A drop of `detect_drop` that is this likely is no pass, however noisy the suite."""
EXACT_LUCK = 0.005
IDENTICAL_RUNS = 20
IDENTICAL_REPEATS = 4


@dataclass(frozen=True)
class Change:
    """One metric's comparison. Scores are shares from 0 to 1, and a fall is negative."""

    cases: int
    """How many cases have results on both sides."""
    old: float
    new: float
    """Plain means over those cases, corrected where uneven re-runs of noisy cases bias them."""
    change: float
    """`new - old`: the estimated change in expected score, with cases weighted equally."""
    low: float
    high: float
    """The 95% interval of `change`."""
    unseen_drop: float
    """The largest drop (0 or more) that the results do not rule out."""
    decision: Verdict


@dataclass(frozen=True, eq=False)
class Question:
    """What a diff asks of one metric."""

    max_drop: float
    detect_drop: float
    chosen: Mask
    """The cases that are in the sample by choice."""
    unlisted: int
    """How many more cases the others were drawn from."""
    error_share: float
    """This metric's share of the doubt that a failure may leave."""
    showable_drop: float = 0.0
    """If it is more than `detect_drop`, the least drop that so small a suite can show."""


@dataclass(frozen=True, eq=False)
class ChangeEstimate:
    """A metric's change, with what the planning of more runs needs to know."""

    change: Change
    posterior: Posterior
    sampled: bool
    settled: bool
    rerun_value: Floats | None
    """Over the cases that were given; see `Estimate.rerun_value`."""


def read_change(old: Samples, new: Samples, question: Question) -> ChangeEstimate:
    """Judge one metric. Every case has an old result, and at least one a new one."""
    found = estimate(old, new, question.chosen, question.unlisted)
    ran = new.count > 0
    before = float(fair_means(old, found.old)[ran].mean())
    after = float(fair_means(new, found.new)[ran].mean())
    change = after - before

    max_drop, detect_drop = question.max_drop, max(question.detect_drop, question.max_drop)
    showable = max(detect_drop, question.showable_drop)
    fell = found.posterior.fell
    strict = found.rerun_value is None or len(old) < SMALL_SUITE or old.mixed.mean() >= FLAKY_SUITE
    share = question.error_share * (STRICT_ERROR_SHARE if strict else 1)
    doubt = MAX_FALSE_ALARM_PROBABILITY if ran.all() else MAX_SAMPLED_FALSE_ALARM_PROBABILITY
    shown = 1 - fell(max_drop) <= doubt * share and 1 - fell(0) <= MAX_NO_DROP_PROBABILITY * share
    sampled = bool(question.unlisted or not ran.all())
    decision: Verdict = "pass"
    if -change > max_drop + ROUNDING:
        halfway = (max_drop + detect_drop) / 2
        if shown or (
            not sampled
            and (_exact(old, new) or _lost_outright(old, new, question.error_share) > halfway)
        ):
            decision = "fail"
        elif -change >= showable - ROUNDING or (
            -change >= detect_drop - ROUNDING and fell(max_drop) >= NEARLY_SHOWN
        ):
            decision = "inconclusive"

    # The fewer the cases, the less it costs to look for a drop that would only sometimes show.
    sought = max(detect_drop, showable * min(1.0, len(old) / FEW_CASES) ** 1.5)
    large = fell(max_drop + RULED_OUT_SHARE * (sought - max_drop))
    ruled_out = large <= (MAX_MISS_PROBABILITY if ran.all() else MAX_SAMPLED_MISS_PROBABILITY)
    clear = (ruled_out and fell(max_drop) < LIKELY) or _identical(old, new)
    settled = decision == "fail" or (decision == "pass" and clear)
    # The interval holds the estimate, and not the rises that a failure has just ruled out.
    low = max(-1.0, min(found.low, change))
    high = min(0.0 if decision == "fail" else 1.0, max(found.high, change))
    result = Change(int(ran.sum()), before, after, change, low, high, max(0.0, -low), decision)
    return ChangeEstimate(result, found.posterior, sampled, settled, found.rerun_value)


def _exact(old: Samples, new: Samples) -> bool:
    """Whether repeats never disagreed, and show beyond luck that each worse case is worse."""
    if new.count.min() < CONFIRMING_RUNS or old.mixed.any() or new.mixed.any():
        return False
    worse = new.means < old.means
    return bool(np.all(luck(old[worse], new[worse]) <= EXACT_LUCK))


def _lost_outright(old: Samples, new: Samples, error_share: float) -> float:
    """Return the score lost in cases that have surely stopped passing; 0 if any case may have won.

    In a small, noisy suite the other cases' luck could otherwise hide so plain a break.
    """
    if (new.means - old.means > LARGE_CHANGE).any():
        return 0.0
    stopped = collapsed(old, new) & (new.total == 0)
    stopped[stopped] = luck(old[stopped], new[stopped]) * len(old) <= EXACT_LUCK * error_share
    return float(old.means[stopped].sum() / len(old))


def _identical(old: Samples, new: Samples) -> bool:
    """Whether a suite that never varied gave the very same results, often enough to stop."""
    enough = min(IDENTICAL_RUNS, IDENTICAL_REPEATS * len(new))
    return bool(new.count.all() and new.count.sum() >= enough and not (old + new).mixed.any())
