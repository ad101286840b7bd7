"""A snapshot in the making: its trials, their tally, and what says that they are unfit."""

from collections import Counter

from evalgate.base.values import shorten
from evalgate.commands.snapshot.case_trials import CaseTrials
from evalgate.gate.tally import Tally
from evalgate.trials import Trial
from evalgate.trials.record import Prompts

CRASHES = ("crash", "timeout")


class SnapshotBuilder:
    """Gathers the trials of one workflow and variant."""

    def __init__(self, *, for_rules: bool = False) -> None:
        self.tally = Tally(for_rules=for_rules)
        self.trials = CaseTrials()
        self.runs: set[str] = set()
        self.crashes: Counter[str] = Counter()  # by message
        self.prompts: Prompts | None = None
        self.newest: Trial | None = None

    def add(self, trial: Trial) -> None:
        """Count a trial, and keep it unless it is an error."""
        self.tally.add(trial)
        self.trials.add(trial)
        self.runs.add(trial.run.id)
        if trial.status == "error":
            return
        if trial.fault and trial.fault.kind in CRASHES:
            self.crashes[shorten(trial.fault.message, 200)] += 1
        if not self.newest or trial.started > self.newest.started:
            self.newest = trial

    @property
    def is_partial(self) -> bool:
        """Whether the workflow has cases that these trials lack."""
        return bool(self.newest and len(self.tally.cases) < self.newest.run.cases)

    @property
    def outage(self) -> str:
        """Say that over a tenth of the trials crashed or hung, if they did."""
        crashed, trials = self.crashes.total(), self.tally.trials
        if crashed * 10 <= trials:
            return ""
        return (
            f"{crashed:,} of {trials:,} trials crashed or hung, so a broken system could pass "
            f"against them. Most often: {self.crashes.most_common(1)[0][0]}"
        )
