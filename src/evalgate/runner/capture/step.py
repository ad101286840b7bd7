"""Runs a try at a Python or command step under watch, and settles whose fault its end was."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from evalgate.base.values import as_text, shorten
from evalgate.models import CallError
from evalgate.models.providers import PROVIDERS
from evalgate.runner.capture.reported_cost import StepReservation
from evalgate.runner.capture.transcript import add_seen_calls
from evalgate.runner.capture.watcher import StepWatcher
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps.result import record_result
from evalgate.trials import Attempt
from evalgate.worker.types import StepResult

Work = Callable[[StepWatcher], Awaitable[Any]]
_IS_UNSET = re.compile(r"not set|must be set|not found|missing", re.IGNORECASE)
_LONGEST_ERROR = 500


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
            if prepared.step.capture and _only_asks_for_a_key(watcher, state, attempt.output):
                watcher.cause = "auth"
                raise StepFault("crash", shorten(attempt.output, 200))
            answered = True
        except StepFault as fault:
            own = fault
            if fault.fault.kind == "timeout":
                watcher.note_timeout()
        finally:
            await watcher.finish()
            reported_usd = _record_calls(watcher, state, prepared, attempt)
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


def _only_asks_for_a_key(watcher: StepWatcher, state: TrialState, output: Any) -> bool:
    """Some frameworks return their error as the answer, so its text is all there is to go by."""
    if watcher.recorded or watcher.unseen or not isinstance(output, str):
        return False
    if len(output) > _LONGEST_ERROR or not _IS_UNSET.search(output):
        return False
    known = {**os.environ, **state.job.system.project.code.variables}
    keys = (name for provider in PROVIDERS.values() for name in provider.key_variables)
    asked = as_text(state.input)
    return any(name in output and name not in asked and not known.get(name) for name in keys)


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
    attempt.seconds = round(max(0.0, attempt.seconds - watcher.held()), 4)
    had_messages = bool(attempt.messages)
    reported_usd = add_seen_calls(attempt, watcher.calls, watcher.unseen)
    if attempt.messages and not had_messages:
        state.transcript = state.transcript or list(state.history)
        state.transcript += [message for message in attempt.messages if message.role != "system"]
    if missed := [place for place, is_model in watcher.unseen.items() if is_model]:
        capture.note(f'Step "{step.id}" made model calls that cannot be read: {missed[0]}.')
    elif attempt.output is not None and not (watcher.recorded or watcher.faults.stop):
        replayed = caller.replies and caller.replies.replay
        if replayed or (caller.budget and not attempt.calls):
            option = "--replay" if replayed else "--max-budget-usd"
            problem = f'No model call was seen in a run of step "{step.id}"'
            capture.note(f"{problem}. If it made any, {option} did not cover them.")
    attempt.calls[:0] = watcher.discarded
    return reported_usd
