"""A step that asks a person, and passes on what they approved."""

from evalgate.base.values import as_text
from evalgate.runner.stage import Stage
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.trials import Attempt


async def perform(state: TrialState, stage: Stage, attempt: Attempt, repairs: Repairs) -> None:
    step = stage.step
    shown = state.incoming(stage)
    approved = await state.observer.approve(step, as_text(shown))
    if approved is None:
        raise StepFault("denied", f'step "{step.id}" needs approval, and no one is at a terminal.')
    if not approved:
        raise StepFault("denied", f'step "{step.id}" was not approved.')
    attempt.output = shown
