"""The posterior over which instructions each case needs, from trials that left some out.

A case passes at a rate of its own. Each missing instruction that it needs multiplies that rate by a
small factor. So may the sheer size of the cut, which also stands for instructions that cover for
each other. This is a noisy-OR model, so one case's posterior is a sum over the subsets of its
failures. The priors are learnt from all the cases: their spread of rates, how many of them need
each instruction, and how large a cut they bear.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from evalgate.gate.stats.case_rates import RATE_PRIOR, RATES, Flags, Floats

Result = tuple[frozenset[int], bool]  # what a trial left out, and whether it passed
FIT_RATE = 0.75  # a case that passes less often with the whole prompt guards nothing
_FIT = RATES >= FIT_RATE
# The chance of so many passes without a needed instruction, against that with it
_LUCK = np.power.outer([0.02, 0.28], np.arange(64)).T @ [0.65, 0.35]
# The share of a prompt whose loss halves a case's pass rate, and its prior
_BEARS = np.array([np.inf, 0.45, 0.28, 0.15])
_BEARS_PRIOR = np.array([0.97, 0.01, 0.01, 0.01])
_SHARES = 6
_PRIOR_CASES, _PRIOR_INSTRUCTIONS = 15, 20  # the weight of the priors against the suite's own data
_MOST_FAILURES = 14  # in one sum, or it is imprecise
_MOST_TERMS, _MOST_FACTORS = 300, 12_000  # or it is slow
_TINY = 1e-12


class CaseNeeds:
    """One case's posterior, given priors for its needs, over `RATES` and over `_BEARS`."""

    def __init__(
        self, results: Sequence[Result], prior: Floats, rates: Floats, bears: Floats
    ) -> None:
        earlier, passes, failures = _split(results, min(_MOST_TERMS, _MOST_FACTORS // len(prior)))
        if earlier:  # too many for one sum, so their posterior stands in as the prior
            before = CaseNeeds(earlier, prior, rates, bears)
            prior, rates, bears = before.needs, before.by_rate, before.by_bears
        size = self._size = len(prior)
        own = np.outer(bears * _spared(list(map(len, passes)), size).prod(axis=1), rates)
        own *= RATES ** len(passes) * (1 - RATES) ** failures.pop(frozenset(), 0)
        known = np.minimum(_tally((group for group, passed in earlier if passed), size), 3)
        # A failure has the chance 1 - x. Multiplied out, each term is a product over instructions.
        missed = (known + _tally(passes, size))[None]
        signs, powers = np.ones((len(_BEARS), 1)), np.zeros(1, int)
        for group, count in failures.items():
            times, spared = np.arange(count + 1), _spared([len(group)], size)
            missed = (missed + times[:, None, None] * _tally([group], size)).reshape(-1, size)
            ways = [math.comb(count, each) for each in times] * (-spared) ** times
            signs = (ways[..., None] * signs[:, None]).reshape(len(_BEARS), -1)
            powers = np.add.outer(times, powers).ravel()
            own[:, ~_FIT] *= (1 - spared * RATES[~_FIT]) ** count
        self._missed = np.minimum(missed, len(_LUCK) - 2)
        self._spare, self._scale = 1 - prior, prior / _LUCK[known]
        needy = self._scale * _LUCK[self._missed]
        self._factors = self._spare + needy
        self._needy = needy / self._factors
        terms, at_rate = signs * self._factors.prod(axis=1), RATES[_FIT] ** powers[:, None]
        sums = terms @ at_rate
        weights = own[:, _FIT] * (sums > _TINY * (np.abs(terms) @ at_rate))  # or rounding error
        own[:, _FIT] = weights * sums
        weights, own = weights / own.sum(), own / own.sum()
        self.by_bears: Floats = own.sum(axis=1) + _TINY
        self.by_rate: Floats = own.sum(axis=0) + _TINY**2
        self._passing_if_fit = terms * (weights * RATES[_FIT] @ at_rate.T)
        self._passing_if_unfit = own @ (RATES * ~_FIT)
        self.fit = float(self.by_rate[_FIT].sum())
        guards = (terms * (weights @ at_rate.T)).sum(axis=0) @ self._needy
        self.needs: Floats = np.clip(guards / self.fit, 1e-9, 1 - 1e-6)  # if it is fit
        self.guards = self.fit * self.needs

    def information(self, groups: Flags) -> Floats:
        """Return what a trial without each group would tell of guarding each instruction."""
        needy = self._scale * _LUCK[self._missed + 1]
        factors = self._spare + needy
        spared = _spared(groups.sum(axis=1).tolist(), self._size).T
        terms = spared @ self._passing_if_fit * np.exp(groups @ np.log(factors / self._factors).T)
        passing = terms.sum(axis=1) + spared @ self._passing_if_unfit
        passing = np.clip(passing, _TINY, 1 - _TINY)[:, None]
        both = np.where(groups, terms @ (needy / factors), terms @ self._needy)
        after = passing * _entropy(both / passing)
        after += (1 - passing) * _entropy((self.guards - both) / (1 - passing))
        return np.asarray(_entropy(self.guards) - after)


class SuiteNeeds:
    """The posterior of every case, each of which takes its priors from the others."""

    fit: Floats  # for each case: that it passes at `FIT_RATE` or more with the whole prompt
    guards: Floats  # cases x instructions: that the case is fit and needs the instruction
    guarded: Floats  # for each instruction: that some case guards it

    def __init__(self, instructions: int, cases: int) -> None:
        self._rates, self._bears, self._by_share = RATE_PRIOR, _BEARS_PRIOR, np.zeros(_SHARES)
        # The likelihoods of each case's results: by rate, by the cut it bears, and by each need
        self._by_rate = np.ones((cases, len(RATES)))
        self._by_bears = np.ones((cases, len(_BEARS)))
        self._spare, self._needed = np.ones((2, cases, instructions))
        self.pool()

    def update(self, case: int, results: Sequence[Result]) -> CaseNeeds:
        """Take all of a case's results. The suite's figures change only at `pool`."""
        prior = self._priors[case]
        own = CaseNeeds(results, prior, self._rates, self._bears)
        self._by_rate[case] = own.by_rate / self._rates
        self._by_bears[case] = own.by_bears / self._bears
        self._needed[case], self._spare[case] = own.needs / prior, (1 - own.needs) / (1 - prior)
        return own

    def pool(self) -> None:
        """Learn what the cases share, and set `fit`, `guards` and `guarded`."""
        self._bears = _learnt(self._by_bears, self._bears, _BEARS_PRIOR)
        self._rates = _learnt(self._by_rate, self._rates, RATE_PRIOR)
        self.fit = _shares(self._by_rate * self._rates) @ _FIT
        # The share of cases that need an instruction: none, or from one case to nearly all
        shares = np.append(1e-9, np.geomspace(1 / max(3, self.fit.sum()), 0.9, _SHARES))
        weights = _shares(_PRIOR_INSTRUCTIONS * _shares(shares[1:] ** -0.4) + self._by_share)
        fit = self.fit[:, None, None]
        needy = fit * shares * self._needed[..., None]
        either = needy + 1 - fit + fit * (1 - shares) * self._spare[..., None] + _TINY
        logs = np.log(np.append(1, weights)) + np.log(either).sum(axis=0)  # even odds of none
        posterior = _shares(np.exp(logs - logs.max(axis=1, keepdims=True)))
        self._by_share = posterior[:, 1:].sum(axis=0)
        self._priors: Floats = _shares(posterior / either) @ shares  # less each case's own say
        guards = needy / either
        self.guards = (guards * posterior).sum(axis=2)
        self.guarded = 1 - ((1 - guards).prod(axis=0) * posterior).sum(axis=1)


def _learnt(likelihoods: Floats, weights: Floats, prior: Floats) -> Floats:
    """Return a mixture's weights after a few more steps of expectation maximisation."""
    for _ in range(5):
        weights = _shares(_shares(likelihoods * weights).sum(axis=0) + _PRIOR_CASES * prior)
    return weights


def _tally(groups: Iterable[frozenset[int]], size: int) -> NDArray[np.int_]:
    return np.bincount(np.fromiter(chain.from_iterable(groups), int), minlength=size)


def _split(
    results: Sequence[Result], most_terms: int
) -> tuple[list[Result], list[frozenset[int]], Counter[frozenset[int]]]:
    """Return the results that one sum has no room for, and the passes and failures of the rest."""
    earlier, passes = list(results), []
    failures: Counter[frozenset[int]] = Counter()
    terms = 1
    while earlier and failures.total() < _MOST_FAILURES and 2 * terms <= max(2, most_terms):
        group, passed = earlier.pop()
        if passed:
            passes.append(group)
        else:
            failures[group] += 1
            terms = math.prod(count + 1 for cut, count in failures.items() if cut)
    return earlier, passes, failures


def _spared(sizes: Sequence[int], instructions: int) -> Floats:
    """Return what is left of a pass rate after cuts of these sizes, for each of `_BEARS`."""
    cut = np.maximum(np.array(sizes) - 1, 0) / instructions
    return np.asarray(1 / (1 + (cut / _BEARS[:, None]) ** 4))


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _entropy(chances: Floats) -> Floats:
    chances = np.clip(chances, _TINY, 1 - _TINY)
    return np.asarray(-chances * np.log(chances) - (1 - chances) * np.log1p(-chances))
