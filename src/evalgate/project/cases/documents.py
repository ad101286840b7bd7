"""JSON, JSON Lines and YAML files as values, each with its place."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.files.text import display_path, read_text, require_file
from evalgate.base.files.yaml import MAX_DEPTH, read_yaml
from evalgate.project.cases.columns import USUAL_NAMES, is_case
from evalgate.project.cases.table import LIMIT_MB
from evalgate.spec.base import snake_case
from evalgate.trials.lines import LFS_POINTER, NOT_FETCHED, conflict, conflict_line
from evalgate.trials.pages import Pages

JSON_LINES = (".jsonl", ".ndjson")
DOCUMENTS = (".json", ".yaml", ".yml", *JSON_LINES)
_LISTS_OF_CASES = ("cases", "tests", "eval_cases", "evalCases")
_CHECKS = ("checks", "evaluators", "assert", "assertions")
_ONE_ON_EACH_LINE = re.compile(rb"\s*\{[^\n]*\}\s*\n\{")
_PATH = re.compile(r"(file|https?|huggingface)://.+|[^\s]+\.(ya?ml|jsonl?|[ct]sv|xlsx|py|[jt]s)")
_OF_CASES = re.compile(r"^(?!https?:).*(\.(ya?ml|jsonl?|[ct]sv|xlsx)|\*)$")
_QUESTIONS = set(USUAL_NAMES["input"]) - {"inputs"}
Placed = tuple[str, Any]


class Included(str):
    """The path or pattern of more cases, as promptfoo writes it in place of a test."""

    __slots__ = ()


def read_items(
    path: Path, alone: bool = False, pages: Pages | None = None
) -> tuple[Iterator[Placed], bool]:
    """Return a list's items, those under `cases`, or else the one value; and if it was a list.

    A file that was named `alone` is a suite, where it could also be one case that holds lists.
    One that is a page of an export is added to `pages`.
    """
    file = display_path(path)
    if path.suffix.lower() in JSON_LINES:
        return _json_lines(path, file), True
    if path.suffix.lower() == ".json":
        data = listing = read_text(path, LIMIT_MB).encode()
        if _ONE_ON_EACH_LINE.match(data) or not data.strip():
            return _json_lines(path, file), True
        key = None
        if data.lstrip().startswith(b"{"):
            parts = _decoded(data, file, kind=dict[str, msgspec.Raw])
            starts = {name: _start_of(bytes(part)) for name, part in parts.items()}
            listing = bytes(parts[key]) if (key := _list_key(starts, file, alone)) else data
            if pages and key and len(starts) > 1 and isinstance(starts[key], list):
                pages.add(starts, key, len(_decoded(listing, file, kind=list[msgspec.Raw])), file)
        if listing.lstrip().startswith(b"["):
            return with_included(_json_items(data, listing, file), key), True
        items = _listed(_decoded(listing, file), file, alone)
        is_list = bool(key) or isinstance(items, list)
        return with_included(placed_items(items, f"{file}:1"), key), is_list
    document = read_value(path)
    key = _list_key(document, file, alone)
    if pages and key and isinstance(document[key], list):
        pages.add(document, key, len(document[key]), file)
    items = _listed(document[key] if key else document, file, alone)
    placed = placed_items([] if items is None else items, file)
    return with_included(placed, key), isinstance(items, list) or key == "tests"


def read_value(path: Path) -> Any:
    """Return all of a JSON or YAML file as one value."""
    if path.suffix.lower() == ".json":
        return _decoded(read_text(path).encode(), display_path(path))
    try:
        return read_yaml(path)
    except UsageError:
        _refuse_what_git_left(read_text(path, LIMIT_MB).encode(), display_path(path), 1)
        raise


def placed_items(items: Any, place: str) -> Iterator[Placed]:
    """Yield a list's items, or the one value, each with its own place or else the given one."""
    for item in items if isinstance(items, list | tuple) else [items]:
        yield item.place() if isinstance(item, Located) else place, item


def with_included(items: Iterator[Placed], key: str | None) -> Iterator[Placed]:
    """Mark the texts that name more cases, among the items that were listed under `key`."""
    for place, item in items:
        is_path = isinstance(item, str) and _PATH.fullmatch(item)
        if is_path and (key or item.startswith("file://")) and _OF_CASES.search(item):
            yield place, Included(item)
        elif key == "tests" and (is_path or (isinstance(item, dict) and "path" in item)):
            name = item if is_path else item["path"]
            problem = f'the tests in "{name}" are made by code or kept elsewhere.'
            raise UsageError(f"{problem} Save them as CSV, JSON or YAML.", place)
        else:
            yield place, item


