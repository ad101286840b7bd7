"""Runs one job, turn by turn, to its trial."""

import asyncio
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path

from evalgate.base.values import as_text
from evalgate.checks import PreparedCheck, Subject
from evalgate.models import CallError
from evalgate.models.protocols.content import split_reasoning
from evalgate.models.retries import retry_wait
from evalgate.runner.checklist import TurnChecks
from evalgate.runner.graph import not_reached, note_unscored, run_steps
from evalgate.runner.inputs import located, said_in_turn
from evalgate.runner.services import Services
from evalgate.runner.state import TrialState
from evalgate.runner.steps.returned import tool_calls
from evalgate.runner.system import Job
from evalgate.spec import Case, Recorded, Turn
from evalgate.trials import (
    FORMAT,
    Attempt,
    Call,
    CaseRecord,
    Fault,
    Message,
    Run,
    Score,
    Status,
    StepRecord,
    Trial,
)
from evalgate.trials.attached import stored_name, structured, swap_files
from evalgate.trials.chats import read_chat
from evalgate.trials.record import is_sound

AD_HOC = "-i"  # the place of a case that came from no file
_MOST_TRIES = 4
Produce = Callable[[TrialState, Case | Turn, TurnChecks], Awaitable[None]]


async def run_trial(job: Job, services: Services, run: Run) -> Trial:
    """Run a job. If a provider's fault reached users' own code, start it again from nothing."""
    discarded: list[Call] = []
    is_live = False
    for tries in count(1):
        with nullcontext() if job.case.files is None else _workspace(job.case.files) as workspace:
            state = TrialState(job, services, workspace, is_live=is_live)
            trial = await build_trial(state, run, _run_turn)
        if not state.run_again or tries == _MOST_TRIES or services.stopped:
            break
        discarded += services.capture.discard(job, trial.all_calls())
        is_live |= state.run_again == "live"
        if job.replay and not is_live:
            job.replay.miss = None
        await asyncio.sleep(retry_wait(tries) * (state.run_again == "same"))
    trial.calls[:0] = discarded
    return trial


def given_step(output: object, step_id: str, turn: int = 0) -> StepRecord:
    """Return the record of a step that did not run, because its output was given."""
    return StepRecord(
        step_id or "recorded", "passed", [Attempt(output)], kind="recorded", turn=turn
    )


def recorded_step(recorded: Recorded, turn: int) -> StepRecord:
    """Return a step's record for the output and tool calls that a case came with."""
    output = recorded.output
    record = given_step(
        split_reasoning(output, "")[0] if isinstance(output, str) else output, "", turn
    )
    record.attempts[0].tool_calls = tool_calls(recorded.tool_calls)
    record.attempts[0].bare = "tool_calls" not in recorded.model_fields_set
    return record


async def _run_turn(state: TrialState, turn: Case | Turn, checks: TurnChecks) -> None:
    if state.job.system.prepared_steps:
        await run_steps(state, checks.on_steps)
    elif turn.recorded:
        record = recorded_step(turn.recorded, state.turn)
        state.records.append(record)
        state.outputs[""] = record.output


