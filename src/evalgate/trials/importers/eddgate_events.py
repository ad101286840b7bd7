"""The lines of an eddgate trace, as far as we read them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct


class _Part(Struct, rename="camel", gc=False):
    pass


class Rule(_Part):
    type: str = "validation"
    message: str = ""


class RuleFailure(_Part):
    rule: Rule
    actual: Any = None


class Validation(_Part):
    passed: bool
    failures: tuple[RuleFailure, ...] = ()


class Evaluation(_Part):
    score: Annotated[float, Meta(ge=0, le=1)]
    passed: bool
    action: str = ""
    reasoning: str = ""


class Passage(_Part):
    source: str = ""
    text: str = ""
    score: float = 0.0
    chunk_id: str = ""


class Data(_Part):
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
    retrieval_results: tuple[Passage, ...] = ()
    decision: Any = None


class Identity(_Part):
    role: str = ""


class Context(_Part):
    identity: Identity | None = None


class TraceId(_Part):
    trace_id: str


class Event(TraceId):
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
    context: Context | None = None
