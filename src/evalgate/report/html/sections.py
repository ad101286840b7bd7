"""A report's sections, laid out for the page."""

import re

from msgspec import Struct

from evalgate.report.html.text import excerpt
from evalgate.report.model import Section

MOST_ROWS = 500
_FIGURE = re.compile(r"[-+<>≥$]*[0-9][0-9,./]*[%kM]?|-|unknown|")
_SHARE = re.compile(r"([0-9]{1,3}(?:\.[0-9]+)?)%")
_WORD = re.compile(r"[a-z]{2,12}", re.IGNORECASE)


class Cell(Struct):
    text: str
    figure: bool  # its column is set flush right
    share: float | None  # a percentage, to be drawn as a bar too
    word: str  # the style sheet colours those that it knows


class Table(Struct):
    head: list[Cell]
    rows: list[list[Cell]]
    cut: int


def table_of(section: Section, secrets: list[str]) -> Table | None:
    if not section.rows:
        return None
    rows = [[excerpt(c, secrets).strip() for c in row] for row in section.rows[:MOST_ROWS]]
    width = max(len(row) for row in [section.columns, *rows])
    rows = [row + [""] * (width - len(row)) for row in rows]
    figures = [all(_FIGURE.fullmatch(row[i]) for row in rows) for i in range(width)]
    head = [Cell(name, figures[i], None, "") for i, name in enumerate(section.columns)]
    body = [[_cell(text, figures[i], first=not i) for i, text in enumerate(row)] for row in rows]
    return Table(head, body, len(section.rows) - len(rows))


def _cell(text: str, figure: bool, *, first: bool) -> Cell:
    share = _SHARE.fullmatch(text) if figure else None
    word = text.lower() if first and _WORD.fullmatch(text) else ""
    return Cell(text, figure, min(float(share[1]), 100) if share else None, word)
