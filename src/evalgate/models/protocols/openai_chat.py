"""OpenAI's chat completions, as OpenAI, Azure and the many compatible servers speak them."""

import re
from typing import Any

import msgspec

from evalgate.models.protocols.base import (
    Json,
    ParsedReply,
    ParsedRequest,
    WireProtocol,
    name_tool_calls,
)
from evalgate.models.protocols.content import (
    arguments_of,
    inline_file,
    linked_file,
    parts_of,
    split_reasoning,
    text_of,
)
from evalgate.models.protocols.openai_usage import OpenAIUsage, usage_of
from evalgate.models.protocols.streams import DONE
from evalgate.trials.calls import Attachment, Message, Reply, Request, ToolCall, ToolSpec

_STOP_REASONS = {"length": "max_tokens", "model_length": "max_tokens", "content_filter": "refusal"}
# The server did, not the model.
_GAVE_UP = ("error", "abort", "aborted", "cancelled", "insufficient_system_resource")
# Reasoning and its signatures, which DeepSeek, Gemini and OpenRouter want back in a tool loop.
_SENT_BACK = ("reasoning", "reasoning_content", "reasoning_details", "extra_content")
_STREAMED_TEXTS = ("content", "refusal", "reasoning", "reasoning_content", "arguments", "input")


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None
    input: str | None = None  # of a custom tool, which takes free text


class _ToolCall(msgspec.Struct):
    function: _Function | None = None
    custom: _Function | None = None
    id: str | None = None


class _Part(msgspec.Struct):
    type: str
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None  # the form before tools


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None
    error: Any = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: OpenAIUsage | None = None
    id: Any = None
    model: str | None = None
    cut: bool = False  # set by `_assemble` alone


class OpenAIChat(WireProtocol):
    """Of several choices the first is read. On Azure the URL can name the model's deployment."""

    name = "openai-chat"
    provider = "openai"
    _route = re.compile(r"(?:/openai/deployments/(?P<model>[^/]+))?/chat/completions(?P<stream>)$")

    def _read_request(self, body: Json) -> ParsedRequest:
        stored: list[str] = [
            name for name in ("web_search_options", "data_sources") if name in body
        ]
        system: list[str] = []
        messages: list[Message] = []
        for turn in body["messages"]:
            if turn["role"] in ("system", "developer") and not messages:
                system.append(text_of(turn["content"]))
            else:
                messages.append(_message(turn, messages, stored))
        tools = body.get("tools") or []
        stored += [t["type"] for t in tools if t.get("type") not in (None, "function", "custom")]
        stop = body.get("stop") or []
        request = Request(
            messages,
            system="\n\n".join(system),
            tools=[
                _tool(t) for t in [*tools, *({"function": f} for f in body.get("functions", ()))]
            ],
            max_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
            effort=body.get("reasoning_effort"),
            stop=[stop] if isinstance(stop, str) else stop,
            schema=((body.get("response_format") or {}).get("json_schema") or {}).get("schema"),
        )
        return ParsedRequest(body.get("model") or "", request, stored=stored)

    def _read_reply(self, body: Any) -> ParsedReply:
        completion = msgspec.convert(body, _Completion)
        choice = completion.choices[0] if completion.choices else _Choice()
        message = choice.message
        content = message.content or message.refusal or ""
        if isinstance(content, list):
            content = "".join(part.text for part in content if part.type == "text")
        text, reasoning = split_reasoning(
            content, message.reasoning or message.reasoning_content or ""
        )
        calls = _tool_calls(message)
        usual = "refusal" if message.refusal else "tool_use" if calls else "end_turn"
        stop_reason = _STOP_REASONS.get(choice.finish_reason or "", usual)
        blocks = _to_send_back(body["choices"][0]["message"]) if calls else None
        said_nothing = choice.finish_reason is None and message == _Message()
        lost_calls = choice.finish_reason in ("tool_calls", "function_call") and not calls
        broke_off = completion.cut or choice.finish_reason in _GAVE_UP
        return ParsedReply(
            Reply(text, reasoning, calls, stop_reason, blocks),
            usage_of(completion.usage),
            id=str(completion.id or ""),
            model=completion.model or "",
            whole=not (broke_off or said_nothing or lost_calls),
            error=choice.error,
        )

    def _assemble(self, events: list[Json]) -> Json:
        body: Json = {}
        choice: Json = {"message": {}}
        calls: list[Json] = []
        for event in events:
            body |= {key: event[key] for key in ("id", "model", "usage", "error") if event.get(key)}
            for streamed in event.get("choices") or ():
                if not streamed.get("index"):
                    choice |= {
                        k: streamed[k] for k in ("finish_reason", "error") if streamed.get(k)
                    }
                    delta = dict(streamed.get("delta") or {})
                    for piece in delta.pop("tool_calls", None) or ():
                        _merge(_call_continued_by(piece, calls), piece)
                    _merge(choice["message"], delta)
        if calls:
            choice["message"]["tool_calls"] = calls
        return body | {
            "choices": [choice],
            "cut": not ("finish_reason" in choice or DONE in events),
        }


