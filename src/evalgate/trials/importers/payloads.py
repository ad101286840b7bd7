"""The messages inside the requests, replies and agents' states that logs and spans hold."""

from collections.abc import Callable, Mapping
from typing import Any

from evalgate.base.values import as_value
from evalgate.trials.calls import Message
from evalgate.trials.chats import as_mapping, as_written, is_chat, is_message, read_chat

_CHATS = ("messages", "contents", "conversations", "conversation", "turns", "chat")
_AROUND_REQUESTS = (*_CHATS, "input", "inputs", "request", "body", "kwargs", "args", "prompt")
_AROUND_REPLIES: tuple[str, ...] = (
    "choices",
    "candidates",
    "generations",
    "message",
    "output",
    "content",
)
_AROUND_REPLIES += ("messages", "response", "body")
_MAX_WRAPPERS = 5
Among = Callable[[list[Any]], list[Any]]


def _messages_among(items: list[Any]) -> list[Any]:
    return [item for item in items if isinstance(item, Mapping) and is_message(item)]


def asked_in(value: Any, *, files: bool = False, among: Among = _messages_among) -> list[Message]:
    """Return the chat that a value is or holds. With `files`, each picture's URL is kept.

    `among` picks the messages from a list that holds something else too.
    """
    chat = _find(value, _AROUND_REQUESTS, _MAX_WRAPPERS, among)
    return read_chat(chat, as_written if files else None)


def replied_in(value: Any) -> list[Message]:
    """Return the assistant's messages, after the user's last, in a reply or a state."""
    messages = read_chat(_find(value, _AROUND_REPLIES, _MAX_WRAPPERS, _messages_among))
    start = max((n for n, one in enumerate(messages) if one.role == "user"), default=-1)
    return [one for one in messages[start + 1 :] if one.role == "assistant"]


def question_in(messages: list[Message]) -> tuple[Any, list[Message]]:
    """Return the user's last words, or None; and the talk before them, less system prompts."""
    spoken = (
        n for n, m in enumerate(messages) if m.role == "user" and (m.content or m.attachments)
    )
    if (last := max(spoken, default=None)) is None:
        return None, []
    asked = as_mapping(messages[last], lambda file: file.url)["content"]
    return asked, [message for message in messages[:last] if message.role != "system"]


def _find(value: Any, keys: tuple[str, ...], depth: int, among: Among) -> list[Any]:
    if is_chat(value):
        return list(value)
    if isinstance(value, Mapping) and is_message(value):
        return [value]
    if isinstance(value, list) and (messages := among(value)):
        return messages
    inside = value[:1] if isinstance(value, list) else []
    if isinstance(value, Mapping):
        inside = [as_value(value[key]) for key in keys if key in value]
    return next(filter(None, (_find(one, keys, depth - 1, among) for one in inside if depth)), [])
