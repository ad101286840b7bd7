"""A step that asks a person, and passes on what they approved."""

from evalgate.base.values import as_text
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.trials import Attempt


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    """Pass the step's input on if a person approves it. Otherwise raise `StepFault`."""
    step = prepared.step
    shown = state.incoming(prepared)
    approved = await state.observer.approve(step, as_text(shown))
    if approved is None:
        raise StepFault("denied", f'step "{step.id}" needs approval, and no one is at a terminal.')
    if not approved:
        raise StepFault("denied", f'step "{step.id}" was not approved.')
    attempt.output = shown
