"""The posterior over which hunks broke a set of cases."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from evalgate.gate.stats.case_rates import BROKEN_PRIOR, Flags, Floats, break_ratio
from evalgate.gate.stats.hunk_needs import Mix

# The hunk that stands for whatever lies outside the change, such as a provider's drift. It is
# part of every mix that runs today, and not of the snapshot's.
OUTSIDE = -1
_OUTSIDE_PRIOR = 0.04
_ONE_MORE_HUNK = 0.1  # how much rarer a cause is for each further hunk in it
_SECOND_CAUSE = 0.3  # the odds that another hunk broke other cases
_OWN_CAUSE = 0.001  # the share of cases that something else again broke
_CASES_BROKEN = np.array([1.5, 5, 15])  # by one cause, on average; each is as likely
_MOST_BROKEN = 0.9  # the share of a suite
_MOST_KEPT, _MOST_SECONDS = 400, 8  # causes that are weighed in full


class Cause(NamedTuple):
    """Hunks that break a case: any one of them, or only all `together`."""

    hunks: frozenset[int]
    together: bool = False


class CausePosterior(NamedTuple):
    """What the results say of the main cause, which most of the broken cases share."""

    causes: Floats  # each cause's probability, given that there is one
    no_cause: float  # the probability that the failures are noise
    shares: Floats  # causes x cases: if it is the main cause, that it broke this case


class Causes:
    """The causes under consideration: every hunk and pair, and larger sets as they suggest."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.all: list[Cause] = []
        self._members = np.zeros((0, size + 1))
        self._needed = self._prior = np.zeros(0)
        pairs = map(frozenset, combinations(range(size), 2))
        self._add(Cause(frozenset([hunk])) for hunk in (*range(size), OUTSIDE))
        self._add(Cause(pair, together) for pair in pairs for together in (False, True))

    def widen(self, cause: Cause) -> bool:
        """Add the causes that have one hunk more than this one. Tell whether any is new."""
        others = set(range(self.size)) - cause.hunks if len(cause.hunks) > 1 else ()
        wider = {cause._replace(hunks=cause.hunks | {hunk}) for hunk in others}
        new = wider.difference(self.all)
        self._add(sorted(new, key=lambda each: sorted(each.hunks)))
        return bool(new)

    def _add(self, causes: Iterable[Cause]) -> None:
        new = list(causes)
        needed = [len(cause.hunks) if cause.together else 1 for cause in new]
        prior = [
            _ONE_MORE_HUNK ** (len(hunks) - 1) / comb(self.size, len(hunks))
            if OUTSIDE not in hunks
            else _OUTSIDE_PRIOR
            for hunks, _ in new
        ]
        self.all += new
        self._members = np.vstack([self._members, self._table([cause.hunks for cause in new])])
        self._needed, self._prior = np.append(self._needed, needed), np.append(self._prior, prior)

    def _table(self, sets: Sequence[frozenset[int]]) -> Floats:
        table = np.zeros((len(sets), self.size + 1))
        for row, hunks in zip(table, sets, strict=True):
            row[list(hunks)] = 1
        return table

    def breaks(self, mixes: Sequence[Mix], rows: Sequence[int] | slice = slice(None)) -> Flags:
        """Return causes x mixes: whether that cause is at work in that mix."""
        return np.asarray(self._members[rows] @ self._table(mixes).T >= self._needed[rows, None])

    def ratios(self, results: Mapping[Mix, Floats], rows: Sequence[int] | slice) -> Floats:
        """Return causes x cases of `break_ratio`. Each result is cases x (passes, failures)."""
        counts = np.array(list(results.values()))
        patterns, back = np.unique(self.breaks(list(results), rows), axis=0, return_inverse=True)
        edited = np.tensordot(patterns, counts, 1)
        intact = counts.sum(axis=0) - edited
        ratios = break_ratio((intact[..., 0], intact[..., 1]), (edited[..., 0], edited[..., 1]))
        return ratios[back.ravel()]

    def posterior(
        self, results: Mapping[Mix, Floats], rest: int, expected: float
    ) -> CausePosterior:
        """Weigh the causes. A case has the main cause, a second one, one of its own, or none.

        `rest` counts the suite's cases that did not break, and `expected` is the prior
        probability that any of these did. A few odd results in a large suite are only noise.
        """
        prior = self._prior / self._prior.sum()
        ratios = self.ratios(results, slice(None))
        own = 1 - _OWN_CAUSE + _OWN_CAUSE * (prior @ ratios)
        rough = np.log(prior) + np.log1p(BROKEN_PRIOR * ratios / own).sum(axis=1)
        rows = np.argsort(-rough, kind="stable")[:_MOST_KEPT]
        seconds = np.argsort(-rough[: self.size], kind="stable")[:_MOST_SECONDS]
        # The axes are: the share of the suite that a cause breaks, second cause, cause and case.
        suite = rest + ratios.shape[1]
        # One cause may well have broken them all, however many they are.
        sizes = np.maximum(_CASES_BROKEN, [0, 0, ratios.shape[1]])
        second = np.vstack([np.zeros(len(own)), ratios[seconds]])[:, None, :]
        has_second = np.arange(len(second))[:, None] > 0
        number = 1 + has_second[..., None]  # of causes
        share = np.minimum(sizes[:, None, None, None] / suite, _MOST_BROKEN / number)
        main = share * ratios[rows]
        either = main + share * second + (1 - number * share) * own
        spared = rest * np.log1p(-number * share)[..., 0]
        logs = np.log(either).sum(axis=3) + spared - np.log1p(-((1 - share[..., 0]) ** suite))
        logs += np.log(prior[rows] * np.where(has_second, _SECOND_CAUSE / self.size, 1))
        logs[:, 1:][:, seconds[:, None] == rows] = -np.inf
        shares = np.minimum(main / either, 1 - 1e-12)
        logs += np.log(-np.expm1(np.log1p(-shares).sum(axis=3)) + 1e-300)  # it breaks some case
        total = np.logaddexp.reduce(logs, axis=None)
        weights = np.exp(logs - total)
        noise = np.log((1 - expected) / expected * len(share))
        # Two causes may both be true, so the main one is that of the case most surely broken.
        lead = np.tensordot(weights, shares, 3).argmax()
        weights *= shares[..., lead]
        causes, by_cause = np.zeros(len(prior)), np.zeros(ratios.shape)
        causes[rows] = weights.sum(axis=(0, 1)) + 1e-300
        by_cause[rows] = np.einsum("bsg,bsgc->gc", weights, shares) / causes[rows, None]
        no_cause = float(np.exp(noise - np.logaddexp(noise, total)))
        return CausePosterior(causes / causes.sum(), no_cause, by_cause)
