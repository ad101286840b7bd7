"""One row of a table, or one mapping, as a case."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located, own_spellings
from evalgate.base.files.yaml import parse_yaml
from evalgate.base.values import as_value, shorten
from evalgate.project.cases.columns import (
    Layout,
    lay_out,
    named_columns,
    refuse_group,
    refuse_stray_checks,
    require_named,
)
from evalgate.project.cases.conversations import (
    as_chat,
    read_conversation,
    read_history,
    read_turns,
)
from evalgate.project.cases.error_values import ERROR_VALUES, failed_formula
from evalgate.project.cases.headers import require_header
from evalgate.project.cases.other_tools import (
    batch_request,
    example_as_ours,
    file_edit_as_ours,
    is_example,
    is_file_edit,
)
from evalgate.project.cases.promptfoo import assertion_of_cell, check_of_assertion
from evalgate.project.cases.promptfoo_tests import expand_test, is_promptfoo_test, variable_value
from evalgate.project.cases.table import CaseTable
from evalgate.spec import Case, CasesFile, Recorded
from evalgate.spec.case import Doubt, parse_case
from evalgate.trials.attached import structured
from evalgate.trials.chats import is_chat, is_message, stray_message

_PLAIN = frozenset(
    ("id", "input", "expected", "tags", "split", "output", "variables", "doubts", "place")
)
_OTHER_TOOLS = frozenset(
    ("vars", "assert", "outputs", "initial_content", "evaluators", "role", "custom_id")
)
_ROWS_COMPARED = 200  # with a first row that may be no header
_TAG_SEPARATOR = re.compile(r"[,;|\n]")


def table_cases(table: CaseTable, source: CasesFile, folders: tuple[Path, ...]) -> Iterator[Case]:
    """Read a case from each row. `file://` paths start at one of `folders`."""
    header = f"{table.file}:{table.line}"
    require_named(source, table.columns, header)
    layout = lay_out(table.columns, source, lambda _: header)
    rows = table.rows
    if not (layout.assertions or named_columns(source)) and len(layout.parts) < 2:
        rows = chain(head := list(islice(rows, _ROWS_COMPARED)), rows)
        require_header(table, layout, [cells for _, cells in head], header)
    from_files = layout.variables if layout.assertions or not layout.asks else []  # promptfoo's
    for line, cells in rows:
        place = f"{table.file}:{line}"
        failed = None
        if not ERROR_VALUES.isdisjoint(map(str.strip, cells)):
            failed = _failed_variables(table, line, cells, layout)
        for name, index in from_files:
            cells[index] = variable_value(name, cells[index], place, folders)
        case = _case(cells, layout, place, None)
        case = replace(case, doubts=(case.doubts or {}) | failed) if failed else case
        if case.input == "" and case.expected is None and _is_bare(case):
            problem = "this row has no input, and expects nothing."
            raise UsageError(f"{problem} Fill it in, or remove it if it is a remark.", case.place)
        yield case


def _is_bare(case: Case) -> bool:
    return not (case.checks or case.turns or case.recorded or any(case.variables.values()))


def _failed_variables(
    table: CaseTable, line: int, cells: list[str], layout: Layout
) -> dict[str, Doubt]:
    """Refuse an error value in a part of the case. One in a remark does no harm."""
    failed = {
        index
        for index, cell in enumerate(cells)
        if cell.strip() in ERROR_VALUES and (line, cell) not in table.typed
    }
    for index in sorted(failed & {*(at for _, at in layout.parts), *layout.assertions}):
        raise failed_formula(table.columns[index], cells[index], f"{table.file}:{line}")
    return {name: "error_value" for name, index in layout.variables if index in failed}


def mapping_cases(
    items: Iterable[tuple[str, Any]], source: CasesFile, folders: tuple[Path, ...]
) -> Iterator[Case]:
    """Read cases from values with their places. A bare text or chat is a case's input."""
    layouts: dict[tuple[str, ...], Layout] = {}
    first: dict[bool, str] = {}  # the place of the first case with an input, and with none
    for place, item in items:
        is_ours = type(item) is dict and item and _OTHER_TOOLS.isdisjoint(item)
        for row in (item,) if is_ours else _rows(item, source, place, folders):
            if (layout := layouts.get(keys := tuple(row))) is None:
                layout = layouts[keys] = _layout_of_keys(row, source, place)
            case = _case(list(row.values()), layout, place, row)
            first.setdefault(bool(case.input is not None or case.turns), place)
            yield case
    if len(first) == 2:
        problem = f"this case has no input, where the one at {first[True]} has."
        raise UsageError(f"{problem} Add `input`, or correct its spelling.", first[False])
    if layouts:
        require_named(source, {key for keys in layouts for key in keys}, source.place)


