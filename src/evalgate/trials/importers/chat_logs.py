"""An application's own log of chats, as trials. Nothing in it was checked."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text, as_value, at_path, digest, pluralize
from evalgate.spec.base import snake_case
from evalgate.trials.calls import Message
from evalgate.trials.chats import exchanges, is_message
from evalgate.trials.importers.payloads import asked_in, question_in, replied_in
from evalgate.trials.lines import Lines
from evalgate.trials.record import (
    FORMAT,
    Attempt,
    CaseRecord,
    Run,
    StepRecord,
    SystemRecord,
    Trial,
)

_SAID = "text|message|msg|content|input|query|question|prompt|response|reply|answer|output"
# The keys that may hold each side, the likeliest first.
_KEYS = {
    "input": (
        *("input", "prompt", "question", "query", f"(user|human|customer|input)_({_SAID})"),
        *("message", "utterance", "instruction", "request", "body", "text"),
    ),
    "output": (
        *("output", "response", "completion", "answer", "reply"),
        f"(assistant|bot|ai|model|llm|agent|final|response|output)_({_SAID})",
        *("assistant", "bot", "ai", "result"),
    ),
}
_SESSIONS = ("conversation_id", "session_id", "thread_id", "chat_id")
_TIMES = ("timestamp", "created_at", "createdAt", "created", "sent_at", "time", "ts")
_SYSTEM = SystemRecord("log", opaque=True)


def logged_trials(
    records: Iterable[Any], lines: Lines, columns: Mapping[str, str]
) -> Iterator[Trial]:
    """Yield a trial for each chat. Records that share a session's id are one chat.

    `columns` may give the path of each record's "input" and "output".
    """
    sessions: dict[str, list[tuple[float | None, list[Message]]]] = {}
    found = others = 0
    lacks_output = "output" in columns
    keys: set[str] = set()
    for record in records:
        fields = record if isinstance(record, dict) else {}
        session, question = session_of(record), _side(fields, "input", columns)
        if is_message(fields) and "input" not in columns:
            messages, session = asked_in(record, files=True), session or ""
        elif messages := asked_in(question if "input" in columns else record, files=True):
            messages, session = messages + _answer(fields, messages, columns), None  # it is whole
        elif question:
            messages = [Message("user", as_text(_lone_text(question, "input")))]
            messages += _answer(fields, messages, columns)
        found += bool(messages)
        others += not messages
        lacks_output = lacks_output and _side(fields, "output", columns) is None
        keys |= fields.keys() if lacks_output or not found else set()
        if session is not None:
            sessions.setdefault(session, []).append((_time_of(fields), messages))
        elif messages:
            yield _trial(messages, lines.name)
    if not found:
        problem = "no record holds a chat, or a question under a key that is known."
        raise UsageError(f"{problem} Pass --column input=KEY. {suggest('', keys)}", lines.name)
    if lacks_output:
        name = columns["output"]
        raise UsageError(f'no record has "{name}". {suggest(name, keys)}', lines.name)
    chats = map(_in_order, sessions.values())
    yield from (_trial(messages, lines.name) for messages in chats if messages)
    if others:
        lines.note(f"{lines.name}: left out {pluralize(others, 'record')} with no question.")


def session_of(record: Any) -> str | None:
    """Return the id of the conversation that a record belongs to, if it gives one."""
    fields = record.items() if isinstance(record, dict) else ()
    return next(
        (as_text(v) for k, v in fields if v is not None and snake_case(k) in _SESSIONS), None
    )


def _time_of(fields: Mapping[str, Any]) -> float | None:
    """Return when a record was logged. A small number under "time" is how long it took."""
    for key in _TIMES:
        if isinstance(value := fields.get(key), int | float) and (key != "time" or value > 1e8):
            return value
        if isinstance(value, str):
            with suppress(ValueError, OverflowError):
                return datetime.fromisoformat(value).timestamp()
    return None


def _in_order(records: list[tuple[float | None, list[Message]]]) -> list[Message]:
    """Join a session's records, by time if all have one: an export may list the newest first."""
    times = [time for time, messages in records if messages and time is not None]
    records = [record for record in records if record[1]]
    if len(times) == len(records) > 1:
        records = records[::-1] if times[0] > times[-1] else records  # for those of the same time
        records.sort(key=lambda record: record[0] or 0)
    return [message for _, messages in records for message in messages]


def _side(fields: Mapping[str, Any], side: str, columns: Mapping[str, str]) -> Any:
    """Return a record's question or answer, or None."""
    if side in columns:
        try:
            return at_path(fields, columns[side])
        except LookupError:
            return None
    return next(filter(None, map(fields.get, _keys_for(side, tuple(fields)))), None)


@lru_cache(256)
def _keys_for(side: str, keys: tuple[str, ...]) -> list[str]:
    patterns = _KEYS[side]
    # "user" is a user's name, unless it stands beside the assistant's words.
    patterns += (
        ("user", "human") if side == "input" and {"assistant", "bot", "ai"} & {*keys} else ()
    )
    return [key for pattern in patterns for key in keys if re.fullmatch(pattern, snake_case(key))]


def _lone_text(value: Any, side: str) -> Any:
    """A request's or a reply's body holds its text beside the model's name and settings."""
    if not isinstance(value, dict):
        return value
    texts = (_side(value, side, {}), value.get("text"), value.get("content"))
    return next((text for text in texts if isinstance(text, str)), value)


def _answer(
    fields: Mapping[str, Any], asked: list[Message], columns: Mapping[str, str]
) -> list[Message]:
    if asked[-1].role == "assistant":
        return []
    answer = _side(fields, "output", columns)
    replies = replied_in(fields if answer is None else as_value(answer))
    is_error = isinstance(body := as_value(answer), dict) and body.get("error")
    if replies or answer is None or is_error:
        return replies
    return [Message("assistant", as_text(_lone_text(answer, "output")))]


def _trial(messages: list[Message], name: str) -> Trial:
    asked, history = question_in(messages)
    last = next(reversed(exchanges(messages)[1]), None)
    attempt = Attempt(last.answer, tool_calls=last.tool_calls) if last else Attempt()
    fingerprint = digest([asked, history])
    return Trial(
        FORMAT,
        Run("log", 1, "imported"),
        name,
        "default",
        CaseRecord(fingerprint[:12], fingerprint, asked, ad_hoc=True, history=history),
        0,
        "passed",
        _SYSTEM,
        attempt.output,
        steps=[StepRecord("agent", "passed", [attempt])],
    )
