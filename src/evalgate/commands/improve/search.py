"""The search: worked examples, which are cheap, then rewrites. It holds no held-out case."""

import math
import random
from collections.abc import Sequence
from importlib.util import find_spec

from evalgate.base.values import as_text
from evalgate.commands.improve.call_budget import Shares
from evalgate.commands.improve.candidate import Candidate
from evalgate.commands.improve.candidate_runner import CandidateRunner, SearchOverError
from evalgate.commands.improve.examples import (
    FewShotExample,
    blocks,
    examples_in,
    in_turns,
    labels_of,
    pick,
)
from evalgate.commands.improve.selector import CandidateSelector
from evalgate.spec import Case
from evalgate.spec.improve import ImproveSettings
from evalgate.trials import Trial

FIRST_BATCH = 4  # enough to learn what a trial costs
FIRST_EXAMPLES = 4  # or two for each label
FAILURES_WANTED = 4
MAX_BATCHES = 3  # of training cases, to find one set of failures
Examples = dict[str, list[FewShotExample]]  # by role


class Search:
    """Looks for better prompts. Call `run_first_batch`, then `run`, then read `selector`."""

    def __init__(
        self,
        runner: CandidateRunner,
        train: Sequence[Case],
        validation: Sequence[Case],
        settings: ImproveSettings,
    ) -> None:
        self._runner, self._settings, self._validation = runner, settings, validation
        self._labels = labels_of(train)
        self._train = random.Random(settings.seed).sample(train, len(train))
        if self._labels:  # so that even a small batch has every label
            self._train = in_turns(self._train, lambda case: as_text(case.expected))
        self._batch = FIRST_BATCH
        self.selector = CandidateSelector(runner, ())
        self.ended = ""  # why, if before its time

    @property
    def searched(self) -> list[Case]:
        """The cases on which the leader can be set beside the baseline."""
        return list({c.id: c for c in (*self._train[: self._batch], *self.selector.cases)}.values())

    async def run_first_batch(self) -> bool:
        """Run a few cases, to learn what a trial costs. False if none gave a result."""
        baseline = self._runner.baseline
        await self._runner.run_affordable(baseline, self._train[:FIRST_BATCH])
        return any(trial.status != "error" for trial in self._runner.trials_of(baseline))

    async def run(self, shares: Shares) -> None:
        """Leave the best candidate as `selector.leader`."""
        runner = self._runner
        try:
            runner.call_budget.kept_back = math.ceil(shares.gate * runner.calls_a_trial)
            self._batch = shares.train
            await runner.run(runner.baseline, self._train[: self._batch])
            # With too few cases to spare any for validation, the training cases serve.
            self.selector = CandidateSelector(
                runner, (self._validation or self._train)[: shares.validation]
            )
            await self.selector.start()
            await self._try_examples()
            await self._try_rewrites()
        except SearchOverError as reason:
            self.ended = str(reason)

    @property
    def is_done(self) -> bool:
        """Whether the best candidate reached the target before the budget ran out."""
        return not self.ended and self.selector.reached(self._settings.target)

    async def _try_examples(self) -> None:
        """Show each kind of answer; then, while that helps, add the cases that still fail."""
        most = self._settings.max_examples
        if self.is_done or not most:
            return
        pool = self._examples(self._runner.baseline, self._train[: self._batch])
        count = min(most, max(FIRST_EXAMPLES, 2 * len(self._labels)))
        chosen = {role: pick(found, count) for role, found in pool.items()}
        start = self._batch
        while any(chosen.values()) and await self.selector.consider(self._with(chosen)):
            if self.is_done or all(len(found) >= most for found in chosen.values() if found):
                return
            failing, start = await self._failures(start)
            for role, hard in self._examples(self.selector.leader, failing).items():
                room = min(FAILURES_WANTED, most - len(chosen[role]))
                chosen[role] = [*chosen[role], *pick(hard, room)]

    def _examples(self, candidate: Candidate, cases: Sequence[Case]) -> Examples:
        system = self._runner.system
        ran = [(case, trial) for case in cases if (trial := self._runner.trial(candidate, case))]
        return {
            role: [found for pair in ran for found in examples_in(system, role, *pair)]
            for role in candidate.instructions
        }

    def _with(self, examples: Examples) -> Candidate:
        text = blocks(examples, self._labels, self._settings.seed)
        return Candidate("examples", self._runner.baseline.instructions, text)

    async def _failures(self, start: int) -> tuple[list[Case], int]:
        """Return training cases that the leader fails, and the index at which it stopped."""
        failing: list[Case] = []
        end = min(len(self._train), start + MAX_BATCHES * self._batch // 2)
        while start < end and len(failing) < FAILURES_WANTED:
            cases = self._train[start : min(end, start + self._batch // 2)]
            trials = await self._runner.run(self.selector.leader, cases)
            failing += [case for case, trial in zip(cases, trials, strict=True) if _failed(trial)]
            start += len(cases)
        return failing, start

    async def _try_rewrites(self) -> None:
        if self.is_done or not self._settings.max_proposals:
            return
        if not find_spec("gepa"):
            raise SearchOverError("rewrites need gepa, which needs a Python below 3.15")
        from evalgate.commands.improve.reflection import Reflection

        leader = self.selector.leader
        await self._failures(0)
        ran = [(c, trial) for c in self._train if (trial := self._runner.trial(leader, c))]
        failing = [case for case, trial in ran if _failed(trial)]
        # Passes in a minibatch show the proposer what to keep, and expose a rewrite that loses it.
        passing = [case for case, trial in ran if trial.status == "passed"][: len(failing)]
        if failing:
            await Reflection(self._runner, self.selector, self._settings).search(failing + passing)


def _failed(trial: Trial) -> bool:
    return trial.status == "failed"
