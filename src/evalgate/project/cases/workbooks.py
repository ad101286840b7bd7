"""The sheets of a workbook as rows of text."""

import zipfile
from datetime import date, time
from decimal import Decimal
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, CellError

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import MEGABYTE, display_path
from evalgate.project.cases.error_values import ERROR_VALUES, TypedText


def read_sheets(path: Path, only: str | None, limit_mb: int) -> dict[str, list[list[str]]]:
    """Return every sheet, or the one named, from its first row and column."""
    file = display_path(path)
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(item.file_size for item in archive.infolist()) > limit_mb * MEGABYTE:
                    raise UsageError(f"it unpacks to over {limit_mb} MB. Split it.", file)
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            if only is not None and only not in names:
                raise UsageError(f'there is no sheet "{only}". {suggest(only, names)}', file)
            is_excel = path.suffix.lower() != ".ods"  # an .ods gives no merges, and errors as text
            return {name: _rows(workbook, name, is_excel) for name in ([only] if only else names)}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UsageError(f"not a readable workbook ({error}). Save it as CSV.", file) from None


def _rows(workbook: CalamineWorkbook, name: str, is_excel: bool) -> list[list[str]]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=is_excel)
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[_text(cell, is_excel) for cell in row] for row in cells]
    # A label that is merged down several rows belongs to each of them that holds anything.
    for (top, column), (bottom, _) in (is_excel and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1]:
            if any(row) and column < len(row):
                row[column] = rows[top][column]
    return rows


def _text(cell: object, knows_errors: bool) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()  # as the spreadsheet shows it, and saves it to CSV
    if isinstance(cell, float):
        shown = f"{cell:.15g}"  # a spreadsheet keeps 15 digits
        return str(int(Decimal(shown))) if cell.is_integer() else shown
    if isinstance(cell, CellError):
        return cell.value
    if knows_errors and cell in ERROR_VALUES:
        return TypedText(cell)
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
