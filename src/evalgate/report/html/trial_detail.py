"""What the page shows of one trial: its checks, its steps, and what happened in each."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from evalgate.base.values import pluralize
from evalgate.report.html.case_texts import CaseTexts
from evalgate.report.html.text import LONGEST_TEXT, name_line, one_line
from evalgate.report.html.timeline import Event, timeline
from evalgate.report.wording import dollars
from evalgate.trials import Attempt, Call, Fault, Score, Source, StepRecord, ToolCall, Trial, Usage

MOST_EVENTS = 1000  # in a trial
_LONGEST_LIST = 100
_TRIAL_ROOM = 100_000  # characters, shared out among its events
_SHORTEST, _DETAIL = 100, 2000  # characters of one text
_FIRST_USES = 3  # of each tool, which are kept in full whatever else is cut
_NAME = re.compile(r"\w+(?:[.:/-]\w+)*")
Entry = dict[str, Any]
T = TypeVar("T")


class TrialDetail:
    """In a long trial every text shrinks before any event goes, and the evidence does neither."""

    def __init__(self, trial: Trial, texts: CaseTexts, system: Callable[[str], int]) -> None:
        """`system` gives the number of a system prompt."""
        self.is_cut = False
        self._trial, self._texts, self._system = trial, texts, system
        attempts = [attempt for step in trial.steps for attempt in step.attempts]
        self._events = {id(attempt): timeline(attempt) for attempt in attempts}
        events = [event for listed in self._events.values() for event in listed]
        count = len(events) + len(attempts) + sum(len(attempt.sources) for attempt in attempts)
        self._limit = max(_SHORTEST, min(LONGEST_TEXT, _TRIAL_ROOM // (2 * count + 1)))
        self._most = max(10, MOST_EVENTS // max(len(attempts), 1))
        self._numbers: dict[int, int] = {}  # of each tool call in the trial, from 1
        self._evidence: set[int] = set()
        self._named: set[str] = set()
        if tools := [event for event in events if isinstance(event, ToolCall)]:
            self._find_evidence(tools)

    def entry(self, *, saved: bool) -> Entry:
        """`saved` marks a snapshot's trial, which has lost its input, reasons and timing."""
        trial = self._trial
        return entry(
            saved=saved,
            repeat=trial.repeat,
            output=self._texts.add_output(trial.output),
            unkept=saved and trial.output is None,
            fault=self._fault(trial.fault),
            seconds=round(trial.seconds, 4),
            usage=_usage(trial.usage),
            scores=self._scores(trial.scores),
            steps=self._list(trial.steps, self._step, self._step_matters),
            calls=not saved and self._list(trial.calls, self._call),
        )

    def _find_evidence(self, tools: list[ToolCall]) -> None:
        uses: Counter[tuple[str, bool]] = Counter()
        for number, tool in enumerate(tools, 1):
            self._numbers[id(tool)] = number
            uses[tool.name, tool.is_error] += 1
            if uses[tool.name, tool.is_error] <= _FIRST_USES:
                self._evidence.add(id(tool))
        reasons = " ".join(score.reason for score in self._trial.scores if not score.passed)
        self._named = set(_NAME.findall(reasons))

    def _list(
        self,
        items: Sequence[T],
        convert: Callable[[T], Entry],
        matters: Callable[[T], bool] = lambda _: False,
        most: int = _LONGEST_LIST,
    ) -> list[Entry]:
        """Keep the start, the end, and as many again of those that matter. Count each gap."""
        if len(items) <= most:
            return [convert(item) for item in items]
        self.is_cut = True
        kept = {*range(most - most // 4), *range(len(items) - most // 4, len(items))}
        kept.update([n for n, item in enumerate(items) if n not in kept and matters(item)][:most])
        entries, last = [], -1
        for place in sorted(kept):
            entries += [{"cut": place - last - 1}] * (place > last + 1) + [convert(items[place])]
            last = place
        return entries

    def _text(self, value: Any, limit: int = LONGEST_TEXT) -> int:
        return self._texts.add(value, min(limit, self._limit))

    def _fault(self, fault: Fault | None) -> int:
        return self._texts.add(f"{fault.kind}: {fault.message}") if fault else 0

    def _scores(self, scores: Sequence[Score]) -> list[Entry]:
        return self._list(scores, self._score, lambda score: not score.passed)

    def _score(self, score: Score) -> Entry:
        status = "passed" if score.passed else "error" if score.score is None else "failed"
        return entry(
            name=name_line(score.name, 80),
            status="skipped" if score.skipped else status,
            score="" if score.score is None or score.skipped else f"{score.score:.2f}",
            tracked=not score.required,
            reason=self._texts.add(score.reason, _DETAIL),
        )

    def _step_matters(self, step: StepRecord) -> bool:
        events = (event for attempt in step.attempts for event in self._events[id(attempt)])
        return step.status not in ("passed", "skipped") or any(map(self._is_evidence, events))

    def _is_evidence(self, event: Event) -> bool:
        return id(event) in self._evidence

    def _step(self, step: StepRecord) -> Entry:
        return entry(
            name=name_line(step.id + (f" (turn {step.turn + 1})" if step.turn else ""), 80),
            status=step.status,
            kind=name_line(step.kind, 80),
            offset=round(step.offset, 4),
            seconds=round(step.seconds, 4),
            attempts=self._list(step.attempts, self._attempt),
        )

    def _attempt(self, attempt: Attempt) -> Entry:
        # A source with no score has 0, so 0 is a score only beside others.
        scored = any(source.score for source in attempt.sources)
        events = self._events[id(attempt)]
        return entry(
            output=self._text(attempt.output),
            fault=self._fault(attempt.fault),
            scores=self._scores(attempt.scores),
            events=self._list(events, self._event, self._is_evidence, self._most),
            sources=self._list(attempt.sources, lambda source: self._source(source, scored)),
            unseen=one_line(", ".join(attempt.unseen)),
        )

    def _event(self, event: Event) -> Entry:
        if isinstance(event, ToolCall):
            return self._tool(event)
        if isinstance(event, Call):
            return self._call(event)
        files = "".join(f"[{file.media_type}] " for file in event.attachments)
        text = (self._system if event.role == "system" else self._text)(files + event.content)
        return entry(role=event.role, text=text, failed=event.is_error)

    def _tool(self, call: ToolCall) -> Entry:
        limit = _DETAIL if self._is_evidence(call) else min(_DETAIL, self._limit)
        return entry(
            tool=self._numbers[id(call)],
            name=self._texts.add(name_line(call.name, 80)),
            failed=call.is_error,
            named=call.name in self._named,
            seconds=round(call.seconds, 4),
            arguments=self._texts.add(call.arguments, limit),
            result=self._texts.add(call.result, limit),
        )

    def _source(self, source: Source, scored: bool) -> Entry:
        return entry(
            name=self._texts.add(one_line(source.source, 80)),
            score=scored and f"{source.score:.2f}",
            text=self._text(source.text, _DETAIL),
        )

    def _call(self, call: Call) -> Entry:
        request, reply = call.request, call.reply
        return entry(
            name=name_line(call.model, 80),
            purpose=call.purpose != "step" and call.purpose,
            reused=call.reused,
            seconds=round(call.seconds, 4),
            usage=_usage(call.usage),
            system=request and self._system(request.system),
            prompt=request and request.messages and self._text(request.messages[-1].content),
            reasoning=reply and self._text(reply.reasoning, _DETAIL),
            reply=reply and self._text(reply.text),
        )


def entry(**fields: Any) -> Entry:
    """Return the fields that are not empty."""
    return {name: value for name, value in fields.items() if value}


def _usage(usage: Usage) -> str:
    parts = (
        usage.tokens and pluralize(usage.tokens, "token"),
        usage.cost_usd and dollars(usage.cost_usd),
    )
    return " · ".join(part for part in parts if part)
