"""OpenAI's Responses API."""

import re
from typing import Any

import msgspec

from evalgate.base.values import as_text
from evalgate.models.protocols.base import Json, ParsedReply, ParsedRequest, WireProtocol
from evalgate.models.protocols.content import (
    arguments_of,
    inline_file,
    linked_file,
    parts_of,
    split_reasoning,
    text_of,
)
from evalgate.models.protocols.openai_usage import OpenAIUsage, usage_of
from evalgate.trials.calls import Attachment, Message, Reply, Request, ToolCall, ToolSpec

# Every other type of tool is run by the provider.
_CLIENT_TOOLS = ("function", "custom", "namespace", "computer", "local_shell", "apply_patch")


class _Part(msgspec.Struct):
    type: str = ""
    text: str = ""
    refusal: str = ""


class _Item(msgspec.Struct):
    type: str
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    operation: Any = None


class _Response(msgspec.Struct):
    output: list[_Item]
    status: str | None = "completed"  # some compatible servers leave it out
    incomplete_details: dict[str, Any] | None = None
    usage: OpenAIUsage | None = None
    id: str | None = None
    model: str | None = None


class OpenAIResponses(WireProtocol):
    """What a reply echoes of its request, which can hold a tool's credentials, is not read."""

    name = "openai-responses"
    provider = "openai"
    _route = re.compile(r"(?:/openai/deployments/(?P<model>[^/]+))?/responses(?P<stream>)$")

    def _read_request(self, body: Json) -> ParsedRequest:
        continues = bool(body.get("previous_response_id") or body.get("conversation"))
        if not (body.get("prompt") or "model" in body):
            raise ValueError("it names neither a model nor a stored prompt")
        tools = body.get("tools") or []
        stored = ["prompt"] if body.get("prompt") else []
        stored += [tool["type"] for tool in tools if not tool["type"].startswith(_CLIENT_TOOLS)]
        items = body.get("input") or []
        messages: list[Message] = []
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            continues = continues or item.get("type") == "item_reference" or item.keys() == {"id"}
            _add_item(item, messages, stored)
        system = [body["instructions"]] if body.get("instructions") else []
        while messages and messages[0].role == "system":
            system.append(messages.pop(0).content)
        request = Request(
            messages,
            system="\n\n".join(system),
            tools=[_tool(inner) for tool in tools for inner in tool.get("tools") or [tool]],
            max_tokens=body.get("max_output_tokens"),
            effort=(body.get("reasoning") or {}).get("effort"),
            schema=((body.get("text") or {}).get("format") or {}).get("schema"),
        )
        return ParsedRequest(body.get("model") or "", request, stored=stored, continues=continues)

    def _read_reply(self, body: Any) -> ParsedReply:
        response = msgspec.convert(body, _Response)
        items = response.output
        said = [item for item in items if item.type == "message"]
        answers = [item for item in said if item.phase != "commentary"] or said
        parts = [part for item in answers for part in item.content or ()]
        thoughts = [item for item in items if item.type == "reasoning"]
        text, reasoning = split_reasoning(
            "".join(part.text or part.refusal for part in parts),
            "\n\n".join(p.text for item in thoughts for p in item.content or item.summary or ()),
        )
        calls = [_tool_call(item) for item in items if _asks_for_a_tool(item.type, item.call_id)]
        stop_reason = "tool_use" if calls else "end_turn"
        if response.status == "incomplete":
            filtered = (response.incomplete_details or {}).get("reason") == "content_filter"
            stop_reason = "refusal" if filtered else "max_tokens"
        elif any(part.refusal for part in parts):
            stop_reason = "refusal"
        return ParsedReply(
            Reply(text, reasoning, calls, stop_reason, body["output"] if calls else None),
            usage_of(response.usage),
            id=response.id or "",
            model=response.model or "",
            whole=response.status in (None, "completed", "incomplete"),
            searches=sum(item.type == "web_search_call" for item in items),
        )

    def _assemble(self, events: list[Json]) -> Json:
        response: Json = {"status": "in_progress"}
        items: dict[int, Json] = {}
        for event in events:
            match event:
                case {"type": "error"} | {"error": dict()}:
                    response["error"] = event.get("error") or event
                case {"type": str(kind), "response": dict(latest)}:
                    ended = kind in ("response.completed", "response.incomplete")
                    response |= {"status": kind.removeprefix("response.")} if ended else {}
                    response |= {key: value for key, value in latest.items() if value}
                case {"output_index": index, "item": item}:
                    items[index] = item
                case {"type": "response.output_text.delta", "output_index": index, "delta": text}:
                    item = items.setdefault(index, {"type": "message"})
                    item["content"] = [*(item.get("content") or ()), {"text": text}]
                case {"type": "response.function_call_arguments.delta", "output_index": index}:
                    item = items[index]
                    item["arguments"] = (item.get("arguments") or "") + event["delta"]
        return {"output": list(items.values())} | response


def _asks_for_a_tool(kind: str, call_id: str | None) -> bool:
    """A call that the provider runs itself has no `call_id`, as no result is sent for it."""
    return kind == "function_call" or (kind.endswith("_call") and bool(call_id))


def _tool_call(item: _Item) -> ToolCall:
    if item.type == "function_call":
        arguments = arguments_of(item.arguments)
    else:
        arguments = item.input or item.action or item.operation
    return ToolCall(item.name or item.type.removesuffix("_call"), arguments, item.call_id or "")


def _tool(tool: Json) -> ToolSpec:
    schema = (tool.get("parameters") or {}) if tool["type"].startswith(_CLIENT_TOOLS) else None
    return ToolSpec(tool.get("name") or tool["type"], tool.get("description") or "", schema)


def _add_item(item: Json, messages: list[Message], stored: list[str]) -> None:
    kind = item.get("type") or ""
    if "role" in item and kind in ("", "message"):
        role, content = item["role"].replace("developer", "system"), item["content"]
        messages.append(Message(role, text_of(content), attachments=_files(content, stored)))
    elif _asks_for_a_tool(kind, item.get("call_id")):
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        messages[-1].tool_calls.append(_tool_call(msgspec.convert(item, _Item)))
    elif kind.endswith("_call_output"):
        output = item.get("output")
        parts = parts_of([output] if isinstance(output, dict) else output)
        files, call_id = _files(parts, stored), item.get("call_id") or item["id"]
        text = text_of(parts) or ("" if files or not output else as_text(output))
        messages.append(Message("tool", text, tool_call_id=call_id, attachments=files))


def _files(content: Any, stored: list[str]) -> list[Attachment]:
    files = []
    for part in parts_of(content):
        match part:
            case {"image_url": str(url)}:
                files.append(linked_file("image/*", url))
            case {"file_url": str(url)}:
                files.append(linked_file("application/pdf", url))
            case {"file_data": str(data)}:
                files.append(inline_file("application/pdf", data))
            case {"file_id": str()}:
                stored.append("file_id")
    return files
