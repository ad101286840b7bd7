"""A step that records in the trace what was decided, when, and after which steps."""

from datetime import UTC, datetime

from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import TrialState
from evalgate.runner.steps import Repairs
from evalgate.trials import Attempt


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    """Output the step's input, with the time and the status of this turn's other steps."""
    earlier = (record for record in state.records if record.id != prepared.step.id)
    attempt.output = {
        "decided": state.incoming(prepared),
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "after": {record.id: record.status for record in earlier if record.turn == state.turn},
    }
