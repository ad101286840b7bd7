"""An application's own log of chats, as trials. Nothing in it was checked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text, as_value, digest, pluralize
from evalgate.trials.calls import Message
from evalgate.trials.chats import exchanges, is_chat, is_message
from evalgate.trials.flaws import is_flawed
from evalgate.trials.importers.log_fields import (
    FIELDS,
    NO_ROLE,
    NONE,
    Columns,
    UnclearError,
    as_message,
    before,
    chat_in,
    chat_in_prompt,
    field_of,
    history_in,
    lacks_role,
    lone_text,
    session_of,
    split_history,
)
from evalgate.trials.importers.payloads import question_in, replied_in
from evalgate.trials.importers.sessions import FLAWED, Logged, in_order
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

_TIMES = ("timestamp", "created_at", "createdAt", "created", "sent_at", "time", "ts")
_LEVELS = {"level", "levelname", "severity"}  # of a logger's own lines
_SYSTEM = SystemRecord("log", opaque=True)
_NO_QUESTION = "there is no question."
_IF_QUESTIONS = " If every record is a question, pass --column input=KEY."
_MOST_NOTES = 5


def logged_chats(records: Iterable[Any], lines: Lines, columns: Columns) -> Iterator[Logged]:
    """Yield a trial for each record that asks something, and for each chat of one-message records.

    `columns` may give the path of each of `FIELDS`, and the roles that each speaker has.
    What is left out is noted with its cause. If nothing is left, that is a `UsageError`.
    """
    log = _Log(lines, columns)
    for record in records:
        if logged := log.read(record):
            yield logged
    yield from log.spoken_chats()
    log.report()


def is_one_chat(items: list[Any], columns: Columns) -> bool:
    """Tell whether a list is of one chat's messages: no key in them names a chat, or may."""
    if not items or not _said(items[0] if isinstance(items[0], dict) else {}, columns):
        return is_chat(items) and session_of(items[0], columns) is None
    shared = _SharedKeys()
    for item in (item for item in items if isinstance(item, dict) and "session" not in columns):
        shared.add_message(item, _said(item, columns))
    return not shared.advice() and all(session_of(item, columns) is None for item in items)


class _SharedKeys:
    """Finds the keys that may name a chat: their values repeat, and differ between questions."""

    def __init__(self) -> None:
        self._seen: defaultdict[str, set[str | int]] = defaultdict(set)
        self._first: dict[str, str | int] = {}
        self._repeat: set[str] = set()
        self._differ: set[str] = set()

    def add(self, key: str, value: Any, is_question: bool) -> None:
        if type(value) not in (str, int) or value == "":
            return
        if value in self._seen[key]:
            self._repeat.add(key)
        elif key not in self._repeat:
            self._seen[key].add(value)
        if is_question and self._first.setdefault(key, value) != value:
            self._differ.add(key)

    def add_message(self, fields: Mapping[str, Any], said: list[Message] | str) -> None:
        for key, value in fields.items():
            if said and isinstance(said, list) and key not in _TIMES and value != said[0].content:
                self.add(key, value, said[0].role == "user")

    def advice(self) -> str:
        keys = " or ".join(f"--column session={key}" for key in sorted(self._repeat & self._differ))
        return keys and f"Pass {keys}; or --column session={NONE} if no key names a chat."


class _Log:
    def __init__(self, lines: Lines, columns: Columns) -> None:
        self._lines, self._columns = lines, columns
        self._found = 0
        self._left_out: Counter[str] = Counter()  # by cause
        self._unseen = {name for name in FIELDS if columns.get(name, NONE) != NONE}
        self._keys: set[str] = set()
        self._spoken: dict[str | None, list[tuple[float | None, list[Message] | str]]] = {}
        self._of_messages, self._of_questions = _SharedKeys(), _SharedKeys()

    def read(self, record: Any) -> Logged | None:
        """Return a record's trial. One message is held until its chat is whole."""
        fields, columns = record if isinstance(record, dict) else {}, self._columns
        if self._unseen or not self._found:
            self._keys |= fields.keys()
            self._unseen = {n for n in self._unseen if field_of(fields, n, columns) is None}
        session = session_of(fields, columns)
        lacks_id = session is None and "session" not in columns
        time = _time_of(fields)
        if said := _said(fields, columns):
            if isinstance(said, list):
                said[-1].is_error |= is_flawed(fields)
            self._spoken.setdefault(session, []).append((time, said))
            self._of_messages.add_message(fields if lacks_id else {}, said)
            return None
        try:
            messages = _chat(record, fields, columns)
        except UnclearError as error:
            self._left_out[str(error)] += 1
            return None
        self._found += 1
        answer = field_of(fields, "output", columns)
        messages[-1].is_error |= is_flawed(fields) or is_flawed(as_value(answer), is_answer=True)
        trial = _trial(messages, self._lines.name, field_of(fields, "expected", columns), time)
        attempt = trial.steps[0].attempts[0]
        attempt.bare = answer == attempt.output and not attempt.tool_calls  # only text was logged
        for key in fields if lacks_id and not trial.case.history else ():
            if key.endswith(("_id", "Id")):
                self._of_questions.add(key, fields[key], True)
        return Logged(trial, session, time)

    def spoken_chats(self) -> Iterator[Logged]:
        """Yield the chats that were logged one message to a record."""
        name = self._lines.name
        if None in self._spoken and len(self._spoken) > 1:
            cause = "the message lacks the id of a chat, which others have. Add it."
            self._left_out[cause] += len(self._spoken.pop(None))
        elif advice := self._of_messages.advice():
            raise UsageError(f"it is not known which messages are one chat. {advice}", name)
        elif len(self._spoken.get(None, ())) > 2 and "session" not in self._columns:
            self._lines.note(f"{name}: no message has the id of a chat, so all are read as one.")
        for timed in self._spoken.values():
            records = in_order(timed)
            if causes := [said for said in records if isinstance(said, str)]:
                self._left_out[causes[0] + _IF_QUESTIONS] += len(records)
            else:
                self._found += 1
                messages = [one for said in records if isinstance(said, list) for one in said]
                yield Logged(_trial(messages, name, None, max(time or 0 for time, _ in timed)))

    def report(self) -> None:
        """Refuse a log that gave nothing or lacks a key that was named. Note what was left out."""
        name, causes = self._lines.name, self._left_out.most_common(_MOST_NOTES)
        if not self._found and (unclear := [one for one, _ in causes if one != _NO_QUESTION]):
            raise UsageError(unclear[0], name)
        if not self._found:
            problem = "no record holds a chat, or a question under a key that is known."
            raise UsageError(f"{problem} Pass --column input=KEY. {suggest('', self._keys)}", name)
        for key in sorted(self._columns[field] for field in self._unseen):
            raise UsageError(f'no record has "{key}". {suggest(key, self._keys)}', name)
        others = self._left_out.total() - sum(count for _, count in causes)
        for cause, count in causes + [("there are other causes.", others)] * bool(others):
            self._lines.note(f"{name}: left out {pluralize(count, 'record')}: {cause}")
        if advice := self._of_questions.advice():
            self._lines.note(f"{name}: each record is read as a chat of its own. {advice}")


