"""What a user's Python step is given, and what it may return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from evalgate.trials import Message, Source, ToolCall, Usage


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
    history: Sequence[Mapping[str, str]]  # earlier turns: role and content
    feedback: str  # on a repair attempt, why the last one failed
    root: Path
    workspace: Path | None  # a fresh folder, for a case with `files`
    scratchpad: dict[str, Any]  # one for each trial, shared with Python checks


@dataclass
class StepResult:
    """An output with what it took. Mappings with the same keys serve for the records."""

    output: Any = None
    messages: Sequence[Message | Mapping[str, Any]] = ()
    tool_calls: Sequence[ToolCall | Mapping[str, Any]] = ()  # by default, those in `messages`
    sources: Sequence[Source | Mapping[str, Any]] = ()
    usage: Usage | Mapping[str, Any] | None = None
    model: str = ""  # the id that prices `usage`
    turns: int | None = None  # by default, the assistant's messages
    metrics: Mapping[str, float] = field(default_factory=dict)


class Adapter(Protocol):
    """A step as a class: built once for each variant, with no arguments.

    `setup()` and `teardown()` are called around the run if it has them. Any of the three may be
    `async`. `run` is called for many cases at once, so keep a case's state in the context.
    """

    def run(self, input: Any, context: Context) -> Any: ...
