"""`test diff -d`: the same verdict from saved traces, with no model call."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.commands.accept.acceptance import Bound
from evalgate.commands.accept.findings import asked_for, save_findings, to_accept
from evalgate.commands.diff.criteria import CriteriaLoader, DiffOptions, GateCriteria, open_criteria
from evalgate.commands.diff.next_steps import add_next_steps_for_traces
from evalgate.commands.diff.report import diff_report
from evalgate.commands.diff.report_notes import add_accepted, add_behind, add_left_out
from evalgate.commands.diff.revision_checks import disputed_scores
from evalgate.commands.diff.sections import joined, title_of, unsettled
from evalgate.commands.diff.staleness import ABOUT_THE_TRACE, run_options, unproven
from evalgate.commands.diff.verdict import OF_SCORES, compare_finished, leave_out, require_checked
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.reason import Reason
from evalgate.gate.tally import Tally
from evalgate.project.folder import YAML, Project
from evalgate.project.workflows import load_workflow
from evalgate.report.model import Report
from evalgate.runner.options import RunOptions
from evalgate.trials import Trial
from evalgate.trials.lines import Note, no_note
from evalgate.trials.runs import split_variant
from evalgate.trials.selection import Selection, select_runs


async def diff_traces(
    project: Project,
    sources: Sequence[str | Path],
    diff: DiffOptions | None = None,
    *,
    workflow: str | None = None,
    variant: str | None = None,
    note: Note = no_note,
    of_today: bool = True,
) -> Report:
    """Compare the newest run of each workflow and variant with its own snapshot.

    Every snapshot needs new trials. They must stand for today's system, unless they are imported
    or `of_today` is off: the verdict is then about the runs alone.
    """
    diff = diff or DiffOptions()
    if diff.recheck or diff.fresh:
        flag = "--recheck" if diff.recheck else "--fresh"
        raise UsageError(f"{flag} calls the model, and -d never does. Drop one.")
    name = workflow and name_in_traces(project, workflow)
    with open_criteria(project, diff) as loader:
        snapshots = loader.snapshots(name, variant)
        if not snapshots:
            wanted = f" of {title_of(name, variant or '')}" if name else ""
            folder = shlex.quote(display_path(project.traces_dir))
            fix = f"Take one with `evalgate test snapshot -d {folder}`, and commit it."
            raise UsageError(f"there is no snapshot{wanted}. {fix}", loader.source_name)
        own_runs = {run for snapshot in snapshots for run in snapshot.record.runs}
        selection = select_runs(
            sources, workflow=name, variant=variant, leave_out=own_runs, note=note, pooled=False
        )
        found, notes = _new_trials(loader, selection)
        reports = []
        for key, sides in found.items():
            part, problem = selection.newest[key], ""
            require_checked(sides.new)
            if part.run.kind == "imported":
                notes.append(ABOUT_THE_TRACE)
            elif of_today and not selection.gaps:
                problem = unproven(project, part, sides.new, sides.baseline.tally)
                notes += filter(None, [run_options(part)])
            if problem:
                reports.append(_no_evidence(*key, "the saved run is stale or partial", problem))
            else:
                trials = partial(_compared_trials, selection, {key: sides.baseline})
                reports.append(await _report(loader, sides, trials, selection.gaps))
    if reports:
        held = ((snapshot.first.workflow, snapshot.first.variant) for snapshot in snapshots)
        fix = (
            "Each snapshot needs new trials. To diff only one, name its workflow and --variant. "
            "If its workflow was renamed or deleted, delete the snapshot."
        )
        reports += (
            _no_evidence(*k, "there are no new trials", fix) for k in held if k not in found
        )
        report = joined(reports)
    else:
        fix = "The snapshot's own runs do not count. Run the workflow again, then diff."
        report = unsettled("diff", "there are no new trials", selection.gaps or [fix], name or "")
    report.notes += [*selection.chosen, *dict.fromkeys(notes)]
    report.traces = [display_path(path) for path in selection.files]
    baselines = {key: sides.baseline for key, sides in found.items()}
    report.read_trials = partial(_compared_trials, selection, baselines)
    add_next_steps_for_traces(report, project, diff, sources)
    return report


def name_in_traces(project: Project, workflow: str) -> str:
    """Traces know a workflow by its `name`, and may come from one that has no file here."""
    if Path(workflow).suffix in YAML or workflow in project.workflow_files():
        return load_workflow(project, workflow).workflow.name
    return workflow


def _no_evidence(workflow: str, variant: str, summary: str, reason: str) -> Report:
    report = unsettled("diff", f"{title_of(workflow, variant)}: {summary}", [reason], workflow)
    report.data["variant"] = variant
    return report


class _Sides(NamedTuple):
    criteria: GateCriteria
    baseline: Baseline
    new: Tally


def _new_trials(
    loader: CriteriaLoader, selection: Selection
) -> tuple[dict[tuple[str, str], _Sides], list[str]]:
    """In a folder, a run from before the snapshot says nothing about today's system."""
    found: dict[tuple[str, str], _Sides] = {}
    left_out = 0
    for trial in selection.trials():
        key = trial.workflow, trial.variant
        if key not in found:
            _, model = split_variant(trial.variant, trial.run.models)
            if model and not selection.named and not loader.snapshots(*key):
                continue  # an arm of a ranking of models
            criteria = loader.criteria(trial.workflow)
            found[key] = _Sides(criteria, Baseline(loader.snapshot(*key), criteria.rules), Tally())
        _, baseline, new = found[key]
        if baseline.is_new(trial, named=selection.named):
            new.add(trial)
        else:
            left_out += 1
    why = "from before the snapshot, or whose replies it holds"
    notes = [f"Left out: {pluralize(left_out, 'trial')} {why}."] if left_out else []
    return {key: sides for key, sides in sorted(found.items()) if sides.new.cases}, notes


