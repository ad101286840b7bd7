"""Mappings that remember where they were written, so that errors can name the line."""

from collections.abc import Iterable
from typing import Any


class Located(dict[str, Any]):
    """A mapping with its file, its line and the line of each key."""

    def __init__(self, items: Any = (), *, file: str = "", line: int = 0) -> None:
        super().__init__(items)
        self.file = file
        self.line = line
        self.key_lines: dict[str, int] = {}
        self.as_typed: dict[str, str] = {}  # the source text of numbers and booleans

    def place(self, key: object = None) -> str:
        """Return `file:line` of the key, or of the mapping."""
        line = self.key_lines.get(str(key), self.line)
        return f"{self.file}:{line}" if line else self.file

    def holding(self, items: Any) -> "Located":
        """Return other items with this mapping's place."""
        other = Located(items, file=self.file, line=self.line)
        other.key_lines, other.as_typed = self.key_lines, self.as_typed
        return other


class SpelledList(list[Any]):
    """A list in which a number or boolean has a spelling of its own, such as 1.10 or True."""

    as_typed: dict[int, str]  # by index


def own_spellings(values: Any) -> dict[str, str]:
    """Return the source text of a mapping's numbers and booleans that would print otherwise."""
    typed = values.as_typed if isinstance(values, Located) else {}
    return {
        key: text
        for key, text in typed.items()
        if key in values and (isinstance(values[key], float) or text.istitle() or text.isupper())
    }


def items_as_typed(items: Iterable[Any]) -> list[Any]:
    """Return the items, with those that have a spelling of their own as that text."""
    spelled = items.as_typed if isinstance(items, SpelledList) else {}
    return [spelled.get(index, item) for index, item in enumerate(items)]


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
