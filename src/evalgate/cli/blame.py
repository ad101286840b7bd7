"""`advanced blame`."""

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


def blame(
    workflow: WorkflowArgument,
    against: Annotated[
        str, Option(metavar="REF", help="The git revision at which the cases still passed.")
    ],
    max_calls: MaxCalls = None,
    *,
    options: RunOptions,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Find the edit that broke the cases, after a red gate.

    It undoes parts of the change in a scratch checkout, and runs only the cases that broke.
    Exits 0 if it names a culprit, and 3 if it cannot tell.
    """
    from evalgate.commands.blame.command import blame_workflow

    project = open_project(where)
    report = drive(
        lambda observer: blame_workflow(project, workflow, options, observer, against, max_calls),
        output,
    )
    finish(report, output)
