"""One metric's change, and the boundaries that turn it into a decision."""

from dataclasses import dataclass
from typing import Literal

from evalgate.stats.belief import Belief
from evalgate.stats.estimate import estimate, fair_means
from evalgate.stats.samples import ROUNDING, Floats, Mask, Samples

Decision = Literal["pass", "fail", "inconclusive"]

DOUBT_TO_FAIL = 0.10
DOUBT_TO_FAIL_ON_A_SAMPLE = 0.02
DOUBT_TO_FAIL_ON_MEANS = 0.03
DOUBT_TO_PASS = 0.03
DOUBT_TO_PASS_ON_A_SAMPLE = 0.015
RULED_OUT_SHARE = 0.625
"""A pass rules out the drop that lies this far along from `max_drop` to `detect_drop`."""
LIKELY = 0.7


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
    decision: Decision


@dataclass(frozen=True, eq=False)
class Question:
    """What a diff asks of one metric."""

    max_drop: float
    detect_drop: float
    chosen: Mask
    """The cases that are in the sample by choice."""
    unlisted: int
    """How many more cases the others were drawn from."""
    doubt_share: float
    """This metric's share of the doubt that a failure may leave."""
    capped: bool


@dataclass(frozen=True, eq=False)
class Reading:
    change: Change
    belief: Belief
    sampled: bool
    settled: bool
    worth: Floats | None
    """Over the cases that were given; see `Estimate.worth`."""


def read_change(old: Samples, new: Samples, question: Question) -> Reading:
    """Judge one metric. Every case has an old result, and at least one a new one."""
    found = estimate(old, new, question.chosen, question.unlisted)
    ran = new.count > 0
    sampled = bool(question.unlisted or not ran.all())
    before = float(fair_means(old, found.old)[ran].mean())
    after = float(fair_means(new, found.new)[ran].mean())
    change = after - before

    max_drop, detect_drop = question.max_drop, max(question.detect_drop, question.max_drop)
    fell = found.belief.fell(max_drop)
    doubt = DOUBT_TO_FAIL_ON_MEANS if found.worth is None else DOUBT_TO_FAIL
    doubt = DOUBT_TO_FAIL_ON_A_SAMPLE if sampled else doubt
    looks_large = -change >= detect_drop - ROUNDING and -change > max_drop + ROUNDING
    decision: Decision = "pass"
    if 1 - fell <= doubt * question.doubt_share and change < 0:
        decision = "fail"
    elif looks_large and (not question.capped or found.belief.fell(detect_drop) >= 0.5):
        decision = "inconclusive"

    large = found.belief.fell(max_drop + RULED_OUT_SHARE * (detect_drop - max_drop))
    ruled_out = large <= (DOUBT_TO_PASS_ON_A_SAMPLE if sampled else DOUBT_TO_PASS) and fell < LIKELY
    settled = decision == "fail" or (decision == "pass" and ruled_out)
    low, high = max(-1.0, min(found.low, change)), min(1.0, max(found.high, change))
    result = Change(int(ran.sum()), before, after, change, low, high, max(0.0, -low), decision)
    return Reading(result, found.belief, sampled, settled, found.worth)
