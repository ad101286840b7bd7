"""Gemini's generateContent, at Google AI and on Vertex."""

import re
from typing import Any

import msgspec

from evalgate.base.values import as_text
from evalgate.models.protocols.base import (
    Json,
    ParsedReply,
    ParsedRequest,
    WireProtocol,
    name_tool_calls,
)
from evalgate.models.protocols.content import inline_file, linked_file, output_tokens
from evalgate.trials.calls import Message, Reply, Request, ToolCall, ToolSpec, Usage

# Any other reason names one of the many filters.
_STOP_REASONS = {
    "STOP": "end_turn",
    "MAX_TOKENS": "max_tokens",
    "CONTINUATION": "max_tokens",
    "MALFORMED_FUNCTION_CALL": "schema_enforcement_failed",
    "UNEXPECTED_TOOL_CALL": "schema_enforcement_failed",
    "TOO_MANY_TOOL_CALLS": "schema_enforcement_failed",
}
_UNFINISHED = ("", "FINISH_REASON_UNSPECIFIED", "OTHER", "MALFORMED_RESPONSE")
_OUR_FAULT = ("MISSING_THOUGHT_SIGNATURE", "PUP_LIMITED_DISABLED")  # and not the model's
_SNAKE = re.compile(r"_([a-z])")


class _FunctionCall(msgspec.Struct):
    name: str
    args: Any = None
    id: str | None = None


