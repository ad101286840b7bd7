"""A report's sections, laid out for the page."""

import re
from collections.abc import Iterator
from urllib.parse import urlencode

from msgspec import Struct

from evalgate.report.html.cases import Grid
from evalgate.report.html.text import cut
from evalgate.report.model import Section

MOST_ROWS = 500
MOST_FOLDED = 1500
_NUMBER = r"[-+<>≥$]*[0-9][0-9,./]*[%kM]?"
_FIGURE = re.compile(rf"{_NUMBER}( -> {_NUMBER})?|-|unknown|")
_SHARE = re.compile(r"([0-9]{1,3}(?:\.[0-9]+)?)%")
_SHORT = 32  # characters that need no wrapping
_TONES = {
    *("pass", "passed", "fixed", "better", "ok", "fail", "failed", "failing", "broke", "problem"),
    *("inconclusive", "error", "flaky", "mixed", "worse", "flagged", "warning", "added", "edited"),
}


class Cell(Struct):
    """Plain text, and how to show it."""

    text: str
    kind: str  # its column's: figure, short or long
    share: float | None = None  # a percentage, to be drawn as a bar too
    tone: str = ""
    link: str = ""  # the address of a view of the grid, without its #


class SectionTable(Struct):
    """Where there are `folded` rows, the last of `rows` counts them, and they can replace it."""

    head: list[Cell]
    rows: list[list[Cell]]
    folded: list[list[Cell]]
    cut: int


def table_of(section: Section, grid: Grid) -> SectionTable | None:
    """Lay out a section's rows, if it has any. Cases, tags and checks link to the grid."""
    if not section.rows:
        return None
    given = [*section.rows[:MOST_ROWS], *section.rest[:MOST_FOLDED]]
    rows = [[cut(cell).strip() for cell in row] for row in given]
    width = max(len(row) for row in [section.columns, *rows])
    rows = [row + [""] * (width - len(row)) for row in rows]
    kinds = [_kind(column) for column in zip(*rows, strict=True)]
    head = [Cell(name, kind) for name, kind in zip(section.columns, kinds, strict=False)]
    body = [[_cell(text, kinds[i], first=not i) for i, text in enumerate(row)] for row in rows]
    for number, (row, cells) in enumerate(zip(given, body, strict=True)):
        for column, view in _views(section, number, row, grid):
            cells[column].link = urlencode(view)
    shown, left_out = min(len(section.rows), MOST_ROWS), len(section.rows + section.rest)
    return SectionTable(head, body[:shown], body[shown:], left_out - len(rows))


def _views(
    section: Section, number: int, row: list[str], grid: Grid
) -> Iterator[tuple[int, dict[str, str]]]:
    if section.case:
        whose = section.workflow, section.variant
        # A row that counts cases, such as "7 more", leads to all of its label.
        yield 1, grid.case_view(section.case[number], *whose) or grid.label_view(row[0], *whose)
    elif section.columns[:1] in (["tag"], ["check"]):
        yield 0, grid.slice_view(section.columns[0], row[0])
    else:
        for column, text in enumerate(row):
            headed = section.columns[column : column + 1] == ["case"]
            if headed or (column == 1 and row[0].strip().lower() in {*_TONES, "case"}):
                yield column, grid.case_view(text)


def _kind(column: tuple[str, ...]) -> str:
    if max(map(len, column)) > _SHORT:
        return "long"
    return "figure" if all(map(_FIGURE.fullmatch, column)) else "short"


def _cell(text: str, kind: str, *, first: bool) -> Cell:
    share = _SHARE.fullmatch(text) if kind == "figure" else None
    tone = text.lower() if first and text.lower() in _TONES else ""
    return Cell(text, kind, min(float(share[1]), 100) if share else None, tone)
