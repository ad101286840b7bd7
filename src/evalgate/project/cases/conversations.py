"""A logged chat as a case's history and turns. Its answers never become part of what is asked."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from evalgate.base.errors import UsageError
from evalgate.base.values import shorten
from evalgate.trials.attached import structured
from evalgate.trials.calls import Message
from evalgate.trials.chats import (
    Exchange,
    as_mapping,
    as_written,
    exchanges,
    is_chat,
    parts_of,
    read_chat,
    transcript,
)
from evalgate.trials.content_parts import is_other_media

Answers = Literal["recorded", "expected"]


def as_chat(value: Any) -> Any:
    """Return the messages of a chat that is written as JSON or a transcript, or else the value."""
    return (isinstance(value, str) and transcript(value)) or structured(value)


def read_turns(turns: Any, fields: dict[str, Any], place: str) -> dict[str, Any]:
    """Read turns, or a chat in their place. The case's `expected` is the last turn's."""
    turns = as_chat(turns)
    if is_chat(turns):
        found = read_conversation(turns, "recorded", place)
        found["history"] = [*(fields.get("history") or ()), *found.get("history", ())]
    else:
        listed = turns if isinstance(turns, list | tuple) else [turns]
        found = {"turns": [{"input": one} if isinstance(one, str) else one for one in listed]}
    turns = found.get("turns")
    if turns and (expected := fields.pop("expected", None)) is not None:
        for_each = isinstance(expected, list) and len(expected) == len(turns)
        for index, one in enumerate(expected) if for_each else [(-1, expected)]:
            if not isinstance(turns[index], dict) or "expected" in turns[index]:
                raise UsageError('"expected" is given for the case and a turn. Keep one.', place)
            turns[index] = turns[index] | {"expected": one or None}
    return found


def read_conversation(chat: Any, answers: Answers, place: str) -> dict[str, Any]:
    """A chat that waits for an answer is one question, and the replies in it are its history."""
    if any(is_other_media(part) for message in chat for part in parts_of(message)):
        problem = "the chat holds sound, video or a provider's file id."
        raise UsageError(f"{problem} Only text, pictures and PDFs can be sent.", place)
    messages = read_chat(chat, as_written)
    if messages and messages[-1].role == "user":
        *history, last = written(messages)
        return {"history": history, "input": last["content"]}
    if found := conversation_fields(messages, answers):
        return found
    raise UsageError("the chat has no message from a user. Add one.", place)


def read_history(history: Any, place: str) -> list[Any]:
    """Return a case's earlier messages as mappings, or refuse what is no chat."""
    if not is_chat(history):
        problem = f'"history" lists messages with a role and content, but is "{shorten(history)}".'
        raise UsageError(f"{problem} If it is a template variable, rename it.", place)
    is_plain = all(isinstance(message, Mapping) for message in history)
    return list(history) if is_plain else written(read_chat(history, as_written))


def conversation_fields(messages: Iterable[Message], answers: Answers) -> dict[str, Any]:
    """Return `turns`, or a single turn's fields; and as `history`, what precedes the user.

    `answers` says what the assistant's replies become. With no user's message, return nothing.
    """
    opening, found = exchanges(messages)
    if not found:
        return {}
    turns = [turn_of(exchange, answers) for exchange in found]
    history = {"history": written(opening)} if opening else {}
    return history | (turns[0] if len(turns) == 1 else {"turns": turns})


def written(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Write messages as a case file holds them, each file under the name that it came with."""
    return [as_mapping(message, lambda file: file.path or file.url) for message in messages]


def turn_of(exchange: Exchange, answers: Answers) -> dict[str, Any]:
    """Return the fields of one turn: its input, and its answer as `answers` says."""
    asked = written(exchange.asked)
    turn: dict[str, Any] = {"input": asked[0]["content"] if len(asked) == 1 else asked}
    calls = [
        {"name": call.name, "arguments": call.arguments, "result": call.result}
        for call in exchange.tool_calls
    ]
    if answers == "expected":
        return turn | ({"expected": exchange.answer} if exchange.answer else {})
    recorded = {"output": exchange.answer} | ({"tool_calls": calls} if calls else {})
    return turn | ({"recorded": recorded} if exchange.replies else {})
