"""`init`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from evalgate.base.errors import UsageError
from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import drive, finish, open_project


def init(
    source: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="FILE",
            help="Convert a promptfooconfig.yaml, a gategrid matrix or a pipeline.json.",
        ),
    ] = None,
    agent: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="Gate this agent of yours. It needs --cases."),
    ] = None,
    cases: Annotated[
        Path | None, Option(metavar="FILE", help="The agent's cases, such as a spreadsheet.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="FIELD=NAME", help="Name a column, as in input=text."),
    ] = None,
    *,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Start a project: for your agent, from another tool's suite, or a keyless example."""
    if (agent or cases or columns) and (source or not (agent and cases)):
        raise UsageError("--agent and --cases go together, and not with --from. Give those two.")
    where.root.mkdir(parents=True, exist_ok=True)
    if agent and cases:
        from evalgate.commands.init.agent import init_agent

        start = partial(init_agent, open_project(where), agent, cases, columns or ())
        finish(drive(start, output), output)
    elif source:
        from evalgate.commands.init.from_file import init_from

        finish(init_from(open_project(where), source), output)
    else:
        from evalgate.commands.init.example import init_project

        finish(init_project(open_project(where)), output)
