"""How well a judge's verdicts agree with people's, and what its errors do to a pass rate."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from evalgate.gate.stats.across_cases import Interval, mean_interval

Z = 1.959963984540054
_DRAWS = 20_000
_GRID = np.linspace(0, 1, 2001)


def share(hits: int, total: int) -> Interval | None:
    """Return hits / total with Wilson's interval, or None where there is nothing to count."""
    return mean_interval(np.arange(total) < hits) if total else None


@dataclass(frozen=True)
class Confusion:
    """A judge's verdicts, by whether people agreed."""

    true_passes: int
    false_passes: int
    false_fails: int
    true_fails: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> "Confusion":
        """Count pairs of a person's label and the judge's verdict."""
        seen = Counter(pairs)
        return cls(seen[True, True], seen[False, True], seen[True, False], seen[False, False])

    @property
    def good(self) -> int:
        """How many answers are labelled good."""
        return self.true_passes + self.false_fails

    @property
    def bad(self) -> int:
        """How many answers are labelled bad."""
        return self.true_fails + self.false_passes

    @property
    def agreement(self) -> Interval | None:
        """The share of all answers on which the judge matches the label."""
        return share(self.true_passes + self.true_fails, self.good + self.bad)

    @property
    def sensitivity(self) -> Interval | None:
        """The share of the good answers that the judge passes."""
        return share(self.true_passes, self.good)

    @property
    def specificity(self) -> Interval | None:
        """The share of the bad answers that the judge fails."""
        return share(self.true_fails, self.bad)

    @property
    def kappa(self) -> Interval | None:
        """Cohen's kappa. A Dirichlet interval, unlike the usual one, has width at 0 and at 1."""
        if not (self.good and self.bad):
            return None
        cells = np.array([self.true_passes, self.false_passes, self.false_fails, self.true_fails])
        draws = np.random.default_rng(0).dirichlet(cells + 0.5, _DRAWS)
        a, b, c, d = np.vstack([cells, draws]).T
        kappas = 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))
        low, high = np.quantile(kappas[1:], [0.025, 0.975])
        return Interval(float(kappas[0]), float(min(low, kappas[0])), float(max(high, kappas[0])))


def best_threshold(labels: Sequence[bool], scores: Sequence[float], current: float) -> float:
    """Return the threshold with the most sensitivity plus specificity; of equals, the nearest."""
    is_good, values = np.asarray(labels, bool), np.asarray(scores, float)
    good, bad = np.sort(values[is_good]), np.sort(values[~is_good])
    candidates = np.unique([*values, current])
    # Whole numbers, so that ties are exact.
    merit = np.searchsorted(bad, candidates) * len(good) - np.searchsorted(good, candidates) * len(
        bad
    )
    best = candidates[merit == merit.max()]
    return float(best[np.abs(best - current).argmin()])


def corrected_rate(passes: float, total: int, confusion: Confusion) -> Interval | None:
    """Estimate the share that people would pass, of other outputs than those in `confusion`.

    The estimate is Rogan and Gladen's. The interval holds each true rate that would explain the
    judged rate within the error of all three proportions (Fieller's method), so it widens to
    everything for a judge near chance. None means that no rate fits.
    """
    if not (total and confusion.good and confusion.bad):
        return None
    false_alarm = confusion.false_passes / confusion.bad
    skill = confusion.true_passes / confusion.good - false_alarm
    judged, judged_variance = _smoothed(passes, total)
    of_good, good_variance = _smoothed(confusion.true_passes, confusion.good)
    of_bad, bad_variance = _smoothed(confusion.false_passes, confusion.bad)
    gaps = judged - _GRID * of_good - (1 - _GRID) * of_bad
    variances = judged_variance + _GRID**2 * good_variance + (1 - _GRID) ** 2 * bad_variance
    fitting = _GRID[np.abs(gaps) <= Z * np.sqrt(variances)]
    if not len(fitting):
        return None
    rate = (passes / total - false_alarm) / skill if skill else float(fitting.mean())
    rate = min(1.0, max(0.0, rate))
    return Interval(rate, min(rate, float(fitting[0])), max(rate, float(fitting[-1])))


def _smoothed(hits: float, total: int) -> tuple[float, float]:
    """One more pass and one more fail (Agresti and Caffo) keep small samples' intervals honest."""
    rate = (hits + 1) / (total + 2)
    return rate, rate * (1 - rate) / (total + 2)
