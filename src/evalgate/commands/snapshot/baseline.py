"""A snapshot, read into the numbers that a comparison needs."""

from array import array
from collections.abc import Sequence

import numpy as np

from evalgate.commands.snapshot.files import Snapshot
from evalgate.gate import stats
from evalgate.gate.readings import samples_of
from evalgate.gate.tally import Tally
from evalgate.spec import Rule
from evalgate.trials import Trial


class Baseline:
    def __init__(
        self, snapshot: Snapshot, rules: Sequence[Rule] = (), beside: Tally | None = None
    ) -> None:
        self.snapshot = snapshot
        self.for_rules = any(rule.needs_baseline for rule in rules)
        self.tally = Tally(for_rules=self.for_rules, beside=beside)
        self.rescored: set[str] = set()  # the checks whose scores were worked out again
        samples = array("Q")
        for trial in snapshot.trials():
            self.tally.add(trial)
            if sample := trial.sample:
                samples.append(int(sample, 16))
        self._samples = np.sort(samples)
        # As a distance, the best score stays meaningful when cases or checks change.
        self.drop_from_best = snapshot.record.best - stats.expected_score(passes(self.tally))[0]

    def has_counted(self, trial: Trial) -> bool:
        """Tell whether the snapshot already holds this trial's replies."""
        if not len(self._samples) or not (sample := trial.sample):
            return False
        number = np.uint64(int(sample, 16))
        at = self._samples.searchsorted(number)
        return bool(at < len(self._samples) and self._samples[at] == number)

    def postdates(self, trial: Trial) -> bool:
        return 0 < trial.started < self.snapshot.record.taken

    def next_repeat(self, case_id: str) -> int:
        row = self.tally.rows.get(case_id)
        return 0 if row is None else self.tally.cases[row].next_repeat


def passes(tally: Tally) -> stats.Samples:
    return samples_of(tally, ("pass", ""))
