"""Did the cases of one tag break, though gains elsewhere may hide it in the suite's score?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from evalgate.gate.stats.change import Question, read_change
from evalgate.gate.stats.labels import CONFIRMING_RUNS, LARGE_CHANGE, NEAR_ZERO, collapsed
from evalgate.gate.stats.samples import Ints, Mask, Samples

# Each chance is shared between all the tags.
MAX_CLUSTER_CHANCE = 0.01
MAX_WHOLE_TAG_CHANCE = 0.03
FOLLOW_UP_CHANCE = 0.25
SMALLEST_WHOLE_TAG = 3
WHOLE_TAG_SHARE = 0.6
"""A whole tag broke if none of its cases passes now, and this share of them used to."""
TAG_ERROR_SHARE = 0.5
MAX_TAG_REPEATS = 8


@dataclass
class TagFindings:
    """What the results so far say about tags. The names come in order of the evidence."""

    batch: Ints
    """How many more repeats of each case would tell more."""
    broken: list[str] = field(default_factory=list)
    open: list[str] = field(default_factory=list)
    """Those that look broken, on too few repeats to tell."""


def check_tags(
    old: Samples, new: Samples, tags: Mapping[str, Ints], max_drop: float
) -> TagFindings:
    """Find the tags that broke, given the positions of each tag's cases.

    Two things must hold. The cases that collapsed cluster in the tag, more than if a change had
    hit cases at random. And the tag's own score fell by more than `max_drop`, beyond re-run noise.
    """
    found = TagFindings(np.zeros_like(new.count))
    ran, down = new.count > 0, collapsed(old, new)
    could_fall = ran & (old.means >= LARGE_CHANGE)
    tested = {name: cases for name, cases in tags.items() if 1 < len(cases) < len(old)}
    chances = {
        name: _excess(cases[ran[cases]], down, could_fall, new) * len(tested)
        for name, cases in tested.items()
        if down[cases].sum() > 1
    }
    for name in sorted(chances, key=lambda name: (chances[name], name)):
        cases = tested[name][ran[tested[name]]]
        all_down = down[cases].sum() == could_fall[cases].sum() >= SMALLEST_WHOLE_TAG
        if chances[name] * MAX_CLUSTER_CHANCE <= FOLLOW_UP_CHANCE or all_down:
            # Those outside the tag too: cases that merely slipped would hide the cluster.
            found.batch[down & (new.count < CONFIRMING_RUNS)] = 1
        if chances[name] > 1:
            continue
        question = Question(max_drop, LARGE_CHANGE, ~ran[cases], 0, TAG_ERROR_SHARE)
        decision = read_change(old[cases], new[cases], question).change.decision
        if decision == "fail":
            found.broken.append(name)
        elif decision == "inconclusive":
            found.open.append(name)
            found.batch[cases[down[cases] & (new.count[cases] < MAX_TAG_REPEATS)]] = 1
    return found


def _excess(cases: Ints, down: Mask, could_fall: Mask, new: Samples) -> float:
    """Return the chance of so tight a cluster, as a multiple of the chance that is allowed."""
    inside, fallen = int(down[cases].sum()), int(down.sum())
    chance = _tail(inside, int(could_fall[cases].sum()), fallen, int(could_fall.sum()))
    excess = chance / MAX_CLUSTER_CHANCE
    # Where the other cases were failing already, they give a whole tag nothing to stand out from.
    whole = inside >= max(SMALLEST_WHOLE_TAG, WHOLE_TAG_SHARE * len(cases))
    if whole and new[cases].means.max() <= NEAR_ZERO:
        chance = _tail(inside, len(cases), fallen, int(np.count_nonzero(new.count)))
        return min(excess, chance / MAX_WHOLE_TAG_CHANCE)
    return excess


def _tail(inside: int, size: int, fallen: int, total: int) -> float:
    """The hypergeometric chance that `inside` or more of the `fallen` lie among `size` cases."""

    def log_ways(things: int, taken: int) -> float:
        return math.lgamma(things + 1) - math.lgamma(taken + 1) - math.lgamma(things - taken + 1)

    if inside * total <= size * fallen:
        return 1.0
    return sum(
        math.exp(log_ways(size, k) + log_ways(total - size, fallen - k) - log_ways(total, fallen))
        for k in range(inside, min(size, fallen) + 1)
    )
