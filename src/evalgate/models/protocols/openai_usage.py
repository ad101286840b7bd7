"""Token counts as both of OpenAI's protocols state them."""

from typing import Any

import msgspec

from evalgate.models.protocols.content import output_tokens
from evalgate.trials.calls import Usage


class _Details(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class OpenAIUsage(msgspec.Struct):
    """Chat completions say prompt and completion, where Responses say input and output."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's name
    cost: Any = None  # in dollars, from a gateway


def usage_of(used: OpenAIUsage | None) -> Usage:
    """Return the counts in our own terms. Those that are missing are unknown."""
    if used is None:
        return Usage()
    read = used.input_tokens if used.prompt_tokens is None else used.prompt_tokens
    written = used.output_tokens if used.completion_tokens is None else used.completion_tokens
    details = used.prompt_tokens_details or used.input_tokens_details or _Details()
    return Usage(
        read,
        output_tokens(written, read, used.total_tokens),
        details.cached_tokens or used.prompt_cache_hit_tokens or 0,
        details.cache_write_tokens or 0,
        float(used.cost) if isinstance(used.cost, int | float) else None,
    )
