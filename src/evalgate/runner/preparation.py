"""What is settled before a run's first call: saved replies, keys, pacing and sameness."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, ignored_folder
from evalgate.models import Caller, Replies
from evalgate.models.budget import Budget
from evalgate.runner.observer import Observer
from evalgate.runner.origin import differences
from evalgate.runner.plan import Plan
from evalgate.runner.resuming import Resumed, reopen_trace
from evalgate.runner.services import Services
from evalgate.runner.system import System
from evalgate.spec import Case
from evalgate.trials import Run, Trial
from evalgate.trials.reader import read_trials, trace_files

_START_AGAIN = "Undo that, or start a new run with --reuse, which keeps the replies that fit."


def open_services(
    plan: Plan, observer: Observer, budget: Budget | None, replies: Replies | None
) -> Services:
    """Return what a plan's trials share. Use it as an async context manager."""
    options, project = plan.options, plan.project
    caller = Caller(
        replies=replies,
        budget=budget,
        concurrency=options.concurrency,
        batch_dir=ignored_folder(project.state_dir) / "batches" if options.batch else None,
        note=observer.note,
    )
    pace(caller, plan.systems, plan.calls_per_minute)
    answers = plan.answer_files()
    return Services(caller, observer, project, answers, batched=options.batch)


def pace(caller: Caller, systems: Iterable[System], calls_per_minute: Mapping[str, float]) -> None:
    """Space the calls of each step that has a pace."""
    for prepared in (prepared for system in systems for prepared in system.prepared_steps):
        if prepared.model and prepared.step.id in calls_per_minute:
            caller.pace(prepared.model, calls_per_minute[prepared.step.id])


def saved_replies(plan: Plan, observer: Observer, resumed: Resumed | None = None) -> Replies | None:
    """Return the replies to replay or reuse, if the plan has any."""
    options = plan.options
    replayed = list(options.replay)
    if plan.uses_recording:
        replayed = [plan.loaded.find_file(plan.workflow.recording or "", plan.workflow.place)]
    if replayed:
        return Replies(_each_file(replayed, observer), replay=True)
    # A folder to reuse may not exist yet: the first run of a CI cache.
    reused = [path for path in options.reuse if path.exists() or path.suffix]
    unfinished = resumed.errors if resumed else []
    if reused or unfinished:
        return Replies(chain(unfinished, _each_file(reused, observer)), replay=False)
    return None


def _each_file(sources: list[Path], observer: Observer) -> Iterator[Trial]:
    """Copies of one run do no harm to a cache, so each file is read by itself."""
    for source in sources:
        for path in trace_files(source) if source.is_dir() else [source]:
            yield from read_trials([path], note=observer.note)


def check_judges(plan: Plan, caller: Caller) -> None:
    """Refuse, before any call, a judge that could not be called."""
    for name in judges_of(plan):
        caller.check(plan.systems[0].judge_model(name))


def judges_of(plan: Plan) -> set[str | None]:
    """Name the models that checks will ask. None is the default judge."""
    system = plan.systems[0]
    distinct = [case for case in plan.cases if case.checks or case.turns]
    shared = {case.expected is None: case for case in plan.cases}
    checkers = (
        checker for case in (*distinct, *shared.values()) for checker in system.checkers(case)
    )
    return {name for checker in checkers for name in checker.models}


def resume_trace(path: Path, plan: Plan, record: Run, observer: Observer) -> Resumed:
    """Take up a trace, if it is of this very run."""
    systems = {system.variant: system for system in plan.systems}
    cases = {case.id: case for case in plan.cases}

    def accept(trial: Trial) -> None:
        was = trial.run
        if (trial.workflow, was.kind) != (plan.workflow.name, record.kind):
            problem = f'this is a {was.kind} of "{trial.workflow}". Resume it with its own command.'
            raise UsageError(problem, display_path(path))
        same_cases = (was.selection, was.shard) == (record.selection, record.shard)
        if not same_cases or (trial.variant not in systems and was.kind != "improve"):
            problem = "the run had other cases or variants. Give the same options, or use --reuse."
            raise UsageError(problem, display_path(path))
        if trial.variant in systems and trial.case.id in cases:
            refuse_changes(trial, systems[trial.variant], cases[trial.case.id], display_path(path))

    resumed = reopen_trace(path, accept, observer.note)
    if resumed.run and (difference := next(differences(resumed.run, plan), "")):
        raise UsageError(
            f"this run cannot go on, as {difference}. {_START_AGAIN}", display_path(path)
        )
    return resumed


def refuse_changes(trial: Trial, system: System, case: Case, place: str) -> None:
    """Trials of two different systems must never end up as one run."""
    changed = {
        "the workflow, a prompt or the model": trial.system.digest != system.record.digest,
        "a check": trial.system.checks != system.record.checks,
        f'case "{case.id}"': trial.case.digest != case.digest,
    }
    if case.checks and trial.scores and not changed["a check"]:
        now = {checker.digest for checker in system.checkers(case)}
        changed["a check"] = now != {score.digest for score in trial.scores}
    for what, differs in changed.items():
        if differs:
            raise UsageError(f"{what} has changed since this run. {_START_AGAIN}", place)
