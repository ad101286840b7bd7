"""What happened to each single case, and which ones need more runs to tell."""

import math
from typing import Literal

import numpy as np

from evalgate.gate.stats.plan import MAX_REPEATS
from evalgate.gate.stats.samples import Floats, Ints, Mask, Samples

Label = Literal["broke", "fixed", "flaky", "unchanged"]

LARGE_CHANGE = 0.5
NEAR_ZERO = 0.25
NOTABLE_SPREAD = 0.1
RELIABLE = 0.85
CONFIRMING_RUNS = 3
FIXES_FOR_EACH_FLAKY = 0.4
LUCK_FOR_A_LABEL = 0.01
LUCK_FOR_PROTECTED = 0.01


def label_cases(old: Samples, new: Samples) -> list[Label]:
    """Label each case. One that lacks results on either side is `unchanged`.

    `broke` and `fixed` mean a change of half the scale or more, with no exception on either side
    or beyond luck. Other cases whose repeats disagree, old and new together, are `flaky`.
    """
    both = (old.count > 0) & (new.count > 0)
    change = new.means - old.means
    noisy = old.mixed | new.mixed
    large = both & (np.abs(change) >= LARGE_CHANGE)
    doubted = large & noisy
    large[doubted] = luck(old[doubted], new[doubted]) <= LUCK_FOR_A_LABEL
    # Cases that look fixed are not re-run, so they count only if flakiness cannot explain them.
    unconfirmed = large & (change > 0) & (new.count < CONFIRMING_RUNS)
    if unconfirmed.sum() < FIXES_FOR_EACH_FLAKY * old.mixed.sum():
        large, noisy = large & ~unconfirmed, noisy | unconfirmed
    flaky = both & noisy & ((old + new).variances >= NOTABLE_SPREAD**2)
    kinds = [large & (change < 0), large, flaky]
    names: tuple[Label, ...] = "broke", "fixed", "flaky", "unchanged"
    return [names[kind] for kind in np.select(kinds, [0, 1, 2], 3).tolist()]


def check_protected(old: Samples, new: Samples, protected: Mask) -> tuple[Mask, Mask]:
    """Return the protected cases that reliably broke, and those that only look so as yet."""
    suspect = protected & _collapsed(old, new)
    # Each protected case that is flaky is one more chance of a false alarm.
    chances = 1 + 2 * int((protected & old.mixed).sum())
    broken = suspect.copy()
    broken[suspect] = luck(old[suspect], new[suspect]) * chances <= LUCK_FOR_PROTECTED
    # With a thin snapshot no number of new runs would do; never passing again is evidence enough.
    broken |= suspect & (new.count >= MAX_REPEATS) & (new.total == 0)
    return broken, suspect & ~broken


def confirming_batch(old: Samples, new: Samples, open_protected: Mask) -> Ints:
    """The re-runs that tell a case that broke from one that slipped."""
    suspect = (old.means >= RELIABLE) & _collapsed(old, new) & (new.count < CONFIRMING_RUNS)
    doubled = np.clip(MAX_REPEATS - new.count, 0, np.maximum(new.count, CONFIRMING_RUNS))
    return np.where(open_protected, doubled, suspect)


def _collapsed(old: Samples, new: Samples) -> Mask:
    return (new.count > 0) & (new.means <= NEAR_ZERO) & (old.means - new.means >= LARGE_CHANGE)


def luck(old: Samples, new: Samples) -> Floats:
    """The chance of these very results from a flaky case that did not change, of any odds."""
    both = old + new
    chances: Floats = np.exp(_log_ways(old) + _log_ways(new) - _log_ways(both)) / (both.count + 1)
    return chances


def _log_ways(samples: Samples) -> Floats:
    return np.array(
        [
            math.lgamma(count + 1) - math.lgamma(total + 1) - math.lgamma(count - total + 1)
            for count, total in zip(samples.count.tolist(), samples.total.tolist(), strict=True)
        ]
    )
