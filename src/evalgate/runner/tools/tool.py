"""What every tool is, and the ways in which one fails."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.errors import InconclusiveError
from evalgate.base.redaction import redact_known
from evalgate.trials import ToolSpec

MAX_RESULT = 50_000  # characters


class ToolboxError(InconclusiveError):
    """A tool could not answer, so the trial says nothing about the model."""


class ToolHung(ToolboxError):
    """The project's own tool gave no answer. That is the system's fault, so the trial fails."""


class ToolFailure(Exception):
    """A call went wrong in a way that the model is told of, and may put right."""


class Tool(NamedTuple):
    """What a model is told of a tool, and the function that runs it."""

    spec: ToolSpec
    run: Callable[[dict[str, Any], Path | None], Awaitable[str]]  # arguments, workspace
    origin: str = ""  # tells apart two tools of one name


def for_model(result: str) -> str:
    """Mask secrets, then keep both ends of a long result: a log's verdict comes last."""
    text = redact_known(result).encode(errors="replace").decode()
    if len(text) <= MAX_RESULT:
        return text
    half = MAX_RESULT // 2
    gap = f"[{len(text) - MAX_RESULT:,} characters left out here. Ask for less at a time.]"
    return f"{text[:half]}\n{gap}\n{text[-half:]}"
