"""A step that searches an index and gives numbered passages."""

from evalgate.runner.stage import Stage
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.runner.steps.result import time_limit
from evalgate.runner.tools import ToolboxError
from evalgate.trials import Attempt


async def perform(state: TrialState, stage: Stage, attempt: Attempt, repairs: Repairs) -> None:
    wanted = stage.step.retrieve
    assert wanted
    search = state.services.retriever.search
    async with time_limit(stage.step, attempt):
        try:
            attempt.sources = await search(wanted.index, state.prompt(stage), wanted.top_k)
        except ToolboxError as error:
            raise StepFault("tool", str(error), "error") from None
    passages = (f"[{n}] {hit.source}\n{hit.text}" for n, hit in enumerate(attempt.sources, 1))
    attempt.output = "\n\n".join(passages)
