"""eddgate's events as trials: one for each of its runs."""

import re
from collections.abc import Iterator
from operator import attrgetter

from msgspec.json import Decoder

from evalgate.base.values import as_text
from evalgate.trials.calls import Call, Source, ToolCall, Usage
from evalgate.trials.importers import imported_run
from evalgate.trials.importers.eddgate_events import Data, Event, TraceId
from evalgate.trials.lines import UNREADABLE, Lines, readable
from evalgate.trials.record import (
    FORMAT,
    Attempt,
    CaseRecord,
    Fault,
    Score,
    Status,
    StepRecord,
    SystemRecord,
    Trial,
)

_SYSTEM = SystemRecord("eddgate", opaque=True)
_JUDGE_FAULTS = ("[eval-error]", "[eval-parse-failed]")
_FAULT_KIND = re.compile(
    r"(?P<skipped>\bskip)|(?P<budget>budget)|(?P<rate_limit>\b429\b|rate.?limit)"
    r"|(?P<timeout>timed?.?out)|(?P<auth>\b401\b|unauthori[sz]ed|api.?key)",
    re.IGNORECASE,
)
_events, _trace_ids = Decoder(Event), Decoder(TraceId)
_trace_id, _timestamp = attrgetter("trace_id"), attrgetter("timestamp")


def eddgate_trials(lines: Lines) -> Iterator[Trial]:
    """Yield a trial for each run in the file. A run that did not end is an `error`."""

    def decode(block: bytes, first: int) -> list[Event]:
        try:
            return _events.decode_lines(block)
        except UNREADABLE:
            return [event for _, event in lines.decode(block, first, _events.decode, "an event")]

    def runs_in(block: bytes) -> set[str]:
        return set(map(_trace_id, readable(block, _trace_ids)))

    return map(_trial, lines.grouped(decode, runs_in, _trace_id))


def _trial(events: list[Event]) -> Trial:
    events.sort(key=_timestamp)
    trace, began = events[0].trace_id, events[0].timestamp
    name, end = "unknown", None
    steps: dict[str, StepRecord] = {}
    open_attempts: dict[str, Attempt] = {}
    for number, event in enumerate(events):
        kind, data, step_id = event.type, event.data, event.step_id
        if kind == "workflow_start":
            name = as_text(data.output) or name
            continue
        if kind == "workflow_end":
            end = data
            continue
        if (step := steps.get(step_id)) is None:
            step_id = step_id.removesuffix("/eval")
            if (step := steps.get(step_id)) is None:
                step = steps[step_id] = StepRecord(step_id, "passed")
                step.offset = (event.timestamp - began).total_seconds()
        if kind == "step_start":
            open_attempts.pop(step_id, None)
            if event.context and event.context.identity:
                step.role = event.context.identity.role
        elif kind == "step_end":
            _end_step(step, data, trace)
        elif kind == "error":
            found = _FAULT_KIND.search(data.error)
            fault = Fault((found and found.lastgroup) or "provider", data.error)
            step.attempts.append(Attempt(fault=fault))
        else:
            attempt = open_attempts.get(step_id)
            is_judge = len(step_id) != len(event.step_id)
            if attempt is None or (kind == "llm_call" and attempt.scores and not is_judge):
                attempt = open_attempts[step_id] = Attempt()
                step.attempts.append(attempt)
            elif step.attempts[-1] is not attempt:  # it got past an error
                step.attempts = [*(one for one in step.attempts if one is not attempt), attempt]
            if kind == "llm_call":
                attempt.calls.append(_call(data, f"{trace}:{number}", is_judge))
                attempt.seconds += data.latency_ms / 1000
            else:
                _add(step, attempt, kind, data)

    trial = Trial(
        FORMAT,
        imported_run(began, trace),
        name,
        "default",
        CaseRecord(trace, trace, ad_hoc=True),  # the events do not hold the input
        0,
        "passed",
        _SYSTEM,
        steps=list(steps.values()),
        started=began.timestamp(),
        seconds=end.latency_ms / 1000 if end else (events[-1].timestamp - began).total_seconds(),
    )
    _conclude(trial, end)
    return trial


def _call(data: Data, call_id: str, is_judge: bool) -> Call:
    usage = Usage(data.input_tokens, data.output_tokens, 0, 0, data.cost)
    call = Call(call_id, "eddgate", data.model, usage, "judge" if is_judge else "step")
    call.seconds = data.latency_ms / 1000
    return call


def _end_step(step: StepRecord, data: Data, trace: str) -> None:
    step.seconds += data.latency_ms / 1000
    if data.output is None and step.attempts and step.attempts[-1].calls:
        return
    if not step.attempts:
        step.attempts.append(Attempt())
    last = step.attempts[-1]
    last.output = last.output if data.output is None else data.output
    # The step's tokens repeat its calls', and count only where those were lost.
    if data.input_tokens and not any(attempt.calls for attempt in step.attempts):
        last.calls.append(_call(data, f"{trace}:{step.id}", is_judge=False))


def _add(step: StepRecord, attempt: Attempt, kind: str, data: Data) -> None:
    if kind == "validation":
        name, result = f"{step.id}.validation", data.validation_result
        if result is None:
            attempt.fault = Fault("check", "the validation has no result")
        elif not result.failures:
            passed = result.passed
            attempt.scores.append(Score(name, "validation", float(passed), passed, "", step.id))
        for count, failure in enumerate(result.failures if result else (), 1):
            rule, suffix = failure.rule, f"-{count}" if count > 1 else ""
            score = Score(name + suffix, rule.type, 0.0, False, rule.message or rule.type, step.id)
            score.message = rule.message
            attempt.scores.append(score)
            attempt.output = failure.actual if isinstance(failure.actual, str) else attempt.output
    elif kind == "evaluation":
        found = data.evaluation_result
        if found is None or found.reasoning.startswith(_JUDGE_FAULTS):
            attempt.fault = Fault("judge", found.reasoning if found else "the judge gave no result")
            return
        name = f"{step.id}.evaluation"
        attempt.scores.append(
            Score(name, "judge", found.score, found.passed, found.reasoning, step.id)
        )
        step.status = "flagged" if not found.passed and found.action == "flag" else "passed"
    elif kind == "tool_call":
        call = ToolCall(data.tool_name, data.tool_input, result=as_text(data.tool_output))
        call.seconds = data.latency_ms / 1000
        attempt.tool_calls.append(call)
    elif kind == "retrieval":
        passages = data.retrieval_results
        attempt.sources += [Source(p.source, p.text, p.score, p.chunk_id) for p in passages]
    else:
        attempt.output = data.decision


def _conclude(trial: Trial, end: Data | None) -> None:
    """Each step stands or falls by its last attempt, and the trial by its steps and its end."""
    status: Status = "passed"
    for step in trial.steps:
        if not step.attempts:
            continue
        last = step.attempts[-1]
        trial.scores += last.scores
        trial.output = last.output
        if last.fault and last.fault.kind == "skipped":
            step.status = "skipped"
        elif last.fault:
            step.status = "error"
            trial.fault = trial.fault or last.fault
        elif False in [score.passed for score in last.scores]:
            step.status = "flagged" if step.status == "flagged" else "failed"
            status = "failed"
        else:
            step.status = "passed"
    if end is None:
        trial.fault = trial.fault or Fault("incomplete", "the run has no workflow_end event")
    if trial.fault:
        status = "error"
    elif end and end.output != "success" and status == "passed":
        status, trial.fault = "failed", Fault("crash", f'the run ended as "{as_text(end.output)}"')
    trial.status = status
