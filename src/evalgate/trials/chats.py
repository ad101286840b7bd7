"""Chats as people keep them in case files and logs, read as messages."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from evalgate.base.values import as_text, as_value, shorten
from evalgate.trials.calls import Attachment, Message, ToolCall
from evalgate.trials.content_parts import file_of, is_other_media, text_of
from evalgate.trials.flaws import is_flawed

Role = Literal["system", "user", "assistant", "tool"]
# Given the path, URL or data URL in a part, it returns the file, or None to leave it out.
Attach = Callable[[str], Attachment | None]
ROLES: dict[str, Role] = {
    "aimessagechunk": "assistant",
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "gpt", "bot"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CONTENT = ("content", "parts", "value", "text")
# Of OpenAI's Responses API
_ITEMS: tuple[str, ...] = ("function_call", "custom_tool_call", "reasoning")
_ITEMS += ("function_call_output", "custom_tool_call_output")
_CALLS = ("tool_use", "tool_call", "tool-call", "toolUse", "functionCall", *_ITEMS[:2])
_NOT_SAID = ("reasoning", "thought", "_tool_use", "compaction")
_SPEAKER = re.compile(r"(?:\A|[|\n])[ \t]*(user|human|assistant|ai|system): ", re.IGNORECASE)
_SOURCES = re.compile(r"\[retrieval_context: [^][]*\]\s*$")


class Exchange(NamedTuple):
    """What a user said in one go, and all that came back before they spoke again."""

    asked: list[Message]
    replies: list[Message]

    @property
    def answer(self) -> str | None:
        """The assistant's words after its last tool, as one text; None if it had not answered."""
        closing = takewhile(
            lambda m: m.role == "assistant" and not m.tool_calls, self.replies[::-1]
        )
        texts = dict.fromkeys(message.content for message in reversed([*closing]))
        return "\n\n".join(filter(None, texts)) if texts else None

    @property
    def is_flawed(self) -> bool:
        """Whether a log marks one of the assistant's messages as an error, filtered or cut off."""
        return any(one.is_error for one in self.replies if one.role == "assistant")

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls in the replies, each with its result."""
        results = {m.tool_call_id: m.content for m in self.replies if m.role == "tool"}
        return [
            ToolCall(call.name, call.arguments, call.id, results.get(call.id))
            for message in self.replies
            for call in message.tool_calls
        ]


def is_chat(value: Any) -> bool:
    """Tell whether a value is a list in which every item is a message with a known role."""
    return isinstance(value, list | tuple) and bool(value) and all(map(is_message, value))


def is_message(item: Any) -> bool:
    """Tell whether a value is one chat message, in any form that `read_chat` takes."""
    fields = _fields(item)
    if fields.get("type") in _ITEMS:
        return True
    return _role(fields) is not None and any(key in fields for key in (*_CONTENT, "tool_calls"))


def transcript(text: str) -> list[dict[str, str]]:
    """Return the messages of a text that starts with a speaker, such as `user: `; else none.

    Each later speaker follows a line break or, as in DeepEval, a bar.
    """
    start, *pieces = _SPEAKER.split(text)
    said = () if start.strip() else zip(pieces[::2], pieces[1::2], strict=True)
    return [{"role": role, "content": _SOURCES.sub("", words).strip()} for role, words in said]


def stray_message(value: Any) -> str | None:
    """Say which item keeps a list of messages from being a chat, if there is one."""
    if not isinstance(value, list) or not any(
        isinstance(m, Mapping) and is_message(m) for m in value
    ):
        return None
    for number, item in enumerate(value, 1):
        if not is_message(item):
            return (
                f'message {number} of the chat is "{shorten(item)}". Give it a `content`, and the '
                "role system, user, assistant or tool."
            )
    return None


def parts_of(item: Any) -> list[Any]:
    """Return a message's content as a list of parts. A text is one part."""
    fields = _fields(item)
    content: Any = next((fields[key] for key in _CONTENT if fields.get(key) is not None), [])
    return content if isinstance(content, list) else [content]


def read_chat(chat: Iterable[Any], attach: Attach | None = None) -> list[Message]:
    """Read items that pass `is_message`. With no `attach`, pictures and PDFs are left out."""
    messages: list[Message] = []
    for item in chat:
        for message in _messages(item, attach):
            last = messages[-1] if messages else None
            if last and last.role == "assistant" and message.tool_calls and not message.content:
                last.tool_calls = last.tool_calls + message.tool_calls  # calls made at once
            else:
                messages.append(message)
    return messages


def as_written(name: str) -> Attachment:
    """Keep a part's file under its own name, for a chat that is only to be written again."""
    is_pdf = name.startswith("data:application/pdf") or name.lower().endswith(".pdf")
    return Attachment("application/pdf" if is_pdf else "image/*", url=name)


def exchanges(messages: Iterable[Message]) -> tuple[list[Message], list[Exchange]]:
    """Split a chat into what precedes the user's first words, with all system text; and turns."""
    opening: list[Message] = []
    found: list[Exchange] = []
    for message in messages:
        if message.role == "user":
            if not found or found[-1].replies:
                found.append(Exchange([], []))
            found[-1].asked.append(message)
        else:
            (found[-1].replies if found and message.role != "system" else opening).append(message)
    return opening, found


