"""Decides when a prompt's prefix is worth caching. A write costs extra, so one use is not."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from evalgate.base.values import digest, to_json
from evalgate.models.model import Model
from evalgate.models.prices import estimate_tokens
from evalgate.trials.calls import Request

_LEAST_TOKENS = 512  # the provider ignores a mark on less
_LIFETIME = 300.0  # seconds, from the last use
_GATHERING = 0.02  # seconds for calls that started together to arrive

T = TypeVar("T")


@dataclass
class _Prefix:
    uses: int = 0
    last_used: float = 0.0
    written: asyncio.Event | None = None


class PromptCache:
    """Knows which system prompts and tool lists this run has sent."""

    def __init__(self, *, batched: bool) -> None:
        self._batched = batched
        self._prefixes: dict[str, _Prefix] = {}

    async def send(self, model: Model, request: Request, send: Callable[[bool], Awaitable[T]]) -> T:
        """Call `send` with whether to mark the prefix."""
        prefix = self._prefix(model, request)
        if prefix is None:
            return await send(False)
        prefix.uses += 1
        if prefix.uses == 1:
            await asyncio.sleep(_GATHERING)
        if prefix.uses == 1 or self._batched:
            return await send(prefix.uses > 1)
        if prefix.written:
            await prefix.written.wait()
            return await send(True)
        # Calls sent before the entry exists would each pay to write it, so one goes ahead.
        written = prefix.written = asyncio.Event()
        try:
            return await send(True)
        finally:
            written.set()
            prefix.last_used = time.monotonic()

    def _prefix(self, model: Model, request: Request) -> _Prefix | None:
        if model.family != "claude" or model.backend == "claude-cli" or not model.prompt_caching:
            return None
        shared = request.system + (to_json(request.tools).decode() if request.tools else "")
        if estimate_tokens(shared) < _LEAST_TOKENS:
            return None
        name = digest([model.endpoint, model.id, shared, request.schema])
        prefix, now = self._prefixes.get(name), time.monotonic()
        if prefix is None or now - prefix.last_used > _LIFETIME:
            prefix = self._prefixes[name] = _Prefix()
        prefix.last_used = now
        return prefix
