from typing import Annotated

import typer

from evalgate.cli.options import OutputOptions, ProjectOptions, RunOptions, WorkflowArgument
from evalgate.cli.shell import drive, finish, open_project


def run(
    workflow: WorkflowArgument,
    *,
    no_gate: Annotated[
        bool, typer.Option("--no-gate", help="Only measure: failed cases do not exit 1.")
    ] = False,
    options: RunOptions,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Run a workflow over its cases, or on one input.

    Exits 1 if any case fails, unless the workflow has rules, which then decide.
    """
    from evalgate.commands.run.command import run_workflow

    project = open_project(where)
    report = drive(
        lambda observer: run_workflow(project, workflow, options, observer, gate=not no_gate),
        output,
    )
    finish(report, output)
