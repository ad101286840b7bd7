"""Checks on the shape and the values of a JSON output."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from evalgate.base.values import at_path, pluralize
from evalgate.checks.base import Amount, Comparing, SyncCheck
from evalgate.checks.equal_text import plain
from evalgate.checks.finding import Finding, OutputMismatch, quoted, quoted_list
from evalgate.checks.json_values import Leeway, is_number, parsed, paths
from evalgate.checks.subject import Subject
from evalgate.spec.base import Names

JsonType = Literal["string", "number", "boolean", "object", "array"]
_PYTHON_TYPES: dict[JsonType, Any] = {
    "string": str,
    "boolean": bool,
    "object": Mapping,
    "array": list | tuple,
}


def _object(output: Any) -> Mapping[str, Any]:
    if not isinstance(output, Mapping):
        raise OutputMismatch(f"expected a JSON object, got {quoted(output)}")
    return output


def _at(output: Any, path: str) -> Any:
    try:
        return at_path(output, path)
    except LookupError:
        return None


def is_blank(value: Any) -> bool:
    """Tell whether a value is null, NaN, or text in which nothing can be seen."""
    if isinstance(value, str):
        return not plain(value).strip()
    return value is None or value != value  # NaN


class JsonMatch(Comparing, SyncCheck):
    """The output is the same JSON value, whatever the order of its keys."""

    parses = compares_json = True

    tolerance: Amount = 0.0
    ignore: Names = ()
    subset: bool = False

    @cached_property
    def leeway(self) -> Leeway:
        """The differences that this check's options allow."""
        return Leeway(self.tolerance, paths(self.ignore), self.subset)

    def read(self, value: Any) -> Any:
        value = parsed(value)
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            raise ValueError(f"{quoted(value)} is not valid JSON. Correct it.")
        if self.subset and value == {}:
            raise ValueError("every object holds an empty one. Name some keys.")
        return value

    def examine(self, output: Any, subject: Subject) -> Finding:
        wanted = self.wanted(subject)
        if isinstance(output, str) and isinstance(wanted, dict | list):
            raise OutputMismatch(f"expected JSON, got {quoted(output)}")
        if isinstance(output, str) and output == self.value:  # a field that holds "4" as text
            wanted = output
        difference = self.leeway.difference(wanted, output)
        return Finding(not difference, *(difference or (quoted(wanted), quoted(output))))


class RequiredFields(SyncCheck):
    """The output is an object in which no listed field is absent, null or blank."""

    parses = True

    fields: Names = Field(min_length=1)

    def examine(self, output: Any, subject: Subject) -> Finding:
        found = _object(output)
        missing = [name for name in self.fields if is_blank(_at(found, name))]
        return Finding(
            not missing, f"a value for {quoted_list(missing or self.fields)}", quoted(output)
        )


class FieldTypes(SyncCheck):
    """Each field has its type, and each array a number of items within the bounds."""

    parses = True

    fields: dict[str, JsonType] = Field(min_length=1)
    min_items: int = Field(0, ge=0)
    max_items: int | None = Field(None, ge=0)

    def examine(self, output: Any, subject: Subject) -> Finding:
        found = _object(output)
        for name, kind in self.fields.items():
            value = _at(found, name)
            if value is None:
                raise OutputMismatch(f'expected "{name}" of type {kind}, got nothing there')
            if not (
                is_number(value) if kind == "number" else isinstance(value, _PYTHON_TYPES[kind])
            ):
                return Finding(False, f'"{name}" of type {kind}', quoted(value))
            if kind == "array" and len(value) < self.min_items:
                wanted = f'at least {pluralize(self.min_items, "item")} in "{name}"'
                return Finding(False, wanted, str(len(value)))
            if kind == "array" and self.max_items is not None and len(value) > self.max_items:
                wanted = f'at most {pluralize(self.max_items, "item")} in "{name}"'
                return Finding(False, wanted, str(len(value)))
        return Finding(True, f"these types for {quoted_list(self.fields)}", quoted(output))


class NotEmpty(SyncCheck):
    """The output is not null, blank text, [] or {}."""

    parses = True
    accepts_nothing = True

    def examine(self, output: Any, subject: Subject) -> Finding:
        return Finding(not (is_blank(output) or output in ([], {})), "content", quoted(output))
