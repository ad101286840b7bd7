"""What every back end gives back, and the steps that they share."""

from typing import Any, Protocol

from msgspec import Struct

from evalgate.base.redaction import register_secret, register_variables
from evalgate.models.faults import damaged, provider_error
from evalgate.models.model import Model
from evalgate.models.protocols import ParsedReply
from evalgate.trials.calls import Reply, Request, Usage


class CallResult(Struct):
    """A whole reply, and what came with it."""

    reply: Reply
    usage: Usage  # with a cost only where the server itself stated one
    searches: int = 0
    limits: dict[str, str] = {}  # rate-limit headers
    seconds: float = 0.0
    id: str = ""  # set where the same reply can be fetched twice


class Backend(Protocol):
    """Makes the calls to one server."""

    async def send(self, model: Model, request: Request, *, cache_prefix: bool) -> CallResult:
        """Try once. Raises `RetryableError` if another try may succeed, else `CallError`."""

    async def close(self) -> None:
        """Close every connection."""


def open_backend(model: Model) -> Backend:
    """Load a model's back end. Anthropic's SDK is slow to load, so only a login brings it in."""
    register_secret(model.api_key)
    register_variables({"base_url": model.base_url})
    if model.backend == "claude-cli":
        from evalgate.models.claude_cli import CliClient

        return CliClient(model)
    from evalgate.models.client import Client

    if model.uses_login or model.backend in ("bedrock", "vertex", "foundry"):
        from evalgate.models.anthropic_sdk import SdkTransport

        return Client(SdkTransport(model))
    from evalgate.models.http import HttpTransport

    return Client(HttpTransport(model))


def result_of(model: Model, parsed: ParsedReply, body: Any) -> CallResult:
    """Accept a whole reply. Any other raises `CallError` or `RetryableError`, quoting `body`."""
    if parsed.error:
        raise provider_error(model, 200, {"error": parsed.error})
    if not parsed.whole:
        raise damaged(model, body.decode(errors="replace") if isinstance(body, bytes) else body)
    return CallResult(parsed.reply, parsed.usage, parsed.searches)
