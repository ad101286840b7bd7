"""Marks a refused run, so that no gate passes on an older one in its place."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow, declared_name
from evalgate.runner.options import RunOptions
from evalgate.runner.trace_file import claim_trace, create_trace
from evalgate.trials.lines import no_note
from evalgate.trials.selection import REFUSED


@contextmanager
def marking_refusal(
    project: Project, workflow: str | LoadedWorkflow, options: RunOptions
) -> Iterator[None]:
    """If the block raises `UsageError`, leave an empty trace in place of the refused run."""
    try:
        yield
    except UsageError:
        with suppress(UsageError, OSError):
            if not (options.dry_run or options.resume):
                _leave_empty_trace(project, workflow, options)
        raise


def _leave_empty_trace(
    project: Project, workflow: str | LoadedWorkflow, options: RunOptions
) -> None:
    if isinstance(workflow, str):
        name = declared_name(project.find_workflow(workflow))
    else:
        name = workflow.workflow.name
    if options.trace and options.trace != "-" and Path(options.trace).exists():
        claim_trace(Path(options.trace), project, no_note)
    elif options.input is None:
        create_trace(project, name, REFUSED)
    elif any(project.traces_dir.glob("*.jsonl")):  # any later run makes up for a single input
        create_trace(project, name)
