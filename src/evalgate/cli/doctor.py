from typing import Annotated

import typer

from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import drive, finish, open_project


def doctor(
    *,
    ci: Annotated[
        bool, typer.Option("--ci", help="Connect to nothing; a missing key is only a warning.")
    ] = False,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Report every problem of the project at once.

    Looks at graphs, prompts, templates, cases, rules, keys, back ends, MCP servers and models near
    retirement. Makes no paid call. Exits 2 if there is a problem.
    """
    from evalgate.commands.doctor import examine

    project = open_project(where)
    finish(drive(lambda _: examine(project, offline=ci), output), output)
