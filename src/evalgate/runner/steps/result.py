"""What Python, command and HTTP steps share: a time limit, and reading what came back."""

import asyncio
import math
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

from evalgate.base.errors import describe_error
from evalgate.base.values import as_text
from evalgate.checks.json_values import is_finite
from evalgate.models import price_usage
from evalgate.models.protocols.content import split_reasoning
from evalgate.models.protocols.provider_tools import provider_work
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps.returned import (
    calls_in,
    conversation_in,
    llama_index_answer,
    read_messages,
    read_reply,
    records,
    tool_calls,
)
from evalgate.spec import Step
from evalgate.trials import Attempt, Call, Message, Source, Usage
from evalgate.trials.record import OWN_CODE_KINDS, Status
from evalgate.worker.calls import is_result
from evalgate.worker.types import StepResult


@asynccontextmanager
async def time_limit(step: Step, attempt: Attempt) -> AsyncIterator[None]:
    """Time an attempt, and raise `StepFault` once it passes the step's timeout."""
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
    """Record a bare output, an SDK's reply or messages, or a `StepResult`."""
    try:
        if not isinstance(returned, str | StepResult):
            returned = _recognised(_plain(returned), attempt)
        else:
            attempt.bare = isinstance(returned, str)
        if isinstance(returned, StepResult):
            _record_details(returned, state, prepared, attempt)
            said = [m.content for m in attempt.messages if m.role == "assistant"]
            returned = said[-1] if returned.output is None and said else _plain(returned.output)
    except StepFault:
        raise
    except Exception as error:  # serialising runs users' code too
        problem = f"the step's result cannot be read: {describe_error(error)}"
        raise StepFault("crash", problem) from None
    attempt.output = split_reasoning(returned, "")[0] if isinstance(returned, str) else returned
    attempt.non_finite = "" if is_finite(returned) else as_text(returned)
    if isinstance(returned, str) and attempt.output != returned and not attempt.messages:
        attempt.messages = [Message("assistant", returned)]  # it did say that, and may be asked


def _recognised(value: Any, attempt: Attempt) -> Any:
    """Turn an SDK's reply or messages into a `StepResult`. Anything else is the output itself."""
    if parsed := read_reply(value):
        reply = parsed.reply
        calls = [*reply.provider_calls, *reply.tool_calls]
        attempt.bare = not calls  # one reply does not tell what was called before it
        sources = reply.sources if reply.sources or reply.provider_calls else None
        return StepResult(reply.text, tool_calls=calls, sources=sources)
    if (items := conversation_in(value)) is None:
        attempt.bare = True
        return value if (answer := llama_index_answer(value)) is None else answer
    attempt.bare = len(items) == 1 and not calls_in(read_messages(items))
    return StepResult(messages=items)


def _plain(value: Any) -> Any:
    def unwrap(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else msgspec.to_builtins(other)

    return to_jsonable_python(value, fallback=unwrap, inf_nan_mode="constants")


def _record_details(
    result: StepResult, state: TrialState, prepared: PreparedStep, attempt: Attempt
) -> None:
    items = _plain(list(result.messages or ()))
    attempt.messages = read_messages(items)
    state.transcript += attempt.messages
    provider_calls, cited = provider_work(items)
    listed = tool_calls(_plain(list(result.tool_calls or ())))
    attempt.tool_calls = listed or [*provider_calls, *calls_in(attempt.messages)]
    attempt.sources = records(_plain(list(result.sources or ())), Source, text="text") or cited
    attempt.searched = result.sources is not None or bool(provider_calls)
    spoken = sum(message.role == "assistant" for message in attempt.messages)
    spoken *= not attempt.bare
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
