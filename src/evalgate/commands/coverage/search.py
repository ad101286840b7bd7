"""Runs the suite with the whole prompts, and then without the groups that the search asks for."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from evalgate.base.errors import UsageError
from evalgate.commands.coverage.instructions import (
    Instruction,
    seen_instructions,
    seen_prompts,
    sent_by_agents,
    was_left_out,
    was_reached,
    without,
)
from evalgate.commands.search_trials import SearchStoppedError, SearchTrials
from evalgate.gate.stats.guards import Guard, GuardSearch, Omission
from evalgate.models import Model, resolve_model
from evalgate.runner.active import ActiveRun
from evalgate.runner.system import System
from evalgate.trials import Trial
from evalgate.trials.record import OWN_CODE_KINDS

MOST_INSTRUCTIONS = 300
_NOT_LEFT_OUT = "an instruction could not be taken out of the agent's request."
_NOT_REACHED = "the agent skipped a model call that it made before. Switch off any cache in it."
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
        self._sent: list[set[int]] = []  # by case: the instructions that its agent first sent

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
    def unfit_cases(self) -> list[str]:
        """The ids of the cases that are not known to pass often enough to guard anything."""
        fit = self._search.fit_cases if self._search else [False] * len(self._cases)
        return [case.id for case, is_fit in zip(self._cases, fit, strict=True) if not is_fit]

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
                wanted = [
                    (without(self._system, self._group(o.left_out)), self._cases[o.case])
                    for o in omissions
                ]
                trials = await self._trials.run(self._run, wanted)
                for omission, (system, _), trial in zip(omissions, wanted, trials, strict=False):
                    self._record(search, omission, system, trial)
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
        self._sent = sent_by_agents(trials, self.instructions)
        search = GuardSearch(len(self.instructions), len(self._cases))
        for row, trial in enumerate(trials):
            self._record(search, Omission(row, frozenset()), self._system, trial)
        return search

    def _group(self, numbers: Iterable[int]) -> list[Instruction]:
        return [self.instructions[number] for number in sorted(numbers)]

    def _record(
        self, search: GuardSearch, omission: Omission, system: System, trial: Trial
    ) -> None:
        """An answer from the agent's cache says nothing of the prompt that it did not send."""
        case, asked = omission
        usual = asked & self._sent[case]
        tried = asked - {n for n in usual if not was_reached(self.instructions[n], system, trial)}
        self.errors.pop(trial.case.id, None)
        if (result := result_of(trial, self._group(asked))) is None:
            self.errors[trial.case.id] = trial.reason if trial.status == "error" else _NOT_LEFT_OUT
        elif asked and not tried:
            result, self.errors[trial.case.id] = None, _NOT_REACHED
        search.record(Omission(case, tried), result)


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
