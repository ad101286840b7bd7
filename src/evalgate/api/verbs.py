"""The commands as functions. Those that may call a model are coroutines."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from evalgate.api.options import Options, Paths, RescoreOptions, as_list, read_options
from evalgate.base.errors import UsageError
from evalgate.commands.accept.command import accept_findings
from evalgate.commands.analyze.failures import analyze_failures
from evalgate.commands.analyze.scope import Scope
from evalgate.commands.diff.command import diff_workflow
from evalgate.commands.diff.criteria import DiffOptions
from evalgate.commands.diff.from_traces import diff_traces
from evalgate.commands.gate import gate_traces
from evalgate.commands.rescore.command import rescore_saved
from evalgate.commands.run.command import run_workflow
from evalgate.commands.snapshot.command import snapshot_traces, snapshot_workflow
from evalgate.project.folder import Project
from evalgate.project.rules import RuleSet, named_rules
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.spec import Rule, parse
from evalgate.trials import Trial, reader

WorkflowLike = str | Path | LoadedWorkflow
Finished = Report | str | Path  # a run's report, or the path of its trace


async def run(workflow: WorkflowLike, *, gate: bool = True, **options: Unpack[Options]) -> Report:
    """Run a workflow's cases, as `evalgate run` does. With `gate=False` there is no verdict."""
    project, named, given = _request(workflow, options)
    with project:
        return await run_workflow(project, named, given, Observer(), gate=gate)


async def snapshot(
    workflow: WorkflowLike,
    *,
    accept: bool = False,
    update: bool = False,
    fresh: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Save today's results as the baseline, as `test snapshot` does.

    `accept` allows a drop. `update` runs only the cases that changed, or with `fresh` all.
    """
    project, named, given = _request(workflow, options)
    how = {"accept": accept, "update": update, "fresh": fresh}
    with project:
        return await snapshot_workflow(project, named, given, Observer(), **how)


async def diff(
    workflow: WorkflowLike,
    *,
    against: str | None = None,
    baseline: str | Path | None = None,
    rules: Paths = (),
    recheck: bool = False,
    fresh: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Tell whether the system got worse than its snapshot, as `test diff` does.

    The snapshot is that of the git revision `against`, the one at `baseline`, or the project's.
    Under `against`, what the change did not touch is replayed, unless `fresh`.
    """
    files = [Path(each) for each in as_list(rules)]
    how = DiffOptions(against, Path(baseline) if baseline else None, files, recheck, fresh)
    project, named, given = _request(workflow, options)
    with project:
        return await diff_workflow(project, named, given, Observer(), how)


async def accept(
    workflow: WorkflowLike, reason: str, *, against: str | None = None, **options: Unpack[Options]
) -> Report:
    """Write what the last diff found into a file to commit, as `test accept` does."""
    project, named, given = _request(workflow, options)
    with project:
        how = DiffOptions(against)
        return await accept_findings(project, named, reason, given, Observer(), how)


async def compare(old: Finished, new: Finished, *, root: str | Path = ".") -> Report:
    """Judge `new` as `test diff` would against a snapshot of `old`. No snapshot is kept."""
    project = Project(Path(root))
    with TemporaryDirectory() as folder:
        project.snapshots_dir = project.state_dir = Path(folder)
        baseline = await snapshot_traces(project, _traces(old), accept=True)
        if baseline.exit_code:
            return baseline
        return await diff_traces(project, _traces(new), of_today=False)


def gate(
    run: Finished, rules: Sequence[Mapping[str, Any]] | str | Path, *, root: str | Path = "."
) -> Report:
    """Apply rules, given as mappings or as a file, to a finished run."""
    project = Project(Path(root))
    if isinstance(rules, str | Path):
        given = named_rules(project, [Path(rules)])
    elif rules:
        parsed = [parse(Rule, rule, f"rule {number}") for number, rule in enumerate(rules, 1)]
        given = RuleSet(parsed, ["the program"])
    else:
        raise UsageError("there are no rules, so nothing would be checked. Give at least one.")
    with ThreadPoolExecutor(1) as thread:  # the caller's own thread may be running a loop
        return thread.submit(asyncio.run, gate_traces(project, _traces(run), given)).result()


async def rescore(
    workflow: WorkflowLike, *sources: Finished, **options: Unpack[RescoreOptions]
) -> Report:
    """Score saved outputs with today's checks, as `advanced eval` does. Only judges are called.

    `sources` are runs, traces or a spreadsheet of outputs; by default the traces folder. It gives
    no verdict: hand the report to `gate` or `compare`.
    """
    project, chosen, given = _request(workflow, options, RescoreOptions)
    with project:
        return await rescore_saved(project, chosen, _traces(*sources), given, Observer())


def analyze(
    *runs: Finished,
    workflow: str | None = None,
    since: str | None = None,
    until: str | None = None,
    top: int = 4,
    root: str | Path = ".",
) -> Report:
    """Group the failures of these runs by cause; by default, those of the traces folder.

    `since` and `until` are dates or times ago, such as "7d". `top` groups are explained.
    """
    scope = Scope(_traces(*runs), workflow, since, until)
    return analyze_failures(Project(Path(root)), scope, top=top)


def read_trials(run: Finished, *more: Finished) -> Iterator[Trial]:
    """Stream the trials of runs, traces or folders, in any form that the commands read."""
    for each in (run, *more):
        yield from each.trials() if isinstance(each, Report) else reader.read_trials([each])


def _traces(*runs: Finished) -> Sequence[str | Path]:
    """No traces would mean the whole traces folder, which is not what a report stands for."""
    for run in runs:
        if isinstance(run, Report) and not run.traces:
            raise UsageError(f"this {run.kind} report has no trials. Pass the report of a run.")
    return [path for run in runs for path in (run.traces if isinstance(run, Report) else [run])]


def _request(
    workflow: WorkflowLike, options: Mapping[str, Any], allowed: type = Options
) -> tuple[Project, str | LoadedWorkflow, RunOptions]:
    project, given = read_options(options, allowed)
    if isinstance(workflow, LoadedWorkflow):
        return workflow.project, workflow, given
    return project, str(workflow), given
