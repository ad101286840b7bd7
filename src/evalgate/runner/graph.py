"""Runs one turn's steps in order, each behind its checks."""

import asyncio
from collections.abc import Mapping, Sequence
from time import perf_counter

from evalgate.base.template import RenderError
from evalgate.checks import PreparedCheck, skipped_scores
from evalgate.models import CallError
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import performer
from evalgate.spec.check import OnFail
from evalgate.trials import Attempt, Fault, Score, StepRecord


async def run_steps(state: TrialState, checks: Mapping[str, list[PreparedCheck]]) -> None:
    """Run each step once those that it depends on have ended. `checks` is by step id."""
    prepared_steps = state.job.system.prepared_steps
    if state.job.system.is_chain:
        for prepared in prepared_steps:
            await run_step(state, prepared, checks[prepared.step.id])
        return
    tasks: dict[str, asyncio.Task[None]] = {}

    async def when_ready(prepared: PreparedStep) -> None:
        for earlier in prepared.step.depends_on:
            await tasks[earlier]
        await run_step(state, prepared, checks[prepared.step.id])

    async with asyncio.TaskGroup() as group:
        for prepared in prepared_steps:
            tasks[prepared.step.id] = group.create_task(when_ready(prepared))


async def run_step(
    state: TrialState, prepared: PreparedStep, checkers: list[PreparedCheck]
) -> None:
    """Run and check one step, and record it. Once the trial has halted, record it as skipped."""
    step, began = prepared.step, perf_counter()
    record = StepRecord(step.id, "skipped", kind=step.kind, role=step.role or "", turn=state.turn)
    # A reused reply takes no time now, but keeps its place and length on the timeline.
    chain = state.job.system.is_chain
    before = (r for r in state.records if chain or r.id in step.depends_on or r.turn < state.turn)
    record.offset = round(max([began - state.began, *(r.offset + r.seconds for r in before)]), 4)
    state.records.append(record)
    if not state.halted:
        state.observer.step_started(state.job, step.id)
        await _try_until_settled(state, prepared, checkers, record)
        record.seconds = round(max(perf_counter() - began, record.working_seconds), 4)
        state.halted |= record.status in ("failed", "error")
    state.observer.step_finished(state.job, record)


async def _try_until_settled(
    state: TrialState, prepared: PreparedStep, checkers: list[PreparedCheck], record: StepRecord
) -> None:
    step = prepared.step
    repairs: list[tuple[object, str]] = []
    while True:
        attempt = Attempt()
        record.attempts.append(attempt)
        answered = False
        try:
            await _perform(state, prepared, attempt, repairs)
            answered = True
            attempt.scores = await score_step(state, record, checkers)
        except (StepFault, CallError) as error:
            state.note_error(error)
            attempt.fault = error.fault
            if error.status == "error":
                record.status = "error"
                return
        if state.error and any(s.required and s.score is None for s in attempt.scores):
            record.status = "error"
            return
        action, reason = _response(prepared, attempt, checkers, len(repairs))
        if action == "retry":
            repairs.append((attempt.output, reason))
            continue
        if answered:
            state.outputs[step.id] = attempt.output
        # With no output, there is nothing for the run to go on with.
        flagged = action == "flag" and answered
        record.status = "passed" if action is None else "flagged" if flagged else "failed"
        return


async def _perform(
    state: TrialState,
    prepared: PreparedStep,
    attempt: Attempt,
    repairs: Sequence[tuple[object, str]],
) -> None:
    try:
        await performer(prepared.step.kind)(state, prepared, attempt, repairs)
    except RenderError as error:
        raise StepFault("crash", str(error)) from None


async def score_step(
    state: TrialState, record: StepRecord, checkers: list[PreparedCheck]
) -> list[Score]:
    """Score a step's last attempt."""
    if not checkers:
        return []
    attempt = record.attempts[-1]
    subject = state.subject(attempt.output, [record], record.id)
    scores = await state.check(checkers, lambda _: subject, attempt.calls, judges=not attempt.fault)
    for score in scores:
        score.step = record.id
    note_unscored(state, scores, checkers)
    return scores


def note_unscored(state: TrialState, scores: list[Score], checkers: list[PreparedCheck]) -> None:
    """A required check that could not tell makes the trial an error."""
    for score, checker in zip(scores, checkers, strict=True):
        if score.score is None and score.required and not state.error:
            kind = "judge" if checker.is_judge else "check"
            state.error = Fault(kind, f"{score.name}: {score.reason}")


def not_reached(checkers: list[PreparedCheck], step: str) -> list[Score]:
    """Return skipped scores for the checks of a step that gave no output."""
    scores = skipped_scores(checkers, "not checked, as there was no output")
    for score in scores:
        score.step = step
    return scores


def _response(
    prepared: PreparedStep, attempt: Attempt, checkers: list[PreparedCheck], repairs_made: int
) -> tuple[OnFail | None, str]:
    """Decide what an attempt's failures do, and what a repair is told."""
    step = prepared.step
    actions: set[OnFail] = set()
    reasons = []
    if attempt.fault:
        spent = repairs_made >= step.max_retries or attempt.fault.kind == "denied"
        actions.add("block" if step.on_fail == "retry" and spent else step.on_fail)
        reasons.append(attempt.fault.message)
    for score, checker in zip(attempt.scores, checkers, strict=False):
        if score.passed or score.skipped or not score.required:
            continue
        check = checker.check
        action = check.on_fail or step.on_fail
        allowed = step.max_retries if check.max_retries is None else check.max_retries
        # Even "try again" would tell the step something about `expected`.
        knows_answer = checker.knows_answer
        if action == "retry" and (repairs_made >= allowed or knows_answer):
            action = "flag" if check.on_fail or knows_answer else "block"
        actions.add(action)
        if action == "retry":
            said = check.message if check.message and check.message not in score.reason else ""
            reasons.append(f"{said}: {score.reason}" if said else score.reason)
    worst = next((action for action in _BY_PRIORITY if action in actions), None)
    return worst, "\n".join(f"- {reason}" for reason in reasons)


_BY_PRIORITY: tuple[OnFail, ...] = ("block", "retry", "flag")
