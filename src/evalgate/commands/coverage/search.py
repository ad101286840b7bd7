"""Runs the suite with the whole prompts, and then without the groups that the search asks for."""

from collections.abc import Sequence
from contextlib import suppress

from evalgate.base.errors import UsageError
from evalgate.commands.coverage.instructions import (
    Instruction,
    seen_instructions,
    seen_prompts,
    was_left_out,
    without,
)
from evalgate.commands.search_trials import SearchStoppedError, SearchTrials
from evalgate.gate.stats.guards import Guard, GuardSearch, Omission
from evalgate.models import Model, resolve_model
from evalgate.runner.active import ActiveRun
from evalgate.trials import Trial
from evalgate.trials.record import OWN_CODE_KINDS

MOST_INSTRUCTIONS = 300
_NOT_LEFT_OUT = "an instruction could not be taken out of the agent's request."
_NO_PROMPT = "Give a model step a `role` or a `system`, or have your agent send a system prompt."


class Coverage:
    """One search. What it found survives an early stop."""

    def __init__(self, run: ActiveRun, trials: SearchTrials, written: Sequence[Instruction]):
        self.instructions = list(written)
        self.stopped = ""
        self.unseen_steps: list[str] = []  # of users' own code, in which no call was seen
        self.errors: dict[str, str] = {}  # by case: why its last trial said nothing
        self._run, self._trials = run, trials
        self._system, self._cases = run.plan.systems[0], run.plan.cases
        self._search: GuardSearch | None = None
        self._seen_models: dict[str, str] = {}  # by step

    @property
    def guards(self) -> list[Guard]:
        """What is known of each instruction."""
        undecided = Guard("undecided", [])
        if not self._search:
            return [undecided] * len(self.instructions)
        marks = list(zip(self.instructions, self._search.guards(), strict=True))
        # Code that was not seen may read its role's file by itself, and so have lost nothing.
        unproven = {s.role for s in self._system.workflow.steps if s.id in self.unseen_steps}
        unproven -= {each.owner for each, guard in marks if guard.cases}
        return [undecided if e.source == "role" and e.owner in unproven else g for e, g in marks]

    @property
    def fit_cases(self) -> int:
        """How many cases pass often enough to guard anything."""
        return int(self._search.fit_cases.sum()) if self._search else 0

    @property
    def names_all(self) -> bool:
        """Whether the search looked for every case that guards an instruction, not just one."""
        return bool(self._search and self._search.names_all)

    @property
    def stopped_passing(self) -> bool:
        """Whether cases that passed at first ended up failing with the whole prompt."""
        return bool(self._search and self._search.stopped_passing)

    def model_of(self, instruction: Instruction) -> Model | None:
        """Return the model that an instruction is sent to, if that is known."""
        for prepared in self._system.prepared_steps:
            step = prepared.step
            if instruction.owner == (step.role if instruction.source == "role" else step.id):
                with suppress(UsageError, KeyError):
                    config = self._system.config
                    return prepared.model or resolve_model(self._seen_models[step.id], config)
        return None

    async def run(self) -> None:
        """Search until nothing more can be learnt, or the budget ends. Raises `UsageError`."""
        try:
            search = self._search = await self._start()
            while omissions := search.next_round():
                groups = [[self.instructions[n] for n in sorted(o.left_out)] for o in omissions]
                wanted = [
                    (without(self._system, group), self._cases[omission.case])
                    for omission, group in zip(omissions, groups, strict=True)
                ]
                trials = await self._trials.run(self._run, wanted)
                for omission, group, trial in zip(omissions, groups, trials, strict=False):
                    search.record(omission, self._result(trial, group))
        except SearchStoppedError as stop:
            is_decided = self._search and all(g.status != "undecided" for g in self.guards)
            self.stopped = "" if is_decided else str(stop)  # it was only naming more cases

    async def _start(self) -> GuardSearch:
        """Run every case once, which also shows what users' own code sends."""
        trials = await self._trials.run(self._run, [(self._system, case) for case in self._cases])
        if len(trials) < len(self._cases):  # the budget has ended, so this raises
            await self._trials.run(self._run, [(self._system, self._cases[-1])])
        self.instructions += seen_instructions(trials, self.instructions)
        self._seen_models = {step: model for t in trials for step, _, model in seen_prompts(t)}
        own = (step.id for step in self._system.workflow.steps if step.kind in OWN_CODE_KINDS)
        self.unseen_steps = [step for step in own if step not in self._seen_models]
        require_instructions(self.instructions, self._system.workflow.place)
        search = GuardSearch(len(self.instructions), len(self._cases))
        for row, trial in enumerate(trials):
            search.record(Omission(row, frozenset()), self._result(trial, ()))
        return search

    def _result(self, trial: Trial, left_out: Sequence[Instruction]) -> bool | None:
        self.errors.pop(trial.case.id, None)
        if (result := result_of(trial, left_out)) is None:
            erred = trial.status == "error"
            self.errors[trial.case.id] = trial.reason if erred else _NOT_LEFT_OUT
        return result


def result_of(trial: Trial, left_out: Sequence[Instruction]) -> bool | None:
    """Return whether a trial passed. None if it erred, or was sent the instructions after all."""
    if trial.status == "error" or not was_left_out(trial, left_out):
        return None
    return trial.status == "passed"


def require_instructions(instructions: Sequence[Instruction], place: str) -> None:
    """Raise `UsageError` if there are none, or too many."""
    if not instructions:
        raise UsageError(f"the workflow has no instructions to leave out. {_NO_PROMPT}", place)
    if len(instructions) > MOST_INSTRUCTIONS:
        problem = f"the prompts hold {len(instructions):,} instructions, and the limit is"
        fix = "Put reference text in a code block, which counts as one."
        raise UsageError(f"{problem} {MOST_INSTRUCTIONS}. {fix}", place)
