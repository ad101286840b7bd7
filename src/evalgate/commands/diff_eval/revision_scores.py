"""A revision's system, and the trials that are already known to be its own."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from evalgate.base.errors import InconclusiveError, UsageError
from evalgate.base.files.text import display_path
from evalgate.commands.diff.staleness import mismatches
from evalgate.commands.snapshot.files import Snapshot, snapshot_path, store_of
from evalgate.commands.version_diff import Version
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.rules import workflow_named
from evalgate.project.workflows import load_workflow
from evalgate.report.model import TrialSource
from evalgate.runner.checklist import Checklist
from evalgate.runner.plan import Plan, check_cases, make_plan
from evalgate.trials.lines import no_note
from evalgate.trials.reader import find_traces, read_traces
from evalgate.trials.runs import Part, survey
from evalgate.trials.selection import select_runs


@dataclass(frozen=True)
class Scores:
    """Saved trials that stand for one side."""

    source: str  # as a report names it
    runs: Collection[str]
    trials: TrialSource


def plan_at(side: Version, today: Plan) -> Plan:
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


def under_todays_checks(side: Version, today: Plan) -> Plan:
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
    on_steps = {prepared.step.id: prepared.checkers for prepared in prepared_steps}
    system = replace(
        then,
        workflow=then.workflow.model_copy(update={"name": now.workflow.name}),
        prepared_steps=prepared_steps,
        checklist=Checklist(on_steps, now.workflow.checks, now.judges.builder),
        judges=now.judges,
    )
    check_cases(system, today.cases)
    plan.project.traces_dir = today.project.traces_dir
    plan.cases, plan.all_cases, plan.selection = today.cases, today.all_cases, today.selection
    return replace(plan, systems=[system])


def saved_scores(
    side: Version, plan: Plan, project: Project, taken: Collection[str] = ()
) -> Scores | None:
    """Find a snapshot or a run that stands for a side's system, other than the `taken` runs.

    `plan` is from `plan_at`. A commit's snapshot may be older than its prompts or code, and a run
    names the commit beneath uncommitted edits, so neither is believed without proof.
    """
    system = plan.systems[0]
    name, variant = system.workflow.name, system.variant
    plan = replace(plan, all_cases=replace(plan.loaded, cases=None).load_cases())
    at = (project, side.revision.commit) if side.revision else None

    def stands(part: Part, tally: Tally | None = None) -> bool:
        return not any(mismatches(plan, part, tally, at))

    path = snapshot_path(side.project.snapshots_dir, name, variant)
    if path.is_file():
        snapshot = Snapshot.open(
            path, f"the snapshot of {side.name}", store_of(project, name, variant)
        )
        runs = snapshot.record.runs
        if set(runs).isdisjoint(taken) and stands(
            Part.of(snapshot.first), Tally(snapshot.trials())
        ):
            return Scores(snapshot.name, runs, snapshot.whole_trials)
    if not project.traces_dir.is_dir():
        return None
    others = {
        part.run.id
        for part in survey(read_traces(find_traces([project.traces_dir]), no_note))
        if (part.workflow, part.variant) == (name, variant)
        and not (part.run.origin and stands(part))
    }
    selection = select_runs(
        [project.traces_dir],
        workflow=name,
        variant=variant,
        leave_out={*others, *taken},
        pooled=False,
    )
    if not selection.run_ids:
        return None
    if selection.gaps:
        raise InconclusiveError(" ".join(selection.gaps), side.name)
    if not stands(selection.newest[name, variant], Tally(selection.trials())):
        return None
    return Scores(
        ", ".join(map(display_path, selection.files)), selection.run_ids, selection.trials
    )
