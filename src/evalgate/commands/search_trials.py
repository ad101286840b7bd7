"""Runs the trials that a search asks for, within its budget. `blame` and `coverage` share it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from evalgate.base.errors import UsageError
from evalgate.base.values import pluralize
from evalgate.commands.diff.next_steps import Invocation
from evalgate.commands.improve.call_budget import CallBudget, calls_in, usual_calls
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.models import CallError
from evalgate.report.model import Report
from evalgate.report.wording import dollars
from evalgate.runner.active import ActiveRun
from evalgate.runner.options import RunOptions, flag_of
from evalgate.runner.plan import Plan
from evalgate.runner.system import Job, System
from evalgate.spec import Case
from evalgate.trials import Reply, Request, Trial
from evalgate.trials.record import OWN_CODE_KINDS

_TRIES = 3  # at a trial that ends in an error
_CALLS_A_TRIAL = 5
_NEVER = ("input", "shard", "trials", "batch", "cluster", "resume", "replay")


class SearchStoppedError(Exception):
    """The budget is spent, or no trial gives a result. The message says which, and the fix."""


class SearchTrials:
    """Gives each trial of a case a repeat number of its own, so that none is a copy of another."""

    def __init__(self, max_calls: int) -> None:
        self.budget = CallBudget(max_calls, 0)
        self._repeats: Counter[str] = Counter()
        self._charged = self._asked = self._finished = 0
        self._lacks: Literal["calls", "dollars"] | None = None

    async def run(
        self, run: ActiveRun, wanted: Sequence[tuple[System, Case]], *, drafts: bool = False
    ) -> list[Trial]:
        """Return a trial for each pair, in order. Raises `SearchStoppedError` if none has a result.

        Where the budget ends part-way, the list is short. A trial of users' own code counts as at
        least one call. With `drafts`, a check that cannot score a case is that case's result.
        """
        run.before_each_call(self.budget.take)
        jobs = [Job(system, case, self._next_repeat(case)) for system, case in wanted]
        done: dict[tuple[str, int], Trial] = {}

        def keep(trial: Trial) -> None:
            done[trial.case.id, trial.repeat] = trial
            self._charged += calls_in(trial)
            self._finished += 1

        def has_result(job: Job) -> bool:
            trial = done.get((job.case.id, job.repeat))
            is_unfit = drafts and trial and trial.fault and trial.fault.kind == "check"
            return bool(trial and (trial.status != "error" or is_unfit))

        for _ in range(_TRIES):
            waiting = [job for job in jobs if not has_result(job)]
            while waiting and not run.stopped and (room := self._room(waiting[0])):
                await run.execute(waiting[:room], keep)
                del waiting[:room]
        trials = []
        for job in jobs:
            if (job.case.id, job.repeat) not in done:
                break
            trials.append(done[job.case.id, job.repeat])
        if jobs and not any(map(has_result, jobs[: len(trials)])):
            raise SearchStoppedError(self._why_stopped(run, jobs[0], trials))
        return trials

    async def ask(self, run: ActiveRun, model: str, request: Request, attempt: int) -> Reply:
        """Make a call outside any trial, within the same budget. Raises `SearchStoppedError`."""
        if self._spent >= self.budget.max_calls:
            raise SearchStoppedError(self._run_out())
        self._asked += 1
        try:
            return await run.ask(model, request, repeat=attempt)
        except CallError as error:
            self._lacks = "dollars" if error.fault.kind == "budget" else None
            raise SearchStoppedError(f"{model} gave no reply: {error.fault.message}") from None

    @property
    def _spent(self) -> int:
        return max(self._charged + self._asked, self.budget.made)

    def suggest_again(self, report: Report, asked: Invocation, verb: str, *more: str) -> None:
        """End the report of a search that stopped early, with twice the cap that stopped it."""
        if self._lacks == "dollars" and (usd := asked.options.max_budget_usd):
            asked = replace(asked, options=replace(asked.options, max_budget_usd=2 * usd))
        calls = self.budget.max_calls * (2 if self._lacks == "calls" else 1)
        when = "" if self._lacks else "once the cause is fixed"
        report.suggest(asked.line(verb, *more, "--max-calls", str(calls)), when)

    def _run_out(self) -> str:
        self._lacks = "calls"
        return (
            f"the budget of {pluralize(self.budget.max_calls, 'call')} is spent. Raise --max-calls."
        )

    def _next_repeat(self, case: Case) -> int:
        self._repeats[case.id] += 1
        return self._repeats[case.id] - 1

    def _room(self, job: Job) -> int:
        """Return how many more trials the calls will pay for, going by those so far."""
        left = self.budget.max_calls - self._spent
        if self.budget.refused or left <= 0:
            return 0
        if self._finished:
            return left * self._finished // self._charged
        return min(left // usual_calls(job.system, job.case), 1 + left // 20)

    def _why_stopped(self, run: ActiveRun, job: Job, trials: Sequence[Trial]) -> str:
        if run.stopped:
            self._lacks = "dollars" if run.is_over_budget else None
            return run.stopped
        if trials and self._room(job):
            return f"trials keep ending in errors: {trials[0].reason}"
        return self._run_out()


def default_calls(plan: Plan, trials: int) -> int:
    """Return a budget for so many trials. An agent, a judge or a second step makes more calls."""
    system = plan.systems[0]
    is_simple = not system.record.opaque and usual_calls(system, plan.cases[0]) == 1
    return trials * (1 if is_simple else _CALLS_A_TRIAL)


def file_of(case: Case) -> Path:
    """Return the file that a case came from."""
    return Path(re.sub(r":[^/]*$", "", case.place)).absolute()


def refuse_options(options: RunOptions, verb: str, *more: str) -> None:
    """Raise `UsageError` for an option that a search, which plans its own trials, would ignore."""
    for name in (*_NEVER, *more):
        if getattr(options, name):
            raise UsageError(f"{verb} chooses its own trials, so drop {flag_of(name)}.")


def require_one_live_system(plan: Plan, verb: str) -> System:
    """Return the plan's only system. Raises `UsageError` if it has several, or cannot be run."""
    if len(plan.systems) > 1:
        raise UsageError(f"{verb} looks at one system. Give one --variant, and one -m at most.")
    if plan.uses_recording:
        problem = f"{verb} needs replies that the workflow's recording does not hold."
        raise UsageError(f"{problem} Name a model with -m.", plan.workflow.place)
    if not plan.workflow.steps:
        problem = f"the workflow has no steps, so {verb} has nothing to run."
        raise UsageError(f"{problem} Add `steps: [{{id: answer}}]`.", plan.workflow.place)
    plan.require_checks()
    return plan.systems[0]


def search_dry_run(plan: Plan, trials: int, subject: str, max_calls: int) -> Report:
    """Estimate a search that takes about so many trials of the plan's cases."""
    report = dry_run_report(plan, trials / len(plan.cases))
    if any(step.kind in OWN_CODE_KINDS for step in plan.workflow.steps):
        report.data["cost_usd"] = None
    price = "cost unknown" if (cost := report.data["cost_usd"]) is None else dollars(cost)
    size = f"about {pluralize(trials, 'trial')}"
    report.headline = f"{plan.workflow.name}: {subject}; {size}, {price}"
    report.notes.append(f"Noisy cases take more. It stops at {max_calls:,} calls (--max-calls).")
    report.data["max_calls"] = max_calls
    return report
