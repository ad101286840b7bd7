"""A run under way: its trace, its totals, and any number of rounds of jobs."""

import asyncio
import errno
import shlex
import subprocess
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import BinaryIO, Literal

from msgspec.structs import replace

from evalgate.errors import InconclusiveError, UsageError
from evalgate.files.text import shown
from evalgate.models import RunStopped, resolve_model
from evalgate.report.model import Totals
from evalgate.runner.executor import execute
from evalgate.runner.observer import Observer
from evalgate.runner.rescore import rescore_trial
from evalgate.runner.services import Services
from evalgate.runner.system import Job, System
from evalgate.runs.plan import Plan
from evalgate.runs.preparation import check_judges, open_services, refuse_changes
from evalgate.runs.trace_file import (
    Key,
    Resumed,
    claim_trace,
    create_trace,
    new_run_id,
    reopen_trace,
)
from evalgate.spec import Case
from evalgate.trials import Call, Reply, Request, Run, RunKind, Trial
from evalgate.trials.writer import TraceWriter


class ActiveRun:
    def __init__(
        self,
        plan: Plan,
        record: Run,
        services: Services,
        trace: str,
        sinks: Sequence[Callable[[Trial], None]],
        resumed: Resumed | None,
    ) -> None:
        self.plan, self.trace, self.id = plan, trace, record.id
        self._record, self._services, self._sinks, self._resumed = record, services, sinks, resumed
        self._totals = Totals()
        self._cases: set[str] = set()
        self._errors: set[Key] = set()
        self._began = perf_counter()
        self._planned = len(resumed.offsets) if resumed else 0
        self._taken_up = 0

    @property
    def stopped(self) -> str | None:
        return self._services.stopped.fault.message if self._services.stopped else None

    @property
    def totals(self) -> Totals:
        return replace(self._totals, cases=len(self._cases), seconds=perf_counter() - self._began)

    @property
    def notes(self) -> list[str]:
        notes = list(self.plan.notes)
        if self.plan.uses_recording:
            model = self.plan.systems[0].record.model
            notes.append(f"These replies are a recording of {model}. To go live, add -m MODEL.")
        if self._taken_up:
            notes.append(f"Resumed: {self._taken_up:,} finished trials were kept.")
        if self.stopped:
            notes.append(f"Stopped early: {self.stopped}")
        replayed = self.plan.uses_recording or self.plan.options.replay
        if (self.stopped or self._errors) and self.trace != "-" and not replayed:
            notes.append(self.resume_advice)
        return notes

    @property
    def resume_advice(self) -> str:
        return f"To finish, run it again with --resume {shlex.quote(self.trace)}"

    async def execute(self, jobs: Sequence[Job], on_trial: Callable[[Trial], None]) -> None:
        """Run one round. A job that ran before and ended in an error takes that trial's place."""
        observer = self._services.observer
        finished, fresh = self._split(jobs)
        again = sum(_key(job) in self._errors for job in fresh) if self._errors else 0
        self._planned += len(fresh) - again
        self._record = replace(self._record, planned=max(self._planned, self._record.planned))
        observer.planned(self._totals.trials + self._taken_up + len(jobs))

        def hand_on(trial: Trial) -> None:
            self._cases.add(trial.case.id)
            observer.trial_finished(trial)
            on_trial(trial)

        def record(trial: Trial) -> None:
            for sink in self._sinks:
                sink(trial)
            self._totals.add(trial)
            if trial.status == "error":
                self._errors.add((trial.variant, trial.case.id, trial.repeat))
            elif self._errors:
                self._errors.discard((trial.variant, trial.case.id, trial.repeat))
            hand_on(trial)

        if finished and self._resumed:
            with self._resumed.path.open("rb") as file:
                for job in finished:
                    trial = self._resumed.load(_key(job), file)
                    refuse_changes(trial, job.system, job.case, self.trace)
                    self._taken_up += 1
                    hand_on(trial)
        concurrency = self.plan.options.concurrency
        await execute(fresh, self._services, self._record, record, concurrency)
        self._refuse_if_misconfigured()

    def _split(self, jobs: Sequence[Job]) -> tuple[Sequence[Job], Sequence[Job]]:
        if not self._resumed:
            return (), jobs
        done = self._resumed.offsets
        return [j for j in jobs if _key(j) in done], [j for j in jobs if _key(j) not in done]

    def _refuse_if_misconfigured(self) -> None:
        if self._services.stopped and self._services.stopped.exit_code == UsageError.exit_code:
            raise UsageError(self._services.stopped.fault.message)

    async def rescore(self, trial: Trial, system: System, case: Case) -> Trial:
        rescored = await rescore_trial(trial, Job(system, case, trial.repeat), self._services)
        self._count([call for call in rescored.all_calls() if call.purpose == "judge"])
        self._refuse_if_misconfigured()
        return rescored

    async def ask(
        self,
        model_name: str,
        request: Request,
        purpose: Literal["judge", "proposer"] = "proposer",
        repeat: int = 0,
    ) -> Reply:
        """Make a call outside any trial. It counts in the totals and the budget."""
        model = resolve_model(model_name, self.plan.project.config)
        calls: list[Call] = []
        try:
            converse = self._services.caller.converse
            return await converse(model, request, repeat=repeat, calls=calls, purpose=purpose)
        except RunStopped as stop:
            self._services.stopped = self._services.stopped or stop
            self._refuse_if_misconfigured()
            raise
        finally:
            self._count(calls)

    def check_model(self, model_name: str) -> None:
        """Refuse, before any money is spent, a model that `ask` could not call."""
        self._services.caller.check(resolve_model(model_name, self.plan.project.config))

    def _count(self, calls: list[Call]) -> None:
        for call in calls:
            self._totals.add_call(call)