def as_mapping(message: Message, name: Callable[[Attachment], str] | None = None) -> dict[str, Any]:
    """Write a message as OpenAI's chat API does. `name` gives each attached file's URL."""
    content: Any = message.content
    if message.attachments and name:
        content = [file_part(one.media_type, name(one)) for one in message.attachments]
        content += [{"type": "text", "text": message.content}] if message.content else []
    written: dict[str, Any] = {"role": message.role, "content": content}
    if message.tool_calls:
        written["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments or {})},
            }
            for call in message.tool_calls
        ]
    return written | ({"tool_call_id": message.tool_call_id} if message.tool_call_id else {})


def file_part(media_type: str, url: str) -> dict[str, Any]:
    """Write a picture or PDF as a content part of OpenAI's chat API."""
    if media_type == "application/pdf":
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _fields(item: Any) -> Mapping[str, Any]:
    """Take off the wrappers in which LangChain takes or saves a message."""
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[1], str):
        return {"role": item[0], "content": item[1]}
    if not isinstance(item, Mapping):
        return {}
    if item.get("type") == "constructor" and isinstance(item.get("kwargs"), Mapping):
        name = as_text(item["id"][-1]) if isinstance(item.get("id"), list) and item["id"] else ""
        return {"role": name.partition("Message")[0], **item["kwargs"]}
    if isinstance(item.get("data"), Mapping) and "content" in item["data"]:
        return {"type": item.get("type"), **item["data"]}
    return item


def _role(fields: Mapping[str, Any]) -> Role | None:
    # LangChain's `type`. A user's own records have types too, but seldom a `content` beside it.
    named = fields.get("role") or fields.get("from") or ("content" in fields and fields.get("type"))
    return ROLES.get(named.strip().lower()) if isinstance(named, str) else None


def _messages(item: Any, attach: Attach | None) -> list[Message]:
    """One item gives several messages where it holds tools' results, as Anthropic's do."""
    fields = _fields(item)
    is_item = fields.get("type") in _ITEMS
    own = Message(_role(fields) or "assistant", tool_call_id=as_text(fields.get("tool_call_id")))
    own.is_error = own.role == "tool" and fields.get("status") == "error"
    own.is_error |= own.role == "assistant" and is_flawed(fields)
    made = fields.get("tool_calls") or fields.get("function_call"), fields.get("invalid_tool_calls")
    listed = (
        call for some in made for call in (some if isinstance(some, list | tuple) else [some])
    )
    own.tool_calls = [read_call(call) for call in listed if isinstance(call, Mapping)]
    results, texts = [], []
    for part in [fields] if is_item else parts_of(item):
        kind = _kind(part)
        if (text := text_of(part)) is not None:
            texts.append(text)
        elif (file := file_of(part)) is not None:
            own.attachments += filter(None, [attach(file) if attach else None])
        elif kind in _CALLS:
            own.tool_calls += (
                [] if fields.get("tool_calls") else [read_call(part.get(kind) or part)]
            )
        elif kind == "server_tool_call":  # OpenTelemetry's, for a tool that the provider ran
            own.tool_calls.append(read_call({**part, "arguments": part.get(kind)}))
        elif kind.endswith(("_result", "_response", "Response", "Result", "_output")):
            results.append(_result(part.get(kind) or part))
        elif "thinking" not in kind and not kind.endswith(_NOT_SAID):
            texts += [] if is_other_media(part) else [as_text(part)]  # data, such as a tool's
    own.content = "\n".join(texts)
    is_empty = not (own.content or own.tool_calls or own.attachments)
    return results + ([] if is_empty and (results or is_item) else [own])


def _kind(part: Any) -> str:
    if not isinstance(part, Mapping):
        return ""
    untyped = ("function_call", "functionCall", "function_response", "functionResponse", "thought")
    return as_text(
        part.get("type") or next(filter(part.get, (*untyped, "toolUse", "toolResult")), "")
    )


def _first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def read_call(call: Mapping[str, Any]) -> ToolCall:
    """Read a tool call in any SDK's form. Its name is empty if it has none."""
    named = call.get("function") or call.get("custom") or call.get("toolName")
    fields = {**call, **named} if isinstance(named, Mapping) else {"name": named or "", **call}
    arguments = as_value(_first(fields, "arguments", "args", "input"))
    return ToolCall(
        as_text(fields.get("name")), arguments, as_text(_first(call, "call_id", "toolUseId", "id"))
    )


def _result(part: Mapping[str, Any]) -> Message:
    result = _first(part, "content", "response", "result", "output")
    texts = list(map(text_of, result)) if isinstance(result, list) else [None]
    text = as_text(result) if None in texts else "\n".join(filter(None, texts))
    call_id = as_text(_first(part, "tool_use_id", "toolUseId", "call_id", "id"))
    return Message("tool", text, tool_call_id=call_id, is_error=bool(part.get("is_error")))
