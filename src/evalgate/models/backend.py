"""What every back end gives back, and the steps that they share."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, Protocol

from msgspec import Struct

from evalgate.base.redaction import register_secret, register_variables
from evalgate.base.values import as_text
from evalgate.models.faults import damaged, provider_error
from evalgate.models.model import Model
from evalgate.models.protocols import ParsedReply
from evalgate.trials.calls import Reply, Request, Usage

_MODULES = {"anthropic": "anthropic_api", "openai": "openai_api", "claude-cli": "claude_cli"}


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
    register_variables({"base_url": model.base_url})
    backend: Backend = import_module(f"evalgate.models.{_MODULES[model.backend]}").Client(model)
    return backend


def result_of(model: Model, parsed: ParsedReply, body: Any) -> CallResult:
    """Accept a whole reply. Any other raises `CallError` or `RetryableError`, quoting `body`."""
    if parsed.error:
        raise provider_error(model, 200, {"error": parsed.error})
    if not parsed.whole:
        raise damaged(model, body.decode(errors="replace") if isinstance(body, bytes) else body)
    return CallResult(parsed.reply, parsed.usage, parsed.searches)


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
