"""gategrid's file-editing cases: one file before, an instruction, and the file after."""

from collections.abc import Mapping
from typing import Any

from evalgate.base.errors import UsageError

_KEYS = ("instruction", "file_name", "initial_content", "expected_output")


def is_file_edit(item: Any) -> bool:
    """Tell whether a value is one of these cases."""
    return isinstance(item, Mapping) and "initial_content" in item


def file_edit_as_ours(item: Mapping[str, Any], place: str) -> dict[str, Any]:
    """Rewrite it as a case with `files` and a `files` check."""
    values = {**item, **getattr(item, "as_typed", {})}
    for key in _KEYS:
        if not isinstance(values.get(key), str):
            raise UsageError(f'a file-editing case needs "{key}" as text. Add it.', place)
    instruction, name, before, after = (values.pop(key) for key in _KEYS)
    others = values.pop("checks", None) or []
    checks = [
        {"type": "files", "value": {name: after}},
        *(others if isinstance(others, list) else [others]),
    ]
    case = {"id": values.pop("name", None), "input": instruction, "file_name": name}
    return case | values | {"files": {name: before}, "checks": checks}
