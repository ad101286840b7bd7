"""What a spreadsheet leaves in a cell whose formula failed, such as `#REF!`."""

from evalgate.base.errors import UsageError

_WITH_MARK = (
    "REF VALUE DIV/0 NUM NULL SPILL CALC ERROR FIELD BLOCKED CONNECT BUSY UNKNOWN PYTHON "
    "BEZUG WERT ZAHL VALEUR NOMBRE VALOR ¡REF ¡VALOR ¡DIV/0 ¡NUM RIF VALORE VERW WAARDE "
    "ЗНАЧ ССЫЛКА ДЕЛ/0"
)
_OTHERS = "N/A N/B N/D NV Н/Д GETTING_DATA NAME? NOM? NOME? NAAM? ¿NOMBRE? ИМЯ?"
# Excel's and Google Sheets', in common languages, and LibreOffice's own.
ERROR_VALUES = frozenset(
    [f"#{name}!" for name in _WITH_MARK.split()]
    + [f"#{name}" for name in _OTHERS.split()]
    + [f"Err:{code}" for code in range(501, 541)]
)


class TypedText(str):
    """A workbook's cell that is text, though it spells an error value."""

    __slots__ = ()


def failed_formula(column: str, value: str, place: str) -> UsageError:
    """Return the refusal of a cell that holds an error value."""
    return UsageError(
        f'"{column}" holds {value.strip()}, which a spreadsheet leaves where a formula failed. '
        "Mend the cell. If you mean that text, keep the case in YAML, JSON or Excel's text cells.",
        place,
    )
