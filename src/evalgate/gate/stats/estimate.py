"""Choose the model that suits a metric's results."""

import math

import numpy as np

from evalgate.gate.stats.mean_model import estimate_means
from evalgate.gate.stats.pass_model import estimate_passes, expected_chances
from evalgate.gate.stats.posterior import Estimate
from evalgate.gate.stats.samples import Floats, Mask, Samples

MAX_BINOMIAL_SIZE = 2
MOST_DISTINCT_RESULTS = 1000
MANY_REPEATS = 32
MANY_RUNS = 2000


def estimate(old: Samples, new: Samples, chosen: Mask, unlisted: int) -> Estimate:
    """Estimate one metric's change. Every case has an old result, and at least one a new one."""
    size = binomial_size(old, new)
    # With this much data the plain means are at least as good, and finer than the model's grid.
    plenty = np.median(new.count) > MANY_REPEATS or (
        old.even and new.even and new.count.sum() >= MANY_RUNS
    )
    # Single old results cannot show how flaky the old system was, which the pass model builds on.
    steady = new.count.max() > 1 and not new.mixed.any()
    blind = np.median(old.count) < 2 and not steady
    if not size or plenty or blind:
        return estimate_means(old, new, chosen, unlisted)
    return estimate_passes(_as_binomial(old, size), _as_binomial(new, size), chosen, unlisted)


def binomial_size(*sides: Samples) -> int:
    """How many pass-or-fail results one score counts as: 2 for the mean of two checks.

    Returns 0 for a score that varies too smoothly, or too little, to be treated as binomial.
    """
    if all(side.binary for side in sides):
        return 1
    seen = room = 0.0
    for side in sides:
        repeated = side[side.count > 1]
        seen += float(repeated.count @ repeated.variances)
        room += float(repeated.total @ (1 - repeated.means) + repeated.variances.sum())
    distinct = math.prod(len(np.unique(side.total)) for side in sides)
    if (
        room >= (MAX_BINOMIAL_SIZE + 0.75) * seen
        or min(distinct, len(sides[0])) > MOST_DISTINCT_RESULTS
    ):
        return 0
    return max(1, int(room / seen + 0.25))


def fair_means(samples: Samples, modelled: Floats) -> Floats:
    """Each case's score: its plain mean, unless uneven re-runs of noisy cases have biased that."""
    return samples.means if samples.even or not samples.mixed.any() else modelled


def expected_score(samples: Samples) -> tuple[float, float]:
    """Return a snapshot's score, with cases weighted equally, and its standard error."""
    ran = samples[samples.count > 0]
    size = binomial_size(ran)
    means = fair_means(ran, expected_chances(_as_binomial(ran, size))) if size else ran.means
    # The fewest repeats set the error, as they decided which cases were found to be noisy.
    return float(means.mean()), math.sqrt(ran.variances.sum() / ran.count.min()) / len(ran)


def _as_binomial(samples: Samples, size: int) -> Samples:
    return Samples(samples.count * size, samples.total * size, samples.total * size)
