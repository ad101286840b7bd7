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
    """A snapshot's tally, and what tells its own trials from new ones."""

    def __init__(
        self, snapshot: Snapshot, rules: Sequence[Rule] = (), beside: Tally | None = None
    ) -> None:
        self.snapshot = snapshot
        self.for_rules = any(rule.needs_baseline for rule in rules)
        self.tally = Tally(for_rules=self.for_rules, beside=beside)
        self.rescored: set[str] = set()  # the checks whose scores were worked out again
        self.rescoring_tried = False
        self._runs = frozenset(snapshot.record.runs)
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

    def is_new(self, trial: Trial, *, named: bool = True) -> bool:
        """Tell whether a trial is evidence that the snapshot does not hold.

        One that was found in a folder, and not `named`, must also be later than the snapshot.
        """
        earlier = not named and 0 < trial.started < self.snapshot.record.taken
        return not (earlier or trial.run.id in self._runs or self.has_counted(trial))

    @property
    def is_partial(self) -> bool:
        """Whether the workflow had more cases when the snapshot was taken."""
        return len(self.tally.cases) < self.snapshot.first.run.cases and not self.tally.ad_hoc

    def next_repeat(self, case_id: str) -> int:
        """Return the first repeat number of a case that the snapshot has not used."""
        row = self.tally.rows.get(case_id)
        return 0 if row is None else self.tally.cases[row].next_repeat


def passes(tally: Tally) -> stats.Samples:
    """Return each case's passes and failures."""
    return samples_of(tally, ("pass", ""))
