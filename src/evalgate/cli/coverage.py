"""`advanced coverage`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evalgate.cli.options import (
    MaxCalls,
    OutputOptions,
    ProjectOptions,
    RunOptions,
    WorkflowArgument,
)
from evalgate.cli.shell import drive, finish, open_project


def coverage(
    workflow: WorkflowArgument,
    draft: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draft cases for unguarded instructions into .jsonl or .yaml."),
    ] = None,
    proposer: Annotated[
        str | None, Option(metavar="MODEL", help="The model that drafts cases.")
    ] = None,
    max_calls: MaxCalls = None,
    *,
    options: RunOptions,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Show which of the prompts' instructions the cases guard.

    It leaves instructions out, in groups first, and sees which cases fail. No prompt file is
    changed. Exits 0 once it has finished, and 3 if it could not.
    """
    from evalgate.commands.coverage.command import CoverageOptions, cover_workflow

    project, asked = open_project(where), CoverageOptions(max_calls, draft, proposer)
    finish(
        drive(lambda seen: cover_workflow(project, workflow, options, seen, asked), output), output
    )
