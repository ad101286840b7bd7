"""The posterior over which instructions each case needs, from trials that left some out.

A case passes at a rate of its own, and far less often if any instruction that it needs is missing.
The posterior is found by belief propagation, with each instruction's share of needy cases learnt
from all the cases.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalgate.gate.stats.case_rates import RATE_PRIOR, RATES, Flags, Floats

FIT_RATE = 0.65  # a case that passes less often with the whole prompt guards nothing
# A case's pass rates with the whole prompt and without something that it needs, and their prior
_GOOD = np.tile(RATES, 2)
_BAD = _GOOD * np.repeat([0.03, 0.3], len(RATES))
_PRIOR = np.outer([0.6, 0.4], RATE_PRIOR).ravel()
_UNGUARDED_PRIOR = 0.5
_SWEEPS, _DAMPING = 12, 0.3


class Needs(NamedTuple):
    """Probabilities, for each case."""

    chances: Floats  # cases x instructions: that it needs the instruction
    fit: Floats  # that it passes at `FIT_RATE` or more with the whole prompt


def infer_needs(cases: NDArray[np.int_], groups: Flags, passed: Flags, count: int) -> Needs:
    """Each trial has one of `count` cases, a row of the instructions left out, and a result."""
    size = groups.shape[1]
    trial, column = np.nonzero(groups)  # one link for each instruction left out of a trial
    cell = cases[trial] * size + column
    to_need = np.zeros(len(trial))  # each link's log likelihood ratio
    to_rate = np.zeros((len(cases), len(_PRIOR)))
    for sweep in range(_SWEEPS + 1):
        evidence = np.bincount(cell, to_need, count * size).astype(float).reshape(count, size)
        rates = np.tile(np.log(_PRIOR), (count, 1))
        np.add.at(rates, cases, to_rate)
        fit = _normalised(rates) @ (_GOOD >= FIT_RATE)
        odds = evidence + _prior_odds(evidence, fit.sum())
        if sweep == _SWEEPS:
            break
        # What each trial is told leaves out what it said itself.
        spared = -np.logaddexp(0, odds.ravel()[cell] - to_need)
        whole = np.bincount(trial, spared, len(cases))
        belief = _normalised(rates[cases] - to_rate)
        good, without = (belief @ _GOOD)[trial], (belief @ _BAD)[trial]
        otherwise = without + (good - without) * np.exp(whole[trial] - spared)
        ratios = np.where(passed[trial], without / otherwise, (1 - without) / (1 - otherwise))
        to_need = _DAMPING * to_need + (1 - _DAMPING) * np.log(ratios)
        passing = _BAD + np.outer(np.exp(whole), _GOOD - _BAD)
        to_rate = np.log(np.where(passed[:, None], passing, 1 - passing))
    return Needs(np.exp(-np.logaddexp(0, -odds)), fit)


def _prior_odds(evidence: Floats, fit_cases: float) -> Floats:
    """Return the log odds that a case needs an instruction, going by the other cases."""
    shares = np.append(1e-9, np.geomspace(1 / max(3, fit_cases), 0.9, 6))
    # In a long prompt, few instructions are needed by most cases.
    weights = shares[1:] ** -0.5
    weights = np.append(_UNGUARDED_PRIOR, (1 - _UNGUARDED_PRIOR) * weights / weights.sum())
    each = 1 - shares + shares * np.exp(np.clip(evidence, -30, 30))[..., None]
    logs = np.log(each)
    others = _normalised(np.log(weights) + logs.sum(axis=0) - logs) @ shares
    return np.asarray(np.log(others) - np.log1p(-others))


def _normalised(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
