"""The grids of the pass model, and what it expects before it sees a suite's results."""

import numpy as np

from evalgate.gate.stats.samples import Floats


def normalised(weights: Floats) -> Floats:
    """Scale weights so that they sum to 1 along the last axis."""
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def _mirrored(*values: float) -> Floats:
    return np.array([*(-value for value in reversed(values)), 0, *values])


_LOG_ODDS = _mirrored(0.5, 1.1, 1.8, 2.6, 3.6, 5, 7)
_SHIFTS = _mirrored(0.15, 0.35, 0.6, 1, 1.5, 2.2, 3, 4)

CHANCES = 1 / (1 + np.exp(-_LOG_ODDS))
"""A case's possible chances of passing."""
SHIFTED = 1 / (1 + np.exp(-_LOG_ODDS - _SHIFTS[:, None]))
"""The same after each shift."""

_FAILING = normalised(np.pad([2.0, 1.0], (0, len(CHANCES) - 2)))
_FLAKY = normalised(np.gradient(_LOG_ODDS) * (CHANCES * (1 - CHANCES)) ** 0.7)
FATES = np.array([_FAILING, _FLAKY, _FAILING[::-1]])

USUAL = 0.7 / len(CHANCES) + np.array([0.15, 0, 0.15]) @ FATES
USUAL_WEIGHT = 4
"""A suite's own cases are joined by this many usual ones, which matters only in small suites."""

_SHARES = np.array([0.003, 0.01, 0.025, 0.05, 0.08, 0.12, 0.17, 0.23, 0.3, 0.4, 0.5, 0.65, 0.8, 1])
_THIRDS = np.array([(a, b, 3 - a - b) for a in range(4) for b in range(4 - a)]) / 3
MIXES = np.array([(1, 0, 0, 0)] + [(1 - s, *s * split) for s in _SHARES for split in _THIRDS])
"""The shares of cases that keep their chance, and that become failing, flaky and passing."""

# Three regimes: no case gets a fresh fate, few do (an edited prompt), many do (another model).
_fresh = 1 - MIXES[:, 0]
_widths = np.append(_SHARES[0] / 2, np.repeat(np.gradient(_SHARES), len(_THIRDS)) / len(_THIRDS))
MIX_PRIOR = normalised(
    np.array([_fresh == 0, _widths * np.exp(-_fresh / 0.1), _widths * np.exp(-_fresh / 0.6)])
)

NO_EFFECT = 0.1
TYPICAL_EFFECT = 0.08
REGIMES = np.array([[0.0, 0.5], [0.25, 0.05], [0.1, 0.1]])
"""For each regime, the chance of no shift and of one, given that something changed."""


def change_priors(effects: Floats) -> tuple[Floats, Floats]:
    """Return two priors over [regime, shift], given what each shift would do to the pass rate.

    Decisions use the first, which knows that many changes do nothing at all. Intervals use the
    second, which assumes that something changed, so that they claim no more than the data do.
    """
    still = (_SHIFTS == 0) * 1.0
    moved = np.gradient(effects) * np.exp(-np.abs(effects) / TYPICAL_EFFECT) * (1 - still)
    if_changed = REGIMES @ [still, normalised(moved)]
    prior = (1 - NO_EFFECT) * if_changed
    prior[0] += NO_EFFECT * still
    return prior.ravel(), if_changed.ravel()
