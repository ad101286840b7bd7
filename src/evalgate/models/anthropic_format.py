"""Requests and replies in the shape of Anthropic's Messages API."""

from typing import Any

import msgspec

from evalgate.models.backend import Outcome, split_reasoning
from evalgate.models.faults import damaged, provider_error
from evalgate.models.model import Model
from evalgate.trials.calls import Message, Reply, Request, ToolCall, Usage

Json = dict[str, Any]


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


def settings_of(request: Request) -> Json:
    """Return the fields of a body that hold effort, thinking, stop sequences and params."""
    settings: Json = {}
    if isinstance(request.thinking, int):
        settings["thinking"] = {"type": "enabled", "budget_tokens": request.thinking}
    elif request.thinking:
        settings["thinking"] = {"type": request.thinking}
    if request.stop:
        settings["stop_sequences"] = request.stop
    settings |= request.params
    if request.effort:
        settings["output_config"] = {"effort": request.effort, **settings.get("output_config", {})}
    return settings


def turns_of(request: Request) -> list[Json]:
    turns: list[Json] = []
    previous = ""
    for message in request.messages:
        if message.role == "tool":
            if previous != "tool":  # the results of one reply's tool calls make one turn
                turns.append({"role": "user", "content": []})
            turns[-1]["content"].append(_tool_result(message))
        elif message.role == "user":
            turns.append({"role": "user", "content": message.content})
        elif message.role == "assistant" and (content := _assistant_content(message)):
            turns.append({"role": "assistant", "content": content})
        previous = message.role
    return turns


def _tool_result(message: Message) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": message.tool_call_id,
        "content": message.content,
        "is_error": message.is_error,
    }


def _assistant_content(message: Message) -> Any:
    """Return nothing for a blank reply, which the API would reject."""
    if message.blocks:
        return message.blocks
    text = message.content if message.content.strip() else ""
    uses = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}
        for call in message.tool_calls
    ]
    return [{"type": "text", "text": text}, *uses] if text and uses else uses or text


def outcome_of(model: Model, body: Any) -> Outcome:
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
    return Outcome(reply, Usage(prompt, used.output_tokens, read, written), searches)
