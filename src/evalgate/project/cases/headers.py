"""Tells a table's header from a first row that is a case, by the rows below it."""

from evalgate.base.errors import UsageError
from evalgate.project.cases.columns import Layout
from evalgate.project.cases.table import CaseTable, column_name

_STOPS = tuple(".?!。？！")


def require_header(table: CaseTable, layout: Layout, rows: list[list[str]], place: str) -> None:
    """Refuse a first row that cannot be names, or with a cell that recurs below it as labels do.

    One known name proves little above a column of labels, as "question" may be a label too.
    """
    names, below = table.columns, [*zip(*rows, strict=True)] or [()] * len(table.columns)
    # In a workbook, a header's cell recurs below it where two rows are merged.
    recurs = [
        bool(table.separator)
        and any(len(cell) < 80 and column_name(cell) == name for cell in cells)
        for name, cells in zip(names, below, strict=True)
    ]
    if layout.parts:
        part, at = layout.parts[0]
        is_label = len(names) > 1 and names[at] != part and all(map(_could_be_label, below[at]))
        is_sentence = (
            name.endswith(_STOPS) and any(cell.strip().endswith(_STOPS) for cell in cells)
            for name, cells in zip(names, below, strict=True)
        )
        is_case = is_label and (recurs[at] or any(is_sentence))
    else:
        is_case = any(recurs) or not all(map(_could_be_name, names))
    if is_case:
        raise UsageError(
            "this row does not look like a header. Start the file with a row that names the "
            "columns, such as input,expected. If it is one, say which is which with "
            "--column input=NAME.",
            place,
        )


def _could_be_label(cell: str) -> bool:
    return _could_be_name(column_name(cell))


def _could_be_name(column: str) -> bool:
    """Tell whether a cell, as `column_name` spells it, is short and plain enough for a header."""
    return column.startswith("__") or (column.isidentifier() and column.count("_") < 4)
