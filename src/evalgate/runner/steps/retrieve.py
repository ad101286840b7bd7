"""A step that searches an index and gives numbered passages."""

from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.runner.steps.result import time_limit
from evalgate.runner.tools import ToolboxError
from evalgate.trials import Attempt


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    """Search the step's index, and output the passages as a numbered list."""
    wanted = prepared.step.retrieve
    assert wanted
    search = state.services.retriever.search
    async with time_limit(prepared.step, attempt):
        try:
            attempt.sources = await search(wanted.index, state.prompt(prepared), wanted.top_k)
        except ToolboxError as error:
            raise StepFault("tool", str(error), "error") from None
    passages = (f"[{n}] {hit.source}\n{hit.text}" for n, hit in enumerate(attempt.sources, 1))
    attempt.output = "\n\n".join(passages)
