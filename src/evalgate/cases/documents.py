"""JSON, JSON Lines and YAML files as values, each with its place."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from evalgate.cases.table import LIMIT_MB
from evalgate.errors import UsageError
from evalgate.files.located import Located
from evalgate.files.text import read_text, require_file, shown
from evalgate.files.yaml import MAX_DEPTH, read_yaml

JSON_LINES = (".jsonl", ".ndjson")
DOCUMENTS = (".json", ".yaml", ".yml", *JSON_LINES)
_LISTS_OF_CASES = ("cases", "tests", "eval_cases", "evalCases")
Placed = tuple[str, Any]


def read_document(path: Path) -> Iterator[Placed]:
    """Yield the items of a list, the items under `cases`, or else the one value in the file."""
    file = shown(path)
    if path.suffix.lower() in JSON_LINES:
        yield from _json_lines(path, file)
    elif path.suffix.lower() == ".json":
        yield from _json_items(read_text(path, LIMIT_MB).encode(), file)
    elif (document := read_yaml(path)) is not None:
        key = _list_key(document, file)
        yield from placed_items(document[key] if key else document, file)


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
                    yield f"{file}:{number}", decode_json(line.encode(), file, number)
        except UnicodeDecodeError:
            read_text(path, LIMIT_MB)  # refuses it, naming the line
            raise


def _json_items(data: bytes, file: str) -> Iterator[Placed]:
    listing = data
    if data.lstrip().startswith(b"{"):
        parts = decode_json(data, file, kind=dict[str, msgspec.Raw])
        listing = bytes(parts[key]) if (key := _list_key(parts, file)) else data
    if not listing.lstrip().startswith(b"["):
        yield f"{file}:1", decode_json(listing, file)
        return
    line, counted_to, searched_to = 1, 0, data.find(listing)
    for raw in decode_json(listing, file, kind=list[msgspec.Raw]):
        start = data.find(item := bytes(raw), searched_to)
        line += data.count(b"\n", counted_to, start)
        counted_to, searched_to = start, start + len(item)
        yield f"{file}:{line}", decode_json(item, file, line)


def decode_json(data: bytes, file: str, line: int = 1, kind: Any = Any) -> Any:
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
