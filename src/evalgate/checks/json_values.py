"""Finds the JSON in an output, and the first difference between two JSON values."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeGuard

import msgspec

from evalgate.base.values import pluralize
from evalgate.checks.equal_text import plain, verbatim
from evalgate.checks.finding import contrasted, quoted

_FENCE = re.compile(r"^[ \t]*```[ \t]*(\w*)[ \t]*\r?$", re.MULTILINE)
NOT_JSON: Any = object()
Paths = frozenset[tuple[str, ...]]


def decoded(text: str) -> Any:
    """Return the value of strict JSON text, or else NOT_JSON."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return NOT_JSON


def whole_json(text: str) -> Any:
    """Return the value that the text wholly is, fenced or not, or else NOT_JSON."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].lstrip(" ")
        text = text[4:] if text[:4].lower() == "json" else text
    return decoded(text)


def parsed(output: Any) -> Any:
    """Return the JSON that a text is, or holds in its last such fence; otherwise the output."""
    if not isinstance(output, str):
        return output
    value = whole_json(output)
    if value is NOT_JSON and "```" in output:
        fences = list(_FENCE.finditer(output))
        blocks = [
            output[opening.end() : closing.start()]
            for opening, closing in zip(fences[::2], fences[1::2], strict=False)
            if opening[1].lower() in ("", "json")
        ]
        blocks = blocks or output.split("```")[1::2]  # fences that share a line with prose
        found = (whole_json(f"```{block}```") for block in reversed(blocks))
        value = next((one for one in found if isinstance(one, dict | list)), NOT_JSON)
    return output if value is NOT_JSON else value


def is_number(value: Any) -> TypeGuard[int | float]:
    """Tell whether it is a number. A boolean and NaN are not."""
    return isinstance(value, int | float) and not isinstance(value, bool) and value == value


def is_finite(value: Any) -> bool:
    """Tell whether a value is free of NaN and infinity, which JSON does not have."""
    if isinstance(value, Mapping | list | tuple):
        return all(map(is_finite, value.values() if isinstance(value, Mapping) else value))
    return not isinstance(value, float) or math.isfinite(value)


def decimal(number: float) -> Decimal:
    """Drop the noise of binary fractions, so that 0.1 + 0.2 is 0.3."""
    return Decimal(number if isinstance(number, int) else f"{number:.15g}")


def paths(written: Iterable[str]) -> Paths:
    """Split paths such as `items[*].id` into their parts."""
    return frozenset(tuple(re.findall(r"[^.\[\]]+", path.removeprefix("$."))) for path in written)


@dataclass(frozen=True)
class Leeway:
    """The differences between two JSON values that do not count."""

    tolerance: float = 0.0
    ignore: Paths = frozenset()
    subset: bool = False  # objects may have more keys
    exact: bool = False  # typography counts

    def difference(self, wanted: Any, got: Any) -> tuple[str, str] | None:
        """Return what was expected and what came where the two first differ."""
        return self._difference(wanted, got, "", self.ignore)

    def _difference(self, wanted: Any, got: Any, at: str, ignore: Paths) -> tuple[str, str] | None:
        if isinstance(wanted, Mapping) and isinstance(got, Mapping):
            return self._in_objects(wanted, got, at, ignore)
        where = f" at {at}" if at else ""
        if isinstance(wanted, list | tuple) and isinstance(got, list | tuple):
            if len(wanted) != len(got):
                return pluralize(len(wanted), "item") + where, str(len(got))
            for index, pair in enumerate(zip(wanted, got, strict=True)):
                # A path with no index reaches into every item.
                below = _below(ignore, str(index)) | {p for p in ignore if p and _is_key(p[0])}
                if () not in below and (found := self._difference(*pair, f"{at}[{index}]", below)):
                    return found
            return None
        if isinstance(wanted, str) and isinstance(got, str):
            reduced = verbatim if self.exact else plain
            if wanted == got or reduced(wanted) == reduced(got):
                return None
            wanted, got = contrasted(wanted, got)
            return wanted + where, got
        if is_number(wanted) and is_number(got):
            same = wanted == got or abs(decimal(wanted) - decimal(got)) <= decimal(self.tolerance)
        else:
            same = wanted == got and isinstance(wanted, bool) == isinstance(got, bool)
        return None if same else (quoted(wanted) + where, quoted(got))

    def _in_objects(
        self, wanted: Mapping[str, Any], got: Mapping[str, Any], at: str, ignore: Paths
    ) -> tuple[str, str] | None:
        for key in wanted if self.subset else {**wanted, **got}:
            below, path = _below(ignore, str(key)), f"{at}.{key}" if at else str(key)
            if () in below:
                continue
            if key not in got:
                return f"{quoted(wanted[key])} at {path}", "nothing there"
            if key not in wanted:
                return f"nothing at {path}", quoted(got[key])
            if found := self._difference(wanted[key], got[key], path, below):
                return found
        return None


def _is_key(part: str) -> bool:
    return part != "*" and not part.isdigit()


def _below(ignore: Paths, key: str) -> Paths:
    return ignore and frozenset(path[1:] for path in ignore if path and path[0] in (key, "*"))
