"""A run under way: its trace, its totals, and any number of rounds of jobs."""

import asyncio
import errno
import shlex
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from evalgate.base.errors import InconclusiveError, UsageError
from evalgate.base.files.text import display_path
from evalgate.models import Replies, RunStopped, resolve_model
from evalgate.models.budget import LocalBudget
from evalgate.project.fingerprint import head_commit
from evalgate.runner.executor import execute
from evalgate.runner.observer import Observer
from evalgate.runner.origin import UNKNOWN, watch_origin
from evalgate.runner.plan import Plan
from evalgate.runner.preparation import (
    check_judges,
    judges_of,
    open_services,
    refuse_changes,
    resume_trace,
    saved_replies,
)
from evalgate.runner.rescore import rescore_trial
from evalgate.runner.resuming import Resumed
from evalgate.runner.services import Services
from evalgate.runner.shared_verdicts import SharedVerdicts
from evalgate.runner.system import Job, System
from evalgate.runner.trace_file import (
    claim_trace,
    create_trace,
    job_key,
    key_of,
    locked,
    new_run_id,
)
from evalgate.runner.trace_recorder import Recorder
from evalgate.runner.trial import run_trial
from evalgate.runner.unmendable import lacks_unseen_calls
from evalgate.spec import Case
from evalgate.trials import Call, Reply, Request, Run, RunKind, Trial
from evalgate.trials.record import Origin
from evalgate.trials.totals import Totals

if TYPE_CHECKING:
    from evalgate.runner.cluster import ClusterClient

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_ALL_SEEN = (
    "A check needs model calls that were not all seen. List the step's programs that call no "
    "model in `trusted`, or have it report its tool calls and usage. Then start a new run."
)


