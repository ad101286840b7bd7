"""What a check looks at, and how a judge reaches its model."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalgate.trials import Message, Reply, Request, Source, ToolCall, Usage

# Takes the judge model's name, or None for the default judge.
Ask = Callable[[str | None, Request], Awaitable[Reply]]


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