def _listed(document: Any, file: str, alone: bool) -> Any:
    """Return the cases of a mapping that has them by id or by column. Else return it as it is."""
    if not isinstance(document, dict) or len(document) < 2:
        return document
    values = list(document.values())
    if not is_case(document):
        if not all(is_case(value, surely=True) for value in values):
            return document
        return [
            case.holding({"id": name} | case) if isinstance(case, Located) else {"id": name} | case
            for name, case in document.items()
        ]
    if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        if values[0] and all(str(row).isdigit() for row in values[0]):  # as pandas saves a table
            return [{name: cells[row] for name, cells in document.items()} for row in values[0]]
    elif all(isinstance(value, list) and value for value in values):
        asked = {snake_case(str(k)): v for k, v in document.items() if not _is_one_input(v)}
        # One case's `input` may be a list, but hardly its `question`.
        has_questions = any(len(asked.get(name, ())) > 1 for name in _QUESTIONS)
        sizes = {name: len(value) for name, value in document.items()}
        if len(set(sizes.values())) > 1 and has_questions and alone:
            found = ", ".join(f"{name} has {size}" for name, size in sizes.items())
            raise UsageError(f"the columns differ in length: {found}. Fill them in.", file)
        if len(set(sizes.values())) == 1 and (
            has_questions or (alone and len(values[0]) > 1 and asked.keys() & {"input", "inputs"})
        ):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return document


def _is_one_input(items: list[Any]) -> bool:
    """Messages make up one chat, and content parts one message."""
    return any(isinstance(item, dict) and item.keys() & {"role", "type"} for item in items)


def _start_of(raw: bytes) -> Any:
    """Decode a value, but of a list only its first item."""
    with suppress(msgspec.DecodeError, RecursionError):
        if not raw.startswith(b"["):
            return msgspec.json.decode(raw)
        items = msgspec.json.decode(raw, type=list[msgspec.Raw])
        return [msgspec.json.decode(item) for item in items[:1]]
    return raw  # whatever is wrong with it is reported when it is read


def _list_key(document: Any, file: str, alone: bool) -> str | None:
    """Return the key under which a mapping lists its cases, unless it is a case itself."""
    if not isinstance(document, dict) or "input" in document:
        return None
    key = next((key for key in _LISTS_OF_CASES if key in document), None)
    is_config = "providers" in document and ("prompts" in document or "redteam" in document)
    for other in ("defaultTest", "scenarios", "providers") if is_config or key else ():
        if document.get(other) and (other != "providers" or (is_config and not key)):
            problem = f'this is promptfoo\'s configuration, whose "{other}" would not be run.'
            raise UsageError(f"{problem} Convert it: evalgate init --from {file}", file)
    if key is None and is_case(document):
        return None
    lists = [name for name, value in document.items() if isinstance(value, list) and value]
    holding = [
        n for n in document if n == key or (n in lists and is_case(document[n][0], surely=True))
    ]
    if len(holding) > 1:
        problem = f"several keys hold cases: {', '.join(holding)}."
        raise UsageError(f"{problem} Give each a file, or list all under `cases`.", file)
    if alone and len(document) == 1 and lists and not key and not _is_one_input(document[lists[0]]):
        holding = lists if isinstance(document[lists[0]][0], dict) else []
    for name, value in document.items() if holding else ():
        shared = value if isinstance(value, dict) and name not in holding else {}
        if (name in _CHECKS and value) or any(map(shared.get, _CHECKS)):
            problem = f'"{name}" beside the list of cases would not be run.'
            raise UsageError(f"{problem} Move it to the workflow's `checks`.", file)
    return holding[0] if holding else None


def _refuse_what_git_left(data: bytes, file: str, first: int) -> None:
    if data.startswith(LFS_POINTER.encode()):
        raise UsageError(NOT_FETCHED, file)
    if line := conflict_line(data):
        raise conflict(f"{file}:{first + line - 1}")


def _json_lines(path: Path, file: str) -> Iterator[Placed]:
    require_file(path, LIMIT_MB)
    with path.open(encoding="utf-8-sig") as lines:
        try:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield f"{file}:{number}", _decoded(line.encode(), file, number)
        except UnicodeDecodeError:
            read_text(path, LIMIT_MB)  # refuses it, naming the line
            raise


def _json_items(data: bytes, listing: bytes, file: str) -> Iterator[Placed]:
    line, counted_to, searched_to = 1, 0, data.find(listing)
    for raw in _decoded(listing, file, kind=list[msgspec.Raw]):
        start = data.find(item := bytes(raw), searched_to)
        line += data.count(b"\n", counted_to, start)
        counted_to, searched_to = start, start + len(item)
        yield f"{file}:{line}", _decoded(item, file, line)


def _decoded(data: bytes, file: str, line: int = 1, kind: Any = Any) -> Any:
    """Decode JSON that starts on `line`."""
    try:
        value = msgspec.json.decode(data, type=kind)
        if data.count(b"[") + data.count(b"{") > MAX_DEPTH:
            _require_shallow(value)
    except msgspec.DecodeError as error:
        _refuse_what_git_left(data, file, line)
        offset = re.search(r" \(byte (\d+)\)", str(error))
        line += data.rstrip().count(b"\n", 0, int(offset[1]) if offset else None)
        problem = re.sub(r"^JSON is malformed: | \(byte \d+\)", "", str(error)).lower()
        raise UsageError(
            f"not valid JSON: {problem}. A .json file holds one value, and a .jsonl file one on "
            "each line, with no comments or trailing commas.",
            f"{file}:{line}",
        ) from None
    except RecursionError:
        problem = f"nested more than {MAX_DEPTH} levels deep. Flatten it."
        raise UsageError(problem, f"{file}:{line}") from None
    return value


def _require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (one for one in level if isinstance(one, dict | list))
        level = [item for one in nested for item in (one.values() if type(one) is dict else one)]
    if level:
        raise RecursionError