class ActiveRun:
    """An open run: it executes jobs, writes their trials to its trace and counts their cost."""

    def __init__(
        self,
        plan: Plan,
        record: Run,
        services: Services,
        trace: str,
        sinks: Sequence[Callable[[Trial], None]],
        resumed: Resumed | None,
        cluster: "ClusterClient | None",
    ) -> None:
        self.plan, self.trace, self.id = plan, trace, record.id
        self._record, self._services, self._sinks, self._resumed = record, services, sinks, resumed
        self._cluster = cluster
        self._totals = Totals()
        self._cases: set[str] = set()
        self._errors = set(map(key_of, resumed.errors if resumed else ()))
        self.lacks_unseen_calls = False  # some errors would only come again
        self._began = perf_counter()
        self._planned = len(resumed.offsets) + len(self._errors) if resumed else 0
        self._taken_up = 0

    @property
    def stopped(self) -> str | None:
        """Why the run stopped early, or None if it did not."""
        return self._services.stopped.fault.message if self._services.stopped else None

    @property
    def is_over_budget(self) -> bool:
        """Whether it was `--max-budget-usd` that stopped it."""
        return bool(self._services.stopped and self._services.stopped.fault.kind == "budget")

    @property
    def verdicts(self) -> SharedVerdicts:
        """What judges have said in this run."""
        return self._services.verdicts

    @property
    def record(self) -> Run:
        """The run as its trials name it."""
        return self._record

    @property
    def planned(self) -> int:
        """How many trials the run is to have, as far as is known."""
        return max(self._planned, self._record.planned)

    @property
    def totals(self) -> Totals:
        """The run's totals so far."""
        return replace(self._totals, cases=len(self._cases), seconds=perf_counter() - self._began)

    @property
    def notes(self) -> list[str]:
        """What a report should say of the run, such as that it stopped and how to resume it."""
        notes = list(self.plan.notes)
        if self.plan.uses_recording:
            model = self.plan.systems[0].record.model
            notes.append(f"These replies are a recording of {model}. To go live, add -m MODEL.")
        if self._taken_up:
            notes.append(f"Resumed: {self._taken_up:,} finished trials were kept.")
        if self.stopped:
            notes.append(f"Stopped early: {self.stopped}")
        replayed = self.plan.uses_recording or self.plan.options.replay
        stop = self._services.stopped
        needs_an_edit = stop and stop.fault.kind == "check"  # after which it cannot be resumed
        if self.lacks_unseen_calls:
            notes.append(_NOT_ALL_SEEN)
        elif (stop or self._errors) and self.trace != "-" and not (replayed or needs_an_edit):
            notes.append(self.resume_advice)
        return notes

    @property
    def resume_advice(self) -> str:
        """The sentence that tells how to finish this run."""
        return f"To finish, run it again with --resume {shlex.quote(self.trace)}"

    async def execute(self, jobs: Sequence[Job], on_trial: Callable[[Trial], None]) -> None:
        """Run one round. A job that ran before and ended in an error takes that trial's place."""
        observer = self._services.observer
        finished, fresh = self._split(jobs)
        again = sum(job_key(job) in self._errors for job in fresh) if self._errors else 0
        self._planned += len(fresh) - again
        self._record = replace(self._record, planned=self.planned)
        observer.planned(self._totals.trials + self._taken_up + len(jobs))

        systems = {job.system.variant: job.system for job in jobs}

        def hand_on(trial: Trial) -> None:
            systems[trial.variant].seen_prompts.add(trial)
            self._cases.add(trial.case.id)
            observer.trial_finished(trial)
            on_trial(trial)

        def record(trial: Trial) -> None:
            for sink in self._sinks:
                sink(trial)
            self._totals.add(trial)
            if trial.status == "error":
                self._errors.add(key_of(trial))
                self.lacks_unseen_calls |= lacks_unseen_calls(trial)
            elif self._errors:
                self._errors.discard(key_of(trial))
            hand_on(trial)

        if finished and self._resumed:
            with self._resumed.path.open("rb") as file:
                for job in finished:
                    trial = self._resumed.load(job_key(job), file)
                    refuse_changes(trial, job.system, job.case, self.trace)
                    self._taken_up += 1
                    hand_on(trial)
        if self._cluster:
            await self._cluster.execute(fresh, self._record, record)
        else:
            concurrency = self.plan.options.concurrency
            for stage in filter(None, self._stages(fresh)):
                await execute(stage, self._services, self._record, record, concurrency)
        self._refuse_if_misconfigured()

    def _stages(self, jobs: Sequence[Job]) -> Iterable[Sequence[Job]]:
        """Have judges' verdicts shared, unless a recording holds one for every trial."""
        plan, verdicts = self.plan, self._services.verdicts
        verdicts.enabled = not (plan.uses_recording or plan.options.replay)
        verdicts.across_repeats = self._record.kind in ("run", "snapshot", "ab-test")
        is_staged = verdicts.enabled and verdicts.across_repeats and judges_of(plan)
        return verdicts.in_stages(jobs) if is_staged else [jobs]

    def _split(self, jobs: Sequence[Job]) -> tuple[Sequence[Job], Sequence[Job]]:
        if not self._resumed:
            return (), jobs
        done = self._resumed.offsets
        return [j for j in jobs if job_key(j) in done], [j for j in jobs if job_key(j) not in done]

    def _refuse_if_misconfigured(self) -> None:
        if self._services.stopped and self._services.stopped.exit_code == UsageError.exit_code:
            raise UsageError(self._services.stopped.fault.message)

    async def try_out(self, job: Job) -> Trial:
        """Run a job that stays out of the trace. Its calls count in the totals."""
        await self._services.prepare([job.system])
        trial = await run_trial(job, self._services, self._record)
        self._count([*trial.all_calls()])
        self._refuse_if_misconfigured()
        return trial

    async def rescore(
        self, trial: Trial, system: System, case: Case, *, judges: bool = True
    ) -> Trial:
        """Return a saved trial scored by this system's checks.

        Judges' calls count in the totals. Without `judges`, they are skipped.
        """
        job = Job(system, case, trial.repeat)
        rescored = await rescore_trial(trial, job, self._services, judges=judges)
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

    def before_each_call(self, hook: Callable[[], None]) -> None:
        """The hook may refuse a model call by raising `CallError`."""
        self._services.caller.before_call = hook

    def check_model(self, model_name: str) -> None:
        """Refuse, before any money is spent, a model that `ask` could not call."""
        self._services.caller.check(resolve_model(model_name, self.plan.project.config))

    def _count(self, calls: list[Call]) -> None:
        for call in calls:
            self._totals.add_call(call)


