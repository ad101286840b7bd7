"""What one case's passes and failures say about its pass rate, with and without an edit."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Counts = tuple[int, int]  # passes and failures

RATES = np.array([0.005, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.995])
# Most cases nearly always pass or nearly always fail.
RATE_PRIOR = np.array([12, 5, 4, 3.5, 3, 3, 3, 3.5, 4, 5, 8, 13, 33]) / 100
BROKEN_PRIOR = 0.15  # the share of cases that a harmful change breaks
_LEAST_FALL = 0.39
_FALLS = np.outer(RATE_PRIOR, RATE_PRIOR) * (RATES[:, None] - RATES >= _LEAST_FALL)
_FALLS /= _FALLS.sum()
_TINY = 1e-300


def _likelihoods(passes: ArrayLike, failures: ArrayLike) -> Floats:
    logs = np.multiply.outer(passes, np.log(RATES)) + np.multiply.outer(failures, np.log1p(-RATES))
    return np.asarray(np.exp(logs))


def break_ratio(intact: tuple[ArrayLike, ArrayLike], edited: tuple[ArrayLike, ArrayLike]) -> Floats:
    """Return how much likelier the results are if the edit broke the case than if it did nothing.

    Each side is passes and failures, as numbers or as arrays of one shape.
    """
    before, after = _likelihoods(*intact), _likelihoods(*edited)
    fallen = ((before @ _FALLS) * after).sum(axis=-1)
    return np.asarray((fallen + _TINY) / ((before * after) @ RATE_PRIOR + _TINY))


def chance_broken(intact: Counts, edited: Counts) -> float:
    """Return the probability that a harmful change broke a case with these results."""
    odds = float(break_ratio(intact, edited)) * BROKEN_PRIOR / (1 - BROKEN_PRIOR)
    return odds / (1 + odds)
