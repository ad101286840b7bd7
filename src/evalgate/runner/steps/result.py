"""What Python, command and HTTP steps share: a time limit, and reading what came back."""

import asyncio
import math
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import perf_counter
from typing import Any, TypeVar

import msgspec
from pydantic_core import to_jsonable_python

from evalgate.base.errors import describe_error
from evalgate.base.values import as_text
from evalgate.models import price_usage
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.spec import Step
from evalgate.trials import Attempt, Call, Message, Source, ToolCall, Usage
from evalgate.trials.record import OWN_CODE_KINDS, Status
from evalgate.worker.calls import is_result
from evalgate.worker.types import StepResult

T = TypeVar("T")


@asynccontextmanager
async def time_limit(step: Step, attempt: Attempt) -> AsyncIterator[None]:
    began = perf_counter()
    try:
        async with asyncio.timeout(step.timeout):
            yield
    except TimeoutError:
        raise timed_out(step) from None
    finally:
        attempt.seconds = round(perf_counter() - began, 4)


def timed_out(step: Step) -> StepFault:
    """Return the fault of a step that hung. In users' own code that is a failure."""
    problem = f'step "{step.id}" gave no answer in {step.timeout:g} s.'
    status: Status = "failed" if step.kind in OWN_CODE_KINDS else "error"
    return StepFault("timeout", f"{problem} If it is only slow, raise its timeout.", status)


def as_result(value: Any) -> Any:
    """Read a mapping with `output` and more of a `StepResult`'s keys as one."""
    return StepResult(**value) if is_result(value) else value


def record_result(
    returned: Any, state: TrialState, prepared: PreparedStep, attempt: Attempt
) -> None:
    """Record a bare output or a `StepResult`."""
    attempt.bare = not isinstance(returned, StepResult)
    if isinstance(returned, str):
        attempt.output = returned
        return
    try:
        if isinstance(returned, StepResult):
            _record_details(returned, state, prepared, attempt)
            said = [m.content for m in attempt.messages if m.role == "assistant"]
            returned = said[-1] if returned.output is None and said else returned.output
        attempt.output = _plain(returned)
    except Exception as error:  # serialising runs users' code too
        problem = f"the step's result cannot be saved as JSON: {describe_error(error)}"
        raise StepFault("crash", problem) from None


def _plain(value: Any) -> Any:
    def unwrap(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else msgspec.to_builtins(other)

    return to_jsonable_python(value, fallback=unwrap, inf_nan_mode="null")


def _record_details(
    result: StepResult, state: TrialState, prepared: PreparedStep, attempt: Attempt
) -> None:
    attempt.messages = _records(result.messages, Message, text="content")
    state.transcript += attempt.messages
    in_messages = [call for message in attempt.messages for call in message.tool_calls]
    attempt.tool_calls = tool_calls(result.tool_calls) or in_messages
    attempt.sources = _records(result.sources, Source, text="text")
    spoken = sum(message.role == "assistant" for message in attempt.messages)
    attempt.turns = (spoken or None) if result.turns is None else int(result.turns)
    numbers = {
        str(name): float(value) for name, value in result.metrics.items() if value is not None
    }
    for name, value in numbers.items():
        if math.isfinite(value):
            by_turn = state.reported.setdefault((prepared.step.id, name), {})
            by_turn[state.turn] = value
            state.metrics[name] = sum(by_turn.values()) / len(by_turn)
    if result.usage is not None:
        model = str(result.model or prepared.step.model)
        usage = msgspec.convert(_plain(result.usage), Usage)
        priced = price_usage(model, usage, state.job.system.config)
        call = Call(
            uuid.uuid4().hex[:16], prepared.step.kind, model, priced, seconds=attempt.seconds
        )
        attempt.calls.append(call)


def tool_calls(given: Sequence[Any]) -> list[ToolCall]:
    named = [{"name": call} if isinstance(call, str) else call for call in given]
    return _records(named, ToolCall, text="result")


def _records(items: Sequence[Any], kind: type[T], text: str) -> list[T]:
    """Convert mappings to records. A misspelt key is refused, as a check could pass without it."""
    found = []
    for item in _plain(list(items)):
        if unknown := item.keys() - set(kind.__struct_fields__):  # type: ignore[attr-defined]
            known = ", ".join(kind.__struct_fields__)  # type: ignore[attr-defined]
            raise ValueError(f"a {kind.__name__} has no {min(unknown)!r}; it has {known}")
        item = {key: as_text(v) if key == text else v for key, v in item.items() if v is not None}
        found.append(msgspec.convert(item, kind))
    return found
