"""Whether a positive quantity, such as tokens or cost, grew past a limit."""

from dataclasses import dataclass

import numpy as np

from evalgate.gate.stats.posterior import student
from evalgate.gate.stats.samples import ROUNDING, Floats, Ints, Samples

GROWTH_LIMIT = 1.5
MAX_FALSE_ALARM_PROBABILITY = 0.01
MAX_REPEATED_PROBABILITY = 0.1
MAX_NO_GROWTH_PROBABILITY = 0.002
MAX_MISS_PROBABILITY = 0.005
EVEN_REPEATS = 4
MAX_REPEATS = 16
RERUN_SHARE = 0.9
"""The cases that run most often hold this share of the noise."""


@dataclass(frozen=True)
class Growth:
    """Means for one trial, with cases weighted equally, and whether they grew past the limit."""

    old: float
    new: float
    exceeded: bool
    unclear: bool = False
    """The mean or the typical case looks past the limit, but that could be noise."""


def growth(old: Samples, new: Samples, limit: float = GROWTH_LIMIT) -> Growth | None:
    """Test whether the new mean is above `limit` times the old one, beyond re-run noise.

    A few large cases can hold all the noise of the mean. So it is enough that the mean is past
    the limit and that the typical case is shown to be. Returns None if no case has values on both
    sides; only those count.
    """
    both = (old.count > 0) & (new.count > 0)
    if not both.any():
        return None
    old, new = old[both], new[both]
    before, after = float(old.means.mean()), float(new.means.mean())
    typical = _typical_is_within(old, new, limit)
    if after - limit * before <= ROUNDING * after:
        unclear = (
            typical < MAX_REPEATED_PROBABILITY
            and _mean_is_within(old, new, limit) < 1 - MAX_REPEATED_PROBABILITY
        )
        return Growth(before, after, False, unclear)
    # Once repeats have had their say, a likely excess fails if growth itself is beyond doubt.
    repeated = new.count.min() >= EVEN_REPEATS and _within(old, new, 1) < MAX_NO_GROWTH_PROBABILITY
    allowed = MAX_REPEATED_PROBABILITY if repeated else MAX_FALSE_ALARM_PROBABILITY
    exceeded = _within(old, new, limit) < allowed
    return Growth(before, after, exceeded, not exceeded)


def growth_batch(old: Samples, new: Samples, limit: float = GROWTH_LIMIT) -> Ints:
    """More repeats for each case, while growth past the limit is neither shown nor ruled out."""
    both = (old.count > 0) & (new.count > 0)
    batch = np.zeros_like(new.count)
    grown = growth(old, new, limit)
    if not grown or grown.exceeded or not grown.old or not grown.new:
        return batch
    old, new = old[both], new[both]
    suspected = _typical_is_within(old, new, limit ** (1 / 4)) < MAX_REPEATED_PROBABILITY
    if grown.unclear or (suspected and _mean_is_within(old, new, limit) < 1 - MAX_MISS_PROBABILITY):
        # By size, and not by which way a case went: that would pull the mean back down.
        noise = (limit * old.means) ** 2 / new.count + _noise(old, new, limit)
        largest = np.sort(noise)[::-1]
        large = noise >= largest[(largest.cumsum() >= RERUN_SHARE * noise.sum()).argmax()]
        most = np.where(large, MAX_REPEATS, EVEN_REPEATS if grown.unclear else 0)
        batch[both] = np.clip(most - new.count, 0, new.count)
    return batch


def _within(old: Samples, new: Samples, limit: float) -> float:
    return min(_mean_is_within(old, new, limit), _typical_is_within(old, new, limit))


def _noise(old: Samples, new: Samples, limit: float) -> Floats:
    """Each case's variance of its new mean less `limit` times its old one."""
    before, after = float(old.means.mean()), float(new.means.mean())
    # A case that ran once is as noisy as it used to be or, if more, as far as it strays from the
    # others' growth: one runaway reply is not growth.
    stray = (new.means - (old.means * after / before if before else after)) ** 2
    scaled = limit**2 * old.variances
    noise_after = np.where(new.count > 1, new.variances, np.maximum(scaled, stray))
    noise_before = np.where(old.count > 1, scaled, new.variances)
    return noise_before / old.count + noise_after / new.count


def _mean_is_within(old: Samples, new: Samples, limit: float) -> float:
    before, after = float(old.means.mean()), float(new.means.mean())
    variance = float(_noise(old, new, limit).sum()) / (len(old) * after) ** 2
    freedom = int((old.count + new.count - 1).sum()) - 1
    return student(1 - limit * before / after, variance, freedom).fell(0) if freedom else 1.0


def _typical_is_within(old: Samples, new: Samples, limit: float) -> float:
    """At exactly the limit, the new runs' share of a case's sum is their share of its runs."""
    whole = new.total + limit * old.total
    used = whole > 0
    excess = new.total[used] / whole[used] - (new.count / (new.count + old.count))[used]
    if len(excess) < 3 or abs(excess.mean()) < ROUNDING:
        return 1.0
    return student(excess.mean(), excess.var(ddof=1) / len(excess), len(excess) - 1).fell(0)
