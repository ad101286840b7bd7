"""A report's sections, laid out for the page."""

import re

from msgspec import Struct

from evalgate.report.html.text import cut
from evalgate.report.model import Section

MOST_ROWS = 500
_FIGURE = re.compile(r"[-+<>≥$]*[0-9][0-9,./]*[%kM]?|-|unknown|")
_SHARE = re.compile(r"([0-9]{1,3}(?:\.[0-9]+)?)%")
_SHORT = 32  # characters that need no wrapping
_TONES = {
    *("pass", "passed", "fixed", "ok", "fail", "failed", "failing", "broke", "problem"),
    *("inconclusive", "error", "flaky", "flagged", "warning", "added", "edited"),
}


class Cell(Struct):
    text: str
    kind: str  # its column's: figure, short or long
    share: float | None = None  # a percentage, to be drawn as a bar too
    tone: str = ""


class Table(Struct):
    head: list[Cell]
    rows: list[list[Cell]]
    cut: int


def table_of(section: Section) -> Table | None:
    if not section.rows:
        return None
    rows = [[cut(cell).strip() for cell in row] for row in section.rows[:MOST_ROWS]]
    width = max(len(row) for row in [section.columns, *rows])
    rows = [row + [""] * (width - len(row)) for row in rows]
    kinds = [_kind(column) for column in zip(*rows, strict=True)]
    head = [Cell(name, kind) for name, kind in zip(section.columns, kinds, strict=False)]
    body = [[_cell(text, kinds[i], first=not i) for i, text in enumerate(row)] for row in rows]
    return Table(head, body, len(section.rows) - len(rows))


def _kind(column: tuple[str, ...]) -> str:
    if max(map(len, column)) > _SHORT:
        return "long"
    return "figure" if all(map(_FIGURE.fullmatch, column)) else "short"


def _cell(text: str, kind: str, *, first: bool) -> Cell:
    share = _SHARE.fullmatch(text) if kind == "figure" else None
    tone = text.lower() if first and text.lower() in _TONES else ""
    return Cell(text, kind, min(float(share[1]), 100) if share else None, tone)
