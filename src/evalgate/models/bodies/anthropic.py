"""A request in the shape of Anthropic's Messages API."""

from typing import Any

from evalgate.models.bodies.schemas import for_claude, tool_schema
from evalgate.models.bodies.shared import PDF, Json, as_base64, never_blank, system_text
from evalgate.models.model import Model
from evalgate.models.prices import MAX_SEARCHES
from evalgate.trials.calls import Attachment, Message, Request, ToolSpec

_CACHED = {"type": "ephemeral"}
# Called directly: from a container, a search that waits on a tool of ours breaks the next turn.
_WEB_SEARCH = {
    "type": "web_search_20260318",
    "name": "web_search",
    "max_uses": MAX_SEARCHES,
    "allowed_callers": ["direct"],
}


def body_of(
    model: Model, request: Request, *, cache_prefix: bool, enforce_schema: bool = True
) -> Json:
    """Return the body. A schema that is not enforced goes in the system prompt."""
    body = {
        "model": model.id,
        "max_tokens": model.max_tokens(request),
        "messages": _turns(request),
        **_settings(request),
    }
    schema = for_claude(request.schema) if request.schema and enforce_schema else None
    if schema:
        wanted = {"format": {"type": "json_schema", "schema": schema}}
        body["output_config"] = body.get("output_config", {}) | wanted
    if request.tools:
        body["tools"] = [_tool(spec) for spec in request.tools]
    enforced = schema and "claude-" in model.id  # local servers pass over the format
    if system := system_text(request, with_schema=not enforced):
        block = {"type": "text", "text": system, "cache_control": _CACHED}
        body["system"] = [block] if cache_prefix else system
    elif cache_prefix:
        body["tools"][-1]["cache_control"] = _CACHED
    # A tool loop that has reached its third turn is likely to send all this again.
    if model.prompt_caching and sum(bool(m.tool_calls) for m in request.messages) >= 2:
        last = body["messages"][-1]["content"]
        if model.backend not in ("bedrock", "vertex"):
            body["cache_control"] = _CACHED
        elif isinstance(last, list):  # a mark on a block is the form that every cloud takes
            last[-1] = last[-1] | {"cache_control": _CACHED}
    return body


def _settings(request: Request) -> Json:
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


def _turns(request: Request) -> list[Json]:
    turns: list[Json] = []
    previous = ""
    for message in request.messages:
        if message.role == "tool":
            if previous != "tool":  # the results of one reply's tool calls make one turn
                turns.append({"role": "user", "content": []})
            turns[-1]["content"].append(_tool_result(message))
        elif message.role == "user":
            turns.append({"role": "user", "content": _user_content(message)})
        elif message.role == "assistant" and (content := _assistant_content(message)):
            turns.append({"role": "assistant", "content": content})
        previous = message.role
    return turns


def _user_content(message: Message) -> Any:
    if not message.attachments:
        return never_blank(message.content)
    words = [{"type": "text", "text": message.content}] if message.content.strip() else []
    return [*map(_file, message.attachments), *words]


def _file(attachment: Attachment) -> Json:
    source = {"type": "url", "url": attachment.url}
    if attachment.path:
        data = as_base64(attachment)
        source = {"type": "base64", "media_type": attachment.media_type, "data": data}
    return {"type": "document" if attachment.media_type == PDF else "image", "source": source}


def _tool_result(message: Message) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": message.tool_call_id,
        "content": never_blank(message.content) if message.is_error else message.content,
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


def _tool(spec: ToolSpec) -> Json:
    if spec.schema is None:
        return dict(_WEB_SEARCH)
    schema = tool_schema(spec.schema)
    return {"name": spec.name, "description": spec.description, "input_schema": schema}
