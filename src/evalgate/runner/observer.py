"""How a run talks to whoever started it."""

import sys
from typing import TYPE_CHECKING, BinaryIO

from evalgate.spec import Step
from evalgate.trials import StepRecord, Trial

if TYPE_CHECKING:
    from evalgate.runner.system import Job


class Observer:
    """Each hook is called on the run's event loop. These defaults show nothing."""

    def planned(self, total: int) -> None:
        """The number of trials so far planned. An adaptive run raises it with each round."""

    def step_started(self, job: "Job", step_id: str) -> None:
        """A step of a trial is about to run."""

    def step_finished(self, job: "Job", record: StepRecord) -> None:
        """A step of a trial has ended, or was skipped."""

    def trial_finished(self, trial: Trial) -> None:
        """A trial has ended, with its scores."""

    def note(self, text: str) -> None:
        """There is something to tell the user now, before the report."""

    def stdout(self) -> BinaryIO:
        """Where the trace `-` goes."""
        return sys.stdout.buffer

    async def approve(self, step: Step, text: str) -> bool | None:
        """Ask a person. None means that no one is there, which is a refusal."""
        return None