@asynccontextmanager
async def open_run(
    plan: Plan,
    kind: RunKind,
    observer: Observer,
    budget: LocalBudget | None = None,
    *,
    offline: bool = False,
) -> AsyncIterator[ActiveRun]:
    """Check all that could stop the run, then open its trace.

    A `budget` that other runs share replaces the plan's. `offline`, no model is ever called.
    """
    options, project = plan.options, plan.project
    record = Run(
        new_run_id(),
        0,
        kind,
        head_commit(project.root),
        len(plan.all_cases),
        plan.shard,
        plan.selection,
    )
    async with AsyncExitStack() as exits:
        if kind not in ("recheck", "step", "blame"):
            record.origin = exits.enter_context(watch_origin(plan))
            _require_known_index(record.origin, kind, plan)
        resumed = None
        if options.resume:
            if not options.resume.is_file():
                problem = "no such trace. --resume takes the file of one run."
                raise UsageError(problem, display_path(options.resume))
            file = exits.enter_context(locked(options.resume))
            resumed = resume_trace(options.resume, plan, record, observer)
            if resumed.run:  # only a plain run plans all at once, and so may not plan less now
                record = resumed.run if kind == "run" else replace(resumed.run, planned=0)
        services, cluster = await _prepare(plan, observer, resumed, exits, budget, offline)
        path = resumed.path if resumed else new_trace(plan, observer)
        if not resumed:
            file = exits.enter_context(locked(path)) if path else observer.stdout()
        recorder = Recorder(file, path, kind, has_errors=bool(resumed and resumed.errors))
        sinks: list[Callable[[Trial], None]] = [recorder.write]
        if project.config.exporters:
            from evalgate.trials.exporters import open_exporters

            sinks.append(
                exits.enter_context(open_exporters(project.config.exporters, observer.note))
            )
        run = ActiveRun(
            plan, record, services, display_path(path) if path else "-", sinks, resumed, cluster
        )
        with _ending(run, recorder, observer):
            yield run


def _require_known_index(origin: Origin, kind: RunKind, plan: Plan) -> None:
    if origin.documents == UNKNOWN:
        problem = "The index may be of older documents, as it does not say where they came from."
        problem += " Build it again with `evalgate advanced rag index`."
        if kind in ("diff", "snapshot"):
            raise InconclusiveError(problem)
        plan.notes.append(problem)


async def _prepare(
    plan: Plan,
    observer: Observer,
    resumed: Resumed | None,
    exits: AsyncExitStack,
    budget: LocalBudget | None,
    offline: bool,
) -> tuple[Services, "ClusterClient | None"]:
    cap = plan.options.max_budget_usd
    budget = budget or (None if cap is None else LocalBudget(cap))
    replies = Replies((), replay=True) if offline else saved_replies(plan, observer, resumed)
    services = await exits.enter_async_context(open_services(plan, observer, budget, replies))
    if plan.options.cluster is not None:
        from evalgate.runner.cluster import open_cluster

        cluster = open_cluster(plan, services, budget, replies)
        return services, await exits.enter_async_context(cluster)
    await services.prepare(plan.systems)
    check_judges(plan, services.caller)
    return services, None


@contextmanager
def _ending(run: ActiveRun, recorder: Recorder, observer: Observer) -> Iterator[None]:
    """Leave the trace whole or visibly short, and say how to go on."""
    try:
        yield
        if run.stopped:
            recorder.break_off(run.planned)
        else:
            recorder.end(run.planned, observer.note)
    except OSError as error:
        if error.errno not in _NO_SPACE:
            raise
        advice = "" if run.trace == "-" else f" {run.resume_advice}"
        problem = f"{error.strerror}, so the run stopped. Free some space.{advice}"
        raise InconclusiveError(problem, error.filename or run.trace) from None
    except asyncio.CancelledError:
        with suppress(OSError):
            recorder.break_off(run.planned)
            if run.trace != "-":
                observer.note(run.resume_advice)
        raise


def new_trace(plan: Plan, observer: Observer) -> Path | None:
    """Create the empty trace that the plan's options ask for. None stands for stdout."""
    if plan.options.trace == "-":
        return None
    if plan.options.trace:
        claim_trace(Path(plan.options.trace), plan.project, observer.note)
        return Path(plan.options.trace)
    suffix = "-shard{}of{}".format(*plan.shard) if plan.shard else ""
    try:
        return create_trace(plan.project, plan.workflow.name, suffix)
    except OSError as error:
        problem = f"a trace cannot be made here: {error.strerror}."
        fix = "Name another place with --trace-jsonl."
        raise UsageError(f"{problem} {fix}", display_path(plan.project.traces_dir)) from None
