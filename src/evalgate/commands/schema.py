"""The JSON Schema of a workflow file, for editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from evalgate.checks import CHECK_TYPES
from evalgate.spec import Workflow

# eddgate's longer form loads too, and is checked when it does.
_LONG_FORM = {"Workflow": ["config"], "Step": ["type", "context", "validation", "evaluation"]}


def workflow_schema() -> dict[str, Any]:
    """Return the schema, with each type of check's own options."""
    models = [Workflow, *CHECK_TYPES.values()]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]
    check = definitions["Check"]
    check["properties"]["type"] = {"enum": list(CHECK_TYPES)}
    check["allOf"] = []
    for name, model in CHECK_TYPES.items():
        reference = references[model, "validation"]
        options = definitions[reference["$ref"].rpartition("/")[2]]
        options["properties"] = dict.fromkeys(check["properties"], True) | options["properties"]
        check["allOf"].append({"if": {"properties": {"type": {"const": name}}}, "then": reference})
    for name, keys in _LONG_FORM.items():
        definitions[name]["properties"] |= dict.fromkeys(keys, True)
    definitions["Workflow"].pop("required")  # the name defaults to the file's
    for definition in definitions.values():
        if definition.get("additionalProperties") is False:
            definition["patternProperties"] = {"^[a-z]+[A-Z]": True}  # camelCase
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **references[Workflow, "validation"],
        "$defs": definitions,
    }
