"""Tables as spreadsheets save them: a header, then rows of text with their line numbers."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, islice
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import MEGABYTE, display_path, read_text, require_file
from evalgate.project.cases.error_values import TypedText
from evalgate.spec.base import snake_case
from evalgate.trials.lines import LFS_POINTER, NOT_FETCHED, conflict

LIMIT_MB = 256
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".tab", *WORKBOOKS)
_SEPARATORS = ",;\t|"
_NOT_ROWS = frozenset(("", "```", "```csv", "```tsv"))  # a table pasted from a chat has fences
_ROWS_SEARCHED = 30  # for the header
# Between tabs: a cell that opens with a quote, and is not a quoted cell.
_QUOTE_AS_TEXT = re.compile(r'(?<![^\t])(?!"(?:[^"\t]|"")*+"(?:\t|$))"[^\t\n]*')
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class CaseTable:
    """A header and the rows below it, all as text."""

    file: str
    line: int  # of the header
    columns: list[str]  # as `column_name` spells them
    rows: Iterator[Row]  # each with its line and one cell for each column; read once
    separator: str = ""  # none in a workbook
    typed: Collection[tuple[int, str]] = ()  # by line: texts that only spell an error value


def column_name(header: str) -> str:
    """Spell a header as a template would: ` Customer Name` is `customer_name`."""
    name = re.sub(r"[\s-]+", "_", header.strip().strip("\ufeff"))
    return name if re.fullmatch(r"[a-z][a-z0-9]+([A-Z][a-z0-9]+)+", name) else snake_case(name)


def read_table(path: Path, known: Collection[str] = (), sheet: str | None = None) -> CaseTable:
    """Open a CSV, TSV or workbook. `known` column names help to find the header and separator."""
    require_file(path, LIMIT_MB)
    names = {snake_case(column_name(name)) for name in known}
    if path.suffix.lower() in WORKBOOKS:
        filled = _sheet_rows(path, names, sheet)
        typed = {
            (line, cell) for line, cells in filled for cell in cells if type(cell) is TypedText
        }
        as_text = ((line, [*map(str, cells)]) for line, cells in filled)
        return replace(_table(display_path(path), as_text, names), typed=typed)
    csv.field_size_limit(LIMIT_MB * MEGABYTE)

    def fit(separator: str) -> tuple[int, int]:
        rows = _text_rows(path, separator, strict=False, spaced=True)
        return _find_header(list(islice(rows, _ROWS_SEARCHED)), names)[1]

    separator = max(_SEPARATORS if path.suffix.lower() == ".csv" else "\t" + _SEPARATORS, key=fit)
    head = list(islice(_text_rows(path, separator, strict=False), _ROWS_SEARCHED))
    header = head[_find_header(head, names)[0]][1] if head else []
    # A space after each separator is layout only if the header has it too.
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    by_line = separator == "\t" and _has_a_row_on_each_line(path)
    rows = _text_rows(path, separator, spaced=spaced, by_line=by_line)
    return _table(display_path(path), rows, names, separator)


def _has_a_row_on_each_line(path: Path) -> bool:
    """Many TSV files know no quoting. A cell that does run over lines leaves one short of tabs."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        tabs = (line.count("\t") for line in file if line.strip())
        return len(set(dropwhile(lambda count: not count, tabs))) == 1


def _requoted(line: str) -> str:
    if '"' not in line:
        return line
    return _QUOTE_AS_TEXT.sub(lambda cell: '"{}"'.format(cell[0].replace('"', '""')), line)


def _text_rows(
    path: Path, separator: str, *, strict: bool = True, spaced: bool = False, by_line: bool = False
) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig") as file:
        lines = map(_requoted, file) if by_line else file
        reader = csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=spaced)
        line = 1
        try:
            for cells in reader:
                if cells and cells[0].startswith("<<<<<<< "):
                    raise conflict(f"{display_path(path)}:{line}")
                text = "".join(cells).strip()
                if text not in _NOT_ROWS and not (separator == "|" and _is_long_rule(text)):
                    yield line, cells
                line = reader.line_num + 1
        except UnicodeDecodeError:
            read_text(path, LIMIT_MB)  # refuses it, naming the line
            raise
        except csv.Error:
            raise UsageError(
                "a cell opens with a quote that does not close at the cell's end. Put quotes "
                'around the whole cell, and write each quote inside it as "".',
                f"{display_path(path)}:{line}",
            ) from None