def _key(job: Job) -> Key:
    return job.system.variant, job.case.id, job.repeat


@asynccontextmanager
async def open_run(plan: Plan, kind: RunKind, observer: Observer) -> AsyncIterator[ActiveRun]:
    """Check all that could stop the run, then open its trace."""
    options, project = plan.options, plan.project
    record = Run(
        new_run_id(),
        0,
        kind,
        _commit(project.root),
        len(plan.all_cases),
        plan.shard,
        plan.selection,
    )
    resumed = _resume(plan, record, observer) if options.resume else None
    record = resumed.run if resumed and resumed.run else record
    async with AsyncExitStack() as exits:
        services = await exits.enter_async_context(open_services(plan, observer, resumed))
        await services.prepare(plan.systems)
        check_judges(plan, services.caller)
        path = resumed.path if resumed else _new_trace(plan, observer)
        file = observer.stdout() if path is None else path.open("ab")
        if path:
            exits.callback(_close, file)
        trace = "-" if path is None else shown(path)
        sinks = [TraceWriter(file).write]
        if project.config.exporters:
            from evalgate.exporters import open_exporters

            sinks.append(
                exits.enter_context(open_exporters(project.config.exporters, observer.note))
            )
        run = ActiveRun(plan, record, services, trace, sinks, resumed)
        observer.trace_opened(run.id, trace)
        try:
            yield run
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or error.filename:
                raise
            problem = f"the trace cannot be written: {error.strerror}. Free some space."
            raise InconclusiveError(f"{problem} {run.resume_advice}", trace) from None
        except asyncio.CancelledError:
            if path:
                observer.note(run.resume_advice)
            raise


def _close(file: BinaryIO) -> None:
    with suppress(OSError):  # each line was flushed, so a failure has been reported already
        file.close()


def _new_trace(plan: Plan, observer: Observer) -> Path | None:
    if plan.options.trace == "-":
        return None
    if plan.options.trace:
        claim_trace(Path(plan.options.trace), plan.project, observer.note)
        return Path(plan.options.trace)
    suffix = "-shard{}of{}".format(*plan.shard) if plan.shard else ""
    return create_trace(plan.project, plan.workflow.name, suffix)


def _resume(plan: Plan, record: Run, observer: Observer) -> Resumed:
    path = plan.options.resume
    assert path
    systems = {system.variant: system for system in plan.systems}
    cases = {case.id: case for case in plan.cases}

    def accept(trial: Trial) -> None:
        was = trial.run
        if (trial.workflow, was.kind) != (plan.workflow.name, record.kind):
            problem = f'this is a {was.kind} of "{trial.workflow}". Resume it with its own command.'
            raise UsageError(problem, shown(path))
        same_cases = (was.selection, was.shard) == (record.selection, record.shard)
        if not same_cases or (trial.variant not in systems and was.kind != "improve"):
            problem = "the run had other cases or variants. Give the same options, or use --reuse."
            raise UsageError(problem, shown(path))
        if trial.variant in systems and trial.case.id in cases:
            refuse_changes(trial, systems[trial.variant], cases[trial.case.id], shown(path))

    return reopen_trace(path, accept, observer.note)


def _commit(root: Path) -> str | None:
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return None
    with suppress(OSError):
        found = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=root, capture_output=True, text=True
        )
        return found.stdout.strip() if found.returncode == 0 else None
    return None
