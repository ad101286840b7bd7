"""Runs a try at a Python or command step under watch, and settles whose fault its end was."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Any

from evalgate.models import CallError
from evalgate.runner.capture.reported_cost import StepReservation
from evalgate.runner.capture.transcript import (
    Reported,
    add_seen_calls,
    add_unseen,
    mark_cost_unknown,
    mark_incomplete,
)
from evalgate.runner.capture.watcher import StepWatcher
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps.result import record_result
from evalgate.trials import Attempt, Call
from evalgate.worker.types import StepResult

Work = Callable[[StepWatcher], Awaitable[Any]]
_ANY_STEP = ""  # among the keys of `TrialState.once_seen`
_COST_GAPS = {
    "paid": (
        "made calls to {} that evalgate cannot price",
        "Have it report its `usage`, or list a host that is free in `trusted`.",
    ),
    "late": ("called a model after it had answered", "Have it wait for that call."),
    "running": (
        "left {} running after it had answered",
        'If that calls no model, give the step `trusted: ["{}"]`.',
    ),
}


async def run_watched(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, work: Work
) -> None:
    """Record what `work` returns, and the model calls that it made.

    Raises the step's own `StepFault`, unless a provider or a limit of the run kept it from a fair
    try. That raises `CallError`, whatever the step made of it.
    """
    budget, costs = state.caller.budget, state.services.capture.costs
    reservation = StepReservation(costs[prepared], budget) if budget else None
    own: StepFault | None = None
    reported_usd, answered = 0.0, False
    lists_tools = False
    try:
        if reservation:
            await reservation.open()
        watcher = StepWatcher(state, prepared)
        watcher.on_call = reservation.call_seen if reservation else None
        try:
            returned = await _until_stopped(watcher, work)
            if isinstance(returned, StepResult) and watcher.recorded:
                returned.model = returned.model or watcher.calls[-1].model
            record_result(returned, state, prepared, attempt)
            answered = True
            # A `StepResult` that has neither key has not said that no tool was called.
            is_silent = isinstance(returned, StepResult) and returned.tool_calls == ()
            lists_tools = not attempt.bare and (bool(attempt.messages) or not is_silent)
        except StepFault as fault:
            own = fault
            if fault.fault.kind == "timeout":
                watcher.note_timeout()
        finally:
            await watcher.finish()
            reported = Reported(lists_tools, bool(attempt.calls), attempt.turns)
            reported_usd = _record_calls(watcher, state, prepared, attempt)
            _mark_if_incomplete(watcher, state, prepared, attempt, reported)
    finally:
        if reservation:
            await reservation.close(reported_usd, answered=answered)
    worked = watcher.clock.worked(monotonic())
    found = watcher.faults.interruption(own.fault if own else None, watcher.cause, worked)
    if isinstance(found, CallError):
        raise found
    if found:
        state.run_again = state.run_again or "same"
        raise CallError(found)
    if own:
        raise own


async def _until_stopped(watcher: StepWatcher, work: Work) -> Any:
    try:
        async with asyncio.timeout(None) as watcher.limit:
            return await work(watcher)
    except TimeoutError:
        raise StepFault("crash", "it went on after its model calls were refused") from None
    finally:
        watcher.limit = None


def _record_calls(
    watcher: StepWatcher, state: TrialState, prepared: PreparedStep, attempt: Attempt
) -> float:
    """Return the dollars that the step reported beyond its seen calls."""
    step, capture, caller = prepared.step, state.services.capture, state.caller
    attempt.seconds = round(max(0.0, attempt.seconds - watcher.clock.held()), 4)
    had_messages = bool(attempt.messages)
    reported_usd = add_seen_calls(attempt, watcher.calls, watcher.embeddings, watcher.unseen)
    if attempt.capture == "partly_seen" and watcher.trusts_unseen:
        attempt.capture = "seen"
    if attempt.messages and not had_messages:
        state.transcript = state.transcript or list(state.history)
        state.transcript += [message for message in attempt.messages if message.role != "system"]
    if attempt.output is not None and not (watcher.recorded or watcher.faults.stop):
        replayed = caller.replies and caller.replies.replay
        if replayed or (caller.budget and not attempt.calls):
            option = "--replay" if replayed else "--max-budget-usd"
            problem = f'No model call was seen in a run of step "{step.id}"'
            capture.note(f"{problem}. If it made any, {option} did not cover them.")
    attempt.calls[:0] = watcher.discarded
    return reported_usd


def _mark_if_incomplete(
    watcher: StepWatcher,
    state: TrialState,
    prepared: PreparedStep,
    attempt: Attempt,
    reported: Reported,
) -> None:
    """A program that cannot be watched counts once the step has shown that it calls models.

    That may be in a later turn. Until then the step is not seen, and nothing rests on it. But
    once any step gives the trial a cost, this one's programs and embeddings are part of that.
    """
    step, note = prepared.step.id, state.services.capture.note
    missed = [place for place, is_model in watcher.unseen.items() if is_model]
    programs = sorted(name for gap, name in watcher.unwatched if gap == "program")
    _mark_hidden_costs(watcher, state, prepared, attempt, reported)
    if missed:
        note(f'Step "{step}" made model calls that cannot be read: {missed[0]}.')
        mark_incomplete(attempt, reported, missed)
    elif programs:
        mark = partial(_mark_unwatched, note, step, attempt, reported, programs)
        state.once_seen.setdefault(step, []).append(mark)
    if watcher.recorded:
        state.seen_steps.add(step)
    elif not reported.usage and (programs or watcher.embeddings):
        count = partial(_count_unseen_step, note, step, attempt, watcher.embeddings, programs)
        state.once_seen.setdefault(_ANY_STEP, []).append(count)
    for waiting in state.once_seen.pop(step, ()) if step in state.seen_steps else ():
        waiting()
    steps = state.job.system.workflow.steps
    if state.seen_steps or reported.usage or any(each.kind == "model" for each in steps):
        for waiting in state.once_seen.pop(_ANY_STEP, ()):
            waiting()


def _count_unseen_step(
    note: Callable[[str], None],
    step: str,
    attempt: Attempt,
    embeddings: list[Call],
    programs: list[str],
) -> None:
    for call in embeddings:
        call.purpose = "step"
    for name in () if any(call.backend == "unseen" for call in attempt.calls) else programs:
        mark_cost_unknown(attempt, f"the program {name}")
        note(_unwatched_note(step, name, "cost is"))


def _mark_hidden_costs(
    watcher: StepWatcher,
    state: TrialState,
    prepared: PreparedStep,
    attempt: Attempt,
    reported: Reported,
) -> None:
    """These leave the step's tool calls known. Its own report cannot cover what came after it."""
    capture = state.services.capture
    if prepared in capture.calls_late:
        watcher.note_unwatched("", gap="late")
    for gap, name in sorted(watcher.unwatched):
        if gap in ("paid", "late") and name:  # a host, to which a replay would send the same
            add_unseen(attempt, [name])
        if gap == "program" or (gap == "paid" and reported.usage):
            continue
        problem, fix = (text.format(name) for text in _COST_GAPS[gap])
        mark_cost_unknown(attempt, name or "a late call")
        budget = ", and --max-budget-usd may not cover it" * bool(state.caller.budget)
        capture.note(f'Step "{prepared.step.id}" {problem}, so its cost is unknown{budget}. {fix}')


def _mark_unwatched(
    note: Callable[[str], None], step: str, attempt: Attempt, reported: Reported, names: list[str]
) -> None:
    mark_incomplete(attempt, reported, [f"the program {name}" for name in names])
    for name in () if reported.tool_calls and reported.usage else names:
        note(_unwatched_note(step, name, "cost and tool calls are"))


def _unwatched_note(step: str, name: str, unknown: str) -> str:
    problem = f'Step "{step}" ran {name}, which could call a model unseen'
    fix = f"If it does not, give the step `trusted: [{name}]`."
    return f"{problem}, so its {unknown} unknown. {fix}"
