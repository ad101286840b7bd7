"""Calls a user's step or check, in a worker or in the program that handed it to the API."""

import inspect
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import Any, cast

from evalgate.base.errors import UsageError, describe_error, first_error
from evalgate.base.threads import call_off_loop
from evalgate.worker.capture import current_watch
from evalgate.worker.fingerprint import fingerprint
from evalgate.worker.parameters import arguments_for, roles_of
from evalgate.worker.plain import plain
from evalgate.worker.types import Context, StepResult, Subject

_RESULT_KEYS = {each.name for each in fields(StepResult)}
_SETTINGS = ("model", "effort", "history")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def describe_step(function: Any, name: str) -> dict[str, Any]:
    """Say how a function or class is called. Raises `UsageError` if it cannot be a step."""
    if is_class := inspect.isclass(function):
        if not hasattr(function, "run"):
            raise UsageError(f'"{name}" needs a method run(input, context).')
        function = cast(Any, function).run
    try:
        parameters = [*inspect.signature(function).parameters.values()]
    except ValueError:  # a built-in such as `str`
        return {"takes_context": False, "roles": {}, "is_class": is_class}
    if is_class and parameters and parameters[0].kind != Parameter.VAR_POSITIONAL:
        del parameters[0]
    if not parameters or parameters[0].kind > Parameter.VAR_POSITIONAL:
        raise UsageError(f'"{name}" must take the input, and may take a context after it.')
    roles = roles_of(parameters)
    for each in parameters[1:]:
        is_required = each.default is each.empty and each.kind not in _VARIADIC
        if is_required and roles.get(each.name) not in ("context", "history"):
            raise UsageError(
                f'"{name}" needs `{each}`, which evalgate cannot give. Call it from a function '
                "that takes (input, context): `context.history` lists the earlier turns."
            )
    return {"takes_context": "context" in roles.values(), "roles": roles, "is_class": is_class}


def describe_check(function: Any, name: str) -> dict[str, Any]:
    """Give an evaluator's default name and role, and its fingerprint. Raises `UsageError`."""
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise UsageError("an evaluator takes one argument, the Subject. Change it.") from None
    own_name = getattr(function, "__name__", "")
    named = {"name": own_name} if own_name.isidentifier() else {}
    defaults = getattr(function, "check_defaults", named)
    return {"defaults": defaults, "fingerprint": fingerprint(function)}


async def set_up(kind: type) -> Any:
    """Build a class step, and call its `setup` if it has one."""
    adapter = kind()
    if hasattr(adapter, "setup"):
        await call_off_loop(adapter.setup)
    return adapter


async def tear_down(adapter: Any) -> None:
    """Call a class step's `teardown` if it has one."""
    if hasattr(adapter, "teardown"):
        await call_off_loop(adapter.teardown)


class _WatchedContext(Context):
    """Notes which settings the step reads, so that one it ignores can be refused."""

    def __getattribute__(self, name: str) -> Any:
        if name in _SETTINGS:
            vars(self)[name] = True
        if name == "model" and (watch := current_watch.get()):
            watch.reads_model = True
        return super().__getattribute__(name)


async def call_step(
    function: Callable[..., Any],
    given: Any,
    context: Mapping[str, Any] | None,
    roles: Mapping[str, str],
    history: list[Any],
) -> dict[str, Any]:
    """Return `value` as JSON, whether it is a `StepResult`, and which settings were `read`."""
    watched = [] if context is None else [_WatchedContext(**context)]
    arguments: tuple[Any, ...] = (given,)
    if len(roles) > 1:
        bound = arguments_for(function, roles, given, next(iter(watched), None), history)
        function, arguments = partial(function, **bound.kwargs), bound.args
    returned = await _gathered(await call_off_loop(function, *arguments))
    detailed = isinstance(returned, StepResult) or is_result(returned)
    if isinstance(returned, StepResult):
        returned = {**vars(returned), "output": await _gathered(returned.output)}
        if returned["tool_calls"] == ():  # the default, where [] says that none was called
            del returned["tool_calls"]
    try:
        value = plain(returned)
    except Exception as error:
        problem = f"the step's result cannot be saved as JSON: {describe_error(error)}"
        raise UnusableResult(problem) from None
    return {"value": value, "detailed": detailed, "read": [n for c in watched for n in vars(c)]}


async def call_check(function: Callable[..., Any], subject: Subject) -> dict[str, Any]:
    """Return the evaluator's `value` as JSON, and the `metrics` that it put in the subject."""
    before = dict(subject.metrics)
    returned = await call_off_loop(function, subject)
    changed = {key: value for key, value in subject.metrics.items() if before.get(key) != value}
    return {"value": plain(returned, repr), "metrics": plain(changed, repr)}


def is_result(value: Any) -> bool:
    """Tell whether a mapping is a `StepResult`: it has `output`, and only others of those keys."""
    return isinstance(value, Mapping) and {"output"} < value.keys() <= _RESULT_KEYS


class UnusableResult(Exception):
    """A function returned what cannot be recorded."""


def describe_crash(error: BaseException, root: Path) -> str:
    """Name an exception, and the last line of the project that it passed through."""
    error = first_error(error)
    if isinstance(error, UnusableResult):
        return str(error)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = Path(frame.f_code.co_filename)
        if file.is_relative_to(root) and not {"site-packages", "evalgate"} & {
            *file.relative_to(root).parts
        }:
            return f"{describe_error(error)} ({file.relative_to(root)}:{line})"
    return describe_error(error)


async def _gathered(returned: Any) -> Any:
    """Read a generator to its end. Pieces of text are one answer."""
    if isinstance(returned, str):
        return returned
    if isinstance(returned, AsyncIterator):
        pieces = [piece async for piece in returned]
    elif isinstance(returned, Iterator):
        pieces = await call_off_loop(list, returned)
    else:
        return returned
    if all(piece is None or isinstance(piece, str) for piece in pieces):
        return "".join(filter(None, pieces))
    return pieces
