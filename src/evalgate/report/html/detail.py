"""What the page shows of a case once it is opened."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from evalgate.base.values import pluralize, to_json
from evalgate.report.html.attachments import PageFiles
from evalgate.report.html.text import LONGEST_TEXT, excerpt, name_line, one_line
from evalgate.report.wording import dollars
from evalgate.trials import Attempt, Call, Score, Source, StepRecord, ToolCall, Trial, Usage
from evalgate.trials.attached import readable_input, transcript

_CASE_ROOM = 60_000  # bytes, after which a trial is kept only for a new side or status
_TRIAL_ROOM = 100_000  # characters, after which a trial's steps are left out
_LONGEST_LIST = 100
_ENTRY_SIZE = 150  # about what an entry takes beside its texts
_SHARED_PROMPTS = 100
Entry = dict[str, Any]
T = TypeVar("T")


class CaseDetail:
    """Entries name their texts by number, as a trial and its repeats say much of it twice."""

    def __init__(self, prompts: dict[str, int], files: PageFiles) -> None:
        """`prompts` holds the system prompts of the whole page; their numbers are negative."""
        self.size = 0  # in bytes, as encoded
        self._prompts, self._files = prompts, files
        self._texts = {"": 0}
        self._case: Entry = {}
        self._trials: list[bytes] = []
        self._shown: set[tuple[int, str]] = set()
        self._room = 0

    def add(self, trial: Trial, side: int, cell: int, status: str, *, saved: bool) -> None:
        """`saved` marks a snapshot's trial, which has lost its input, reasons and timing."""
        if self.size > _CASE_ROOM and (side, status) in self._shown:
            return
        self._shown.add((side, status))
        self._room = _TRIAL_ROOM
        if not saved and not self._case:
            case = trial.case
            asked = readable_input(case.input, case.attachments)
            given = {"input": asked, "expected": case.expected, "vars": case.variables or None}
            given["history"] = transcript(case.history)
            self._case = {name: self._text(value) for name, value in given.items()}
            self._case |= _entry(files=[*map(self._files.entry, case.attachments.values())])
        entry = _entry(
            side=side,
            cell=cell,
            saved=saved,
            repeat=trial.repeat,
            run=not saved and self._text(trial.run.id),
            output=self._text(trial.output),
            unkept=saved and trial.output is None,
            fault=trial.fault and self._text(f"{trial.fault.kind}: {trial.fault.message}"),
            seconds=round(trial.seconds, 4),
            usage=_usage(trial.usage),
            scores=self._list(trial.scores, self._score),
            steps=self._list(trial.steps, self._step),
            calls=not saved and self._list(trial.calls, self._call),
        )
        self._trials.append(encoded := for_script(entry))
        self.size += len(encoded)

    def to_json(self) -> bytes:
        fields = for_script({"texts": list(self._texts), **self._case})
        return fields[:-1] + b',"trials":[' + b",".join(self._trials) + b"]}"

    def _text(self, value: Any, limit: int = LONGEST_TEXT) -> int:
        text = excerpt(value, limit)
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            self._room -= len(text)
            self.size += len(for_script(text))
        return self._texts[text]

    def _system(self, prompt: str) -> int:
        text = excerpt(prompt)
        if text and (text in self._prompts or len(self._prompts) < _SHARED_PROMPTS):
            return -1 - self._prompts.setdefault(text, len(self._prompts))
        return self._text(prompt)

    def _name(self, name: str) -> str:
        return name_line(name, 80)

    def _list(self, items: Sequence[T], convert: Callable[[T], Entry]) -> list[Entry]:
        entries: list[Entry] = []
        for item in items:
            if self._room <= 0 or len(entries) == _LONGEST_LIST:
                return [*entries, {"cut": len(items) - len(entries)}]
            self._room -= _ENTRY_SIZE
            entries.append(convert(item))
        return entries

    def _score(self, score: Score) -> Entry:
        status = "passed" if score.passed else "error" if score.score is None else "failed"
        return _entry(
            name=self._name(score.name),
            status="skipped" if score.skipped else status,
            score="" if score.score is None or score.skipped else f"{score.score:.2f}",
            tracked=not score.required,
            reason=self._text(score.reason, 2000),
        )

    def _step(self, step: StepRecord) -> Entry:
        return _entry(
            name=self._name(step.id + (f" (turn {step.turn + 1})" if step.turn else "")),
            status=step.status,
            kind=self._name(step.kind),
            offset=round(step.offset, 4),
            seconds=round(step.seconds, 4),
            attempts=self._list(step.attempts, self._attempt),
        )

    def _attempt(self, attempt: Attempt) -> Entry:
        return _entry(
            output=self._text(attempt.output),
            fault=attempt.fault and self._text(f"{attempt.fault.kind}: {attempt.fault.message}"),
            scores=self._list(attempt.scores, self._score),
            tools=self._list(attempt.tool_calls, self._tool),
            sources=self._list(attempt.sources, self._source),
            calls=self._list(attempt.calls, self._call),
        )

    def _tool(self, call: ToolCall) -> Entry:
        return _entry(
            name=self._name(call.name),
            failed=call.is_error,
            seconds=round(call.seconds, 4),
            arguments=self._text(call.arguments, 2000),
            result=self._text(call.result, 2000),
        )

    def _source(self, source: Source) -> Entry:
        text = self._text(source.text, 2000)
        return _entry(name=one_line(source.source, 80), score=f"{source.score:.2f}", text=text)

    def _call(self, call: Call) -> Entry:
        request, reply = call.request, call.reply
        return _entry(
            name=self._name(call.model),
            purpose=call.purpose,
            reused=call.reused,
            seconds=round(call.seconds, 4),
            usage=_usage(call.usage),
            system=request and self._system(request.system),
            prompt=request and request.messages and self._text(request.messages[-1].content),
            reasoning=reply and self._text(reply.reasoning, 2000),
            reply=reply and self._text(reply.text),
        )


def for_script(value: Any) -> bytes:
    """Return JSON that cannot end the element that holds it."""
    return to_json(value).replace(b"<", rb"\u003c")


def _entry(**fields: Any) -> Entry:
    return {name: value for name, value in fields.items() if value}


def _usage(usage: Usage) -> str:
    parts = (
        usage.tokens and pluralize(usage.tokens, "token"),
        usage.cost_usd and dollars(usage.cost_usd),
    )
    return " · ".join(part for part in parts if part)
