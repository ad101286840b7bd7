"""Whether a positive quantity, such as tokens or cost, grew past a limit."""

from dataclasses import dataclass

import numpy as np

from evalgate.gate.stats.posterior import student
from evalgate.gate.stats.samples import ROUNDING, Samples

GROWTH_LIMIT = 1.5
MAX_FALSE_ALARM_PROBABILITY = 0.01


@dataclass(frozen=True)
class Growth:
    """Means for one trial, with cases weighted equally.

    If `new` is past the limit but `exceeded` is False, more repeats would settle it.
    """

    old: float
    new: float
    exceeded: bool


def growth(old: Samples, new: Samples, limit: float = GROWTH_LIMIT) -> Growth | None:
    """Test whether the new mean is above `limit` times the old one, beyond re-run noise.

    Only cases with values on both sides count. Returns None if there are none.
    """
    both = (old.count > 0) & (new.count > 0)
    if not both.any():
        return None
    old, new = old[both], new[both]
    before, after = float(old.means.mean()), float(new.means.mean())
    # A case that ran once is as noisy as it used to be or, if more, as far as it strays from the
    # others' growth: one runaway reply is not growth.
    stray = (new.means - (old.means * after / before if before else after)) ** 2
    scaled = limit**2 * old.variances
    noise_after = np.where(new.count > 1, new.variances, np.maximum(scaled, stray))
    noise_before = np.where(old.count > 1, scaled, new.variances)
    variance = float((noise_before / old.count + noise_after / new.count).sum()) / len(old) ** 2
    freedom = int((old.count + new.count - 1).sum()) - 1
    excess = after - limit * before
    if not freedom or excess <= ROUNDING * after:
        return Growth(before, after, False)
    return Growth(
        before,
        after,
        student(excess / after, variance / after**2, freedom).fell(0) < MAX_FALSE_ALARM_PROBABILITY,
    )
