"""A step that is the user's function or class."""

from functools import partial
from typing import Any

from evalgate.base.exit_codes import BAD_USAGE
from evalgate.models import RunStopped
from evalgate.project.code import CodeFailure, StepCall
from evalgate.runner.capture.step import run_watched
from evalgate.runner.capture.watcher import StepWatcher
from evalgate.runner.inputs import described_files, for_code, history_for_code, said_in_turn
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.runner.steps.history import note_lost_history, whole_chat
from evalgate.runner.steps.result import timed_out
from evalgate.trials import Attempt, Fault
from evalgate.trials.chats import is_chat
from evalgate.trials.content_parts import is_content
from evalgate.worker.types import StepResult

_TAKE_HISTORY = "Give its function a `history` parameter, or a `context` with `context.history`."
_OTHER_HISTORY = (
    'step "{}" cannot be given the earlier turns, as its `{}` is not a list of messages. Call it '
    "from a function that takes (input, history), and converts each {{role, content}} dict."
)
_ALONE = (
    "A model call came from a thread, task or process that no one trial owns, "
    "so each trial now runs in a process of its own."
)


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    """Call the function, and record its result and its model calls."""
    assert prepared.function
    description, read = prepared.function.description, set[str]()
    work = partial(_call, state, prepared, attempt, repairs, read)
    await run_watched(state, prepared, attempt, work)
    if not {"history", "chat"} & {*description["roles"].values(), *read}:
        has_way = description["takes_context"]
        fix = "Have it read `context.history`." if has_way else _TAKE_HISTORY
        note_lost_history(state, prepared, attempt, fix, has_way=has_way)


async def _call(
    state: TrialState,
    prepared: PreparedStep,
    attempt: Attempt,
    repairs: Repairs,
    read: set[str],
    watcher: StepWatcher,
) -> Any:
    assert prepared.function
    system, case, *_ = state.job
    takes_context = prepared.function.description["takes_context"]
    given, history = _input_and_history(state, prepared)
    call = StepCall(
        given,
        _context(state, prepared, repairs) if takes_context else None,
        state.scratchpad,
        case.objects,
        not prepared.template,
        watcher if prepared.step.capture else None,
        history,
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
    read.update(reply["read"])
    state.services.settings_read.setdefault(system.variant, set()).update(reply["read"])
    if state.job.system.project.code.runs_steps_alone:
        state.services.capture.note(_ALONE)
    return StepResult(**reply["value"]) if reply["detailed"] else reply["value"]


def _input_and_history(state: TrialState, prepared: PreparedStep) -> tuple[Any, list[Any]]:
    assert prepared.function
    case, description = state.job.case, prepared.function.description
    names = {role: name for name, role in description["roles"].items()}
    given = case.shown_variables if state.input is None else state.input
    given = state.prompt(prepared) if prepared.template else for_code(given, case)
    if "chat" in names and (isinstance(given, str) or is_chat(given) or is_content(given)):
        return whole_chat(state, given, given), []
    if "history" in names and is_chat(given):
        *earlier, last = history_for_code(said_in_turn(state))
        if last["role"] == "user":
            return last["content"], [*state.earlier_turns, *earlier]
    if "history" in names:
        return given, state.earlier_turns
    if state.history and "other_history" in names and "context" not in names:
        problem = _OTHER_HISTORY.format(prepared.step.id, names["other_history"])
        raise RunStopped(Fault("crash", problem), BAD_USAGE)
    return given, []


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
