"""`init`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import finish, open_project


def init(
    source: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="FILE",
            help="Convert a promptfooconfig.yaml, a gategrid matrix or a pipeline.json.",
        ),
    ] = None,
    *,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Start a project: an example that needs no key, or another tool's suite."""
    where.root.mkdir(parents=True, exist_ok=True)
    if source:
        from evalgate.commands.init.from_file import init_from

        finish(init_from(open_project(where), source), output)
    else:
        from evalgate.commands.init.example import init_project

        finish(init_project(open_project(where)), output)
