"""`test snapshot`: from a run of its own, or from saved traces."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.commands.diff.criteria import DiffOptions
from evalgate.commands.diff.from_traces import name_in_traces
from evalgate.commands.diff.sections import joined, unsettled
from evalgate.commands.diff.staleness import unproven
from evalgate.commands.diff.verdict import require_checked
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.builder import SnapshotBuilder
from evalgate.commands.snapshot.replacement import (
    not_written,
    own_criteria,
    previous_baseline,
    save_snapshot,
)
from evalgate.project.folder import Project
from evalgate.project.rules import workflow_named
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.trials.lines import Note, no_note
from evalgate.trials.selection import select_runs

if TYPE_CHECKING:
    from evalgate.commands.diff.side import Side


async def snapshot_workflow(
    project: Project,
    workflow: str | LoadedWorkflow,
    options: RunOptions,
    observer: Observer,
    *,
    accept: bool = False,
    update: bool = False,
    fresh: bool = False,
) -> Report:
    """Run each chosen variant, and save it as the baseline.

    `accept` allows a worse one. `update` runs only the cases that changed, or with `fresh` all
    of them, as few times as their history allows.
    """
    # Snapshots from traces call nothing, and need none of this.
    from evalgate.commands.diff.next_steps import Invocation, add_next_steps_for_snapshot
    from evalgate.commands.diff.runs import Runs, why_no_replay
    from evalgate.commands.diff.side import Side, with_run
    from evalgate.commands.run.dry_run import dry_run_report
    from evalgate.commands.snapshot.update import update_snapshot
    from evalgate.gate.stats.plan import SNAPSHOT_REPEATS
    from evalgate.runner.plan import make_plan

    _refuse_options(options, update, fresh)
    plan = make_plan(project, workflow, options)
    plan.require_checks()
    name = plan.workflow.name
    previous = [previous_baseline(project, name, s.variant, accept) for s in plan.systems]
    thin = update and not (plan.uses_recording or options.replay)  # a recording costs nothing
    if options.dry_run:
        is_thin = thin and all(previous)
        report = dry_run_report(plan, options.trials or (1 if is_thin else SNAPSHOT_REPEATS))
        report.notes += [] if options.trials else ["Cases with mixed results are run more often."]
        report.notes += ["Cases that did not change cost nothing."] * is_thin
        return report
    criteria = own_criteria(project, name, plan.loaded)
    runs = Runs(observer, options.max_budget_usd, criteria, why_no_replay(plan, criteria, fresh))
    reports = []
    async with runs.exits:
        run = await runs.open(plan, "snapshot")
        for system, baseline in zip(plan.systems, previous, strict=True):
            if thin and baseline:
                side = runs.side(run, system, baseline)
                reports.append(await update_snapshot(side, criteria, fresh=fresh))
            else:
                reports.append(await _take(Side(run, system), baseline, accept))
    report = with_run(joined(reports), run)
    if any(r.data.get("needs_accept") for r in reports) and run.trace != "-" and not thin:
        again = f"--accept --resume {shlex.quote(run.trace)}"
        report.notes.append(f"To replace it anyway, with no new calls, run it again with {again}")
    named = workflow if isinstance(workflow, str) else display_path(plan.loaded.path)
    add_next_steps_for_snapshot(report, Invocation(project, named, options, DiffOptions()), thin)
    return report


def _refuse_options(options: RunOptions, update: bool, fresh: bool) -> None:
    from evalgate.commands.diff.side import refuse_shards

    refuse_shards(options, "snapshot")
    if options.sample == "auto":
        raise UsageError("--sample auto is for `test diff`. Leave it out, or give a count.")
    if fresh and not update:
        raise UsageError("a whole snapshot never replays. Drop --fresh, or add --update.")
    if update and (options.case_ids or options.tags or options.split or options.sample):
        problem = "--update finds the cases to run by itself."
        raise UsageError(f"{problem} Drop --case, --tag, --split and --sample.")


async def _take(side: "Side", baseline: Baseline | None, accept: bool) -> Report:
    from evalgate.commands.diff.recheck import prompts_of
    from evalgate.commands.diff.rejudging import rejudge
    from evalgate.commands.diff.rescoring import rescore_in_run

    run, system, plan, builder = side.run, side.system, side.run.plan, SnapshotBuilder()
    await side.measure(plan.cases, builder.tally, builder.add, plan.options.trials)
    if baseline and not run.stopped:
        await rescore_in_run(baseline, builder.tally, system, run)
        await rejudge(baseline, builder.tally, system, run)
    if run.stopped:
        return not_written(plan.workflow.name, system.variant, "The run is incomplete.")
    builder.prompts = prompts_of(plan, system)
    return await save_snapshot(plan.project, builder, baseline, plan.loaded, accept)


async def snapshot_traces(
    project: Project,
    sources: Sequence[str | Path],
    *,
    workflow: str | None = None,
    variant: str | None = None,
    accept: bool = False,
    note: Note = no_note,
) -> Report:
    """Save the newest run of each workflow and variant as its baseline.

    A run that is found in a folder must be of today's system. A named one may be of any.
    """
    name = workflow and name_in_traces(project, workflow)
    selection = select_runs(sources, workflow=name, variant=variant, note=note)
    fix = "Run it again, or name its trace to make that run the baseline."
    for part in selection.newest.values() if not (selection.named or selection.gaps) else ():
        if part.run.kind != "imported" and (problem := unproven(project, part, None)):
            selection.gaps.append(f"{problem} {fix}")
    reports = []
    builders: defaultdict[tuple[str, str], SnapshotBuilder] = defaultdict(SnapshotBuilder)
    for trial in selection.trials() if not selection.gaps else ():
        builders[trial.workflow, trial.variant].add(trial)
    for builder in builders.values():
        require_checked(builder.tally)
    for key, builder in sorted(builders.items()):
        baseline = previous_baseline(project, *key, accept)
        loaded = workflow_named(project, key[0]) if baseline else None
        reports.append(await save_snapshot(project, builder, baseline, loaded, accept))
    reasons = selection.gaps or ["There are no trials. Make some with `evalgate run`."]
    report = joined(reports or [unsettled("snapshot", "no snapshot was written", reasons)])
    if any(r.data.get("needs_accept") for r in reports):
        report.notes.append("To replace it anyway, run this again with --accept.")
    report.notes += selection.chosen
    report.traces = [display_path(path) for path in selection.files]
    report.read_trials = selection.trials
    return report
