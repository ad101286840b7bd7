"""What a worker does with each request: it holds the project's functions, and calls them."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

from evalgate.base.errors import UsageError
from evalgate.worker import calls
from evalgate.worker.api import Case
from evalgate.worker.capture import watched_clients
from evalgate.worker.definitions import written_checks
from evalgate.worker.imports import ProjectImporter, is_library
from evalgate.worker.plain import is_plain, pickled, plain, unpickled
from evalgate.worker.scratchpad import Scratchpad
from evalgate.worker.tools import call_tool, describe_tool
from evalgate.worker.types import Subject

_IN_CASE = "#"  # MODULE:#N is the Nth function among the checks of a module's cases
_OBJECTS = ("input", "expected", "variables")  # the parts of a case that may be any object
_UNWATCHED = {"botocore", "grpc"}  # other ways to a model
Request = dict[str, Any]


class Host:
    """`load` runs outside the event loop; `call` is a task on it."""

    def __init__(self, importer: ProjectImporter) -> None:
        self.importer = importer
        self._cases_of = cache(self._read_cases)
        self._function = cache(self._find)
        self._adapters: dict[int, Any] = {}
        self._scratchpads: WeakValueDictionary[int, Scratchpad] = WeakValueDictionary()
        self._in_use: dict[int, Scratchpad] = {}  # those that hold something, until `forget`

    def load(self, role: str, reference: str) -> Any:
        """Import a step, check, tool or module of cases, and describe it. Raises `UsageError`.

        The role "environment" describes the process once a function has been imported.
        """
        if role == "cases":
            return self._cases_of(reference)[0]
        function = self._function(reference)
        if role == "environment":
            unwatched = sorted(_UNWATCHED & sys.modules.keys())
            version = sys.version.split()[0]
            return {"version": version, "watched": sorted(watched_clients), "unwatched": unwatched}
        if role == "tool" and not self._is_own_function(function):
            # Otherwise `python:os:system` would hand the model a shell that nobody granted.
            problem = f'the tool "python:{reference}" is not a function in this project.'
            raise UsageError(f"{problem} Wrap it in a function of your own.")
        describe = {"step": calls.describe_step, "check": calls.describe_check}
        return describe.get(role, describe_tool)(function, reference)

    async def call(self, request: Request) -> dict[str, Any]:
        """Run a step, check or tool, or start or end a class step."""
        role, function = request["role"], self._function(request["function"])
        if role == "tool":
            return {"value": await call_tool(function, request["arguments"])}
        if role == "setup":
            self._adapters[request["adapter"]] = await calls.set_up(function)
            return {}
        if role == "teardown":
            await calls.tear_down(self._adapters.pop(request["adapter"]))
            return {}
        if role == "step" and request["adapter"]:
            function = self._adapters[request["adapter"]].run
        scratchpad = self._scratchpad(request)
        perform = self._step if role == "step" else self._check
        reply = await perform(function, request, scratchpad)
        if scratchpad or request.get("trial") in self._in_use:
            self._in_use[request["trial"]] = scratchpad
            reply["scratchpad"] = scratchpad.save()
        return reply

    def forget(self, trial: int) -> None:
        """Drop a finished trial's scratchpad."""
        self._in_use.pop(trial, None)

    async def _step(
        self, function: Callable[..., Any], request: Request, scratchpad: Scratchpad
    ) -> dict[str, Any]:
        given, context = request["input"], request["context"]
        objects = unpickled(request["objects"]) if "objects" in request else {}
        if context:
            variables = objects.get("variables", context["variables"])
            context |= {
                "variables": {name: variables[name] for name in context["variables"]},
                "tags": tuple(context["tags"]),
                "root": Path(context["root"]),
                "workspace": context["workspace"] and Path(context["workspace"]),
                "scratchpad": scratchpad,
            }
        if request.get("is_input"):
            given = objects.get("input", given)
        return await calls.call_step(function, given, context, request["roles"], request["history"])

    async def _check(
        self, function: Callable[..., Any], request: Request, scratchpad: Scratchpad
    ) -> dict[str, Any]:
        fields = _with_records(request["subject"])
        fields |= unpickled(fields["objects"]) if fields["objects"] else {}
        fields["workspace"] = fields["workspace"] and Path(fields["workspace"])
        fields["tags"] = tuple(fields["tags"])
        return await calls.call_check(function, Subject(**fields, scratchpad=scratchpad))

    def _scratchpad(self, request: Request) -> Scratchpad:
        if "trial" not in request:
            return Scratchpad()
        scratchpad = self._scratchpads.setdefault(request["trial"], Scratchpad())
        if "scratchpad" in request:
            scratchpad.restore(request["scratchpad"])
        return scratchpad

    def _find(self, reference: str) -> Any:
        module, _, name = reference.rpartition(":")
        if name.startswith(_IN_CASE):
            return self._cases_of(module)[1][int(name[1:])]
        return self.importer.load_object(reference)

    def _read_cases(self, module: str) -> tuple[list[Any], list[Callable[..., Any]]]:
        """Return the cases as JSON, and the functions that their checks refer to."""
        functions: list[Callable[..., Any]] = []

        def by_reference(value: Any) -> str:
            if not callable(value):
                raise UsageError(f"a case holds a {type(value).__name__}, which has no JSON form.")
            if value not in functions:
                functions.append(value)
            return f"{module}:{_IN_CASE}{functions.index(value)}"

        def written(case: Case) -> Any:
            fields = vars(case) | {"checks": written_checks(vars(case).get("checks") or ())}
            checks = [
                {k: by_reference(v) if callable(v) else v for k, v in check.items()}
                for check in fields["checks"]
            ]
            if objects := {key: fields[key] for key in _OBJECTS if not is_plain(fields.get(key))}:
                fields["objects"] = pickled(objects)
            return plain(fields | {"checks": checks}, by_reference)

        found = vars(self.importer.load_module(module)).values()
        return [written(value) for value in found if isinstance(value, Case)], functions

    def _is_own_function(self, function: Any) -> bool:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            return False
        code = getattr(inspect.unwrap(function), "__code__", None)
        file = Path(code.co_filename if code else "").resolve()
        return (
            file.is_file() and file.is_relative_to(self.importer.root) and not is_library(str(file))
        )


class _Record(SimpleNamespace):
    """Stands for a tool call, message, source or usage."""


def _with_records(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_records(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    fields = {key: _with_records(item) for key, item in value.items()}
    return _Record(**fields["\0"]) if "\0" in fields else fields
