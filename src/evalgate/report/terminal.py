"""A report for a terminal: the verdict, then what changed, then the next command."""

import io
import os
from collections.abc import Iterator
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from evalgate.report.model import Report, Section
from evalgate.report.safe_text import printable, without_log_commands
from evalgate.report.wording import totals_line

WIDTH = 80
_STYLES = {
    **dict.fromkeys(("pass", "passed", "fixed", "ok"), "green"),
    **dict.fromkeys(("fail", "failed", "broke", "problem"), "red"),
    **dict.fromkeys(
        ("inconclusive", "error", "flaky", "worse", "mixed", "flagged", "warning"), "yellow"
    ),
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def render(report: Report, stream: TextIO) -> str:
    """Return the report for this stream: in colour only at a terminal that allows it."""
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")
    width = min(WIDTH, Console(file=stream).width) if stream.isatty() else WIDTH
    page = io.StringIO()
    console = Console(
        file=page,
        width=width,
        force_terminal=coloured,
        color_system="standard" if coloured else None,
    )
    for part in renderables(report, width):
        console.print(part, soft_wrap=isinstance(part, Text) and part.no_wrap is True)
    lines = (line.rstrip() for line in page.getvalue().splitlines())
    return without_log_commands("\n".join(lines))


def renderables(report: Report, width: int = WIDTH) -> Iterator[RenderableType]:
    """Yield the report's parts. All text goes in as `Text`, so none is read as markup."""
    report = report.masked()
    headline = _text(report.headline)
    if report.verdict:
        verdict = Text(report.verdict.upper(), f"bold {_STYLES[report.verdict]}")
        yield _table([[verdict, headline]], [], width, indent=0)
    else:
        yield headline
    for section in report.sections:
        if section.rows or section.text:
            yield ""
            yield from _section(section, width)
    closing = [*report.notes, *([totals_line(report.totals)] if report.totals else [])]
    if closing or report.next:
        yield ""
    for line in closing:
        yield _indented(_text(line, "dim"))
    for index, step in enumerate(report.next_steps):  # never wrapped, so that it can be pasted
        lead, when = " " * 8 if index else "  next: ", step.line.removeprefix(step.command)
        yield Text.assemble(lead, _text(step.command, "bold"), _text(when, "dim"), no_wrap=True)


def _section(section: Section, width: int) -> Iterator[RenderableType]:
    if section.title:
        yield _indented(_text(section.title, "bold"))
    if section.rows:
        shown = (row[: section.brief or None] for row in section.rows)
        rows = [[_text(cell, _STYLES.get(cell.lower(), "")) for cell in row] for row in shown]
        yield _table(rows, [] if section.brief else section.columns, width, indent=2)
    if section.syntax == "prose" and section.text:
        yield _indented(_text(section.text))
    elif section.text:
        for line in section.text.splitlines():
            style = _DIFF_STYLES.get(line[:1], "") if section.syntax == "diff" else ""
            yield Text.assemble("  ", _text(line, style), no_wrap=True)


def _table(rows: list[list[Text]], header: list[str], width: int, indent: int) -> RenderableType:
    headings = [_text(name, "dim") for name in header]
    sizes = [0] * max(len(row) for row in [headings, *rows])
    for row in [headings, *rows]:
        for index, cell in enumerate(row):
            sizes[index] = max(sizes[index], 1, *map(cell_len, cell.plain.split("\n")))
    # Only the widest columns wrap, so that ids and figures stay whole.
    room = width - indent - 2 * (len(sizes) - 1)
    cap = max((n for n in range(1, width) if sum(min(n, s) for s in sizes) <= room), default=1)
    table = Table.grid(padding=(0, 2, 0, 0))
    for size in sizes:
        table.add_column(width=min(size, cap), overflow="fold")
    for row in [headings, *rows] if header else rows:
        table.add_row(*row)
    return Padding(table, (0, 0, 0, indent), expand=False)


def _indented(text: Text) -> RenderableType:
    return Padding(text, (0, 0, 0, 2), expand=False)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")