def _call_continued_by(piece: Json, calls: list[Json]) -> Json:
    """Some servers give every call the same index, or none. A new id then tells them apart."""
    for call in reversed(calls):
        same_id = not piece.get("id") or piece["id"] == call.get("id")
        if same_id and call.get("index") == piece.get("index"):
            return call
    calls.append({})
    return calls[-1]


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if key in ("function", "custom", "function_call") and value:
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list) or (key in _STREAMED_TEXTS and isinstance(value, str)):
            if key == "content" and isinstance(value, list) != isinstance(whole.get(key, ""), list):
                whole[key], value = parts_of(whole.get(key)), parts_of(value)
            whole[key] = whole[key] + value if key in whole else value
        elif value not in (None, ""):
            whole[key] = value


def _tool_calls(message: _Message) -> list[ToolCall]:
    listed = message.tool_calls or []
    if message.function_call and not listed:
        listed = [_ToolCall(message.function_call)]
    calls = []
    for call in listed:
        if not (asked := call.function or call.custom):
            raise ValueError("a tool call names no tool")
        arguments = asked.input if call.custom else arguments_of(asked.arguments)
        calls.append(ToolCall(asked.name, arguments, call.id or ""))
    return calls


def _to_send_back(message: Json) -> Json | None:
    """Return the fields, of the message and of each tool call, that our own records lack."""

    def kept(fields: Json) -> Json:
        return {key: fields[key] for key in _SENT_BACK if fields.get(key) is not None}

    own, of_calls = kept(message), [kept(call) for call in message.get("tool_calls") or ()]
    return (own | {"tool_calls": of_calls} if any(of_calls) else own) or None


def _tool(tool: Json) -> ToolSpec:
    if not (spec := tool.get("function") or tool.get("custom")):
        return ToolSpec(tool["type"])
    return ToolSpec(spec["name"], spec.get("description") or "", spec.get("parameters") or {})


def _message(turn: Json, earlier: list[Message], stored: list[str]) -> Message:
    role, text = turn["role"], text_of(turn.get("content"))
    if role == "function":  # it answers the one call of the message before
        return Message("tool", text, tool_call_id=f"call_{len(earlier) - 1}_0")
    if role == "tool":
        return Message("tool", text, tool_call_id=turn.get("tool_call_id") or "")
    asked = {key: turn.get(key) for key in ("tool_calls", "function_call")}
    return Message(
        "system" if role == "developer" else role,
        text,
        name_tool_calls(_tool_calls(msgspec.convert(asked, _Message)), len(earlier)),
        attachments=_files(turn.get("content"), stored),
    )


def _files(content: Any, stored: list[str]) -> list[Attachment]:
    files = []
    for part in parts_of(content):
        match part:
            case {"image_url": {"url": url}} | {"image_url": str(url)}:
                files.append(linked_file("image/*", url))
            case {"file": {"file_data": str(data)}}:
                files.append(inline_file("application/pdf", data))
            case {"file": {"file_id": _}}:
                stored.append("file_id")
    return files
