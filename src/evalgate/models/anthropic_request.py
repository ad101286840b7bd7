"""A request in the shape of Anthropic's Messages API."""

import json
from functools import lru_cache
from typing import Any

from evalgate.base.values import to_json
from evalgate.models.backend import system_text
from evalgate.models.model import Model
from evalgate.models.prices import MAX_SEARCHES
from evalgate.trials.calls import Message, Request, ToolSpec

Json = dict[str, Any]
_CACHED = {"type": "ephemeral"}


def body_of(model: Model, request: Request, *, cache_prefix: bool) -> Json:
    body = {
        "model": model.id,
        "max_tokens": model.max_tokens(request),
        "messages": _turns(request),
        **_settings(request),
    }
    schema = _enforceable(to_json(request.schema)) if request.schema else None
    if schema:
        wanted = {"format": {"type": "json_schema", "schema": schema}}
        body["output_config"] = body.get("output_config", {}) | wanted
    if request.tools:
        body["tools"] = [_tool(spec) for spec in request.tools]
    enforced = schema and model.id.startswith("claude-")  # local servers pass over the format
    if system := system_text(request, with_schema=not enforced):
        block = {"type": "text", "text": system, "cache_control": _CACHED}
        body["system"] = [block] if cache_prefix else system
    elif cache_prefix:
        body["tools"][-1]["cache_control"] = _CACHED
    # A tool loop that has reached its third turn is likely to send all this again.
    if model.prompt_caching and sum(bool(m.tool_calls) for m in request.messages) >= 2:
        body["cache_control"] = _CACHED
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


def _tool(spec: ToolSpec) -> Json:
    if spec.schema is None:
        return {"type": "web_search_20260318", "name": "web_search", "max_uses": MAX_SEARCHES}
    return {"name": spec.name, "description": spec.description, "input_schema": spec.schema}


@lru_cache(maxsize=256)
def _enforceable(schema_json: bytes) -> Json | None:
    """Return the schema as the API takes it, or None if that would forbid valid replies."""
    import anthropic

    schema = json.loads(schema_json)
    may_recurse = b'"$ref":"#"' in schema_json or b'"$ref"' in to_json(schema.get("$defs"))
    if may_recurse or "definitions" in schema or _has_free_keys(schema):
        return None
    try:
        return anthropic.transform_schema(schema)
    except (ValueError, TypeError, AssertionError, AttributeError):
        return None


def _has_free_keys(node: Any) -> bool:
    if isinstance(node, list):
        return any(map(_has_free_keys, node))
    if not isinstance(node, dict):
        return False
    kinds = node.get("type")
    if kinds == "object" or (isinstance(kinds, list) and "object" in kinds):
        named = node.get("properties", {})
        open_ended = node.get("additionalProperties") or node.get("patternProperties")
        if open_ended or not named or any(key not in named for key in node.get("required", ())):
            return True
    return any(map(_has_free_keys, node.values()))
