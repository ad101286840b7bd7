"""`test diff -d`: the same verdict from saved traces, with no model call."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.commands.diff.criteria import CriteriaLoader, DiffOptions, GateCriteria, open_criteria
from evalgate.commands.diff.report import diff_report
from evalgate.commands.diff.sections import joined, title_of, unsettled
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.comparison import compare
from evalgate.gate.pairing import pair
from evalgate.gate.tally import Tally
from evalgate.project.folder import YAML, Project
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.report.model import Report
from evalgate.runner.options import RunOptions
from evalgate.trials import Trial
from evalgate.trials.lines import Note, no_note
from evalgate.trials.selection import Selection, select_runs


async def diff_traces(
    project: Project,
    sources: Sequence[str | Path],
    diff: DiffOptions | None = None,
    *,
    workflow: str | None = None,
    variant: str | None = None,
    note: Note = no_note,
) -> Report:
    """Compare the newest run of each workflow and variant with its own snapshot."""
    diff = diff or DiffOptions()
    if diff.recheck:
        raise UsageError("--recheck calls the model, and -d never does. Drop one.")
    name = workflow and name_in_traces(project, workflow)
    with open_criteria(project, diff) as loader:
        snapshots = loader.snapshots(name, variant)
        if not snapshots:
            wanted = f" of {title_of(name, variant or '')}" if name else ""
            fix = "Take one with `evalgate test snapshot -d traces`, and commit it."
            raise UsageError(f"there is no snapshot{wanted}. {fix}", loader.source_name)
        own_runs = {run for snapshot in snapshots for run in snapshot.record.runs}
        selection = select_runs(
            sources, workflow=name, variant=variant, leave_out=own_runs, note=note
        )
        named = not any(Path(source).is_dir() for source in sources)
        found, notes = _new_trials(loader, selection, named)
        reports = [await _report(*sides, selection.gaps) for sides in found.values()]
    if reports:
        report = joined(reports)
        held = ((snapshot.first.workflow, snapshot.first.variant) for snapshot in snapshots)
        notes += [f"{title_of(*k)} has no new trials." for k in held if k not in found]
    else:
        fix = "The snapshot's own runs do not count. Run the workflow again, then diff."
        report = unsettled("diff", "there are no new trials", selection.gaps or [fix], name or "")
    report.notes += [*selection.chosen, *notes]
    report.traces = [display_path(path) for path in selection.files]
    baselines = {key: sides.baseline for key, sides in found.items()}
    report.read_trials = partial(_compared_trials, selection, baselines, named)
    if report.verdict == "fail" and len(report.traces) == 1:
        report.next = f"evalgate analyze {shlex.quote(report.traces[0])}"
    return report


def name_in_traces(project: Project, workflow: str) -> str:
    """Traces know a workflow by its `name`, and may come from one that has no file here."""
    if Path(workflow).suffix in YAML or workflow in project.workflow_files():
        return load_workflow(project, workflow).workflow.name
    return workflow


def require_checked(tally: Tally) -> None:
    if blind := [case.id for case in tally.cases if case.unchecked]:
        raise UsageError(
            f'{pluralize(len(blind), "case")}, such as "{blind[0]}", had no required check, so a '
            "pass would mean nothing. Add a check that applies to them, and run the workflow "
            "again. A single input has no `expected` to check against.",
            title_of(tally.workflow, tally.variant),
        )


class _Sides(NamedTuple):
    criteria: GateCriteria
    baseline: Baseline
    new: Tally


def _new_trials(
    loader: CriteriaLoader, selection: Selection, named: bool
) -> tuple[dict[tuple[str, str], _Sides], list[str]]:
    """In a folder, a run from before the snapshot says nothing about today's system."""
    found: dict[tuple[str, str], _Sides] = {}
    counted_before = older = 0
    for trial in selection.trials():
        key = trial.workflow, trial.variant
        if key not in found:
            if "@" in trial.variant and not named and not loader.snapshots(*key):
                continue  # an arm of a ranking of models
            criteria = loader.criteria(trial.workflow)
            found[key] = _Sides(criteria, Baseline(loader.snapshot(*key), criteria.rules), Tally())
        _, baseline, new = found[key]
        if baseline.has_counted(trial):
            counted_before += 1
        elif not named and baseline.postdates(trial):
            older += 1
        else:
            new.add(trial)
    reasons = (counted_before, "whose replies the snapshot holds"), (older, "from before it")
    notes = [f"Left out: {pluralize(n, 'trial')} {why}." for n, why in reasons if n]
    return {key: sides for key, sides in sorted(found.items()) if sides.new.cases}, notes


def _compared_trials(
    selection: Selection, baselines: Mapping[tuple[str, str], Baseline], named: bool
) -> Iterator[Trial]:
    for trial in selection.trials():
        baseline = baselines.get((trial.workflow, trial.variant))
        if (
            baseline
            and not baseline.has_counted(trial)
            and (named or not baseline.postdates(trial))
        ):
            yield trial


async def _report(
    criteria: GateCriteria, baseline: Baseline, new: Tally, gaps: list[str]
) -> Report:
    require_checked(new)
    criteria.restore_labels(baseline.tally, new)
    if criteria.loaded and not criteria.revision:
        await rescore_if_edited(baseline, new, criteria.loaded)
    comparison = compare(baseline.tally, new, criteria.settings(baseline))
    comparison.blind_spots += criteria.lost_cases(baseline.tally, new)
    report = diff_report(baseline, comparison, criteria.rules, gaps)
    report.notes += criteria.notes
    return report


async def rescore_if_edited(baseline: Baseline, new: Tally, loaded: LoadedWorkflow) -> None:
    """Apply the workflow's edited checks to the snapshot, save for judges."""
    if not pair(baseline.tally, new).check_names("edited"):
        return
    from evalgate.commands.diff.rescoring import rescore_baseline
    from evalgate.runner.plan import make_plan

    with suppress(UsageError):  # the checks then stay edited, and the comparison says so
        plan = make_plan(loaded.project, loaded, RunOptions())
        cases = {case.id: case for case in plan.all_cases}
        await rescore_baseline(baseline, plan.systems[0], cases, None)
