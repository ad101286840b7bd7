"""Picks the answer to expect where a log has several to one question."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from evalgate.base.values import as_text, digest
from evalgate.trials import ToolCall


class Answer(NamedTuple):
    """What was said in one turn, if anything, and its tool calls if they are known."""

    output: Any = None
    calls: Sequence[ToolCall] | None = None
    is_flawed: bool = False  # marked as an error, filtered or cut short


class _Said(Struct, gc=False):
    """One answer to one question, after one series of earlier answers."""

    output: Any
    earlier: "_Said | None"
    rival: "_Said | None"  # the question's previous one: a list for each would take more memory
    last: int = 0  # the records that end with it
    continued: int = 0  # the chats that go on after it
    flawed: int = 0
    newest: tuple[float, int] = (0.0, 0)
    calls: list[Sequence[ToolCall]] | None = None

    @property
    def chats(self) -> int:
        """A log may repeat a chat's earlier turns in each later record. They count once."""
        return max(self.last, self.continued)


class AnswerVotes:
    """Counts the answers to each question. A question's name covers the questions before it."""

    def __init__(self) -> None:
        self._said: dict[int, _Said] = {}
        self._latest: dict[str, _Said] = {}
        self._records = 0

    def add(self, questions: Iterable[str], answers: Iterable[Answer], time: float) -> None:
        """Count one record's turns. Of two records with the same time, the later is the newer."""
        self._records += 1
        said, path = None, 0
        for question, (output, calls, is_flawed) in zip(questions, answers, strict=True):
            path, earlier = hash((path, question, _words(output))), said
            if (said := self._said.get(path)) is None:
                said = _Said(output, earlier, self._latest.get(question))
                self._said[path] = self._latest[question] = said
            said.newest = max(said.newest, (time, self._records))
            said.flawed += is_flawed
            if calls is not None:
                said.calls = said.calls or []
                said.calls.append(calls)
        if said:
            is_new_chat = said.last >= said.continued
            said.last += 1
            while is_new_chat and (said := said.earlier):
                is_new_chat = said.continued >= said.last
                said.continued += 1

    def choose(self, question: str) -> tuple[Answer, bool]:
        """Return the commonest sound answer, the newest on a tie; and whether there were others."""
        alike: dict[str, list[_Said]] = {}
        said = self._latest.get(question)
        while said:
            if said.chats > said.flawed and (_words(said.output) or any(said.calls or ())):
                alike.setdefault(_words(said.output), []).append(said)
            said = said.rival
        if len(alike) > 1:
            alike.pop("", None)  # calls with no words are an answer only where none followed
        if not alike:
            return Answer(), False
        best = max(alike.values(), key=_standing)
        made = [calls for one in sorted(best, key=lambda s: s.newest) for calls in one.calls or ()]
        return Answer(best[0].output, _commonest(made)), len(alike) > 1


def _standing(alike: list[_Said]) -> tuple[int, tuple[float, int]]:
    return sum(one.chats - one.flawed for one in alike), max(one.newest for one in alike)


def _commonest(made: list[Sequence[ToolCall]]) -> Sequence[ToolCall] | None:
    if len(made) < 2:
        return next(iter(made), None)
    names = [digest([(call.name, call.arguments) for call in calls]) for calls in made]
    return dict(zip(names, made, strict=True))[Counter(names[::-1]).most_common(1)[0][0]]


def _words(output: Any) -> str:
    return as_text(output).strip()
