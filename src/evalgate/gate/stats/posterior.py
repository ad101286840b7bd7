"""What the results say about one metric's change, whichever model read them."""

import math
from dataclasses import dataclass

import numpy as np

from evalgate.gate.stats.samples import ROUNDING, Floats


@dataclass(frozen=True, eq=False)
class Posterior:
    """A distribution over the change in mean score: a mixture of normal ones."""

    weights: Floats
    means: Floats
    variances: Floats

    @property
    def mean(self) -> float:
        """The expected change."""
        return float(self.weights @ self.means)

    @property
    def deviation(self) -> float:
        """The standard deviation of the change."""
        return math.sqrt(self.weights @ (self.variances + (self.means - self.mean) ** 2))

    def fell(self, drop: float) -> float:
        """The chance that the score fell by more than `drop`."""
        distances = (self.means + drop + ROUNDING) / (np.sqrt(2 * self.variances) + ROUNDING**2)
        return float(self.weights @ [math.erfc(distance) for distance in distances]) / 2


@dataclass(frozen=True, eq=False)
class Estimate:
    """What a model makes of one metric's results."""

    posterior: Posterior
    """What decisions rest on."""
    low: float
    high: float
    """The 95% interval of the change."""
    old: Floats
    new: Floats
    """Each case's expected score."""
    rerun_value: Floats | None
    """For each case, the root of the variance that one more run would take off the change.
    None if the model needs every case run equally often."""


def student(mean: float, variance: float, freedom: float) -> Posterior:
    """Student's t, as normal distributions weighted by how likely each variance is."""
    logs = np.linspace(-7, 3, 41) * math.sqrt(2 / freedom)
    weights = np.exp(freedom / 2 * (logs - np.expm1(logs)))
    return Posterior(weights / weights.sum(), np.full(len(logs), mean), variance * np.exp(-logs))
