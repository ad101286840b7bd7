"""JSON Schemas in the narrower forms that providers take.

A reply is always checked against the user's own schema afterwards, so a form may ask for less.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from evalgate.base.values import as_text, to_json
from evalgate.models.bodies.shared import Json

_COMBINERS = ("anyOf", "oneOf", "allOf")
_CLAUDES_FORMATS = (
    *("date", "time", "date-time", "duration"),
    *("email", "hostname", "uri", "ipv4", "ipv6", "uuid"),
)
_MOST_OPTIONAL, _MOST_UNIONS = 24, 16  # fields in one of Claude's schemas


def for_claude(schema: Json) -> Json | None:
    """Return a schema that Claude can enforce, or None if that would forbid valid replies."""
    return _for_claude(to_json(schema))


def strict_for_openai(schema: Json) -> Json | None:
    """Return a schema for OpenAI's strict mode, which needs an object with no optional field."""
    return _strict_for_openai(to_json(schema))


def tool_schema(schema: Json | None) -> Json:
    """Return a tool's schema as one object: providers refuse `anyOf` and its kin at the top."""
    schema = schema or {}
    rules = {key: schema[key] for key in _COMBINERS if key in schema}
    if not rules:
        return schema if "type" in schema else {"type": "object", **schema}
    properties = dict(schema.get("properties", {}))
    for branch in (b for branches in rules.values() for b in branches if isinstance(b, dict)):
        for name, field in branch.get("properties", {}).items():
            known = properties.setdefault(name, field)
            if known != field and name not in schema.get("properties", ()):
                properties[name] = {"anyOf": [known, field]}
    rest = {key: value for key, value in schema.items() if key not in rules}
    return _described(rest | {"type": "object", "properties": properties}, rules)


@lru_cache(maxsize=256)
def _for_claude(schema_json: bytes) -> Json | None:
    schema = json.loads(schema_json)
    may_recurse = b'"$ref":"#"' in schema_json or b'"$ref"' in to_json(schema.get("$defs"))
    try:
        objects = list(_objects(schema))
        if may_recurse or "definitions" in schema or any(map(_has_free_keys, objects)):
            return None
        fields = [field for node in objects for field in node["properties"].values()]
        optional = len(fields) - sum(len(node.get("required", ())) for node in objects)
        if optional > _MOST_OPTIONAL or sum(map(_is_union, fields)) > _MOST_UNIONS:
            return None
        return _narrowed(schema)
    except (ValueError, TypeError, AttributeError):
        return None


@lru_cache(maxsize=256)
def _strict_for_openai(schema_json: bytes) -> Json | None:
    schema: Json = json.loads(schema_json)
    if schema.get("type") != "object" or b'"allOf"' in schema_json or b'"oneOf"' in schema_json:
        return None
    for node in list(_objects(schema)):
        if _has_free_keys(node) or len(node.get("required", ())) < len(node["properties"]):
            return None
        node["additionalProperties"] = False
    return schema


def _objects(node: Any) -> Iterator[Json]:
    if isinstance(node, dict):
        kinds = node.get("type")
        if kinds == "object" or (isinstance(kinds, list) and "object" in kinds):
            yield node
        node = list(node.values())
    for inner in node if isinstance(node, list) else ():
        yield from _objects(inner)


def _has_free_keys(node: Json) -> bool:
    named = node.get("properties", {})
    open_ended = node.get("additionalProperties") or node.get("patternProperties")
    return bool(open_ended or not named or any(k not in named for k in node.get("required", ())))


def _is_union(field: Json) -> bool:
    return isinstance(field.get("type"), list) or "anyOf" in field or "oneOf" in field


def _narrowed(node: Json) -> Json:
    """Keep the keywords that Claude enforces, and put the rest in the description."""
    kept: Json = {}
    rest: Json = {}
    for key, value in node.items():
        if key in ("properties", "$defs"):
            kept[key] = {name: _narrowed(inner) for name, inner in value.items()}
        elif key in _COMBINERS:
            kept["anyOf" if key == "oneOf" else key] = [_narrowed(inner) for inner in value]
        elif key == "items":
            kept[key] = _narrowed(value)
        elif _is_enforced(key, value):
            kept[key] = value
        elif key != "additionalProperties":
            rest[key] = value
    if "$ref" in kept:
        return {key: kept[key] for key in ("$defs", "$ref", "description") if key in kept}
    if kept.keys() & {"enum", "const", *_COMBINERS}:
        kept.pop("type", None)
    elif "type" not in kept:
        raise ValueError("any value would do here")
    if "properties" in kept:
        if "type" not in kept:
            raise ValueError("closing the object could forbid a branch's keys")
        kept["additionalProperties"] = False
    return _described(kept, rest) if rest else kept


def _is_enforced(key: str, value: Any) -> bool:
    if key in ("enum", "const"):
        choices = value if key == "enum" else [value]
        return bool(choices) and not any(isinstance(choice, dict | list) for choice in choices)
    return (
        key in ("type", "required", "title", "description", "$ref")
        or (key == "format" and value in _CLAUDES_FORMATS)
        or (key == "minItems" and value in (0, 1))
    )


def _described(node: Json, rules: Json) -> Json:
    words = filter(None, (node.get("description"), as_text(rules)))
    return node | {"description": "\n\n".join(words)}
