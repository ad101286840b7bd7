"""Anthropic's Messages API, also as Bedrock, Vertex and Foundry carry it."""

import re
from collections import defaultdict
from typing import Any

import msgspec

from evalgate.models.protocols.base import Json, ParsedReply, ParsedRequest, WireProtocol
from evalgate.models.protocols.content import (
    arguments_of,
    inline_file,
    linked_file,
    parts_of,
    split_reasoning,
    text_of,
)
from evalgate.trials.calls import Attachment, Message, Reply, Request, ToolCall, ToolSpec, Usage

_SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "mcp_toolset", "advisor")
_MEDIA_TYPES = {"image": "image/*", "document": "application/pdf"}


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _ServerToolUse(msgspec.Struct):
    web_search_requests: int | None = None


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    server_tool_use: _ServerToolUse | None = None


class _Message(msgspec.Struct):
    content: list[_Block]
    stop_reason: str | None = None  # null in a stream that closed early
    usage: _Usage | None = None
    id: str | None = None
    model: str | None = None


class AnthropicMessages(WireProtocol):
    """On Bedrock and Vertex the URL names the model, and Bedrock streams in binary frames."""

    name = "anthropic"
    provider = "anthropic"
    _route = re.compile(
        r"/v1/messages$"
        r"|(?:/model|/publishers/anthropic/models)/(?!count-tokens:)(?P<model>[^?]+?)"
        r"(?:/invoke|:rawPredict|(?P<stream>/invoke-with-response-stream|:streamRawPredict))$"
    )

    def _read_request(self, body: Json) -> ParsedRequest:
        if "model" not in body and "anthropic_version" not in body:
            raise ValueError("Bedrock serves other makers' formats on the same route")
        tools, output = body.get("tools") or [], body.get("output_config") or {}
        thinking = body.get("thinking") or {}
        stored = [name for name in ("container", "mcp_servers") if body.get(name)]
        stored += [t["type"] for t in tools if (t.get("type") or "").startswith(_SERVER_TOOLS)]
        request = Request(
            messages=[read for turn in body["messages"] for read in _messages(turn, stored)],
            system=text_of(body.get("system")),
            tools=[_tool(tool) for tool in tools],
            max_tokens=body.get("max_tokens"),
            effort=output.get("effort"),
            thinking=thinking.get("budget_tokens") or thinking.get("type"),
            stop=body.get("stop_sequences") or [],
            schema=(output.get("format") or body.get("output_format") or {}).get("schema"),
        )
        return ParsedRequest(body.get("model", ""), request, stored=stored)

    def _read_reply(self, body: Any) -> ParsedReply:
        message = msgspec.convert(body, _Message)
        stop_reason = message.stop_reason or ""
        blocks = [] if stop_reason == "schema_enforcement_failed" else message.content
        text, reasoning = split_reasoning(*_text_and_reasoning(blocks, stop_reason))
        calls = [ToolCall(b.name, b.input, b.id) for b in blocks if b.type == "tool_use"]
        if calls and stop_reason == "end_turn":  # as some local servers say
            stop_reason = "tool_use"
        goes_on = stop_reason in ("tool_use", "pause_turn")
        used = message.usage or _Usage()
        read, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
        prompt = None if used.input_tokens is None else used.input_tokens + read + written
        return ParsedReply(
            Reply(text, reasoning, calls, stop_reason, body["content"] if goes_on else None),
            Usage(prompt, used.output_tokens, read, written),
            id=message.id or "",
            model=message.model or "",
            whole=bool(stop_reason),
            searches=(used.server_tool_use or _ServerToolUse()).web_search_requests or 0,
        )

    def _assemble(self, events: list[Json]) -> Json:
        message: Json = {}
        usage: Json = {}
        blocks: dict[int, Json] = {}
        pieces: dict[tuple[int, str], list[Any]] = defaultdict(list)
        for event in events:
            match event:
                case {"error": error}:
                    message["error"] = error
                case {"type": "message_start", "message": started}:
                    message |= started
                    # The count of output tokens is only that of the first few.
                    usage = (started.get("usage") or {}) | {"output_tokens": None}
                case {"type": "content_block_start", "index": index, "content_block": block}:
                    blocks[index] = block
                case {"type": "content_block_delta", "index": index, "delta": delta}:
                    for key in delta.keys() - {"type"}:
                        pieces[index, key].append(delta[key])
                case {"type": "message_delta", "delta": delta}:
                    message |= delta
                    usage |= {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
        for (index, key), values in pieces.items():
            _add_deltas(blocks[index], key, values)
        return message | {"content": list(blocks.values()), "usage": usage}


def _add_deltas(block: Json, key: str, values: list[Any]) -> None:
    if key == "partial_json":
        block["input"] = arguments_of("".join(values) or block.get("input"))
    elif key == "citation":
        block["citations"] = (block.get("citations") or []) + values
    elif all(isinstance(value, str) for value in values):
        block[key] = (block.get(key) or "") + "".join(values)


def _text_and_reasoning(blocks: list[_Block], stop_reason: str) -> tuple[str, str]:
    """Words before a tool that the provider ran, such as "I'll search", are not the answer."""
    text = reasoning = latest = ""
    for block in blocks:
        reasoning += block.thinking
        if block.type == "text":
            text += block.text
        elif text and block.type in ("server_tool_use", "mcp_tool_use"):
            text, reasoning, latest = "", reasoning + text, text
    return text or ("" if stop_reason == "pause_turn" else latest), reasoning


def _tool(tool: Json) -> ToolSpec:
    name = tool.get("name") or tool["type"]
    return ToolSpec(name, tool.get("description") or "", tool.get("input_schema"))


def _messages(turn: Json, stored: list[str]) -> list[Message]:
    """One turn can hold several tools' results, and then the user's words."""
    parts = parts_of(turn["content"])
    messages = [
        Message(
            "tool",
            text_of(part.get("content")),
            tool_call_id=part["tool_use_id"],
            is_error=bool(part.get("is_error")),
            attachments=_files(part.get("content"), stored),
        )
        for part in parts
        if part["type"] == "tool_result"
    ]
    calls = [ToolCall(p["name"], p["input"], p["id"]) for p in parts if p["type"] == "tool_use"]
    if len(messages) < len(parts) or not parts:
        files = _files(parts, stored)
        messages.append(Message(turn["role"], text_of(parts), calls, attachments=files))
    return messages


def _files(content: Any, stored: list[str]) -> list[Attachment]:
    files = []
    for part in parts_of(content):
        match part:
            case {"source": {"type": "base64", "media_type": media_type, "data": data}}:
                files.append(inline_file(media_type, data))
            case {"type": kind, "source": {"type": "url", "url": url}} if kind in _MEDIA_TYPES:
                files.append(linked_file(_MEDIA_TYPES[kind], url))
            case {"source": {"file_id": _}} | {"file_id": _}:
                stored.append("file_id")
    return files
