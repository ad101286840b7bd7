"""What one trial knows while it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal

from evalgate.base.values import as_text, as_value
from evalgate.checks import Ask, PreparedCheck, Subject, run_checks
from evalgate.models import Caller, CallError, RunStopped
from evalgate.project.code import TrialScratchpad
from evalgate.runner.inputs import history_for_code, seen_files, with_files
from evalgate.runner.observer import Observer
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.system import Job
from evalgate.spec import Case
from evalgate.trials import (
    Attempt,
    Call,
    Fault,
    Message,
    Reply,
    Request,
    Score,
    Status,
    StepRecord,
    no_usage,
)

if TYPE_CHECKING:
    from evalgate.runner.services import Services


class StepFault(Exception):
    """A step gave no output: through its own fault (`failed`), or not (`error`)."""

    def __init__(self, kind: str, message: str, status: Status = "failed", type: str = "") -> None:
        super().__init__(message)
        self.fault = Fault(kind, message, type)
        self.status = status


@dataclass(slots=True)
class TrialState:
    """All that one trial gathers while it runs."""

    job: Job
    services: "Services"
    workspace: Path | None = None
    asks_judges: bool = True
    began: float = field(default_factory=perf_counter)
    records: list[StepRecord] = field(default_factory=list)  # of all turns, as they started
    metrics: dict[str, float] = field(default_factory=dict)
    reported: dict[tuple[str, str], dict[int, float]] = field(default_factory=dict)  # by turn
    scratchpad: TrialScratchpad = field(default_factory=TrialScratchpad)
    history: list[Message] = field(default_factory=list)  # earlier turns
    transcript: list[Message] = field(default_factory=list)  # as Python steps reported it
    seen_steps: set[str] = field(default_factory=set)  # of which a model call was recorded
    once_seen: dict[str, list[Callable[[], None]]] = field(default_factory=dict)  # to do, by step
    has_replayed: bool = False  # a seen call got a recorded reply
    is_live: bool = False  # no seen call may get one
    # Set if the trial got no fair try. `live`: it must run again with no recorded replies.
    run_again: Literal["", "same", "live"] = ""
    # The turn under way
    turn: int = 0
    input: Any = None
    expected: Any = None
    outputs: dict[str, Any] = field(default_factory=dict)
    halted: bool = False  # a step blocked the run
    error: Fault | None = None  # why we cannot tell how the trial went

    @property
    def caller(self) -> Caller:
        """The run's way to call models."""
        return self.services.caller

    @property
    def observer(self) -> Observer:
        """The run's observer."""
        return self.services.observer

    @property
    def earlier_turns(self) -> list[dict[str, Any]]:
        """The conversation so far, in the form that users' code and templates get."""
        return history_for_code(self.history) if self.history else []

    def template_values(self) -> dict[str, Any]:
        """Return the values that a step's template may use, by name."""
        steps = {step: as_value(output) for step, output in self.outputs.items()}
        given = {} if self.input is None else {"input": self.input}
        ours = {"steps": steps, "history": self.earlier_turns, **given}
        return {**self.job.system.data, **self.job.case.shown_variables, **ours}

    def prompt(self, prepared: PreparedStep) -> str:
        """Return the step's prompt: by default the input, then the outputs that it depends on."""
        if prepared.template:
            return prepared.template.render(self.template_values(), self.job.case.spellings)
        given = as_text(self.job.case.shown_variables if self.input is None else self.input)
        earlier = (
            f"## Output of {s}\n\n{as_text(self.outputs[s])}" for s in prepared.step.depends_on
        )
        return "\n\n".join([given, *earlier])

    def incoming(self, prepared: PreparedStep) -> Any:
        """Return what reaches a step that only passes it on."""
        if len(prepared.step.depends_on) == 1 and not prepared.template:
            return self.outputs[prepared.step.depends_on[0]]
        return self.prompt(prepared)

    def asker(self, calls: list[Call]) -> Ask:
        """Return the way for judges to call a model, recording into `calls`."""

        async def ask(name: str | None, request: Request) -> Reply:
            model, request = (
                self.job.system.judge_model(name),
                with_files(request, seen_files(self)),
            )
            _, _, repeat, replay = self.job
            return await self.caller.converse(
                model, request, repeat=repeat, calls=calls, purpose="judge", replay=replay
            )

        return ask

    async def check(
        self,
        checkers: Sequence[PreparedCheck],
        subject_for: Callable[[PreparedCheck], Subject],
        calls: list[Call],
        *,
        judges: bool,
    ) -> list[Score]:
        """As `run_checks`, with the run's shared verdicts. Judges' calls join `calls`."""
        grade = partial(self.services.verdicts.grade, self.job, calls, self.asker)
        return await run_checks(
            checkers,
            subject_for,
            self.asker(calls),
            judges=judges and self.asks_judges,
            grade=grade,
        )

    def note_error(self, error: "StepFault | CallError") -> None:
        """Keep the trial's first error. One that stops the run is passed on to the run."""
        if error.status == "error":
            self.error = self.error or error.fault
        if isinstance(error, RunStopped):
            self.services.stopped = self.services.stopped or error

    def working_seconds(self) -> float:
        """The time that the trial's steps have worked so far."""
        return _span(self.records) or 0.0

    def subject(self, output: Any, records: Sequence[StepRecord], step: str = "") -> Subject:
        """Describe an output for checks. `records` are the steps whose doing counts."""
        attempts = [attempt for record in records for attempt in record.attempts]
        calls = [call for attempt in attempts for call in attempt.calls if call.purpose == "step"]
        counted = [attempt.turns for attempt in attempts if attempt.turns is not None]
        partly_seen = [*filter(_is_partly_seen, attempts)]
        case, workflow = self.job.case, self.job.system.workflow
        depends_on = workflow.step(step).depends_on if step else ()
        # What users' own code spent is unknown unless it says.
        measured = calls or all(record.kind == "model" for record in records)
        return case_subject(
            case,
            output,
            input=self.input,
            expected=self.expected,
            tool_calls=[call for attempt in attempts for call in attempt.tool_calls],
            reports_tools=not (attempts and all(attempt.bare for attempt in attempts))
            and not any(attempt.bare for attempt in partly_seen),
            sources=[s for r in self.records if r.attempts for s in r.attempts[-1].sources],
            upstream={other: self.outputs[other] for other in depends_on if other in self.outputs},
            turns=sum(counted)
            if counted and all(a.turns is not None for a in partly_seen)
            else None,
            seconds=_span(records),
            usage=sum((call.usage for call in calls), no_usage()) if measured else None,
            workspace=self.workspace,
            messages=self.transcript or self.history,
            metrics=self.metrics,
            scratchpad=self.scratchpad,
            attachments=seen_files(self),
            objects=case.objects,
            searched=any(
                r.kind == "retrieve" or r.attempts[-1].searched for r in self.records if r.attempts
            ),
            said=_said(records, self.history),
        )


