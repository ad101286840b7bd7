"""Reads a reply of Anthropic's Messages API."""

from typing import Any

import msgspec

from evalgate.models.backend import CallResult, split_reasoning
from evalgate.models.faults import damaged, provider_error
from evalgate.models.model import Model
from evalgate.trials.calls import Reply, ToolCall, Usage


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    server_tool_use: dict[str, Any] | None = None


class _Message(msgspec.Struct):
    content: list[_Block]
    stop_reason: str  # null in a stream that closed early
    usage: _Usage | None = None


def outcome_of(model: Model, body: Any) -> CallResult:
    if isinstance(body, dict) and body.get("error"):
        raise provider_error(model, 200, body)
    try:
        message = msgspec.convert(body, _Message)
    except (msgspec.ValidationError, UnicodeError):
        raise damaged(model, body) from None
    stop_reason = message.stop_reason
    blocks = [] if stop_reason == "schema_enforcement_failed" else message.content
    text, reasoning = split_reasoning(
        "".join([block.text for block in blocks if block.type == "text"]),
        "".join([block.thinking for block in blocks]),
    )
    calls = [ToolCall(b.name, b.input, b.id) for b in blocks if b.type == "tool_use"]
    if calls and stop_reason == "end_turn":  # as some local servers say
        stop_reason = "tool_use"
    goes_on = stop_reason in ("tool_use", "pause_turn")
    reply = Reply(text, reasoning, calls, stop_reason, body["content"] if goes_on else None)
    used = message.usage or _Usage()
    read, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
    prompt = None if used.input_tokens is None else used.input_tokens + read + written
    searches = (used.server_tool_use or {}).get("web_search_requests") or 0
    return CallResult(reply, Usage(prompt, used.output_tokens, read, written), searches)
