"""Checks an output against a JSON Schema, with no network and no runaway pattern."""

import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr

from evalgate.base.values import shorten
from evalgate.checks.base import SyncCheck
from evalgate.checks.finding import CheckError, Finding, OutputMismatch, quoted
from evalgate.checks.json_values import is_finite
from evalgate.checks.patterns import compiled
from evalgate.checks.subject import Subject

# Those that need no further package, so that every machine gives the same verdict.
_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
_OF_CONTAINERS = {"properties": dict, "required": dict, "items": list}
_OTHER_KEYWORDS = ("minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum")


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not compiled(pattern).finds(instance):
        yield ValidationError(f"{quoted(instance)} does not match /{pattern}/")


def _outside_references(part: Any) -> Iterator[str]:
    if isinstance(part, dict):
        reference = part.get("$ref")
        if isinstance(reference, str) and not reference.startswith("#"):
            yield reference
    for inner in (
        part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    ):
        yield from _outside_references(inner)


def _refuse_misspelt(schema: dict[str, Any], keywords: Collection[str]) -> None:
    """The standard ignores a keyword that it does not know, so a typo would check nothing."""
    from rapidfuzz.distance import OSA
    from referencing.jsonschema import DRAFT202012

    for key in schema.keys() - {*keywords, *_OTHER_KEYWORDS}:
        spelt = str(key).replace("_", "").lower()
        for keyword in sorted(keywords):
            if OSA.distance(spelt, keyword.lower()) <= (len(keyword) > 3):
                raise ValueError(f'the schema has the unknown key "{key}". Write "{keyword}".')
    for inner in DRAFT202012.subresources_of(schema):
        if isinstance(inner, dict):
            _refuse_misspelt(inner, keywords)


def _not_in_schema(reference: str) -> str:
    return f'"{reference}" is not in the schema. Nothing is fetched: put it under #/$defs.'


def _validator(schema: Any) -> Any:
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError, validators
    from referencing import Registry

    if not isinstance(schema, dict) or not schema:
        raise ValueError("the schema is empty, or not a mapping. Describe the output in it.")
    draft: Any = validators.validator_for(schema, Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        problem = f"{shorten(error.message, 120)} (at {error.json_path})"
        raise ValueError(f"this is not a JSON Schema: {problem}. Correct it.") from None
    if not schema.keys() & draft.VALIDATORS.keys():
        raise ValueError('the schema would allow anything. Give it a "type" and "properties".')
    _refuse_misspelt(schema, draft.VALIDATORS.keys())
    if reference := next(_outside_references(schema), None):
        raise ValueError(_not_in_schema(reference))
    limited: Any = validators.extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    # Without "$schema" a reference to the root keeps our limit. An empty registry fetches nothing.
    bare = {key: value for key, value in schema.items() if key != "$schema"}
    return limited(bare, registry=Registry(), format_checker=FormatChecker(_FORMATS))


with warnings.catch_warnings():
    warnings.filterwarnings("ignore", 'Field name "schema"')  # pydantic has an old method so named

    class JsonSchema(SyncCheck):
        """The output fits a JSON Schema, given in place or as a file of the project."""

        parses = compares_json = True

        schema: dict[str, Any] | str = Field()  # type: ignore[assignment]
        _validator: Any = PrivateAttr(None)

        def prepare(self, root: Path) -> Any:
            schema: Any = self.schema
            if isinstance(schema, str):
                from evalgate.base.files.yaml import read_yaml

                schema = read_yaml(root / schema)
            self._validator = _validator(schema)
            return schema

        def examine(self, output: Any, subject: Subject) -> Finding:
            from jsonschema.exceptions import best_match
            from referencing.exceptions import Unresolvable

            # By the standard, "required" holds of all that is no object, an apology included.
            schema = self._validator.schema
            implied = tuple(kind for key, kind in _OF_CONTAINERS.items() if key in schema)
            if implied and "type" not in schema and not isinstance(output, implied):
                raise OutputMismatch(f"expected JSON that fits the schema, got {quoted(output)}")
            if not is_finite(output):  # NaN would be within any bounds
                raise OutputMismatch(f"expected JSON, got NaN or infinity in {quoted(output)}")
            try:
                error = best_match(self._validator.iter_errors(output))
            except Unresolvable as missing:
                raise CheckError(_not_in_schema(missing.ref)) from None
            if error is None:
                return Finding(True, "JSON that fits the schema", quoted(output))
            if isinstance(output, str) and error.validator == "type":
                raise OutputMismatch(f"expected JSON that fits the schema, got {quoted(output)}")
            where = f" at {error.json_path.removeprefix('$.')}" if error.absolute_path else ""
            problem = error.message.replace(repr(error.instance), quoted(error.instance, 40))
            return Finding(False, said=f"does not fit the schema{where}: {shorten(problem, 200)}")
