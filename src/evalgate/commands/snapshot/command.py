"""`test snapshot`: from a run of its own, or from saved traces."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.commands.diff.proof import unproven
from evalgate.commands.diff.saved import name_in_traces
from evalgate.commands.diff.sections import joined, title_of, unsettled
from evalgate.commands.diff.verdict import require_checked
from evalgate.commands.snapshot.builder import SnapshotBuilder
from evalgate.commands.snapshot.replacement import previous_baseline, save_snapshot
from evalgate.project.folder import Project
from evalgate.project.rules import workflow_named
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.trials.lines import Note, no_note
from evalgate.trials.selection import select_runs


async def snapshot_workflow(
    project: Project,
    workflow: str | LoadedWorkflow,
    options: RunOptions,
    observer: Observer,
    *,
    accept: bool = False,
) -> Report:
    """Run each chosen variant, and save it as the baseline. `accept` allows a worse one."""
    # Snapshots from traces call nothing, and need none of this.
    from evalgate.commands.diff.recheck import prompts_of
    from evalgate.commands.diff.rejudging import rejudge
    from evalgate.commands.diff.rescoring import rescore_in_run
    from evalgate.commands.diff.rounds import Rounds, refuse_shards, with_run
    from evalgate.commands.run.dry_run import dry_run_report
    from evalgate.gate.stats.plan import SNAPSHOT_REPEATS
    from evalgate.runner.active import open_run
    from evalgate.runner.plan import make_plan

    refuse_shards(options, "snapshot")
    if options.sample == "auto":
        raise UsageError("--sample auto is for `test diff`. Leave it out, or give a count.")
    plan = make_plan(project, workflow, options)
    plan.require_checks()
    name = plan.workflow.name
    previous = [previous_baseline(project, name, s.variant, accept) for s in plan.systems]
    if options.dry_run:
        report = dry_run_report(plan, options.trials or SNAPSHOT_REPEATS)
        report.notes += [] if options.trials else ["Cases with mixed results are run more often."]
        return report
    reports = []
    async with open_run(plan, "snapshot", observer) as run:
        for system, baseline in zip(plan.systems, previous, strict=True):
            with closing(SnapshotBuilder()) as builder:
                rounds = Rounds(run, system, builder.tally, on_trial=builder.add)
                await rounds.measure(plan.cases, options.trials)
                if baseline and not run.stopped:
                    await rescore_in_run(baseline, builder.tally, system, run)
                    await rejudge(baseline, builder.tally, system, run)
                if run.stopped:
                    stopped = f"{title_of(name, system.variant)}: no snapshot was written"
                    reports.append(unsettled("snapshot", stopped, ["The run is incomplete."], name))
                    continue
                builder.prompts = prompts_of(plan, system)
                reports.append(await save_snapshot(project, builder, baseline, plan.loaded, accept))
    report = with_run(joined(reports), run)
    if any(r.data.get("needs_accept") for r in reports) and run.trace != "-":
        again = f"--accept --resume {shlex.quote(run.trace)}"
        report.notes.append(f"To replace it anyway, with no new calls, run it again with {again}")
    return report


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
    with ExitStack() as open_builders:
        builders: defaultdict[tuple[str, str], SnapshotBuilder] = defaultdict(
            lambda: open_builders.enter_context(closing(SnapshotBuilder()))
        )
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
