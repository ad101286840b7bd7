"""A snapshot, read into the numbers that a comparison needs."""

from array import array
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from evalgate.commands.snapshot.case_trials import CaseTrials
from evalgate.commands.snapshot.files import Snapshot
from evalgate.gate import stats
from evalgate.gate.readings import samples_of
from evalgate.gate.tally import Tally
from evalgate.report.model import TrialSource
from evalgate.spec import Rule
from evalgate.trials import Trial
from evalgate.trials.snapshot_format import mark_of


class Baseline:
    """A snapshot's tally, and what tells its own trials from new ones. Its file stays as it is."""

    def __init__(
        self, snapshot: Snapshot, rules: Sequence[Rule] = (), beside: Tally | None = None
    ) -> None:
        self.snapshot = snapshot
        self.for_rules = any(rule.needs_baseline for rule in rules)
        self.tally = Tally(for_rules=self.for_rules, beside=beside)
        self.rescored: set[str] = set()  # the checks whose scores were worked out again
        self.rescoring_tried = False
        self.view: Callable[[Trial], Trial] = lambda trial: trial  # how `recount` sees each one
        self._runs = frozenset(snapshot.record.runs)
        samples = array("q")
        for trial in snapshot.trials():
            self.tally.add(trial)
            if mark := mark_of(trial):
                samples.append(hash((trial.case.id, mark)))
        self._samples = np.sort(samples)
        self._had_calls = self.tally.cases_with_calls()  # in the file, whatever is run later
        # Whether the workflow had more cases when the snapshot was taken.
        self.is_partial = len(self.tally.cases) < snapshot.first.run.cases and not self.tally.ad_hoc
        # As a distance, the best score stays meaningful when cases or checks change.
        self.drop_from_best = snapshot.record.best - self.score

    @cached_property
    def history(self) -> CaseTrials:
        """The trials, with their stored outputs and replies. After changing them, `recount`."""
        return CaseTrials(self.snapshot.whole_trials())

    def recount(self) -> None:
        """Make the tally that of `history`."""
        self.tally = self.tally_now()

    def tally_now(self) -> Tally:
        """Tally `history`. Cases keep the tags and split that they were given."""
        tally = Tally(map(self.view, self.history), for_rules=self.for_rules)
        for case in tally.cases:
            if (row := self.tally.rows.get(case.id)) is not None:
                case.tags, case.split = self.tally.cases[row].tags, self.tally.cases[row].split
        return tally

    def lasting_reader(self) -> TrialSource:
        """Return a reader of the trials that still works once a revision's files are gone."""
        if "history" in vars(self):
            return self.history.__iter__
        return self.snapshot.lasting_reader()

    @property
    def score(self) -> float:
        """The expected pass rate, or 0 with no case."""
        return stats.expected_score(passes(self.tally))[0] if self.tally.trials else 0.0

    def no_longer_asking(self, new: Tally) -> tuple[list[str], int]:
        """Return the cases that used to ask a model and now ask none, and of how many that ran."""
        asked = self._had_calls or self.tally.cases_with_calls()
        ran = [c for c in new.cases if c.id in asked and (c.passed or c.failed)]
        return [case.id for case in ran if not case.reached_out], len(ran)

    def has_counted(self, trial: Trial) -> bool:
        """Tell whether the snapshot already holds this trial's replies."""
        if not len(self._samples) or not (mark := mark_of(trial)):
            return False
        number = hash((trial.case.id, mark))
        at = self._samples.searchsorted(number)
        return bool(at < len(self._samples) and self._samples[at] == number)

    def is_new(self, trial: Trial, *, named: bool = True) -> bool:
        """Tell whether a trial is evidence that the snapshot does not hold.

        One that was found in a folder, and not `named`, must also be later than the snapshot.
        """
        earlier = not named and 0 < trial.started < self.snapshot.record.taken
        return not (earlier or trial.run.id in self._runs or self.has_counted(trial))

    def next_repeat(self, case_id: str) -> int:
        """Return the first repeat number of a case that the snapshot has not used."""
        row = self.tally.rows.get(case_id)
        return 0 if row is None else self.tally.cases[row].next_repeat


def passes(tally: Tally) -> stats.Samples:
    """Return each case's passes and failures."""
    return samples_of(tally, ("pass", ""))


def required_metrics(tally: Tally, names_from: Tally | None = None) -> list[stats.Samples]:
    """Return each case's passes, then its scores on every required check of a tally."""
    names = sorted({check.name for check in (names_from or tally).checks if check.required})
    return [passes(tally), *(samples_of(tally, ("score", n), ("skipped", n)) for n in names)]
