"""A step that is the user's function or class."""

from functools import partial
from typing import Any

from evalgate.base.exit_codes import BAD_USAGE
from evalgate.models import RunStopped
from evalgate.project.code import CodeFailure, StepCall
from evalgate.runner.capture.step import run_watched
from evalgate.runner.capture.watcher import StepWatcher
from evalgate.runner.inputs import described_files, for_code
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.runner.steps.result import timed_out
from evalgate.trials import Attempt, Fault
from evalgate.worker.types import StepResult

_NO_HISTORY = (
    'Some cases have earlier turns, which step "{}" does not get. '
    "Give its function a `context` argument, and read `context.history`."
)
_ALONE = (
    "A model call came from a thread, task or process that no one trial owns, "
    "so each trial now runs in a process of its own."
)


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    """Call the function, and record its result and its model calls."""
    await run_watched(state, prepared, attempt, partial(_call, state, prepared, attempt, repairs))


async def _call(
    state: TrialState,
    prepared: PreparedStep,
    attempt: Attempt,
    repairs: Repairs,
    watcher: StepWatcher,
) -> Any:
    assert prepared.function
    system, case, *_ = state.job
    is_input = not prepared.template
    given = case.shown_variables if state.input is None else state.input
    takes_context = prepared.function.description["takes_context"]
    if case.history and is_input and not takes_context:
        state.services.capture.note(_NO_HISTORY.format(prepared.step.id))
    call = StepCall(
        for_code(given, case) if is_input else state.prompt(prepared),
        _context(state, prepared, repairs) if takes_context else None,
        state.scratchpad,
        case.objects,
        is_input,
        watcher if prepared.step.capture else None,
    )
    try:
        reply = await state.services.functions[prepared](call)
    except CodeFailure as failure:
        attempt.seconds, watcher.cause = round(failure.seconds, 4), failure.cause
        if failure.kind == "refused":  # no later trial could do better
            raise RunStopped(Fault("crash", str(failure)), BAD_USAGE) from None
        if failure.kind == "timeout":
            raise timed_out(prepared.step) from None
        raise StepFault("crash", str(failure), type=failure.type) from None
    attempt.seconds = round(reply["seconds"], 4)
    if takes_context:
        attempt.scratchpad = state.scratchpad.newest_keys
    state.services.settings_read.setdefault(system.variant, set()).update(reply["read"])
    if state.job.system.project.code.runs_steps_alone:
        state.services.capture.note(_ALONE)
    return StepResult(**reply["value"]) if reply["detailed"] else reply["value"]


def _context(state: TrialState, prepared: PreparedStep, repairs: Repairs) -> dict[str, Any]:
    system, case, repeat, _ = state.job
    return {
        "case_id": case.id,
        "variables": case.shown_variables,
        "tags": case.tags,
        "repeat": repeat,
        "variant": system.variant,
        "model": prepared.step.model or "",
        "effort": prepared.step.effort,
        "data": system.data,
        "prompts": system.prompts,
        "steps": state.outputs,
        "history": state.earlier_turns,
        "attachments": described_files(state),
        "feedback": repairs[-1][1] if repairs else "",
        "root": system.root,
        "workspace": state.workspace,
    }
