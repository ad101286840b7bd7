"""A revision's system, and the trials that are already known to be its own."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from evalgate.base.errors import InconclusiveError, UsageError
from evalgate.base.files.text import display_path
from evalgate.commands.snapshot.files import Snapshot, snapshot_path
from evalgate.commands.version_diff import Side
from evalgate.project.folder import Project
from evalgate.project.revision import at_revision
from evalgate.project.rules import workflow_named
from evalgate.project.workflows import load_workflow
from evalgate.report.model import TrialSource
from evalgate.runner.checklist import Checklist
from evalgate.runner.plan import Plan, check_cases, make_plan
from evalgate.runner.system import System
from evalgate.trials.reader import read_trials
from evalgate.trials.selection import select_runs


@dataclass(frozen=True)
class Scores:
    source: str  # as a report names it
    runs: Collection[str]
    trials: TrialSource


def plan_at(side: Side, today: Plan) -> Plan:
    """Return a plan, with no cases, for the workflow as the revision has it."""
    name, path = today.workflow.name, today.loaded.path
    then = side.revision.path(path) if side.revision else path
    loaded = load_workflow(side.project, str(then)) if then.is_file() else None
    loaded = loaded or workflow_named(side.project, name)
    if not loaded or side.project.is_builtin(loaded.path) != today.project.is_builtin(path):
        raise UsageError(f'{side.name} has no workflow "{name}". Choose a later revision.')
    options = replace(
        today.options, cases=None, columns=[], case_ids=[], tags=[], split=None, sample=None
    )
    return make_plan(side.project, replace(loaded, cases=[]), options)


def under_todays_checks(side: Side, today: Plan) -> Plan:
    """Return the revision's steps, prompts and code, with today's cases, checks and judges."""
    plan, now = plan_at(side, today), today.systems[0]
    then = plan.systems[0]
    checkers = {prepared.step.id: prepared.checkers for prepared in now.prepared_steps}
    prepared_steps = tuple(
        replace(s, checkers=checkers.get(s.step.id, [])) for s in then.prepared_steps
    )
    for check in now.workflow.checks:
        if check.step and all(check.step != prepared.step.id for prepared in prepared_steps):
            problem = f'this check looks at step "{check.step}", which {side.name} does not have.'
            raise UsageError(f"{problem} Choose a later revision.", check.place)
    judge = now.judge_model(None).id if _has_judges(today) else now.judge
    system = replace(
        then,
        workflow=then.workflow.model_copy(update={"name": now.workflow.name}),
        prepared_steps=prepared_steps,
        checklist=Checklist(now.workflow, prepared_steps, now.root, judge, now.config),
        judge=now.judge,
        config=now.config,
    )
    check_cases(system, today.cases)
    plan.project.traces_dir = today.project.traces_dir
    plan.cases, plan.all_cases, plan.selection = today.cases, today.all_cases, today.selection
    return replace(plan, systems=[system])


def _has_judges(plan: Plan) -> bool:
    return any(c.is_judge for case in plan.cases for c in plan.systems[0].checkers(case))


def saved_scores(
    side: Side, system: System, project: Project, taken: Collection[str] = ()
) -> Scores | None:
    """Find a snapshot or runs of this very system, other than the runs that are `taken`.

    A commit's snapshot may be older than its prompts, and a run names the commit beneath
    uncommitted edits, so neither is believed without the system's digest.
    """
    name, digest = system.workflow.name, system.record.digest
    path = snapshot_path(side.project.snapshots_dir, name, system.variant)
    if path.is_file():
        snapshot = Snapshot.open(path, f"the snapshot of {side.name}")
        runs = snapshot.record.runs
        if snapshot.first.system.digest == digest and set(runs).isdisjoint(taken):
            return Scores(snapshot.name, runs, snapshot.trials)
    if not project.traces_dir.is_dir():
        return None
    # No digest sees all of users' own code, so there the commit must fit too.
    commit = _commit(side) if system.record.opaque else None
    others = {
        trial.run.id
        for trial in read_trials([project.traces_dir])
        if (trial.workflow, trial.variant) == (name, system.variant)
        and (trial.system.digest != digest or commit not in (None, trial.run.commit))
    }
    selection = select_runs(
        [project.traces_dir], workflow=name, variant=system.variant, leave_out={*others, *taken}
    )
    if not selection.run_ids:
        return None
    if selection.gaps:
        raise InconclusiveError(" ".join(selection.gaps), side.name)
    return Scores(
        ", ".join(map(display_path, selection.files)), selection.run_ids, selection.trials
    )


def _commit(side: Side) -> str:
    if side.revision:
        return side.revision.commit
    with at_revision(side.project, "HEAD") as head:
        return head.commit
