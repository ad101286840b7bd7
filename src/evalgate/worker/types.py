"""What users' steps and checks are given, and what they may return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:  # in a worker, plain objects with the same attributes stand for these
    from evalgate.trials import Message, Source, ToolCall, Usage
    from evalgate.trials.calls import Attachment


@dataclass(slots=True)
class Context:
    """The second argument of a Python step. It never holds the case's `expected`."""

    case_id: str
    variables: Mapping[str, Any]  # the case's other columns
    tags: Sequence[str]
    repeat: int
    variant: str
    model: str  # as the variant, -m or the workflow names it
    effort: str | None
    data: Mapping[str, Any]  # the workflow's `data`, under the variant's
    prompts: Mapping[str, str]  # by role, as the variant or a candidate has them
    steps: Mapping[str, Any]  # earlier steps' outputs, by id
    history: Sequence[Mapping[str, Any]]  # earlier turns, as OpenAI's chat API takes them
    feedback: str  # on a repair attempt, why the last one failed
    root: Path
    workspace: Path | None  # a fresh folder, for a case with `files`
    scratchpad: dict[str, Any]  # one for each trial, shared with Python checks
    attachments: Sequence[Mapping[str, str]] = ()  # pictures and PDFs: media_type, and path or url


@dataclass
class StepResult:
    """An output with what it took. Mappings with the same keys serve for the records."""

    output: Any = None
    messages: Sequence[Message | Mapping[str, Any]] = ()
    tool_calls: Sequence[ToolCall | Mapping[str, Any]] = ()  # by default, those in `messages`
    sources: Sequence[Source | Mapping[str, Any]] | None = None  # empty: a search found nothing
    usage: Usage | Mapping[str, Any] | None = None
    model: str = ""  # the id that prices `usage`
    turns: int | None = None  # by default, the assistant's messages
    metrics: Mapping[str, float] = field(default_factory=dict)


class Adapter(Protocol):
    """A step as a class: built once for each variant, with no arguments.

    `setup()` and `teardown()` are called around the run if it has them. Any of the three may be
    `async`. `run` is called for many cases at once, so keep a case's state in the context.
    """

    def run(self, input: Any, context: Context) -> Any:
        """Return the system's output for one input."""


@dataclass(slots=True)
class Subject:
    """One output and what surrounds it. None means unknown."""

    output: Any
    input: Any = None
    expected: Any = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    case_id: str = ""
    tags: Sequence[str] = ()
    tool_calls: Sequence[ToolCall] = ()
    reports_tools: bool = True  # False for users' code that gave only an answer
    sources: Sequence[Source] = ()
    upstream: Mapping[str, Any] = field(default_factory=dict)  # the outputs of depends_on
    turns: int | None = None  # how often the model spoke
    seconds: float | None = None
    usage: Usage | None = None
    workspace: Path | None = None
    messages: Sequence[Message] = ()
    metrics: dict[str, float] = field(default_factory=dict)  # evaluators may add to it
    scratchpad: dict[str, Any] = field(default_factory=dict)  # shared with the Python step
    attachments: Sequence[Attachment] = ()  # the pictures and PDFs that the system was given
    searched: bool = False  # `sources` is what a search found, even if that is nothing
    said: Sequence[str] = ()  # the steps' words before the output, such as those beside a tool call
    spellings: Mapping[str, str] | None = None  # variables that are numbers, as they were typed
    objects: str | None = field(default=None, repr=False)  # for evalgate's own use


@dataclass(frozen=True)
class Result:
    """What an evaluator may return. With only a score, the check's threshold decides."""

    passed: bool | None = None
    score: float | None = None
    reason: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
