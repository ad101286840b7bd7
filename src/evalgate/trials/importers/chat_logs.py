"""An application's own log of chats, as trials. Nothing in it was checked."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.values import as_text, as_value, digest, pluralize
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

_QUESTIONS = "input prompt question query user_input user_message user_query user_prompt message"
_QUESTIONS += " utterance instruction request body text user"
_ANSWERS = "output response completion answer reply assistant assistant_message bot_response"
_ANSWERS += " assistant_response ai_response model_response llm_response response_text result"
_SESSIONS = ("conversation_id", "session_id", "thread_id", "chat_id")
_SYSTEM = SystemRecord("log", opaque=True)


def logged_trials(records: Iterable[Any], lines: Lines) -> Iterator[Trial]:
    """Yield a trial for each chat. Records that share a session's id are one chat, in order."""
    sessions: dict[str, list[Message]] = {}
    found = others = 0
    for record in records:
        fields = {snake_case(k): v for k, v in record.items()} if isinstance(record, dict) else {}
        session = session_of(record)
        if isinstance(record, dict) and is_message(record):
            messages, session = asked_in(record, files=True), session or ""
        elif messages := asked_in(record, files=True):
            messages, session = messages + _answer(fields, messages), None  # it has its history
        elif question := _first(fields, _QUESTIONS):
            messages = [Message("user", as_text(_lone_text(question, _QUESTIONS)))]
            messages += _answer(fields, messages)
        found += bool(messages)
        others += not messages
        if session is not None:
            sessions.setdefault(session, []).extend(messages)
        elif messages:
            yield _trial(messages, lines.name)
    if not found:
        raise UsageError(
            "no record holds a chat or a question. Give each one `messages`, or `input` and "
            "`output`.",
            lines.name,
        )
    yield from (_trial(messages, lines.name) for messages in sessions.values() if messages)
    if others:
        lines.note(f"{lines.name}: left out {pluralize(others, 'record')} with no question.")


def session_of(record: Any) -> str | None:
    """Return the id of the conversation that a record belongs to, if it gives one."""
    fields = record.items() if isinstance(record, dict) else ()
    return next(
        (as_text(v) for k, v in fields if v is not None and snake_case(k) in _SESSIONS), None
    )


def _first(fields: Mapping[str, Any], names: str) -> Any:
    return next((fields[name] for name in names.split() if fields.get(name)), None)


def _lone_text(value: Any, names: str) -> Any:
    """A request's or a reply's body holds its text beside the model's name and settings."""
    inner = _first(value, names) if isinstance(value, dict) else None
    return inner if isinstance(inner, str) else value


def _answer(fields: Mapping[str, Any], asked: list[Message]) -> list[Message]:
    if asked[-1].role == "assistant":
        return []
    answer = _first(fields, _ANSWERS)
    replies = replied_in(fields if answer is None else as_value(answer))
    if replies or answer is None:
        return replies
    return [Message("assistant", as_text(_lone_text(answer, _ANSWERS + " text content")))]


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
