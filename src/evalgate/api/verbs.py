"""The commands as functions. Those that may call a model are coroutines."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, Unpack

from evalgate.base.errors import UsageError
from evalgate.commands.diff.command import diff_workflow
from evalgate.commands.diff.criteria import DiffOptions
from evalgate.commands.diff.saved import diff_traces
from evalgate.commands.gate import gate_traces
from evalgate.commands.run.command import run_workflow
from evalgate.commands.snapshot.command import snapshot_traces, snapshot_workflow
from evalgate.project.folder import Project
from evalgate.project.rules import RuleSet, named_rules
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.spec import Rule, parse

WorkflowLike = str | Path | LoadedWorkflow
Finished = Report | str | Path  # a run's report, or the path of its trace


class Options(TypedDict, total=False):
    """The options of `evalgate run`. Here `input` is always the text itself."""

    root: str | Path
    input: str
    cases: str | Path
    case_ids: list[str]
    tags: list[str]
    split: str
    sample: str | int
    seed: int
    variants: list[str]
    models: list[str]
    effort: str
    thinking: str
    trials: int
    concurrency: int
    max_budget_usd: float
    dry_run: bool
    trace: str | Path
    resume: str | Path
    reuse: str | Path
    replay: str | Path


async def run(workflow: WorkflowLike, *, gate: bool = True, **options: Unpack[Options]) -> Report:
    return await run_workflow(*_request(workflow, options), Observer(), gate=gate)


async def snapshot(
    workflow: WorkflowLike, *, accept: bool = False, **options: Unpack[Options]
) -> Report:
    return await snapshot_workflow(*_request(workflow, options), Observer(), accept=accept)


async def diff(
    workflow: WorkflowLike, *, against: str | None = None, **options: Unpack[Options]
) -> Report:
    return await diff_workflow(*_request(workflow, options), Observer(), DiffOptions(against))


async def compare(old: Finished, new: Finished, *, root: str | Path = ".") -> Report:
    """Judge `new` as `test diff` would against a snapshot of `old`. No snapshot is kept."""
    project = Project(Path(root))
    with TemporaryDirectory() as folder:
        project.snapshots_dir = Path(folder)
        baseline = await snapshot_traces(project, _traces(old))
        return baseline if baseline.exit_code else await diff_traces(project, _traces(new))


def gate(
    run: Finished, rules: Sequence[Mapping[str, Any]] | str | Path, *, root: str | Path = "."
) -> Report:
    """Apply rules, given as mappings or as a file, to a finished run."""
    project = Project(Path(root))
    if isinstance(rules, str | Path):
        return gate_traces(project, _traces(run), named_rules(project, [Path(rules)]))
    if not rules:
        raise UsageError("there are no rules, so nothing would be checked. Give at least one.")
    parsed = [parse(Rule, rule, f"rule {number}") for number, rule in enumerate(rules, 1)]
    return gate_traces(project, _traces(run), RuleSet(parsed, ["the program"]))


def _traces(run: Finished) -> Sequence[str | Path]:
    return run.traces if isinstance(run, Report) else [run]


def _request(
    workflow: WorkflowLike, options: Options
) -> tuple[Project, str | LoadedWorkflow, RunOptions]:
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    for key, value in given.items():
        if key in ("cases", "resume"):
            given[key] = Path(value)
        elif key in ("reuse", "replay"):
            given[key] = [Path(value)]
        elif key in ("sample", "trace"):
            given[key] = str(value)
        elif key in ("case_ids", "tags", "variants", "models") and isinstance(value, str):
            given[key] = [value]
        elif key in ("trials", "concurrency") and value < 1:
            raise UsageError(f"{key} must be at least 1.")
    root = Path(given.pop("root", "."))
    if isinstance(workflow, LoadedWorkflow):
        return workflow.project, workflow, RunOptions(**given)
    return Project(root), str(workflow), RunOptions(**given)
