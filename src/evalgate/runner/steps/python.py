"""A step that is the user's function or class."""

import asyncio
from copy import deepcopy

from evalgate.base.threads import call_off_loop
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import TrialState
from evalgate.runner.steps import Repairs
from evalgate.runner.steps.result import crash, record_result, time_limit
from evalgate.trials import Attempt
from evalgate.worker.types import Context


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    # Copies, so that a step that edits its input cannot change the next repeat's.
    given = state.job.case.shown_variables if state.input is None else state.input
    arguments = [state.prompt(prepared) if prepared.template else deepcopy(given)]
    if prepared.takes_context:
        arguments.append(_context(state, prepared, repairs))
    async with time_limit(prepared.step, attempt):
        try:
            returned = await call_off_loop(state.services.functions[prepared], *arguments)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise crash(error, state.job.system.root) from None
    record_result(returned, state, prepared, attempt)


def _context(state: TrialState, prepared: PreparedStep, repairs: Repairs) -> Context:
    system, case, repeat = state.job
    return Context(
        case_id=case.id,
        variables=deepcopy(case.shown_variables),
        tags=case.tags,
        repeat=repeat,
        variant=system.variant,
        model=prepared.step.model or "",
        effort=prepared.step.effort,
        data=deepcopy(system.data),
        prompts=dict(system.prompts),
        steps=deepcopy(state.outputs),
        history=state.earlier_turns,
        feedback=repairs[-1][1] if repairs else "",
        root=system.root,
        workspace=state.workspace,
        scratchpad=state.scratchpad,
    )
