"""Mappings that remember where they were written, so that errors can name the line."""

from collections.abc import Iterable
from typing import Any


class Located(dict[str, Any]):
    def __init__(self, items: Any = (), *, file: str = "", line: int = 0) -> None:
        super().__init__(items)
        self.file = file
        self.line = line
        self.key_lines: dict[str, int] = {}
        self.as_typed: dict[str, str] = {}  # the source text of numbers and booleans

    def place(self, key: object = None) -> str:
        line = self.key_lines.get(str(key), self.line)
        return f"{self.file}:{line}" if line else self.file

    def holding(self, items: Any) -> "Located":
        """Return other items with this mapping's place."""
        other = Located(items, file=self.file, line=self.line)
        other.key_lines, other.as_typed = self.key_lines, self.as_typed
        return other


def place_of(data: Any, path: Iterable[object] = ()) -> str:
    """Return the place of the deepest part of `path` that is known."""
    place = data.place() if isinstance(data, Located) else ""
    for key in path:
        if isinstance(data, dict) and key in data:
            place = data.place(key) if isinstance(data, Located) else place
            data = data[key]
        elif isinstance(data, list) and isinstance(key, int) and key < len(data):
            data = data[key]
            place = data.place() if isinstance(data, Located) else place
    return place
