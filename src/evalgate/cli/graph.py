from pathlib import Path
from typing import Annotated, Literal

import typer

from evalgate.base.errors import UsageError
from evalgate.cli.options import OutputOptions, ProjectOptions, RunOptions, WorkflowArgument
from evalgate.cli.shell import drive, finish, open_project


def viz(
    workflow: WorkflowArgument,
    *,
    form: Annotated[Literal["text", "mermaid"], typer.Option("-f", "--format")] = "text",
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Draw a workflow's graph, as text or Mermaid."""
    from evalgate.commands.viz import draw_workflow

    finish(draw_workflow(open_project(where), workflow, form), output)


def step(
    workflow: WorkflowArgument,
    step_id: Annotated[str, typer.Argument(metavar="STEP", help="The step's id.")],
    *,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="TRACE", help="Take the input and earlier outputs from it."),
    ] = None,
    upstream: Annotated[
        list[str] | None,
        typer.Option(
            "-u", "--upstream", metavar="STEP=FILE|TEXT", help="An earlier step's output."
        ),
    ] = None,
    options: RunOptions,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Run one step by itself, with its checks."""
    from evalgate.commands.step import run_single_step
    from evalgate.project.inputs import read_input

    given = {}
    for item in upstream or ():
        other, equals, text = item.partition("=")
        if not equals:
            raise UsageError(f"--upstream {item} should read STEP=FILE or STEP=TEXT.")
        given[other] = read_input(text)
    project = open_project(where)
    report = drive(
        lambda observer: run_single_step(
            project, workflow, step_id, options, observer, trace=source, upstream=given
        ),
        output,
    )
    finish(report, output)
