"""One row of a table, or one mapping, as a case."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.files.yaml import parse_yaml
from evalgate.base.values import as_value, shorten
from evalgate.project.cases.columns import Layout, lay_out, require_named
from evalgate.project.cases.file_edits import file_edit_as_ours, is_file_edit
from evalgate.project.cases.promptfoo import check_of_assertion, check_of_cell
from evalgate.project.cases.table import Table
from evalgate.spec import Case, CasesFile, Recorded
from evalgate.spec.case import parse_case

_PLAIN = frozenset(("id", "input", "expected", "tags", "split", "output", "variables", "place"))
_TAG_SEPARATOR = re.compile(r"[,;|\n]")


def table_cases(table: Table, source: CasesFile) -> Iterator[Case]:
    header = f"{table.file}:{table.line}"
    require_named(source, table.columns, header)
    layout = lay_out(table.columns, source, lambda _: header)
    if not layout.parts and not all(_could_be_name(column) for column in table.columns):
        raise UsageError(
            "this row does not look like a header. Start the file with a row that names the "
            "columns, such as input,expected.",
            header,
        )
    for line, cells in table.rows:
        case = _case(cells, layout, f"{table.file}:{line}", None)
        if case.input == "" and case.expected is None and _is_bare(case):
            problem = "this row has no input, and expects nothing."
            raise UsageError(f"{problem} Fill it in, or remove it if it is a remark.", case.place)
        yield case


def _is_bare(case: Case) -> bool:
    return not (case.checks or case.turns or case.recorded or any(case.variables.values()))


def _could_be_name(column: str) -> bool:
    return column.isidentifier() and column.count("_") < 4


def mapping_cases(items: Iterable[tuple[str, Any]], source: CasesFile) -> Iterator[Case]:
    """Read cases from values with their places. A bare text is a case's input."""
    layouts: dict[tuple[str, ...], Layout] = {}
    for place, item in items:
        if isinstance(item, str):
            item = {source.input or "input": item}
        elif is_file_edit(item):
            item = file_edit_as_ours(item, place)
        if not isinstance(item, Mapping) or not item:
            problem = f'a case is a mapping such as {{input: Hi}}, but this is "{shorten(item)}".'
            raise UsageError(problem, place)
        if (layout := layouts.get(keys := tuple(item))) is None:
            layout = layouts[keys] = _layout_of_keys(item, source, place)
        yield _case(list(item.values()), layout, place, item)
    if layouts:
        require_named(source, {key for keys in layouts for key in keys}, source.place)


def _layout_of_keys(item: Mapping[str, Any], source: CasesFile, place: str) -> Layout:
    keys = [str(key) for key in item]
    if source.input:
        require_named(CasesFile(path=source.path, input=source.input), keys, place)
    return lay_out(keys, source, item.place if isinstance(item, Located) else lambda _: place)


def _case(cells: Sequence[Any], layout: Layout, place: str, item: Mapping[str, Any] | None) -> Case:
    """`item` is the mapping that the cells came from, or None in a table."""
    fields: dict[str, Any] = {"place": place}
    for part, index in layout.parts:
        value = cells[index]
        if isinstance(item, Located) and isinstance(value, int | float):
            value = item.as_typed.get(list(item)[index], value)
        if part == "input":
            fields[part] = value
        elif part == "output" and value is not None:
            fields[part] = Recorded(output=value)
        elif value is None or (item is None and not value.strip()):
            continue
        elif part == "expected":  # labels repeat, so one copy of each is kept
            fields[part] = sys.intern(value) if type(value) is str else value
        elif part == "id" or part == "split":
            fields[part] = _label(value, part, place)
        elif part == "tags":
            fields[part] = _split_tags(value) if isinstance(value, str) else _tags(value, place)
        else:
            fields[part] = _nested(value, part, place) if item is None else value
    given = fields.get("variables")
    fields["variables"] = {name: cells[index] for name, index in layout.variables}
    if given is None and not layout.assertions and _PLAIN.issuperset(fields):
        fields["recorded"] = fields.pop("output", None)
        return Case(**fields)
    if not isinstance(given, Mapping | None):
        raise UsageError('"variables" must be a mapping of names to values.', place)
    fields["variables"] |= given or {}
    assertions = [str(cells[index]) for index in layout.assertions if cells[index] is not None]
    return _validated(fields, [text for text in assertions if text.strip()], item)


def _validated(fields: dict[str, Any], cells: list[str], item: Mapping[str, Any] | None) -> Case:
    place = fields.pop("place")
    checks = _as_list(fields.get("checks"))
    checks += [check_of_cell(cell, place) for cell in cells]
    checks += [check_of_assertion(one, place) for one in _as_list(fields.pop("assert", None))]
    fields["checks"] = checks
    if "output" in fields:
        fields.setdefault("recorded", fields.pop("output"))
    if "turns" in fields:
        if fields.get("input") or "expected" in fields:
            raise UsageError("a case has either turns, or input and expected. Keep one.", place)
        turns = _as_list(fields["turns"])
        fields["turns"] = [{"input": turn} if isinstance(turn, str) else turn for turn in turns]
    if isinstance(item, Located):
        return parse_case(item.holding(fields))
    return placed_case(fields, place)


def placed_case(fields: dict[str, Any], place: str) -> Case:
    """Validate a case from a format that knows no lines: its parts all take its place."""
    for key in ("checks", "turns"):
        fields[key] = [_placed(one, place) for one in fields.get(key, ())]
    return parse_case(Located(fields, file=place))


def _placed(value: Any, place: str) -> Any:
    if not isinstance(value, dict):
        return value
    placed = Located(value, file=place)
    if isinstance(value, Located):
        placed.as_typed = value.as_typed
    if isinstance(value.get("checks"), list):
        placed["checks"] = [_placed(check, place) for check in value["checks"]]
    return placed


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _label(value: Any, part: str, place: str) -> str:
    if not isinstance(value, str | int | float):
        raise UsageError(f'"{part}" must be text, but is "{shorten(value)}".', place)
    return str(value).strip()


def _tags(value: Any, place: str) -> tuple[str, ...]:
    return tuple(filter(None, (_label(tag, "tags", place) for tag in _as_list(value))))


@lru_cache(1024)
def _split_tags(text: str) -> tuple[str, ...]:
    """Read `a, b`, or a list as JSON or Python prints it."""
    tags = (tag.strip().strip("'\"") for tag in _TAG_SEPARATOR.split(text.strip().strip("[]")))
    return tuple(filter(None, tags))


def _nested(cell: str, part: str, place: str) -> Any:
    """Read a cell that holds a list or a mapping, as JSON or YAML."""
    try:
        value = as_value(cell)
        value = parse_yaml(cell, place) if isinstance(value, str) else value
    except UsageError:
        value = None
    if not isinstance(value, list | dict):
        raise UsageError(
            f'the column "{part}" must hold JSON, but has "{shorten(cell)}". If it is a template '
            "variable, rename it.",
            place,
        )
    return value
