"""The flags with which `analyze` and `monitor` choose saved trials."""

from typing import Annotated

from typer import Argument, Option

Traces = Annotated[
    list[str] | None,
    Argument(metavar="DIR|TRACE|-", help="The same as -d.", show_default=False),
]
Folders = Annotated[
    list[str] | None,
    Option("-d", "--dir", metavar="DIR|TRACE|-", help="The traces to read; by default traces/."),
]
WorkflowName = Annotated[
    str | None, Option("--workflow", metavar="NAME", help="Only this workflow's trials.")
]
Since = Annotated[
    str | None,
    Option("--since", "-p", "--period", metavar="WHEN", help="From 24h, 7d or 4w ago, or a date."),
]
Until = Annotated[str | None, Option("--until", metavar="WHEN", help="Only trials before this.")]
