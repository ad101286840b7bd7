"""Python functions as tools. The signature gives the schema; the docstring, the description."""

import dataclasses
import inspect
import typing
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, Literal, Union

from evalgate.base.errors import UsageError
from evalgate.base.threads import call_off_loop
from evalgate.worker.plain import plain

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class BadArguments(Exception):
    """The model's arguments do not fit the signature."""


def describe_tool(function: Any, name: str) -> dict[str, Any]:
    """Return the `description` and `schema`. Unless it `validates`, the caller must do that."""
    adapter = _pydantic_adapter()
    try:
        schema = adapter(function).json_schema() if adapter else _object_schema(function)
    except (TypeError, NameError, RuntimeError) as error:
        problem = f'the parameters of "{name}" have no JSON form ({str(error)[:90].strip()}).'
        raise UsageError(f"{problem} Use plain types, dataclasses or models.") from None
    if schema.get("type") != "object":
        raise UsageError(f'"{name}" has unnamed parameters. Give each a name.')
    description = inspect.getdoc(function) or ""
    return {"description": description, "schema": schema, "validates": bool(adapter)}


async def call_tool(function: Any, arguments: dict[str, Any]) -> Any:
    """Call a function with JSON arguments, and return its result as JSON. Raises `BadArguments`."""
    if adapter := _pydantic_adapter():
        from pydantic import ValidationError

        try:
            result = await call_off_loop(adapter(function).validate_python, arguments)
        except ValidationError as invalid:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
            raise BadArguments("; ".join(problems)) from None
    else:
        result = await call_off_loop(_call_with_fields, function, arguments)
    return urlsafe_b64encode(result).decode() if isinstance(result, bytes) else plain(result, str)


@cache
def _pydantic_adapter() -> Callable[[Any], Any] | None:
    """Where the project has pydantic, its models and constraints may be in the signature."""
    try:
        from pydantic import TypeAdapter
    except ImportError:
        return None
    return TypeAdapter


def _object_schema(function: Any) -> dict[str, Any]:
    hints, parameters = typing.get_type_hints(function), inspect.signature(function).parameters
    if any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in parameters.values()):
        return {"type": "array"}
    named = {name: p for name, p in parameters.items() if p.kind != p.VAR_KEYWORD}
    return {
        "type": "object",
        "properties": {name: _schema(hints.get(name, Any)) for name in named},
        "required": [name for name, p in named.items() if p.default is p.empty],
        "additionalProperties": len(named) < len(parameters),
    }


def _schema(hint: Any) -> dict[str, Any]:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return {}
    if origin in _JSON_TYPES:
        return {"type": _JSON_TYPES[origin]}
    if origin in (Union, UnionType):
        return {"anyOf": [_schema(part) for part in parts]}
    if origin is Literal or (inspect.isclass(origin) and issubclass(origin, Enum)):
        return {"enum": plain(parts or list(hint))}
    if origin in (list, Sequence):
        return {"type": "array", "items": _schema(parts[0] if parts else Any)}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": _schema(parts[1] if parts else Any)}
    if dataclasses.is_dataclass(hint):
        return _object_schema(hint)
    raise TypeError(f"{getattr(hint, '__name__', hint)} needs pydantic in the project's Python")


def _call_with_fields(function: Any, given: Mapping[str, Any]) -> Any:
    hints = typing.get_type_hints(function)
    return function(**{name: _built(hints.get(name), value) for name, value in given.items()})


def _built(hint: Any, value: Any) -> Any:
    """Turn a value that fits the schema into the dataclasses and enums that the hint names."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (Union, UnionType):
        return next((b for part in parts if (b := _built(part, value)) is not value), value)
    if origin in (list, Sequence) and parts and isinstance(value, list):
        return [_built(parts[0], item) for item in value]
    if origin in (dict, Mapping) and parts and isinstance(value, dict):
        return {key: _built(parts[1], item) for key, item in value.items()}
    if dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return _call_with_fields(hint, value)
    if origin is None and inspect.isclass(hint) and issubclass(hint, Enum):
        return next((member for member in hint if member.value == value), value)
    return value
