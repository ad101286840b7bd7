"""What every back end gives back, and the steps that they share."""

import gc
import re
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Protocol

from msgspec import Struct

from evalgate.base.redaction import register_secret
from evalgate.base.values import as_text
from evalgate.models.model import Model
from evalgate.trials.calls import Reply, Request, Usage

_MODULES = {"anthropic": "anthropic_api", "openai": "openai_api", "claude-cli": "claude_cli"}
_OPENED = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
# Some chat templates put the opening tag in the prompt, so the reply holds only the closing one.
_CLOSED = re.compile(r"^</think>$\s*", re.MULTILINE)


class CallResult(Struct):
    reply: Reply
    usage: Usage  # with a cost only where the server itself stated one
    searches: int = 0
    limits: dict[str, str] = {}  # rate-limit headers
    seconds: float = 0.0
    id: str = ""  # set where the same reply can be fetched twice


class Backend(Protocol):
    async def send(self, model: Model, request: Request, *, cache_prefix: bool) -> CallResult:
        """Try once. Raises `RetryableError` if another try may succeed, else `CallError`."""

    async def close(self) -> None: ...


def open_backend(model: Model) -> Backend:
    register_secret(model.api_key)
    backend: Backend = _load(_MODULES[model.backend]).Client(model)
    return backend


@cache
def _load(name: str) -> ModuleType:
    """Import without the collector, then hide the SDK's many objects from its later passes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(f"evalgate.models.{name}")
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def split_reasoning(text: str, reasoning: str) -> tuple[str, str]:
    """Move a reply's opening `<think>` section from its text to its reasoning."""
    if "think>" not in text:
        return text, reasoning
    if opened := _OPENED.match(text):
        return text[opened.end() :], reasoning + opened[1]
    if "<think>" not in text and (closed := _CLOSED.search(text)):
        return text[closed.end() :], reasoning + text[: closed.start()]
    return text, reasoning


def system_text(request: Request, *, with_schema: bool) -> str:
    """Return all system text, and the schema in words for a server that may not enforce it."""
    parts = [request.system, *(m.content for m in request.messages if m.role == "system")]
    if with_schema and request.schema:
        parts.append(f"Reply with only JSON that fits this JSON Schema:\n{as_text(request.schema)}")
    return "\n\n".join(filter(None, parts))


def limit_headers(raw: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    return {
        name.decode("latin-1").lower(): value.decode("latin-1")
        for name, value in raw
        if b"ratelimit" in name.lower()
    }
