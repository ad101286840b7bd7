"""The search for the instructions that some case needs, by leaving them out in groups."""

from typing import Literal, NamedTuple

import numpy as np

from evalgate.gate.stats.case_rates import Flags, Floats
from evalgate.gate.stats.instruction_needs import Result, SuiteNeeds

Status = Literal["guarded", "unguarded", "undecided"]
SPARE_TRIALS = 200  # a search that ends in fewer goes on, to name more cases
_UNSEEN = 0.08  # the most probability that some case guards an instruction called unguarded
_SURE = 0.99  # the least, for one called guarded
_SURE_OF_CASE = 0.9
_LEAD = 2  # of a named case's failures over its passes, with just that instruction left out
_SUSPECT = 0.7  # the probability of a need from which the instruction is left out alone
_WORTH = 0.1  # the instructions that a case must be expected to guard, to be run again
_UNFIT, _FIT = 0.2, 0.55  # probabilities that a case passes often enough to guard anything
_LEAST_ROUND = 16  # trials, while so many cases have something to show
_MOST_ERRORS = 4  # of one case, in a row
_MOST_CHECKS = 5  # failures in a row, after which the system may have broken
_REFRESH = 5  # rounds, in which each idle case's posterior is brought up to date once


class Omission(NamedTuple):
    """One trial of a case, with these instructions left out."""

    case: int
    left_out: frozenset[int]


class Guard(NamedTuple):
    """What is known of one instruction."""

    status: Status
    cases: list[int]  # shown to fail when it alone is left out. There may be others


