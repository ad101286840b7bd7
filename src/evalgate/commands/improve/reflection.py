"""gepa's reflective search, as a source of candidates. It decides nothing and stores nothing."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import gepa
from gepa.core.adapter import EvaluationBatch

from evalgate.analyze import diagnose
from evalgate.commands.improve.candidate import Candidate
from evalgate.commands.improve.candidate_runner import CandidateRunner
from evalgate.commands.improve.proposer import (
    UnusableRewriteError,
    read_rewrite,
    record_of,
    rewrite_request,
)
from evalgate.commands.improve.selector import CandidateSelector, search_score
from evalgate.spec import Case
from evalgate.spec.improve import ImproveSettings
from evalgate.trials import Trial

MINIBATCH = 4
ROUNDS_A_PROPOSAL = 5  # a minibatch without a failure asks for none
T = TypeVar("T")


class _Item(NamedTuple):
    case: Case
    validates: bool


class _Escape(BaseException):
    """Carries an error out of gepa, which would log an ordinary exception and go on spending."""


class Reflection:
    """gepa's adapter. gepa is synchronous, so it runs in a thread and hands all work back."""

    def __init__(
        self, runner: CandidateRunner, selector: CandidateSelector, settings: ImproveSettings
    ) -> None:
        self._runner = runner
        self._selector = selector
        self._settings = settings
        self._start = selector.leader
        self._loop = asyncio.get_running_loop()
        self._pending: Future[Any] | None = None
        self._abandoned = False
        self._proposals = 0
        self._last_gain = 0

    async def search(self, train: Sequence[Case]) -> None:
        """Offer the selector rewrites of the best candidate's instructions."""
        try:
            await asyncio.to_thread(self._optimize, train)
        finally:
            self._abandoned = True
            if self._pending:
                self._pending.cancel()

    def _optimize(self, train: Sequence[Case]) -> None:
        adapter: Any = self
        try:
            gepa.optimize(  # type: ignore[attr-defined]
                seed_candidate=dict(self._start.instructions),
                trainset=[_Item(case, False) for case in train],
                valset=[_Item(case, True) for case in self._selector.cases],
                adapter=adapter,
                module_selector=adapter._roles_to_rewrite,
                reflection_minibatch_size=min(MINIBATCH, len(train)),
                stop_callbacks=self._is_done,
                logger=adapter,
                seed=self._settings.seed,
            )
        except _Escape as escape:
            raise escape.args[0] from None

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if self._abandoned:
            work.close()
            raise _Escape(asyncio.CancelledError())
        self._pending = pending = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return pending.result()
        except Exception as error:
            raise _Escape(error) from None

    def _is_done(self, gepa_state: Any) -> bool:
        settings = self._settings
        return bool(
            self._proposals >= settings.max_proposals
            or self._proposals - self._last_gain >= settings.patience
            or self._selector.reached(settings.target)
            or gepa_state.i >= settings.max_proposals * ROUNDS_A_PROPOSAL
        )

    def _roles_to_rewrite(
        self,
        state: Any,
        trajectories: list[Trial],
        subsample_scores: list[float],
        candidate_idx: int,
        candidate: dict[str, str],
    ) -> list[str]:
        """Take turns between the roles at fault and all: a wrong answer may start upstream."""
        blamed = {failure.role for failure in map(diagnose, trajectories) if failure}
        at_fault = [role for role in candidate if role in blamed]
        return at_fault if at_fault and self._proposals % 2 == 0 else list(candidate)

    def evaluate(
        self, batch: list[_Item], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Trial, None]:
        """Score a candidate for gepa. A validation batch also offers it to the selector."""
        rewrite = Candidate("reflection", dict(candidate), self._start.examples)
        cases = [item.case for item in batch]
        outputs = [None] * len(cases)
        if not batch[0].validates:
            trials = self._wait(self._runner.run(rewrite, cases))
            return EvaluationBatch(outputs, [search_score(trial) for trial in trials], trials)
        if self._wait(self._selector.consider(rewrite)):
            self._last_gain = self._proposals
        return EvaluationBatch(outputs, self._selector.scores(rewrite, cases))

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: EvaluationBatch[Trial, None], roles: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        """Return what the proposer may see of each trial, by role. Errors are left out."""
        trials = [trial for trial in eval_batch.trajectories or () if trial.status != "error"]
        return {role: [record_of(t, role, diagnose(t)) for t in trials] for role in roles}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        records: Mapping[str, Sequence[Mapping[str, str]]],
        roles: list[str],
    ) -> dict[str, str]:
        """Return the proposer's rewrite for each role, leaving out any that is unusable."""
        self._proposals += 1
        return self._wait(self._rewrite({role: candidate[role] for role in roles}, records))

    async def _rewrite(
        self, prompts: Mapping[str, str], records: Mapping[str, Sequence[Mapping[str, str]]]
    ) -> dict[str, str]:
        rewritten = {}
        for role, prompt in prompts.items():
            try:
                request = rewrite_request(prompt, records[role])
                reply = await self._runner.propose(request, self._proposals)
                rewritten[role] = read_rewrite(prompt, reply)
            except UnusableRewriteError as problem:
                self._runner.note(f'A rewrite of "{role}" was set aside: {problem}.')
        return rewritten

    def log(self, message: str) -> None:
        """Drop gepa's running commentary, which would go to stdout."""
