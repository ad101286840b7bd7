"""The lines of an eddgate trace, as far as we read them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct


class _Part(Struct, rename="camel", gc=False):
    pass


class ValidationRule(_Part):
    """A validation rule, as an event repeats it."""

    type: str = "validation"
    message: str = ""


class RuleFailure(_Part):
    """A rule that did not hold."""

    rule: ValidationRule
    actual: Any = None


class Validation(_Part):
    """The outcome of a step's rules."""

    passed: bool
    failures: tuple[RuleFailure, ...] = ()


class Evaluation(_Part):
    """A judge's score."""

    score: Annotated[float, Meta(ge=0, le=1)]
    passed: bool
    action: str = ""
    reasoning: str = ""


class RetrievedPassage(_Part):
    """A retrieved passage."""

    source: str = ""
    text: str = ""
    score: float = 0.0
    chunk_id: str = ""


class Data(_Part):
    """An event's payload. Which keys it has depends on the event's type."""

    output: Any = None
    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: float = 0.0
    cost: float | None = None
    validation_result: Validation | None = None
    evaluation_result: Evaluation | None = None
    error: str = ""
    tool_name: str = ""
    tool_input: Any = None
    tool_output: Any = None
    retrieval_results: tuple[RetrievedPassage, ...] = ()
    decision: Any = None


class Identity(_Part):
    """Who a step spoke as."""

    role: str = ""


class StepContext(_Part):
    """What a `step_start` says of its step."""

    identity: Identity | None = None


class TraceId(_Part):
    """Only the id of an event, for a quick first pass."""

    trace_id: str


class Event(TraceId):
    """One line of a trace."""

    timestamp: Annotated[datetime, Meta(tz=True)]
    step_id: str
    type: Literal[
        "workflow_start",
        "workflow_end",
        "step_start",
        "step_end",
        "llm_call",
        "validation",
        "evaluation",
        "error",
        "tool_call",
        "retrieval",
        "decision",
    ]
    data: Data
    context: StepContext | None = None