async def build_trial(state: TrialState, run: Run, produce: Produce) -> Trial:
    """Take a case through its turns, with outputs from `produce`, and return the scored trial."""
    system, case, repeat, _ = state.job
    started = time.time()
    if case.attachments:
        state.job = state.job._replace(case=located(case))
        if checkout := system.project.checkout:
            checkout.case_files.update(state.job.case.attachments or ())
    asked = state.job.case
    history = read_chat(asked.history, (asked.attachments or {}).get) if case.history else []
    state.history = list(history)
    scores: list[Score] = []
    calls: list[Call] = []
    output = None
    turns: Sequence[Case | Turn] = asked.turns or (asked,)
    for number, checks in enumerate(system.checklist.for_case(case).turns):
        turn = turns[number]
        state.turn, state.input, state.expected = number, turn.input, turn.expected
        state.outputs = dict(system.given)
        await produce(state, turn, checks)
        for step, checkers in checks.on_steps.items():
            scores += _step_scores(state, step, checkers) if checkers else ()
        scores += await _final_scores(state, checks.at_end, scores, calls)
        output = state.outputs.get(system.output_step)
        if case.turns:
            state.history += [*said_in_turn(state), Message("assistant", as_text(output))]
    state.scratchpad.close()
    status, fault = _outcome(state, scores)
    return Trial(
        FORMAT,
        run,
        system.workflow.name,
        system.variant,
        _case_record(case, history),
        repeat,
        status,
        system.record,
        output=output,
        fault=fault,
        scores=scores,
        metrics=state.metrics,
        steps=state.records,
        calls=calls,
        memory=system.memory,
        started=round(started, 3),
        seconds=round(state.working_seconds(), 4),
    )


def _step_scores(state: TrialState, step: str, checkers: list[PreparedCheck]) -> list[Score]:
    for record in state.records:
        if (record.id, record.turn) == (step, state.turn) and record.attempts:
            return record.attempts[-1].scores or not_reached(checkers, step)
    return not_reached(checkers, step)


async def _final_scores(
    state: TrialState, checkers: list[PreparedCheck], earlier: list[Score], calls: list[Call]
) -> list[Score]:
    last = state.job.system.output_step

    def subject_for(checker: PreparedCheck) -> Subject:
        step = checker.check.step
        whole = not state.job.case.turns or not checker.name.startswith(f"turn{state.turn + 1}.")
        records = [
            r for r in state.records if step in (None, r.id) and (whole or r.turn == state.turn)
        ]
        return state.subject(state.outputs[step or last], records, step or last)

    reached = [c for c in checkers if (c.check.step or last) in state.outputs and not state.error]
    sound = not state.halted and all(s.passed or not s.required for s in earlier)
    try:
        scores = await state.check(reached, subject_for, calls, judges=sound)
        note_unscored(state, scores, reached)
    except CallError as error:
        state.note_error(error)
        state.error = state.error or error.fault
        reached, scores = [], []
    for score, checker in zip(scores, reached, strict=True):
        score.step = checker.check.step or last
    for checker in checkers if len(reached) < len(checkers) else ():
        if checker not in reached:
            scores += not_reached([checker], checker.check.step or last)
    return scores


def _outcome(state: TrialState, scores: list[Score]) -> tuple[Status, Fault | None]:
    if state.error:
        return "error", state.error
    last_attempts = (record.attempts[-1] for record in state.records if record.attempts)
    fault = next((attempt.fault for attempt in last_attempts if attempt.fault), None)
    failures = [score for score in scores if score.required and not score.passed]
    if fault and fault.kind == "truncation" and any(not score.skipped for score in failures):
        fault = None  # the check's own reason says more
    return "passed" if is_sound(fault, scores) and not state.halted else "failed", fault


def _case_record(case: Case, history: list[Message]) -> CaseRecord:
    turns = case.turns
    record = CaseRecord(
        case.id,
        case.digest,
        input=[turn.input for turn in turns] if turns else case.input,
        expected=[turn.expected for turn in turns] if turns else case.expected,
        tags=list(case.tags),
        split=case.split,
        variables=case.other_variables,
        ad_hoc=case.place == AD_HOC,
        history=history,
    )
    if files := case.attachments:  # referred to, and never copied
        record.input = swap_files(structured(record.input), files, stored_name)
        record.variables = swap_files(record.variables, files, stored_name)
        record.attachments = {stored_name(name, file): file for name, file in files.items()}
    return record


@contextmanager
def _workspace(files: dict[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="evalgate-", ignore_cleanup_errors=True) as folder:
        workspace = Path(folder).resolve()
        for name, text in files.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_bytes(text.encode(errors="replace"))
        yield workspace
