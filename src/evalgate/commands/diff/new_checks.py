"""Tries a change's new and edited checks on the gate's own trials, before they can stop main."""

import asyncio
from itertools import islice

from msgspec.structs import replace

from evalgate.base.pool import for_each
from evalgate.base.spool import Spool
from evalgate.base.values import pluralize
from evalgate.checks import PreparedCheck
from evalgate.commands.diff.rescoring import AT_ONCE
from evalgate.commands.diff.side import Side, may_retry
from evalgate.gate.reason import Reason
from evalgate.runner.replaying import replay_of, why_not_replayed
from evalgate.runner.system import Job, System
from evalgate.spec import Case
from evalgate.trials import Trial

_ENOUGH_CASES = 20  # for a part of the suite to stand for the whole
_MOST_LOST = 3  # trials that end in an error, before it gives up


class NewChecks:
    """Looks for what would keep a snapshot from being written: an error, or no pass at all.

    Checks that need no call see one trial of each case. The rest stop once they have been seen to
    work, which is usually at the first.
    """

    def __init__(self, side: Side, own: System, cases: list[Case]) -> None:
        """`own` is the side's system under the change's checks, and `cases` are the change's."""
        self._side, self._own, self._cases = side, own, {case.id: case for case in cases}
        self._spool = Spool(Trial)
        self._kept: dict[str, int] = {}  # by case: where its trial is
        self._passing: dict[str, bool] = {}  # by case: whether a trial of it passed in the gate
        self._scored: set[str] = set()  # digests
        self._error = self._failure = ""
        self._lost: list[str] = []

    def keep(self, trial: Trial) -> None:
        """Hold on to one trial of each case that has a new check: a pass, if there is one."""
        case, passed = self._cases.get(trial.case.id), trial.status == "passed"
        if not case or case.digest != trial.case.digest:
            return
        is_lost = trial.status == "error" and may_retry(trial)
        if not is_lost and (case.id not in self._passing or passed > self._passing[case.id]):
            self._passing[case.id] = passed
            if self._new(trial):
                self._kept[case.id] = self._spool.add(trial)

    async def doubts(self) -> list[Reason]:
        """Try the checks, and return why the change cannot be merged with them."""
        passes = any(passed for name, passed in self._passing.items() if name not in self._kept)
        costly: list[tuple[str, set[str]]] = []  # cases, with the checks that are yet to be tried

        async def try_free(name: str) -> None:
            nonlocal passes
            trial = self._spool.get(self._kept[name])
            new, must_run = self._new(trial), self._must_run(trial)
            if must_run or await self._may_pass(trial, judges=False):
                rest = {c.digest for c in new if (must_run or c.is_judge) and not self._side.lacks}
                passes |= not rest
                costly.extend([(name, rest)] * bool(rest))

        await for_each(sorted(self._kept), try_free, AT_ONCE)
        costly.sort(key=lambda each: (not self._passing[each[0]], each[0]))
        waiting, size = (name for name, rest in costly if not passes or rest - self._scored), 1
        while not self._is_over and (names := list(islice(waiting, size))):
            trials = (self._spool.get(self._kept[name]) for name in names)
            passes |= any(await asyncio.gather(*(self._may_pass(t, judges=True) for t in trials)))
            size = min(2 * size, AT_ONCE)
        is_open = not passes or any(rest - self._scored for _, rest in costly)
        if error := self._error or (is_open and next(iter(self._lost), "")):
            return [_doubt("a new or edited check ends in an error", error)]
        tried = len(self._passing)
        if self._failure and not passes and tried >= min(len(self._cases), _ENOUGH_CASES):
            cause = f"none of {pluralize(tried, 'case')} passes the change's own checks"
            return [_doubt(cause, self._failure)]
        return []

    @property
    def _is_over(self) -> bool:
        return bool(self._error or self._side.run.stopped) or len(self._lost) >= _MOST_LOST

    def _new(self, trial: Trial) -> list[PreparedCheck]:
        met = {score.digest for score in trial.scores if score.required}
        checkers = self._own.checkers(self._cases[trial.case.id])
        return [c for c in checkers if c.check.required and c.digest not in met]

    def _must_run(self, trial: Trial) -> bool:
        """A trial holds neither its workspace nor its scratchpad, which these checks may read."""
        case = self._cases[trial.case.id]
        noted = any(attempt.scratchpad for step in trial.steps for attempt in step.attempts)
        reads = any(c.check.type in ("python", "files") for c in self._own.checkers(case))
        return reads and (noted or case.files is not None)

    async def _may_pass(self, trial: Trial, *, judges: bool) -> bool:
        """Score a trial with the change's checks. One that is not reached counts as met."""
        run, case = self._side.run, self._cases[trial.case.id]
        if self._is_over:
            return True
        if self._must_run(trial):
            fits = not why_not_replayed(replace(trial, stored=True))
            replay = replay_of(trial, (), trusted=True, live=True) if fits else None
            again = await run.try_out(Job(self._own, case, trial.repeat, replay))
        else:
            again = await run.rescore(trial, self._own, case, judges=judges)
        new = {checker.digest for checker in self._new(trial)}
        scores = [score for score in again.scores if score.required and not score.skipped]
        for score in (score for score in scores if score.digest in new):
            said = f'{score.name}, on the case "{case.id}": {score.reason}'
            if score.score is not None:
                self._scored.add(score.digest)
                self._failure = self._failure or said * (not score.passed)
            elif not score.is_judge:
                self._error = self._error or said
        if again.status == "error" and may_retry(again):
            self._lost.append(f'On the case "{case.id}": {again.reason}')
            return False
        crashed = again.status == "failed" and again.fault
        return not crashed and all(score.passed for score in scores)


def _doubt(cause: str, example: str) -> Reason:
    fix = "Once merged, no snapshot could be written. Fix the check, or set `required: false`."
    return Reason("broken_check", cause, f"{example.rstrip('.')}. {fix}")
