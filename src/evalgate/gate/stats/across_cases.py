"""Claims about unseen inputs: these treat the cases as a sample, and test across them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from evalgate.gate.stats.samples import ROUNDING, Floats

Alternative = Literal["two-sided", "greater", "less"]

ALPHA = 0.05
POWER = 0.8
EXACT_SIGN_PATTERNS = 2**18
RANDOM_SIGN_PATTERNS = 20_000
NORMAL_FROM_CASES = 500

_quantile = NormalDist().inv_cdf


@dataclass(frozen=True)
class Interval:
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """The mean of `b` minus the mean of `a`."""

    change: float
    low: float
    high: float
    """The two-sided 95% interval, whatever the alternative; infinite if the data set no bound."""
    p_value: float
    size_needed: int | None
    """The cases (for Welch's test, repeats a side) in all that would show a true difference of
    this size four times in five. None if there is no difference, or too little data to say."""

    @property
    def significant(self) -> bool:
        """Whether the p-value is at most 5%."""
        return self.p_value <= ALPHA


def mean_interval(values: ArrayLike) -> Interval:
    """Return the mean of one value a case: Wilson's interval if all are 0 or 1, else Student's."""
    data = _finite(values)
    size, mean = len(data), float(data.mean())
    if _binary(data):
        z = _quantile(1 - ALPHA / 2)
        centre = (mean * size + z * z / 2) / (size + z * z)
        half = z * math.sqrt(size * mean * (1 - mean) + z * z / 4) / (size + z * z)
        return Interval(
            mean, max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
        )
    half = _half_width(data)
    if data.min() >= 0 and data.max() <= 1:
        return Interval(mean, max(0.0, mean - half), min(1.0, mean + half))
    return Interval(mean, mean - half, mean + half)


def paired_test(
    a: Sequence[float], b: Sequence[float], alternative: Alternative = "two-sided"
) -> Difference:
    """Test `b` against `a`, given each case's mean under both. "greater" asks if `b` is higher.

    The p-value is that of the sign-flip test, which for passes and failures is McNemar's exact
    test. The interval is Bonett and Price's for passes and failures, and Student's otherwise.
    """
    if len(a) != len(b):
        raise ValueError(f"a paired test needs the same cases on both sides: {len(a)} != {len(b)}")
    first, second = _finite(a), _finite(b)
    differences = second - first
    size, change = len(differences), float(differences.mean())
    if _binary(first) and _binary(second):
        up, down = (((differences == sign).sum() + 1) / (size + 2) for sign in (1, -1))
        half = _quantile(1 - ALPHA / 2) * math.sqrt((up + down - (up - down) ** 2) / (size + 2))
        low, high = max(-1.0, up - down - half), min(1.0, up - down + half)
    else:
        half = _half_width(differences)
        low, high = change - half, change + half
    moved = differences[np.abs(differences) > ROUNDING * np.maximum(abs(first), abs(second))]
    p_value = _sided(_sign_flip_tail(moved), _sign_flip_tail(-moved), alternative)
    # Under no difference the signs are random, so the variance is the mean square.
    needed = _size_needed(change, float((moved**2).sum()) / size, alternative)
    if needed and p_value > ALPHA:
        needed = max(needed, size + 1)
    return Difference(change, float(low), float(high), p_value, needed)


def sign_test(losses: int, wins: int) -> float:
    """Return the chance of this many losses or more, if each case had gone by a coin's toss."""
    cases = losses + wins
    if cases >= NORMAL_FROM_CASES:
        return NormalDist().cdf((wins - losses + 1) / math.sqrt(cases))
    return math.ldexp(sum(math.comb(cases, k) for k in range(wins + 1)), -cases)


def welch_test(
    a: Sequence[float], b: Sequence[float], alternative: Alternative = "two-sided"
) -> Difference:
    """Test `b` against `a`, given independent repeats of one input under each.

    Where neither side varies, Welch's statistic is undefined, and the p-value is the chance of
    so clean a split among all ways to deal the values out.
    """
    from scipy.special import stdtr, stdtrit

    first, second = _finite(a), _finite(b)
    change = float(second.mean() - first.mean())
    if min(len(first), len(second)) < 2:
        return Difference(change, -math.inf, math.inf, 1.0, None)
    if np.ptp(first) == 0 and np.ptp(second) == 0:
        change = float(second[0] - first[0])
        split = 1 / math.comb(len(first) + len(second), len(first))
        p_value = _sided(split if change > 0 else 1.0, split if change < 0 else 1.0, alternative)
        needed = (4 if alternative == "two-sided" else 3) if change else None
        return Difference(change, -math.inf, math.inf, p_value, needed)
    sizes = np.array([len(first), len(second)])
    variances = np.array([first.var(ddof=1), second.var(ddof=1)])
    parts = variances / sizes
    freedom = parts.sum() ** 2 / (parts**2 / (sizes - 1)).sum()
    error = math.sqrt(parts.sum())
    half = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    greater, less = (float(stdtr(freedom, sign * change / error)) for sign in (-1, 1))
    p_value = _sided(greater, less, alternative)
    needed = _size_needed(change, float(variances.sum()), alternative)
    if needed and p_value > ALPHA:
        needed = max(needed, int(sizes.min()) + 1)
    return Difference(change, change - half, change + half, p_value, needed)


def _finite(values: ArrayLike) -> Floats:
    data = np.asarray(values, dtype=np.float64)
    if not len(data) or not np.isfinite(data).all():
        raise ValueError("statistics need at least one value, and only finite ones")
    return data


def _binary(data: Floats) -> bool:
    return bool(np.isin(data, (0, 1)).all())


def _half_width(data: Floats) -> float:
    from scipy.special import stdtrit

    if len(data) < 2:
        return math.inf
    return float(stdtrit(len(data) - 1, 1 - ALPHA / 2) * data.std(ddof=1) / math.sqrt(len(data)))


def _sided(greater: float, less: float, alternative: Alternative) -> float:
    tails = {"greater": greater, "less": less, "two-sided": 2 * min(greater, less)}
    return min(1.0, tails[alternative])


def _size_needed(change: float, variance: float, alternative: Alternative) -> int | None:
    if not variance or abs(change) <= ROUNDING * math.sqrt(variance):
        return None
    z = _quantile(1 - ALPHA / (2 if alternative == "two-sided" else 1)) + _quantile(POWER)
    return max(2, math.ceil(z * z * variance / change**2))


def _sign_flip_tail(differences: Floats) -> float:
    """The chance of a sum this high or higher if each difference's sign were a coin toss."""
    from scipy.special import gammaln  # scipy.stats would take a second to import

    if not len(differences):
        return 1.0
    scaled = differences / np.abs(differences).max()
    observed = scaled.sum() - 1e-7
    # Equal sizes share one binomial, which keeps passes and failures exact at any number.
    sizes, counts = np.unique(np.abs(scaled).round(12), return_counts=True)
    if np.log(counts + 1).sum() <= math.log(EXACT_SIGN_PATTERNS):
        sums, chances = np.zeros(1), np.ones(1)
        for size, count in zip(sizes, counts, strict=True):
            ups = np.arange(count + 1)
            sums = np.add.outer(sums, size * (2 * ups - count)).ravel()
            ways = gammaln(count + 1) - gammaln(ups + 1) - gammaln(count - ups + 1)
            chances = np.outer(chances, np.exp(ways - count * math.log(2))).ravel()
        return min(1.0, float(chances[sums >= observed].sum()))
    if len(scaled) >= NORMAL_FROM_CASES:
        return NormalDist().cdf(-observed / math.sqrt((scaled**2).sum()))
    rng = np.random.default_rng(0)
    sums = np.zeros(RANDOM_SIGN_PATTERNS)
    for size, count in zip(sizes, counts, strict=True):
        sums += size * (2 * rng.binomial(count, 0.5, RANDOM_SIGN_PATTERNS) - count)
    return (int((sums >= observed).sum()) + 1) / (RANDOM_SIGN_PATTERNS + 1)
