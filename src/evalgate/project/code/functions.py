"""A user's step or check, wherever it runs: in the worker, or in the program that gave it."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import fields, replace
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any, Literal, NamedTuple

import msgspec

from evalgate.base.errors import UsageError, first_error
from evalgate.project.code.failure import CodeFailure
from evalgate.project.code.project_code import ProjectCode
from evalgate.project.code.scratchpad import TrialScratchpad
from evalgate.project.code.watcher import LocalLink, Watcher, step_timeout
from evalgate.trials import Usage
from evalgate.worker import calls, capture
from evalgate.worker.blame import outside_cause
from evalgate.worker.plain import unpickled
from evalgate.worker.types import Subject

# The built-in workflows' functions need evalgate's dependencies, and are not a project's code.
_BUILT_IN = "evalgate.runner.quotes"
_SUBJECT_FIELDS = [each.name for each in fields(Subject) if each.name != "scratchpad"]
_adapter_numbers = count(1)
Reply = dict[str, Any]


def is_built_in(reference: str) -> bool:
    """Tell whether `module:name` is one of evalgate's own functions, which need no worker."""
    return reference.partition(":")[0] == _BUILT_IN


class StepCall(NamedTuple):
    """What a step is given. `context` holds a `Context`'s fields, but for the scratchpad."""

    input: Any
    context: dict[str, Any] | None
    scratchpad: TrialScratchpad
    objects: str | None = None  # the case's, if they are not plain JSON
    is_input: bool = True  # of the case, rather than a prompt made from it
    watcher: Watcher | None = None  # of its model calls
    history: Sequence[Any] = ()  # for a parameter that takes the earlier turns


class Function:
    """A loaded function or class. Each call gets copies, and raises `CodeFailure` or replies.

    `description` holds what `worker.calls` says of a step or a check.
    """

    def __init__(
        self,
        role: Literal["step", "check"],
        given: str | Callable[..., Any],
        code: ProjectCode,
        place: str,
        seconds: float,
    ) -> None:
        """A reference is imported in the worker, and a callable stays here. Raises `UsageError`."""
        self._code, self._seconds = code, seconds
        self._reference = given if isinstance(given, str) else getattr(given, "__name__", "")
        self._local: Any = None if isinstance(given, str) else given
        module, _, name = self._reference.partition(":")
        if is_built_in(self._reference):
            self._local = getattr(importlib.import_module(module), name, None)
        if self._local is None:
            self.description: Reply = code.load(role, self._reference, place, seconds)
            return
        describe = calls.describe_step if role == "step" else calls.describe_check
        try:
            self.description = describe(self._local, self._reference)
        except UsageError as error:
            raise UsageError(str(error), place) from None

    @asynccontextmanager
    async def started(
        self, note: Callable[[str], None]
    ) -> AsyncIterator[Callable[[StepCall], Awaitable[Reply]]]:
        """Yield the way to call a step. A class is set up first, and torn down afterwards."""
        function, adapter, link = self._local, 0, LocalLink()
        is_class = self.description["is_class"]
        is_watched_here = function and not is_built_in(self._reference)
        if is_class and function:
            try:
                instance = await calls.set_up(function)
            except (Exception, SystemExit) as error:
                why = calls.describe_crash(error, self._code.root)
                raise CodeFailure(
                    "refused", f"{self._reference} could not be set up: {why}"
                ) from None
            function = instance.run
        elif is_class:
            adapter = next(_adapter_numbers)
            await self._code.start_adapter(self._reference, adapter, self._seconds)
        try:
            with link.watching_children() if is_watched_here else nullcontext():
                yield (
                    lambda call: (
                        self._step_here(function, call, link)
                        if function
                        else self._step(adapter, call)
                    )
                )
        finally:
            self._code.stop_watching()
            try:
                if adapter:
                    await self._code.end_adapter(adapter, self._seconds)
                elif is_class:
                    await self._here(calls.tear_down(instance))
            except CodeFailure as failure:  # the trials are finished, and stand
                note(f"{self._reference}.teardown: {failure or 'it did not finish'}")

    def _step(self, adapter: int, call: StepCall) -> Awaitable[Reply]:
        request = {
            "role": "step",
            "function": self._reference,
            "adapter": adapter,
            "input": call.input,
            "context": call.context and _for_worker(call.context),
            "roles": self.description["roles"],
            "history": call.history,
        }
        if call.objects:
            request |= {"objects": call.objects, "is_input": call.is_input}
        scratchpad = call.scratchpad if call.context else None
        return self._code.call(request, self._seconds, scratchpad, call.watcher)

    async def _step_here(
        self, function: Callable[..., Any], call: StepCall, link: LocalLink
    ) -> Reply:
        objects = unpickled(call.objects) if call.objects and call.is_input else {}
        context = call.context and {**_copy(call.context), "scratchpad": call.scratchpad.here()}
        given = objects.get("input", _copy(call.input))
        work = calls.call_step(function, given, context, self.description["roles"], [*call.history])
        if not call.watcher or is_built_in(self._reference):
            return await self._here(work)
        with link.watching(call.watcher) as watch:
            reply = await self._here(work, watch, call.watcher)
            await link.link.verify(watch)
            await link.link.await_background(watch)
        return reply

    async def check(self, subject: Subject) -> Reply:
        """Call an evaluator."""
        given = {name: getattr(subject, name) for name in _SUBJECT_FIELDS}
        scratchpad = subject.scratchpad if isinstance(subject.scratchpad, TrialScratchpad) else None
        if self._local:
            copies = {name: _copy(value) for name, value in given.items()}
            copies |= unpickled(subject.objects) if subject.objects else {}
            if scratchpad is not None:
                scratchpad.here()
            return await self._here(calls.call_check(self._local, replace(subject, **copies)))
        if checkout := self._code.checkout:
            checkout.case_files.update(file.path for file in subject.attachments)
        request = {"role": "check", "function": self._reference, "subject": _for_worker(given)}
        return await self._code.call(request, self._seconds, scratchpad)

    async def _here(
        self,
        work: Awaitable[Any],
        watch: capture.Watch = capture.NOT_A_STEP,
        watcher: Watcher | None = None,
    ) -> Reply:
        began, carried = perf_counter(), capture.current_watch.set(watch)
        try:
            async with step_timeout(self._seconds, watcher) as limit:
                reply = await work
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            cancelled = bool(task and task.cancelling())
            watch.abandoned = cancelled or limit.expired()
            if cancelled:
                raise
            seconds = perf_counter() - began
            if limit.expired():
                raise CodeFailure("timeout", seconds=seconds) from None
            crash = calls.describe_crash(error, self._code.root)
            name = type(first_error(error)).__name__
            raise CodeFailure("crash", crash, seconds, outside_cause(error), name) from None
        finally:
            capture.current_watch.reset(carried)
        return {**(reply or {}), "seconds": perf_counter() - began}


def _copy(value: Any) -> Any:
    with suppress(TypeError):  # a program's own objects may hold a lock or a connection
        return deepcopy(value)
    return value


def _for_worker(value: Any) -> Any:
    """Return JSON in which each record is marked, so that the worker gives it attributes."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, dict):
        return {key: _for_worker(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_worker(item) for item in value]
    if isinstance(value, msgspec.Struct):
        derived = {"tokens": value.tokens} if isinstance(value, Usage) else {}
        return {"\0": _for_worker(msgspec.structs.asdict(value)) | derived}
    return str(value) if isinstance(value, Path) else msgspec.to_builtins(value)
