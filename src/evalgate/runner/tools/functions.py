"""Python functions as tools. The signature gives the schema; the docstring, the description."""

import asyncio
import inspect
import sysconfig
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from evalgate.base.errors import UsageError, describe_error
from evalgate.base.threads import call_off_loop
from evalgate.base.values import as_text, shorten
from evalgate.runner.tools.tool import Tool, ToolboxError, ToolFailure
from evalgate.trials import ToolSpec
from evalgate.worker import usercode


def describe(name: str, function: Any) -> ToolSpec:
    schema = TypeAdapter(function).json_schema()
    return ToolSpec(name, inspect.getdoc(function) or "", schema)


async def call_with(function: Any, arguments: dict[str, Any]) -> str:
    """Check the arguments against the signature, call the function, and return text."""
    try:
        result = await call_off_loop(TypeAdapter(function).validate_python, arguments)
    except ValidationError as invalid:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
        raise ToolFailure("; ".join(problems)) from None
    return as_text(to_jsonable_python(result, fallback=str, bytes_mode="base64"))


def python_tool(reference: str, root: Path, seconds: float, place: str) -> Tool:
    """Return the tool for `module:function`."""
    function = usercode.load_object(reference, root, place)
    if not _is_projects_own(function, root):
        # Otherwise `python:os:system` would hand the model a shell that nobody granted.
        problem = f'the tool "python:{reference}" is not a function in this project.'
        raise UsageError(f"{problem} Wrap it in a function of your own.", place)
    try:
        spec = describe(reference.rpartition(":")[2], function)
    except (PydanticUserError, NameError) as error:
        problem = f'the parameters of "{reference}" have no JSON form ({shorten(str(error), 90)}).'
        raise UsageError(f"{problem} Use plain types, dataclasses or models.", place) from None
    if (spec.schema or {}).get("type") != "object":
        raise UsageError(f'"{reference}" has unnamed parameters. Give each a name.', place)

    async def run(arguments: dict[str, Any], workspace: Path | None) -> str:
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                return await call_with(function, arguments)
        except ToolFailure:
            raise
        except (Exception, SystemExit) as error:
            if limit.expired():
                fix = 'If it is slow, raise "timeout" under tools in evalgate.yaml.'
                problem = f'the tool "{spec.name}" did not finish in {seconds:g} s.'
                raise ToolboxError(f"{problem} {fix}") from None
            raise ToolFailure(describe_error(error)) from None

    return Tool(spec, run, reference.partition(":")[0])


def _is_projects_own(function: Any, root: Path) -> bool:
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return False
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not Path(code.co_filename).is_file():
        return False
    file = Path(code.co_filename).resolve()
    libraries = (Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib"))
    return file.is_relative_to(root.resolve()) and not any(map(file.is_relative_to, libraries))