def _compared_trials(
    selection: Selection, baselines: Mapping[tuple[str, str], Baseline]
) -> Iterator[Trial]:
    for trial in selection.trials():
        baseline = baselines.get((trial.workflow, trial.variant))
        if baseline and baseline.is_new(trial, named=selection.named):
            yield trial


async def _report(
    loader: CriteriaLoader, sides: _Sides, trials: Callable[[], Iterator[Trial]], gaps: list[str]
) -> Report:
    criteria, baseline, new = sides
    accepted, merged = loader.pending(baseline.snapshot), loader.merged(baseline.snapshot)
    left_out = criteria.left_out = accepted.names("cases")
    before = {c.id: (c.passed, c.trials) for c in baseline.tally.cases if c.id in left_out}
    if accepted:
        new = leave_out(accepted, baseline, trials())
    comparison = await compare_finished(criteria, baseline, new, accepted)
    if comparison.verdict == "pass":
        comparison.blind_spots += criteria.borrowed_gains(comparison)
        judged = (accepted.view(trial) for trial in trials() if trial.case.id not in left_out)
        comparison.blind_spots += await disputed_scores(criteria, new, judged)
    elif merged:  # the revision cannot be run here, to tell its drop from the change's
        cause = f"the snapshot lacks a change that {criteria.revision} has accepted"
        text = f"A drop may be that of the earlier change. Update it on {criteria.revision}."
        comparison.failures = [r for r in comparison.failures if r.kind not in OF_SCORES]
        comparison.blind_spots.insert(0, Reason("stale_snapshot", cause, text))
    report = diff_report(baseline, comparison, accepted.applied(criteria.rules), gaps)
    add_left_out(report, accepted, before, new)
    add_accepted(report, accepted)
    add_behind(report, criteria)
    report.notes += criteria.notes
    is_open = report.verdict != "pass" and not gaps
    bound = to_accept(comparison, report, accepted) if is_open else Bound()
    report.data["to_accept"] = bound.contents
    how = asked_for(RunOptions(), criteria.revision)
    project = loader.project.today or loader.project
    save_findings(project, new.workflow, new.variant, bound, how, comparison.cases)
    return report