def _is_long_rule(text: str) -> bool:
    return ("---" in text or "===" in text) and _is_rule(text)


def _is_rule(text: str) -> bool:
    """Markdown draws one below a table's header, and other tools around it too."""
    return ("-" in text or "==" in text) and not text.strip().strip("-=+: ")


def _sheet_rows(path: Path, known: set[str], sheet: str | None) -> list[Row]:
    from evalgate.project.cases.workbooks import read_sheets

    sheets = {
        name: [(line, cells) for line, cells in enumerate(rows, 1) if "".join(cells).strip()]
        for name, rows in read_sheets(path, sheet, LIMIT_MB).items()
    }
    filled = [name for name, rows in sheets.items() if rows]
    headed = [name for name in filled if _find_header(sheets[name][:_ROWS_SEARCHED], known)[1][0]]
    if len(choices := headed or filled) > 1:
        raise UsageError(
            f"several sheets hold a table: {', '.join(choices)}. Name one with "
            f"{{path: {path.name}, sheet: {choices[0]}}}.",
            display_path(path),
        )
    return sheets[choices[0]] if choices else []


def _find_header(rows: list[Row], known: set[str]) -> tuple[int, tuple[int, int]]:
    """Return the header's index, and how well it fits: its known names, then its width."""
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    best, best_fit = 0, (0, 0)
    for index, (line, cells) in enumerate(rows):
        names = len(known & {snake_case(column_name(cell)) for cell in cells if len(cell) < 80})
        narrower_above = max(widths[:index], default=0) < widths[index]
        set_apart = index > 0 and rows[index - 1][0] < line - 1
        if names:
            # A row of data may hold a word such as "question", so the rows above must be a title.
            is_header = narrower_above or (set_apart and names > 1)
            is_header &= not index or not cells[0].strip().isdigit()
        else:
            padded = all(len(above) == len(cells) for _, above in rows[:index])
            is_header = max(widths[:index], default=0) <= 1 and (set_apart or padded)
            is_header &= narrower_above and not best_fit[0]
        if is_header and (names > best_fit[0] or not names):
            best, best_fit = index, (names, widths[index])
    return best, best_fit


def _table(file: str, rows: Iterator[Row], known: set[str], separator: str = "") -> CaseTable:
    head = list(islice(rows, _ROWS_SEARCHED))
    if not head:
        raise UsageError("the file is empty. Add a header and rows.", file)
    if head[0][1][0].startswith(LFS_POINTER):
        raise UsageError(NOT_FETCHED, file)
    index = _find_header(head, known)[0]
    line, header = head[index]
    names = [column_name(cell) for cell in header]
    columns = [name for name in names if name]
    for name in columns:
        if columns.count(name) > 1:
            raise UsageError(f'two columns are named "{name}". Rename one.', f"{file}:{line}")
    below = head[index + 1 :]
    first = [cell for cell in below[0][1] if cell.strip()] if below else []
    if len(header) > 1 and len(first) == len(columns) and all(map(_is_rule, first)):
        del below[0]
    body = _fitted(file, header, chain(below, rows), separator)
    return CaseTable(file, line, columns, body, separator)


def _fitted(file: str, header: list[str], rows: Iterable[Row], separator: str) -> Iterator[Row]:
    """Give each row one cell for each named column, and refuse text that lies outside them."""
    named = [index for index, cell in enumerate(header) if column_name(cell)]
    is_plain = len(named) == len(header)
    for line, cells in rows:
        if cells == header and len(named) > 1:  # files that were joined
            continue
        if is_plain and len(cells) == len(header):
            yield line, cells
            continue
        for index, cell in enumerate(cells):
            is_row_number = index == 0 and cell.strip().isdigit()  # as pandas writes them
            if index not in named and cell.strip() and not is_row_number:
                quote = f', or put quotes around text that holds "{separator}"' if separator else ""
                raise UsageError(
                    f"cell {index + 1} is under no column name. Name the column{quote}.",
                    f"{file}:{line}",
                )
        yield line, [cells[index] if index < len(cells) else "" for index in named]
