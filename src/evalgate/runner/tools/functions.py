"""A project's Python functions as tools, which run in its worker."""

from pathlib import Path
from typing import Any

from evalgate.base.values import as_text
from evalgate.project.code import CodeFailure, ProjectCode
from evalgate.runner.tools.tool import Tool, ToolboxError, ToolFailure, ToolHung
from evalgate.trials import ToolSpec


def python_tool(reference: str, code: ProjectCode, seconds: float, place: str) -> Tool:
    """Return the tool for `module:function`. Raises `UsageError`."""
    found = code.load("tool", reference, place, seconds)
    spec = ToolSpec(reference.rpartition(":")[2], found["description"], found["schema"])

    async def run(arguments: dict[str, Any], workspace: Path | None) -> str:
        if not found["validates"]:
            _validate(arguments, found["schema"])
        request = {"role": "tool", "function": reference, "arguments": arguments}
        try:
            return as_text((await code.call(request, seconds))["value"])
        except CodeFailure as failure:
            if failure.kind == "timeout":
                fix = 'If it is slow, raise "timeout" under tools in evalgate.yaml.'
                problem = f'the tool "{spec.name}" did not finish in {seconds:g} s.'
                raise ToolHung(f"{problem} {fix}") from None
            raise (ToolboxError if failure.kind == "refused" else ToolFailure)(
                str(failure)
            ) from None

    return Tool(spec, run, reference.partition(":")[0])


def _validate(arguments: dict[str, Any], schema: dict[str, Any]) -> None:
    from jsonschema import Draft202012Validator

    errors = Draft202012Validator(schema).iter_errors(arguments)
    if problems := [f"{'.'.join(map(str, e.path))}: {e.message}".lstrip(": ") for e in errors]:
        raise ToolFailure("; ".join(problems))