def _is_partly_seen(attempt: Attempt) -> bool:
    return attempt.capture == "partly_seen" or any(c.backend == "unseen" for c in attempt.calls)


def case_subject(case: Case, output: Any, **more: Any) -> Subject:
    """Describe an output of a case for checks. `more` adds to, or replaces, what the case says."""
    own = {"input": case.input, "expected": case.expected, "variables": dict(case.variables)}
    return Subject(output, case_id=case.id, tags=case.tags, spellings=case.spellings, **own | more)


def _said(records: Sequence[StepRecord], history: list[Message]) -> list[str]:
    """Return the texts of the steps' last attempts, less earlier turns that they handed back."""
    said: list[str] = []
    for record in records:
        for attempt in record.attempts[-1:]:
            own = (
                m.content for m in attempt.messages if m.role == "assistant" and m not in history
            )
            replies = (c.reply.text for c in attempt.calls if c.reply and c.purpose == "step")
            said += own if attempt.messages else replies
            said.append(attempt.output if isinstance(attempt.output, str) else "")
    return [text for text in dict.fromkeys(said) if text]


def _span(records: Sequence[StepRecord]) -> float | None:
    """Return how long the steps worked, counting once the time that they shared."""
    total, end = 0.0, 0.0
    for record in sorted(records, key=lambda record: record.offset):
        finish = record.offset + sum(attempt.seconds for attempt in record.attempts)
        total += max(0.0, finish - max(end, record.offset))
        end = max(end, finish)
    return total if any(record.kind != "recorded" for record in records) else None
