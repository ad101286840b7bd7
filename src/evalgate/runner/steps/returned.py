"""Reads what an agent returns in an SDK's own form: a reply, its streamed events, or messages."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from evalgate.base.errors import suggest
from evalgate.base.values import as_text, shorten, to_json
from evalgate.models.protocols import (
    ANTHROPIC,
    GEMINI,
    OPENAI_CHAT,
    OPENAI_RESPONSES,
    ParsedReply,
    ParsedRequest,
    WireProtocol,
)
from evalgate.runner.state import StepFault
from evalgate.trials import Message, Request, ToolCall
from evalgate.trials.chats import is_message, parts_of, read_call, read_chat

T = TypeVar("T")
_SDK_CALL_KEYS = {"function", "args", "input", "call_id"}


def protocol_of(value: Any) -> WireProtocol | None:
    """Return the protocol whose reply, or streamed event, this is."""
    match value:
        case {"choices": [{"message": dict()} | {"delta": dict()}, *_]}:
            return OPENAI_CHAT
        case {"type": "message", "stop_reason": _, "content": list()}:
            return ANTHROPIC
        case {"type": "message_start", "message": dict()}:
            return ANTHROPIC
        case {"object": "response", "output": list()} | {"type": "response.created"}:
            return OPENAI_RESPONSES
        case {"candidates": [{"content": {"parts": list()}}, *_]}:
            return GEMINI
    return None


def read_reply(value: Any) -> ParsedReply | None:
    """Read a provider's reply, or the list of its events. None if the value is neither.

    Raises StepFault if the reply broke off, as a part must not be checked for the whole.
    """
    events = value if isinstance(value, list) else [value]
    if not (protocol := next(filter(None, map(protocol_of, events[:3])), None)):
        return None
    if isinstance(value, list):
        reply = protocol.read_reply(b"".join(b"data: %b\n\n" % to_json(event) for event in events))
    else:
        reply = protocol.read_json(value)
    if not reply.whole:
        cause = f": {shorten(reply.error, 300)}" if reply.error else "."
        raise StepFault("crash", f"the model's reply broke off before its end{cause}")
    return reply


def llama_index_answer(value: Any) -> Any:
    """Return the answer in a result of LlamaIndex's agents, models or engines, or else None."""
    match value:
        case {"current_agent_name": _, "structured_response": answer} if answer is not None:
            return answer
        case {"current_agent_name": _, "response": message} | {"message": message, "raw": _}:
            return llama_index_answer(message)
        case {"role": "assistant", "blocks": list(blocks), "additional_kwargs": _}:
            return "".join(block["text"] for block in blocks if block["block_type"] == "text")
        case {"response": str(text), "source_nodes": list(), "metadata": _}:
            return text
    return None


def conversation_in(value: Any) -> list[Any] | None:
    """Return the messages that a bare return value is, if the assistant has the last word."""
    if isinstance(value, Mapping) and value.keys() == {"messages"}:  # LangGraph's state
        value = value["messages"]
    items = value if isinstance(value, list) else [value]
    if not items or not all(isinstance(item, Mapping) and _is_item(item) for item in items):
        return None
    if all(item.get("type") == "AIMessageChunk" for item in items):
        said = "".join(message.content for message in read_chat(items))
        calls = [call for item in items for call in item.get("tool_call_chunks") or ()]
        return [{"type": "ai", "content": said, "tool_calls": [c for c in calls if c.get("name")]}]
    last = read_chat(filter(is_message, items))[-1:]
    return items if last and last[0].role == "assistant" else None


def _is_item(item: Mapping[str, Any]) -> bool:
    return is_message(item) or as_text(item.get("type")).endswith(("_call", "_call_output"))


def read_messages(items: Sequence[Any]) -> list[Message]:
    """Read messages in our own form or any SDK's. Raises ValueError for what is neither."""
    messages = []
    for item in items:
        if _is_our_message(item):
            messages += records([item], Message, text="content")
        elif (
            reply := read_reply(item) if isinstance(item, Mapping) and "role" not in item else None
        ):
            messages.append(Message("assistant", reply.reply.text, reply.reply.tool_calls))
        elif is_message(item):
            _refuse_unread_calls(item)
            messages += read_chat([item])
        elif not (isinstance(item, Mapping) and _is_item(item)):
            raise ValueError(f"{shorten(item)} is no message. Give it a role and content")
        elif item.get("call_id"):  # of the Responses API, such as a shell call or its output
            request = OPENAI_RESPONSES.read_request("", to_json({"model": "", "input": [item]}))
            messages += request.request.messages
    return messages


def _is_our_message(item: Any) -> bool:
    return (
        isinstance(item, Mapping)
        and item.keys() <= set(Message.__struct_fields__)
        and item.get("role") in ("system", "user", "assistant", "tool")
        and (item["role"] == "tool" or not isinstance(item.get("content"), list))
        and not any(map(_is_sdk_call, item.get("tool_calls") or ()))
    )


def _is_sdk_call(call: Any) -> bool:
    return isinstance(call, Mapping) and bool(call.keys() & _SDK_CALL_KEYS or "type" in call)


def _refuse_unread_calls(item: Any) -> None:
    """A check on tools would pass if their calls went unread."""
    known = ("tool_calls", "tool_call_id", "invalid_tool_calls", "tool_call_chunks", "tool_name")
    for key, value in item.items() if isinstance(item, Mapping) else ():
        if value and key.lower().startswith("tool") and key not in known:
            raise ValueError(f'a message has the unknown key "{key}". {suggest(key, known[:2])}')
    for part in parts_of(item):
        kind = as_text(part.get("type")) if isinstance(part, Mapping) else ""
        if "tool" in kind.split("-") and kind not in ("tool-call", "tool-result"):
            raise ValueError(
                f'a part of the type "{kind}" is not read. Return `tool_calls` instead'
            )


def calls_in(messages: list[Message]) -> list[ToolCall]:
    """Return the messages' tool calls, each with the result that a later message gives."""
    return [call for call in ParsedRequest("", Request(messages)).tool_calls if call.name]


def tool_calls(given: Sequence[Any]) -> list[ToolCall]:
    """Read tool calls, each a name, a mapping in our own form, or an SDK's. Raises ValueError."""
    calls = []
    for call in given:
        if _is_sdk_call(call) and (read := read_call(call)).name:
            read.result = None if call.get("result") is None else as_text(call["result"])
            calls.append(read)
        else:
            calls += records(
                [{"name": call} if isinstance(call, str) else call], ToolCall, "result"
            )
    return calls


def records(items: Sequence[Any], kind: type[T], text: str) -> list[T]:
    """Convert mappings to records. A misspelt key is refused, as a check could pass without it."""
    found = []
    for item in items:
        if unknown := item.keys() - set(kind.__struct_fields__):  # type: ignore[attr-defined]
            known = ", ".join(kind.__struct_fields__)  # type: ignore[attr-defined]
            raise ValueError(f"a {kind.__name__} has no {min(unknown)!r}; it has {known}")
        item = {key: as_text(v) if key == text else v for key, v in item.items() if v is not None}
        found.append(msgspec.convert(item, kind))
    return found
