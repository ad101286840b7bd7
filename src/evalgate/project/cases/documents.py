"""JSON, JSON Lines and YAML files as values, each with its place."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.files.text import display_path, read_text, require_file
from evalgate.base.files.yaml import MAX_DEPTH, read_yaml
from evalgate.project.cases.table import LIMIT_MB

JSON_LINES = (".jsonl", ".ndjson")
DOCUMENTS = (".json", ".yaml", ".yml", *JSON_LINES)
_LISTS_OF_CASES = ("cases", "tests", "eval_cases", "evalCases")
Placed = tuple[str, Any]


def read_items(path: Path) -> tuple[Iterator[Placed], bool]:
    """Return a list's items, those under `cases`, or else the one value; and if it was a list."""
    file = display_path(path)
    if path.suffix.lower() in JSON_LINES:
        return _json_lines(path, file), True
    if path.suffix.lower() == ".json":
        data = listing = read_text(path, LIMIT_MB).encode()
        if data.lstrip().startswith(b"{"):
            parts = _decoded(data, file, kind=dict[str, msgspec.Raw])
            listing = bytes(parts[key]) if (key := _list_key(parts, file)) else data
        if listing.lstrip().startswith(b"["):
            return _json_items(data, listing, file), True
        return placed_items(_decoded(listing, file), f"{file}:1"), False
    document = read_yaml(path)
    items = document[key] if (key := _list_key(document, file)) else document
    return placed_items([] if items is None else items, file), isinstance(items, list)


def read_value(path: Path) -> Any:
    if path.suffix.lower() == ".json":
        return _decoded(read_text(path).encode(), display_path(path))
    return read_yaml(path)


def placed_items(items: Any, place: str) -> Iterator[Placed]:
    for item in items if isinstance(items, list | tuple) else [items]:
        yield item.place() if isinstance(item, Located) else place, item


def _list_key(document: Any, file: str) -> str | None:
    """Return the key under which a mapping lists its cases, unless it is a case itself."""
    if not isinstance(document, dict) or "input" in document:
        return None
    for key in ("checks", "defaultTest", "evaluators"):
        if key in document and document.keys() & _LISTS_OF_CASES:
            problem = f'"{key}" beside the list of cases would not be run.'
            raise UsageError(f"{problem} Move it to the workflow's `checks`.", file)
    return next((key for key in _LISTS_OF_CASES if key in document), None)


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
