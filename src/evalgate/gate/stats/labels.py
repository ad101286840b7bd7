"""What happened to each single case, and which ones need more runs to tell."""

import math
from typing import Literal

import numpy as np

from evalgate.gate.stats.pass_model import chances_of_fewer_passes
from evalgate.gate.stats.plan import MAX_REPEATS
from evalgate.gate.stats.samples import Floats, Ints, Mask, Samples

Label = Literal["broke", "fixed", "worse", "better", "flaky", "unchanged"]

LARGE_CHANGE = 0.5
NEAR_ZERO = 0.25
NOTABLE_SPREAD = 0.1
RELIABLE = 0.85
CONFIRMING_RUNS = 3
LUCK_FOR_A_LABEL = 0.01
LUCK_FOR_PROTECTED = 0.01
LUCK_FOR_A_SUITE = 0.04
"""The chance that any case of an unchanged suite is called broken; likewise fixed."""
MAX_LUCKY_SHARE = 0.25
"""Of the cases that are called broken together, the share that luck may account for."""


def label_cases(old: Samples, new: Samples) -> list[Label]:
    """Label each case. One that lacks results on either side is `unchanged`.

    `broke` and `fixed` mean a change of half the scale or more that luck does not explain, in a
    suite as large and as flaky as this one. `worse` and `better` are larger changes, of a case
    that was steady, which luck might explain. Other cases whose repeats disagree are `flaky`.
    """
    both = (old.count > 0) & (new.count > 0)
    fell, rose = old.means - new.means > LARGE_CHANGE, new.means - old.means > LARGE_CHANGE
    flaky = ((old + new).variances >= NOTABLE_SPREAD**2) & (old.mixed | new.mixed)
    slipped = (new.count == 2) & (new.total == 1) & new.binary  # its confirming run passed
    kinds = [
        _broken(old, new) & ~slipped,
        _broken(_failures(old), _failures(new)),
        both & fell & ((old.means >= RELIABLE) | ~old.mixed),
        both & rose & ((old.means <= 1 - RELIABLE) | ~old.mixed),
        both & flaky,
    ]
    names: tuple[Label, ...] = "broke", "fixed", "worse", "better", "flaky", "unchanged"
    return [names[kind] for kind in np.select(kinds, range(5), 5).tolist()]


def _failures(passes: Samples) -> Samples:
    """Turn scores upside down, so that a fix reads as a break."""
    total = passes.count - passes.total
    return Samples(passes.count, total, total - passes.total + passes.squares)


def _broken(old: Samples, new: Samples) -> Mask:
    could_fall = (old.count > 0) & (new.count > 0) & (old.means >= LARGE_CHANGE)
    large: Mask = could_fall & (old.means - new.means >= LARGE_CHANGE)
    if not large.any():
        return large
    if not (old.mixed.any() and old.binary and new.binary):
        # No flakiness has been seen that could explain a change with no exception.
        doubted = large & (old.mixed | new.mixed)
        large[doubted] = luck(old[doubted], new[doubted]) <= LUCK_FOR_A_LABEL
        return large
    chances = chances_of_fewer_passes(old, new)
    levels, counts = np.unique(chances[large], return_counts=True)
    # A flaky case that ran once or twice could not have looked surprising, whatever it did.
    tries = int((large | could_fall & ((old.means >= RELIABLE) | (new.count > 2))).sum())
    # Name the most cases that luck would rarely give so many of, and would account for few of.
    for level, seen in zip(levels[::-1].tolist(), counts.cumsum()[::-1].tolist(), strict=True):
        lucky = level * tries
        if lucky <= MAX_LUCKY_SHARE * seen and _poisson_tail(seen, lucky) <= LUCK_FOR_A_SUITE:
            large &= chances <= level
            return large
    return np.zeros_like(large)


def _poisson_tail(seen: int, mean: float) -> float:
    """Bound the chance of `seen` or more from above, closely where `mean` is well below it."""
    first = math.exp(seen * math.log(mean + 1e-300) - mean - math.lgamma(seen + 1))
    return first / (1 - mean / (seen + 1))


def check_protected(old: Samples, new: Samples, protected: Mask) -> tuple[Mask, Mask]:
    """Return the protected cases that reliably broke, and those that only look so as yet."""
    suspect = protected & collapsed(old, new)
    # Each protected case that is flaky is one more chance of a false alarm.
    chances = 1 + 2 * int((protected & old.mixed).sum())
    broken = suspect.copy()
    broken[suspect] = luck(old[suspect], new[suspect]) * chances <= LUCK_FOR_PROTECTED
    # With a thin snapshot no number of new runs would do; never passing again is evidence enough.
    broken |= suspect & (new.count >= MAX_REPEATS) & (new.total == 0)
    return broken, suspect & ~broken


def confirming_batch(old: Samples, new: Samples, open_protected: Mask, *, thorough: bool) -> Ints:
    """The re-runs that tell a case that broke from one that slipped.

    In a flaky suite three failures may be luck. If `thorough`, a case that never passes runs on
    until they cannot be.
    """
    fallen = (old.means >= RELIABLE) & collapsed(old, new)
    batch = (fallen & (new.count < CONFIRMING_RUNS)).astype(np.int64)
    never = fallen & (new.count >= CONFIRMING_RUNS) & (new.total == 0)
    if thorough and never.any():
        more = np.clip(MAX_REPEATS - new.count, 0, new.count // 2)
        batch = np.where(never & ~_broken(old, new), more, batch)
    doubled = np.clip(MAX_REPEATS - new.count, 0, np.maximum(new.count, CONFIRMING_RUNS))
    return np.where(open_protected, doubled, batch)


def collapsed(old: Samples, new: Samples) -> Mask:
    """Mark the cases that lost half the scale or more, and now score near 0."""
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
