"""The change in a mean score, from each case's own mean and variance, as in Welch's test."""

import math

import numpy as np

from evalgate.gate.stats.posterior import Estimate, student
from evalgate.gate.stats.samples import Floats, Mask, Samples

INTERVAL_DEVIATIONS = 2.3
SURPRISES = 0.5
MIN_FREEDOM = 3
MAX_FREEDOM = 1000


def estimate_means(old: Samples, new: Samples, chosen: Mask, unlisted: int) -> Estimate:
    """Estimate the change over these cases, run or not, and `unlisted` more like the drawn ones."""
    ran = new.count > 0
    drawn = ran & ~chosen
    size = len(old) + unlisted
    left_out = size - int(ran.sum())
    changes = new.means - old.means
    stand_ins = drawn if drawn.any() else ran
    weights = (ran + stand_ins * left_out / stand_ins.sum()) / size
    parts = weights[ran] * _noise(old[ran], new[ran]) / size
    repeats = np.where(old.count > 1, np.minimum(old.count, new.count), new.count)[ran]
    freedoms = np.where(repeats > 1, repeats - 1, MAX_FREEDOM)
    if left_out:
        # Which cases were drawn is noise too, and one that broke outright may be among the rest.
        count = int(stand_ins.sum())
        spread = (((changes[stand_ins] - changes[stand_ins].mean()) ** 2).sum() + 1) / count
        parts = np.append(parts, spread * left_out * (left_out + count) / count / size**2)
        freedoms = np.append(freedoms, count)
    variance = float(parts.sum())
    freedom = variance**2 / float((parts**2 / freedoms).sum()) if variance else 0
    mean = float(weights @ changes)
    posterior = student(mean, variance, min(max(freedom, MIN_FREEDOM), MAX_FREEDOM))
    half = INTERVAL_DEVIATIONS * math.hypot(posterior.deviation, SURPRISES * new.one_result)
    return Estimate(posterior, mean - half, mean + half, old.means, new.means, None)


def _noise(old: Samples, new: Samples) -> Floats:
    """The variance of each case's change. After one run, all of the change may be noise."""
    squared = (new.means - old.means) ** 2
    before = np.where(old.count > 1, old.variances, new.variances)
    # A few equal repeats do not prove that a case is steady, so part of its change counts as noise.
    repeated = before / old.count + new.variances / new.count + squared / (old.count * new.count)
    return np.where(new.count > 1, repeated, squared)
