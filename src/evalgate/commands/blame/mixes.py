"""Runs cases on a mix of a change's hunks, judged by the revision's own checks."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import BinaryIO

from evalgate.base.errors import UsageError
from evalgate.commands.blame.hunks import Hunk
from evalgate.commands.blame.scratch import Scratch
from evalgate.commands.search_trials import SearchTrials, file_of
from evalgate.project.folder import CONFIG_NAMES
from evalgate.project.rules import workflow_named
from evalgate.project.workflows import load_workflow
from evalgate.runner.active import open_run
from evalgate.runner.observer import Observer
from evalgate.runner.origin import settings_of
from evalgate.runner.plan import Plan, make_plan
from evalgate.spec import Case, Step
from evalgate.trials import Trial
from evalgate.trials.totals import Totals


class Mixes:
    """Each mix is a project and a run of its own. They share one trace and one budget."""

    def __init__(self, today: Plan, scratch: Scratch, max_calls: int) -> None:
        self.hunks: list[Hunk] = []
        self.totals = Totals()
        self._today, self._scratch, self.trials = today, scratch, SearchTrials(max_calls)
        self._cases: set[str] = set()
        self._began = perf_counter()

    def files_that_matter(self, files: Sequence[str]) -> list[str]:
        """Drop the files that provably leave the system as it is. Code may read any file."""
        hunks = [Hunk(name, (), ()) for name in files]
        every = set(range(len(files)))
        before, after = self._identity(hunks, ()), self._identity(hunks, every)

        def kept(rows: Sequence[int]) -> list[int]:
            alone, undone = self._identity(hunks, rows), self._identity(hunks, every - {*rows})
            if (alone, undone) == (before, after):
                return []
            half = len(rows) // 2
            return [*kept(rows[:half]), *kept(rows[half:])] if half else list(rows)

        rows = kept(sorted(every)) if before and after else every
        return [n for row, n in enumerate(files) if row in rows or Path(n).name in CONFIG_NAMES]

    def _identity(self, hunks: Sequence[Hunk], applied: Collection[int]) -> object:
        """Return what decides a system that runs no code of the user's; None for any other."""
        if self._today.systems[0].record.opaque:
            return None
        try:
            with self._plan(hunks, applied, self._today.cases[:1]) as plan:
                system = plan.systems[0]
                checks = (check for step in system.workflow.steps for check in step.checks)
                if system.record.opaque or any(check.type == "python" for check in checks):
                    return None
                return system.record.digest, settings_of(system)
        except UsageError:
            return None

    @contextmanager
    def _plan(
        self, hunks: Sequence[Hunk], applied: Collection[int], cases: Sequence[Case]
    ) -> Iterator[Plan]:
        today, revision = self._today, self._scratch.revision
        with self._scratch.project(hunks, applied) as project:
            if (path := revision.path(today.loaded.path)).is_file():
                loaded = load_workflow(project, str(path))
            elif not (renamed := workflow_named(project, today.workflow.name)):
                raise UsageError(f'there is no workflow "{today.workflow.name}".')
            else:
                loaded = renamed
            workflow = loaded.workflow.model_copy(update={"recording": None})
            judged_by = today.loaded.judged_by
            loaded = replace(loaded, workflow=workflow, cases=cases, judged_by=judged_by)
            options = replace(
                today.options,
                cases=None,
                columns=[],
                case_ids=[],
                tags=[],
                split=None,
                trace="-",
                max_budget_usd=self.totals.budget_left(today.options.max_budget_usd),
            )
            plan = make_plan(project, loaded, options)
            plan.all_cases = [*cases, *map(self._in_scratch, cases)]  # tools must see neither file
            yield plan

    def _in_scratch(self, case: Case) -> Case:
        copy, judge = self._scratch.revision.copy, self._today.loaded.judged_by
        file = file_of(case)
        if judge and (checkout := judge.project.checkout) and file.is_relative_to(checkout.folder):
            return replace(case, place=str(copy / file.relative_to(checkout.folder)))
        return replace(case, place=str(self._scratch.revision.path(file)))

    async def run(
        self, applied: Collection[int], cases: Sequence[Case], observer: "OneTrace"
    ) -> list[Trial]:
        """Run each case once. Raises `UsageError` if the mix cannot be loaded or called.

        The list is short where the budget ended, and then the next raises `SearchStoppedError`.
        """
        with self._plan(self.hunks, applied, cases) as plan:
            async with open_run(plan, "blame", observer) as run:
                observer.before = self.totals.trials
                try:
                    return await self.trials.run(run, [(plan.systems[0], case) for case in cases])
                finally:
                    self._cases.update(case.id for case in cases)
                    self.totals += run.totals
                    self.totals.seconds = perf_counter() - self._began
                    self.totals.cases = len(self._cases)


class OneTrace(Observer):
    """Shows many runs as one, and sends their trials to one file."""

    def __init__(self, observer: Observer, file: BinaryIO) -> None:
        self.before = 0  # trials of the earlier runs
        self._observer, self._file = observer, file

    def planned(self, total: int) -> None:
        """Pass on the count, with the earlier runs' trials."""
        self._observer.planned(self.before + total)

    def trial_finished(self, trial: Trial) -> None:
        """Pass it on."""
        self._observer.trial_finished(trial)

    def note(self, text: str) -> None:
        """Pass it on."""
        self._observer.note(text)

    def stdout(self) -> BinaryIO:
        """Return the one trace."""
        return self._file

    async def approve(self, step: Step, text: str) -> bool | None:
        """Pass the question on."""
        return await self._observer.approve(step, text)
