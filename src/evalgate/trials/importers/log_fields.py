"""Where a record of an application's own log has its question, answer, history and speaker."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text, as_value, at_path
from evalgate.spec.base import snake_case
from evalgate.trials.calls import Message
from evalgate.trials.chats import (
    ROLES,
    as_written,
    exchanges,
    is_chat,
    is_message,
    read_chat,
    transcript,
)
from evalgate.trials.importers.payloads import asked_in

Columns = Mapping[str, str]  # the values of --column
NONE = "none"  # in place of a key: the log has no such field
NO_ROLE = "a message has no role. Add it."
SPEAKERS = ("user", "assistant", "system")
_SAID = "text|message|msg|content|input|query|question|prompt|response|reply|answer|output"
# The keys that may hold each field, the likeliest first.
_KEYS = {
    "input": (
        *("inputs?", "prompt", "question", "query", f"(user|human|customer|input)_({_SAID})"),
        *("message", "utterance", "instruction", "request", "body", "text"),
    ),
    "output": (
        *("outputs?", "response", "completion", "answer", "reply"),
        f"(assistant|bot|ai|model|llm|agent|final|response|output)_({_SAID})",
        *("assistant", "bot", "ai", "result"),
    ),
    "expected": ("expected", f"(expected|ideal|reference|correct|gold)_({_SAID})", "ground_truth"),
    "history": (
        "((chat|conversation|message)_)?history",
        "(previous|prior|past)_(messages|turns)",
    ),
    "session": tuple(
        f"{name}(_?(id|uuid|key))?"
        for name in ("conv(o|ersation)?", "thread", "chat", "dialog(ue)?", "session")
    ),
    "speaker": ("role", "from", "sender(_type)?", "speaker", "author"),
    "words": ("content", "parts", "text", "message", "msg", "value", "body", "utterance"),
}
FIELDS = ("input", "output", "expected", "history", "session")
# Only in logs: in a case file, records with these words may be data.
_ROLES = {"customer": "user", "visitor": "user", "agent": "assistant", "chatbot": "assistant"}
_CUE = re.compile(r"\n(assistant|ai):\s*$", re.IGNORECASE)  # it ends a prompt for a completion


class UnclearError(Exception):
    """A record that could be read in more than one way. The text gives the cause and the fix."""


def parse_columns(given: Iterable[str]) -> Columns:
    """Read `FIELD=KEY` options. A speaker may be given several roles. Raises `UsageError`."""
    columns: dict[str, str] = {}
    for name, _, key in (option.partition("=") for option in given):
        if not key or name not in (*FIELDS, *SPEAKERS):
            advice = suggest("", (*FIELDS, *SPEAKERS))
            raise UsageError(f"--column should read FIELD=KEY, as in input=question. {advice}")
        columns[name] = f"{columns[name]},{key}" if name in SPEAKERS and name in columns else key
    return columns


def field_of(fields: Mapping[str, Any], name: str, columns: Columns) -> Any:
    """Return what a record holds under the key that `columns` names, or a usual one; or None."""
    if name in columns:
        try:
            return at_path(fields, columns[name])
        except LookupError:
            return None
    for key in _keys_for(name, tuple(fields)):
        if fields[key] not in (None, "", [], {}):
            return fields[key]
    return None


@lru_cache(1024)
def _keys_for(name: str, keys: tuple[str, ...]) -> list[str]:
    patterns = _KEYS[name]
    # "user" is a user's name, unless it stands beside the assistant's words.
    patterns += (
        ("user", "human") if name == "input" and {"assistant", "bot", "ai"} & {*keys} else ()
    )
    return [key for pattern in patterns for key in keys if re.fullmatch(pattern, snake_case(key))]


def session_of(record: Any, columns: Columns) -> str | None:
    """Return the id of the chat that a record belongs to, if it or its metadata gives one."""
    if not isinstance(record, dict):
        return None
    found = field_of(record, "session", columns)
    if not isinstance(found, str | int | float):
        return session_of(record.get("metadata"), columns)
    return None if str(found).strip().lower() in ("", "null", "none", "undefined") else str(found)


def lone_text(value: Any, side: str) -> Any:
    """A request's or a reply's body holds its text beside the model's name and settings."""
    if not isinstance(value, dict):
        return value
    texts = (field_of(value, side, {}), value.get("text"), value.get("content"))
    return next((text for text in texts if isinstance(text, str)), value)


