"""The search for the instructions that each case needs, by leaving them out in groups."""

from typing import Literal, NamedTuple

import numpy as np

from evalgate.gate.stats.case_rates import Flags, Floats
from evalgate.gate.stats.instruction_needs import Needs, infer_needs

Status = Literal["guarded", "unguarded", "undecided"]
MOST_NAMED = 10  # cases for one instruction; then it is kept in, and no more are sought
UNSEEN = 0.05  # the probability that some case needs an instruction which is called unguarded
_SURE = 0.97  # that a case needs an instruction
_SURE_OF_FIRST = 0.997  # of the first such case, as any of thousands could be a fluke
_LEAST_FAILURES = 3  # of some case with just that instruction left out
_DOUBT = 0.1  # of a case needing an instruction, from which it is followed up at once
_SPARE = 0.015  # a need so unlikely that the instruction may join any group
_STEADY = 0.8
_EVEN_ODDS = 0.5
_UNFIT, _FIT = 0.1, 0.5  # probabilities that a case passes often enough to guard anything
_MOST_TRIES = 30  # of one case, and two more for each instruction


class Omission(NamedTuple):
    """One trial of a case, with these instructions left out."""

    case: int
    left_out: frozenset[int]


class Guard(NamedTuple):
    """What is known of one instruction."""

    status: Status
    cases: list[int]  # shown to fail when it alone is left out


class GuardSearch:
    """Gives each case groups of its own to do without, sized so that it passes half the time.

    A pass clears the whole group for that case. An instruction is guarded only once a case fails
    with it alone left out, and unguarded only once every case that passes has done without it.
    """

    def __init__(self, instructions: int, cases: int) -> None:
        self._shape = cases, instructions
        self._largest = max(1, instructions // 2)  # less than half a prompt is another prompt
        self._cases: list[int] = []
        self._groups: list[Flags] = []
        self._passed: list[bool] = []
        self._tries = np.zeros(cases, int)
        self._whole = np.zeros((cases, 2), int)  # passes and failures with nothing left out
        self._alone = np.zeros((*self._shape, 2), int)  # and with one instruction left out
        self._cleared = np.zeros(self._shape, bool)  # it has passed without that one
        self._rng = np.random.default_rng(0)
        self._needs: Needs | None = None

    def record(self, omission: Omission, passed: bool | None) -> None:
        """Take a trial's result. None is a trial that says nothing."""
        case, left_out = omission
        self._tries[case] += 1 if passed is not None else 8
        if passed is None:
            return
        group = np.zeros(self._shape[1], bool)
        group[list(left_out)] = True
        self._cases.append(case)
        self._groups.append(group)
        self._passed.append(passed)
        self._cleared[case] |= group & passed
        if len(left_out) < 2:
            counts = self._alone[case, min(left_out)] if left_out else self._whole[case]
            counts[0 if passed else 1] += 1
        self._needs = None

    @property
    def needs(self) -> Needs:
        """The posterior after the trials so far."""
        if self._needs is None:
            groups = np.array(self._groups, bool).reshape(-1, self._shape[1])
            trials = np.array(self._cases, int), groups, np.array(self._passed, bool)
            self._needs = infer_needs(*trials, self._shape[0])
        return self._needs

    @property
    def fit_cases(self) -> Flags:
        """Which cases pass often enough with the whole prompt that they could guard some of it."""
        return np.asarray(self.needs.fit >= _FIT)

    def guards(self) -> list[Guard]:
        """Return what is known of each instruction."""
        shown, unguarded = self._shown(), self._unguarded()
        return [
            Guard("guarded" if cases else "unguarded" if is_clear else "undecided", cases)
            for column, is_clear in zip(shown.T, unguarded, strict=True)
            for cases in [np.flatnonzero(column).tolist()]
        ]

    def _shown(self) -> Flags:
        passes, failures = self._alone[..., 0], self._alone[..., 1]
        sure = (self.needs.chances >= _SURE) & (self.needs.fit >= _UNFIT)[:, None]
        first = sure & (self.needs.chances >= _SURE_OF_FIRST)
        first &= failures >= _LEAST_FAILURES + 2 * passes
        return np.asarray(sure & (failures > 2 * passes) & first.any(axis=0))

    def _open(self) -> Flags:
        """Which cases could still turn out to guard something."""
        return np.asarray(
            (self.needs.fit >= _UNFIT) | (self._whole[:, 1] < 2 + self._whole[:, 0] / 2)
        )

    def _doubts(self) -> Floats:
        return np.asarray(self.needs.chances * (self.needs.fit * self._open())[:, None])

    def _untried(self) -> Flags:
        return np.asarray(~self._cleared & self.fit_cases[:, None])

    def _unguarded(self) -> Flags:
        is_clear = (self._doubts().sum(axis=0) <= UNSEEN) & ~self._untried().any(axis=0)
        return np.asarray(is_clear & self._cleared.any(axis=0))

    def next_round(self) -> list[Omission]:
        """Return a trial for each case that has something to show. None is left at the end."""
        shown, doubts = self._shown(), self._doubts()
        named = shown.sum(axis=0)
        can_run = self._open() & (self._tries < _MOST_TRIES + 2 * self._shape[1])
        unsettled = ~shown & (named < MOST_NAMED) & ~(self._unguarded() & (named == 0))
        unsettled &= can_run[:, None]
        pressing = ((doubts > _DOUBT) | self._untried()) & unsettled
        # Small doubts matter only where they add up, and most vanish as the large ones settle.
        slight = (doubts > UNSEEN / max(1, self._open().sum())) & unsettled & (named == 0)
        asked = pressing | slight
        # Where many cases seem to need one instruction, the likeliest few are asked first.
        likely = asked & (doubts > _EVEN_ODDS)
        ranks = np.argsort(np.argsort(-doubts * likely, axis=0, kind="stable"), axis=0)
        asked &= ~likely | (ranks < MOST_NAMED - named)
        rows = np.flatnonzero((pressing & asked if pressing.any() else asked).any(axis=1))
        return [Omission(case, self._group(case, asked[case])) for case in rows.tolist()]

    def _group(self, case: int, asked: Flags) -> frozenset[int]:
        fit, chances = self.needs.fit[case], self.needs.chances[case]
        suspect = int(np.argmax(chances * asked))
        # Failures may be the case's own, which only runs of the whole prompt can show.
        passes, failures = self._whole[case]
        if not passes + failures or (
            fit < _STEADY and passes + failures < 2 + self._tries[case] / 4
        ):
            return frozenset()
        if chances[suspect] > _EVEN_ODDS:
            # A failure shows little until the case has passed as often with the instruction.
            is_ahead = self._alone[case, suspect].sum() > max(1, self._whole[case].sum())
            return frozenset([] if is_ahead else [suspect])
        columns = np.flatnonzero(asked)
        order = columns[np.argsort(-chances[columns] * self._rng.uniform(0.7, 1.3, len(columns)))]
        passing = np.cumprod(1 - chances[order])
        size = max(1, int((passing >= _EVEN_ODDS).sum()))
        unlikely = [column for column in order[size:] if chances[column] < _SPARE]
        return frozenset(map(int, [*order[:size], *unlikely][: self._largest]))