def _said(fields: Mapping[str, Any], columns: Columns) -> list[Message] | str:
    """Return the message that a record is, if it is one; or else why it cannot be read."""
    if "input" in columns:
        return []
    has_answer = field_of(fields, "output", columns) is not None
    if has_answer and not is_message(fields):
        return []
    try:
        said = chat_in(message, columns) if (message := as_message(fields, columns)) else []
    except UnclearError as error:
        return str(error)
    if not message and lacks_role(fields) and session_of(fields, columns):
        return NO_ROLE
    return [] if has_answer and said and said[0].role == "user" else said


def _chat(record: Any, fields: Mapping[str, Any], columns: Columns) -> list[Message]:
    """Return all that a record holds of a chat, in order. Raises `UnclearError`."""
    given, answer = field_of(fields, "input", columns), field_of(fields, "output", columns)
    question = lone_text(given, "input")
    chat = chat_in(given if "input" in columns else record, columns) or chat_in_prompt(question)
    if chat and chat[-1].role == "assistant" and not _follows(chat, question, answer):
        said = chat
    elif chat and chat[-1].role != "assistant":
        said = chat + _replies(fields, answer)
    else:
        is_event = answer is None and given is fields.get("message") and fields.keys() & _LEVELS
        if given is None or (is_event and "input" not in columns):
            raise UnclearError(_NO_QUESTION)
        rest, inner = split_history(given, columns) if isinstance(given, dict) else (given, [])
        said = [Message("user", as_text(lone_text(rest, "input"))), *_replies(fields, answer)]
        return _after(chat or inner or split_history(fields, columns)[1], said)
    is_lone = sum(one.role == "user" for one in said) == 1
    return _after(history_in(fields, columns), said) if is_lone else said


def _follows(chat: list[Message], question: Any, answer: Any) -> bool:
    """Tell whether a record's question and answer come after its chat, and do not repeat it."""
    if not isinstance(question, str) or answer in (None, chat[-1].content):
        return False
    words = re.compile(rf"(?<!\w){re.escape(question)}(?!\w)")  # they may be inside a template
    is_repeated = any(words.search(one.content) for one in chat if one.role == "user")
    return as_value(question) is question and not is_repeated


def _after(history: list[Message], said: list[Message]) -> list[Message]:
    if not history:
        return said
    (turn,) = exchanges(said)[1]
    return before(history, turn.asked[0].content, turn.answer) + said


def _time_of(fields: Mapping[str, Any]) -> float | None:
    """Return when a record was logged. A small number under "time" is how long it took."""
    for key in _TIMES:
        if isinstance(value := fields.get(key), int | float) and (key != "time" or value > 1e8):
            return value
        if isinstance(value, str):
            with suppress(ValueError, OverflowError):
                return datetime.fromisoformat(value).timestamp()
    return None


def _replies(fields: Mapping[str, Any], answer: Any) -> list[Message]:
    replies = replied_in(fields if answer is None else as_value(answer))
    is_error = isinstance(body := as_value(answer), dict) and body.get("error")
    if replies or answer is None or is_error:
        return replies
    return [Message("assistant", as_text(lone_text(answer, "output")))]


def _trial(messages: list[Message], name: str, expected: Any, time: float | None) -> Trial:
    asked, history = question_in(messages)
    last = next(reversed(exchanges(messages)[1]), None)
    attempt = Attempt(last.answer, tool_calls=last.tool_calls) if last else Attempt()
    attempt.fault = FLAWED if last and last.is_flawed else None
    fingerprint = digest([asked, history])
    return Trial(
        FORMAT,
        Run("log", 1, "imported"),
        name,
        "default",
        CaseRecord(fingerprint[:12], fingerprint, asked, expected, ad_hoc=True, history=history),
        0,
        "passed",
        _SYSTEM,
        attempt.output,
        steps=[StepRecord("agent", "passed", [attempt])],
        started=time or 0.0,
    )