class GuardSearch:
    """Runs the cases with most to show, each without the group that would tell most about it.

    An instruction is guarded once a case fails with it alone left out and then passes with it. From
    then on it stays in, so the groups grow until one pass clears all the rest for a case. It is
    unguarded once every case that usually passes has passed without it.
    """

    def __init__(self, instructions: int, cases: int) -> None:
        shape = cases, instructions
        self.names_all = False  # whether it also finished looking for each instruction's cases
        self._results: list[list[Result]] = [[] for _ in range(cases)]
        self._most_tries = 30 + 4 * instructions
        self._tries, self._errors = np.zeros(cases, int), np.zeros(cases, int)
        self._whole = np.zeros((cases, 2), int)  # passes and failures with nothing left out
        self._lead = np.zeros(shape, int)  # failures less passes, with one instruction left out
        self._cleared = np.zeros(shape, bool)  # it has passed without that one
        self._recovered = np.zeros(shape, bool)  # it has passed since reaching `_LEAD`
        self._needless = np.zeros(shape, bool)  # its passes lead by as much
        self._shown = np.zeros(shape, bool)
        self._needs = SuiteNeeds(instructions, cases)
        self._changed: set[int] = set()
        self._rounds = 0
        self._failures = self._checks = 0  # since any case last passed
        self._rng = np.random.default_rng(0)

    def record(self, omission: Omission, passed: bool | None) -> None:
        """Take a trial's result. None is a trial that says nothing."""
        case, left_out = omission
        if passed is None:
            self._errors[case] += 1
            return
        self._errors[case] = 0
        self._results[case].append((left_out, passed))
        self._changed.add(case)
        self._tries[case] += 1
        if not left_out:
            self._whole[case, 0 if passed else 1] += 1
        elif len(left_out) == 1:
            self._lead[case, min(left_out)] += -1 if passed else 1
            if self._lead[case, min(left_out)] <= -_LEAD:
                self._rule_out(case, left_out)
        self._failures += 1
        if passed:
            self._cleared[case, list(left_out)] = True
            self._recovered[case] = self._lead[case] >= _LEAD
            self._failures = self._checks = 0

    @property
    def fit_cases(self) -> Flags:
        """Which cases pass often enough with the whole prompt that they could guard some of it."""
        return np.asarray((self._needs.fit >= _FIT) & (self._whole[:, 0] > 0))

    @property
    def stopped_passing(self) -> bool:
        """Whether even the steadiest case ended up failing with the whole prompt."""
        return min(self._checks, self._failures) >= _MOST_CHECKS

    def guards(self) -> list[Guard]:
        """Return what is known of each instruction."""
        if self._changed:
            self._infer(every=1)
        is_clear = (self._needs.guarded <= _UNSEEN) & ~self._untried().any(axis=0)
        is_clear &= self._cleared[self.fit_cases].any(axis=0) & (self._failures < _MOST_CHECKS)
        return [
            Guard("guarded" if cases else "unguarded" if is_unguarded else "undecided", cases)
            for column, is_unguarded in zip(self._shown.T, is_clear, strict=True)
            for cases in [np.flatnonzero(column).tolist()]
        ]

    def next_round(self) -> list[Omission]:
        """Return trials that can run at once, one at most for a case. None is left at the end."""
        self._rounds += 1
        for every in (_REFRESH, 1):
            self._infer(every)
            if omissions := self._deciding():
                return omissions
        if (spare := SPARE_TRIALS - int(self._tries.sum())) > 0:
            omissions = self._round(1.0 * ~self._shown, np.False_)[:spare]
            self.names_all = not omissions
        return omissions or self._last_check()

    def _rule_out(self, case: int, alone: frozenset[int]) -> None:
        """The case does not need this instruction alone, but may need either it or its twin.

        So the failures without it say nothing of the others, and it stays in from now on.
        """
        self._needless[case, min(alone)] = True
        self._results[case] = [(g, ok) for g, ok in self._results[case] if ok or not g > alone]

    def _infer(self, every: int) -> None:
        needs, idle = self._needs, range(self._rounds % every, len(self._results), every)
        for case in self._changed.union(idle):
            needs.update(case, self._results[case])
        needs.pool()
        self._changed.clear()
        is_sure = (needs.guards >= _SURE_OF_CASE) & (needs.guarded >= _SURE)
        self._shown |= is_sure & self._recovered & (self._whole[:, :1] > 0)

    def _untried(self) -> Flags:
        """Only the whole prompt can show a case to be unfit: other failures may be needs."""
        passes, failures = self._whole.T
        is_unfit = (self._needs.fit < _UNFIT) & (4 * failures >= np.maximum(passes, 1))
        return np.asarray(~self._cleared & ~is_unfit[:, None])

    def _can_run(self) -> Flags:
        return np.asarray((self._tries < self._most_tries) & (self._errors < _MOST_ERRORS))

    def _deciding(self) -> list[Omission]:
        doubts = self._needs.guards * self._can_run()[:, None] * ~self._shown.any(axis=0)
        doubts *= ~self._needless
        # One case is enough, so the rest keep in an instruction that another is likely to show.
        best = doubts.max(axis=0)
        weights = np.where(doubts >= best, 1, (1 - best) * (best < _FIT)) * (best > 0)
        if omissions := self._round(weights, np.False_):
            return omissions
        # Doubts too slight to be worth a trial may still add up.
        unsure = (self._needs.guarded > _UNSEEN) & (doubts.sum(axis=0) > _UNSEEN / 4)
        also = (unsure & (doubts * weights > best / 3)).any(axis=1)
        # Where the search has been cheap, one unlucky failure does not rule a case out.
        if self._tries.sum() < SPARE_TRIALS + self.fit_cases.sum() * len(best) / 4:
            also |= (self._whole[:, 1] < 2) & (~self._cleared * weights).any(axis=1)
        return self._round(weights, also)

    def _round(self, weights: Floats, also: Flags | np.bool_) -> list[Omission]:
        """`weights` says how much each case's need of each instruction matters."""
        weights = weights * ~self._needless
        worth = (self._needs.guards * weights).sum(axis=1)
        wanted = also | (worth > _WORTH) | (self._untried() * weights).any(axis=1)
        order = np.argsort(-worth, kind="stable")
        size = max(_LEAST_ROUND, max(weights.shape) // 6)
        cases = order[(wanted & self._can_run())[order]][:size].tolist()
        return [Omission(case, self._group(case, weights[case])) for case in cases]

    def _group(self, case: int, weights: Floats) -> frozenset[int]:
        own = self._needs.update(case, self._results[case])
        passes, failures = self._whole[case]
        if not passes or (own.fit < _FIT and 3 * (passes + failures) <= self._tries[case]):
            return frozenset()
        stakes, columns = own.guards * weights, np.flatnonzero(weights)
        if stakes[suspect := int(np.argmax(stakes))] > _SUSPECT:
            if self._lead[case, suspect] < _LEAD:
                return frozenset([suspect])
            if not self._recovered[case, suspect]:
                columns = columns[stakes[columns] < _SUSPECT / 4]
        # The candidates are the likeliest few and all but those. Shuffling ties spreads the cases.
        order = columns[np.argsort(-stakes[columns] * self._rng.uniform(0.7, 1.3, len(columns)))]
        sizes = np.unique(np.rint(len(order) ** np.linspace(0, 1, 12)))
        likeliest = np.arange(len(order)) < sizes[:, None]
        groups = np.zeros((2 * len(sizes), len(weights)), bool)
        groups[:, order] = np.vstack([likeliest, ~likeliest])
        chosen = groups[np.argmax(own.information(groups) @ weights)]
        return frozenset(np.flatnonzero(chosen).tolist())

    def _last_check(self) -> list[Omission]:
        """End on a pass. If the system broke part-way, its cases would look merely unfit."""
        if not self._failures or self._checks >= _MOST_CHECKS or not self._whole[:, 0].any():
            return []
        self._checks += 1
        steadiest = np.argmax(self._needs.fit * (self._whole[:, 0] > 0))
        return [Omission(int(steadiest), frozenset())]
