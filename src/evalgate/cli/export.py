"""`advanced export`."""

import sys
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from evalgate.cli.options import ProjectOptions
from evalgate.cli.shell import open_project


class Destination(StrEnum):
    """The values of `--to`."""

    otel = "otel"
    langfuse = "langfuse"


def export(
    traces: Annotated[list[str], Argument(metavar="TRACE...", help="Traces, folders or -.")],
    to: Annotated[
        Destination | None, Option(help="By default, every exporter in evalgate.yaml.")
    ] = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="The service's address.")
    ] = None,
    include_text: Annotated[
        bool, Option("--include-text", help="Also send prompts, outputs and reasons.")
    ] = False,
    *,
    where: ProjectOptions,
) -> None:
    """Send saved trials to an OpenTelemetry collector or to Langfuse."""
    from evalgate.base.errors import UsageError
    from evalgate.base.values import pluralize
    from evalgate.report.safe_text import for_terminal
    from evalgate.spec.exporters import Exporter
    from evalgate.trials.exporters import export_trials
    from evalgate.trials.reader import read_trials

    def note(text: str) -> None:
        print(for_terminal(text), file=sys.stderr)

    # Another address gets neither the headers nor the leave to send text of a configured one.
    configured = () if url else open_project(where).config.exporters
    exporters = [exporter for exporter in configured if to in (None, exporter.type)]
    if not exporters and (to or url):
        exporters = [Exporter(type="langfuse" if to == "langfuse" else "otel", url=url)]
    if not exporters:
        raise UsageError("nowhere to send them. Pass --to, or add `exporters` to evalgate.yaml.")
    if include_text:
        exporters = [exporter.model_copy(update={"include_text": True}) for exporter in exporters]
    if not (sent := export_trials(exporters, read_trials(traces, note=note))):
        raise UsageError("there are no trials to send. Name another trace.")
    note(f"Sent {pluralize(sent, 'trial')} to {', '.join(one.type for one in exporters)}.")