class _Part(msgspec.Struct, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: _FunctionCall | None = None


class _Content(msgspec.Struct):
    parts: list[_Part] | None = None


class _Candidate(msgspec.Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    grounding_metadata: dict[str, Any] | None = None


class _Usage(msgspec.Struct, rename="camel"):
    """A count of zero is left out."""

    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0
    total_token_count: int | None = None


class _Response(msgspec.Struct, rename="camel"):
    candidates: list[_Candidate] | None = None
    prompt_feedback: dict[str, Any] | None = None
    usage_metadata: _Usage | None = None
    response_id: str | None = None
    model_version: str | None = None


class Gemini(WireProtocol):
    """The URL names the model. Of several candidates the first is read."""

    name = "gemini"
    provider = "google"
    _route = re.compile(
        r"/(?:models|tunedModels|endpoints)/(?P<model>[^/]+?)(?::|%3A)"
        r"(?:generateContent|(?P<stream>streamGenerateContent))$"
    )

    def _read_request(self, body: Json) -> ParsedRequest:
        body = camel_case(body)
        config = camel_case(body.get("generationConfig"))
        thinking = camel_case(config.get("thinkingConfig"))
        stored = ["cachedContent"] if body.get("cachedContent") else []
        tools: list[ToolSpec] = []
        for group in map(camel_case, _listed(body.get("tools"))):
            tools += [_tool(camel_case(f)) for f in group.pop("functionDeclarations", None) or ()]
            tools += map(ToolSpec, group)
            stored += group
        messages: list[Message] = []
        for turn in _listed(body["contents"]):
            _add_turn(turn, messages, stored)
        request = Request(
            messages,
            system=_text(_listed((body.get("systemInstruction") or {}).get("parts"))),
            tools=tools,
            max_tokens=config.get("maxOutputTokens"),
            effort=(thinking.get("thinkingLevel") or "").lower() or None,
            thinking=thinking.get("thinkingBudget"),
            stop=config.get("stopSequences") or [],
            schema=config.get("responseJsonSchema") or config.get("responseSchema"),
        )
        return ParsedRequest("", request, stored=stored)

    def _read_reply(self, body: Any) -> ParsedReply:
        response = msgspec.convert(body, _Response)
        candidate = response.candidates[0] if response.candidates else _Candidate()
        parts = (candidate.content or _Content()).parts or []
        blocked = (response.prompt_feedback or {}).get("blockReason")
        finish = "SAFETY" if blocked else candidate.finish_reason or ""
        asked = [part.function_call for part in parts if part.function_call]
        calls = [ToolCall(call.name, call.args or {}, call.id or "") for call in asked]
        goes_on = bool(calls) and finish == "STOP"
        reply = Reply(
            "".join(part.text or "" for part in parts if not part.thought),
            "".join(part.text or "" for part in parts if part.thought),
            calls,
            "tool_use" if goes_on else _STOP_REASONS.get(finish, "refusal"),
            body["candidates"][0]["content"]["parts"] if goes_on else None,
        )
        error = {"code": 400, "status": finish, "message": candidate.finish_message or finish}
        return ParsedReply(
            reply,
            _usage(response.usage_metadata or _Usage(), finished=bool(finish)),
            id=response.response_id or "",
            model=response.model_version or "",
            whole=finish not in _UNFINISHED,
            error=error if finish in _OUR_FAULT else None,
            searches=len((candidate.grounding_metadata or {}).get("webSearchQueries") or ()),
        )

    def _assemble(self, events: list[Json]) -> Json:
        response: Json = {}
        first: Json = {}
        parts: list[Json] = []
        for event in events:
            response |= event
            for candidate in event.get("candidates") or ():
                if not candidate.get("index"):
                    first |= candidate
                    parts += (candidate.get("content") or {}).get("parts") or ()
        return response | {"candidates": [first | {"content": {"parts": parts}}]}


def _usage(used: _Usage, *, finished: bool) -> Usage:
    if used.prompt_token_count is None:
        return Usage()
    prompt = used.prompt_token_count + used.tool_use_prompt_token_count
    stated = used.candidates_token_count + used.thoughts_token_count
    # Each chunk of a stream counts only what was written so far.
    written = output_tokens(stated, prompt, used.total_token_count) if finished else None
    return Usage(prompt, written, used.cached_content_token_count)


def camel_case(fields: Json | None) -> Json:
    """Respell the keys. A request may spell them either way, and Google's SDK mixes the two."""
    return {_SNAKE.sub(lambda m: m[1].upper(), key): v for key, v in (fields or {}).items()}


def _listed(value: Any) -> list[Json]:
    return [value] if isinstance(value, dict) else value or []


def _text(parts: list[Json]) -> str:
    return "\n".join(part["text"] for part in parts if part.get("text") and not part.get("thought"))


def _tool(function: Json) -> ToolSpec:
    schema = function.get("parametersJsonSchema") or function.get("parameters") or {}
    return ToolSpec(function["name"], function.get("description") or "", schema)


def _add_turn(turn: Json, messages: list[Message], stored: list[str]) -> None:
    parts = [camel_case(part) for part in _listed(turn.get("parts"))]
    message = Message("assistant" if turn.get("role") == "model" else "user", _text(parts))
    for part in parts:
        if call := part.get("functionCall"):
            asked = ToolCall(call["name"], call.get("args") or {}, call.get("id") or "")
            message.tool_calls.append(asked)
        elif result := part.get("functionResponse"):
            messages.append(_tool_result(result, messages))
        elif inline := camel_case(part.get("inlineData")):
            message.attachments.append(inline_file(inline.get("mimeType", ""), inline["data"]))
        elif linked := camel_case(part.get("fileData")):
            message.attachments.append(linked_file(linked.get("mimeType", ""), linked["fileUri"]))
            stored.append("fileData")
    name_tool_calls(message.tool_calls, len(messages))
    if not parts or not all(part.get("functionResponse") for part in parts):
        messages.append(message)


def _tool_result(result: Json, earlier: list[Message]) -> Message:
    """A result with no id answers the first call of that name which has no result yet."""
    answered, calls = set(), []
    for message in reversed(earlier):
        answered.add(message.tool_call_id)
        if calls := message.tool_calls:
            break
    waiting = [call.id for call in calls if call.name == result["name"] and call.id not in answered]
    call_id = result.get("id") or ""
    if waiting and call_id not in waiting:
        call_id = waiting[0]
    response = result.get("response") or {}
    wrapped = len(response) == 1 and response.keys() <= {"output", "result", "error"}
    text = as_text(next(iter(response.values())) if wrapped else response)
    return Message("tool", text, tool_call_id=call_id, is_error=bool(response.get("error")))
