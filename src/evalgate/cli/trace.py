"""The `advanced trace` command."""

from typing import Annotated

from typer import Argument, Option

from evalgate.cli.options import OutputOptions
from evalgate.cli.shell import finish


def trace(
    file: Annotated[str, Argument(metavar="TRACE|DIR|-", show_default=False)],
    case: Annotated[str | None, Option("--case", metavar="ID", help="Only this case.")] = None,
    limit: Annotated[int, Option("--limit", metavar="N", min=0, help="Trials to draw.")] = 1,
    *,
    output: OutputOptions,
) -> None:
    """Show a trace as a timeline of steps, calls, tools and scores."""
    from evalgate.commands.trace import show_trace
    from evalgate.project.folder import Project

    finish(show_trace(Project(), file, case=case, limit=limit), output)