def _rows(
    item: Any, source: CasesFile, place: str, folders: tuple[Path, ...]
) -> Iterable[Mapping[str, Any]]:
    """Rewrite another tool's case with our keys."""
    if isinstance(item, str):
        return [{source.input or "input": item}]
    if not isinstance(item, Mapping) or not item:
        if is_chat(item):
            return [{"messages": item}]
        problem = f'a case is a mapping such as {{input: Hi}}, but this is "{shorten(item)}".'
        raise UsageError(problem, place)
    if "role" in item and "content" in item and is_message(item) and len(item) < 5:
        problem = "this is one message of a chat, not a case."
        raise UsageError(f"{problem} List the chat under `messages`, or use to-cases.", place)
    if is_file_edit(item):
        return [file_edit_as_ours(item, place)]
    if is_example(item):
        return [example_as_ours(item)]
    if "custom_id" in item and (row := batch_request(item)):
        return [row]
    if item.get("evaluators") == []:  # as pydantic-evals saves a case with none
        return [{key: value for key, value in item.items() if key != "evaluators"}]
    return expand_test(item, place, folders) if is_promptfoo_test(item) else [item]


def _layout_of_keys(item: Mapping[str, Any], source: CasesFile, place: str) -> Layout:
    keys = [str(key) for key in item]
    if source.input:
        require_named(CasesFile(path=source.path, input=source.input), keys, place)
    place_of_key = item.place if isinstance(item, Located) else lambda _: place
    layout = lay_out(keys, source, place_of_key)
    if not layout.asks:
        refuse_group(item, place_of_key)
    refuse_stray_checks({name: item.get(name) for name, _ in layout.variables}, place_of_key)
    return layout


def _case(cells: Sequence[Any], layout: Layout, place: str, item: Mapping[str, Any] | None) -> Case:
    """`item` is the mapping that the cells came from, or None in a table."""
    fields: dict[str, Any] = {"place": place}
    for part, index in layout.parts:
        value = cells[index]
        if isinstance(item, Located) and isinstance(value, int | float):
            value = item.as_typed.get(list(item)[index], value)
        if part == "input" and type(value) is list and value and all(map(is_chat, value)):
            turns = [{"input": chat} for chat in value]  # as BFCL lists each turn's messages
            fields |= turns[0] if len(turns) == 1 else {"turns": turns}
        elif part == "input":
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
        elif part == "turns" and is_chat(as_chat(value)):
            fields[part] = value
        else:
            fields[part] = _nested(value, part, place) if item is None else value
    given = fields.get("variables")
    fields["variables"] = {name: cells[index] for name, index in layout.variables}
    if layout.expectations:
        filled = (name for name, index in layout.expectations if not _is_empty(cells[index]))
        fields["doubts"] = dict.fromkeys(filled, "expectation") or None
    if layout.chat is not None and is_chat(chat := structured(cells[layout.chat])):
        fields["variables"] = {n: cells[at] for n, at in layout.variables if at != layout.chat}
        fields["turns"] = chat
    elif layout.chat is not None and (problem := stray_message(chat)):
        raise UsageError(problem, place)
    elif "input" not in fields and is_chat(structured(fields.get("expected"))):
        fields |= read_conversation(structured(fields.pop("expected")), "expected", place)
    if isinstance(item, Located):
        own, keys = own_spellings(item), list(item)
        typed = {name: own[keys[at]] for name, at in layout.variables if keys[at] in own}
        if typed := typed | own_spellings(given):
            fields["spellings"] = typed
    if given is None and not layout.assertions and _PLAIN.issuperset(fields):
        fields["recorded"] = fields.pop("output", None)
        return Case(**fields)
    if not isinstance(given, Mapping | None):
        raise UsageError('"variables" must be a mapping of names to values.', place)
    refuse_stray_checks(given or {}, given.place if isinstance(given, Located) else lambda _: place)
    fields["variables"] |= given or {}
    assertions = [str(cells[index]) for index in layout.assertions if cells[index] is not None]
    return _validated(fields, [text for text in assertions if text.strip()], item)


def _validated(fields: dict[str, Any], cells: list[str], item: Mapping[str, Any] | None) -> Case:
    place = fields.pop("place")
    checks = _as_list(fields.get("checks"))
    checks += [check_of_assertion(assertion_of_cell(cell), place) for cell in cells]
    checks += [check_of_assertion(one, place) for one in _as_list(fields.pop("assert", None))]
    fields["checks"] = checks
    if "output" in fields:
        fields.setdefault("recorded", fields.pop("output"))
    if fields.get("turns"):
        if fields.get("input"):
            raise UsageError("a case has either turns or an input. Keep one.", place)
        fields |= read_turns(fields.pop("turns"), fields, place)
    if history := fields.get("history"):
        fields["history"] = read_history(history, place)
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


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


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