def as_message(fields: Mapping[str, Any], columns: Columns) -> Any:
    """Return a speaker's words as a message, or None. An unknown speaker is an `UnclearError`."""
    if is_message(fields):
        return fields
    speaker, words = field_of(fields, "speaker", {}), field_of(fields, "words", {})
    if isinstance(words, dict) and is_message(words):
        return words
    if isinstance(speaker, dict):
        speaker = speaker.get("role")
    if not isinstance(speaker, str) or words is None:
        return None
    name = speaker.strip().lower()
    named = (role for role in SPEAKERS if name in columns.get(role, "").lower().split(","))
    if role := next(named, None) or ROLES.get(name) or _ROLES.get(name):
        return {**fields, "role": role, "content": words}
    raise UnclearError(
        f'the role "{speaker}" is not known. Pass --column assistant={speaker} or --column '
        f"user={speaker}; or --column system={speaker} to leave out its messages."
    )


def messages_among(items: list[Any], columns: Columns) -> list[Any]:
    """Return the messages in a list. An item may also be a question with its answer.

    Raises `UnclearError` where someone's words would be lost.
    """
    found, causes = [], []
    for item in items:
        if is_message(item):
            found.append(item)
        elif isinstance(item, dict):
            asked, answer = (lone_text(field_of(item, side, {}), side) for side in FIELDS[:2])
            try:
                if asked is not None and answer is not None:
                    found += [("user", as_text(asked)), ("assistant", as_text(answer))]
                elif message := as_message(item, columns):
                    found.append(message)
                elif lacks_role(item):
                    causes.append(NO_ROLE)
            except UnclearError as error:
                if item.keys() & {"role", "sender", "speaker"}:
                    raise
                causes.append(str(error))
    if found and causes:  # with no message among them, they are data, such as reviews
        raise UnclearError(causes[0])
    return found


def lacks_role(fields: Mapping[str, Any]) -> bool:
    """Tell whether a record that is no message has a message's content, and nothing else said."""
    others = (fields.get("type"), field_of(fields, "input", {}))
    return bool(fields.get("content")) and not any(others)


def chat_in(value: Any, columns: Columns) -> list[Message]:
    """Return the chat that a value is or holds, as `asked_in` does, under a log's own roles."""
    return asked_in(value, files=True, among=lambda items: messages_among(items, columns))


def chat_in_prompt(prompt: Any) -> list[Message]:
    """Return the chat that a prompt spells out, if it ends with a question."""
    if not isinstance(prompt, str) or "\n" not in prompt:
        return []
    text, has_cue = _CUE.subn("", prompt)
    chat = read_chat(transcript(f"system: \n{text}" if has_cue else text))
    return chat if len(chat) > 1 and chat[-1].role == "user" else []


def split_history(fields: Mapping[str, Any], columns: Columns) -> tuple[Any, list[Message]]:
    """Return a record's other fields, and the earlier turns that it lists beside a question.

    They are under a history's usual key, or else are an answered chat under any key.
    """
    keys = [columns["history"]] if "history" in columns else _keys_for("history", tuple(fields))
    keys = keys or [key for key, value in fields.items() if _is_answered_chat(value)][:1]
    rest = {key: value for key, value in fields.items() if key not in keys}
    return rest, history_in(fields, {"history": keys[0], **columns}) if keys else []


def _is_answered_chat(value: Any) -> bool:
    return is_chat(value) and any(one.replies for one in exchanges(read_chat(value))[1][-1:])


def history_in(fields: Mapping[str, Any], columns: Columns) -> list[Message]:
    """Return the earlier turns under a history's usual key. Raises `UnclearError`."""
    given = as_value(field_of(fields, "history", columns))
    if not given:
        return []
    if found := transcript(given) if isinstance(given, str) else listed_turns(given, columns):
        return read_chat(found, as_written)
    raise UnclearError(
        "the history is not a list of messages, or of questions paired with answers. Name the key "
        f"that holds one with --column history=KEY, or pass --column history={NONE}."
    )


def listed_turns(value: Any, columns: Columns) -> list[Any]:
    """Return the messages in a list of them, or in a list of [question, answer] pairs."""
    if not isinstance(value, list):
        return []
    if not is_chat(value) and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        said = (one for pair in value for one in zip(SPEAKERS, pair, strict=False))
        return [{"role": role, "content": words} for role, words in said if words]
    return messages_among(value, columns)


def before(history: list[Message], question: Any, answer: Any) -> list[Message]:
    """An application may add a turn to its history before it logs both. Take that turn off."""
    last = next(reversed(exchanges(history)[1]), None)
    if (
        last
        and last.asked[-1].content == question
        and (not answer or last.answer in (None, answer))
    ):
        return history[: max(n for n, one in enumerate(history) if one.role == "user")]
    return history
