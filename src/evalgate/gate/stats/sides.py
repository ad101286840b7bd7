"""Fresh runs of the old system: does it still do as its snapshot says, or as the new one does?"""

from dataclasses import dataclass

import numpy as np

from evalgate.gate.stats.change import Question, read_change
from evalgate.gate.stats.estimate import estimate
from evalgate.gate.stats.samples import Floats, Ints, Samples

CLEAR = 3.0
"""Log odds from which the old system's runs have taken a side."""
EVIDENCE_A_ROUND = 4.0
MOST_RUNS_A_ROUND = 24
MOST_RUNS_OF_A_CASE = 3
"""In one round."""
LEAST_VARIANCE = 0.002
BEYOND_LUCK = 0.05
"""The share of a diff's usual doubt that is left when a fall cannot be a snapshot's luck."""

FIRST_REPEATS = 2
FIRST_REPEATS_IF_MIXED = 8
MOST_REPEATS = 12


@dataclass(frozen=True, eq=False)
class ExpectedDrop:
    """A fall in one metric, as each case's expected score before and after it."""

    before: Floats
    after: Floats
    variance: Floats

    @classmethod
    def of(cls, old: Samples, new: Samples) -> "ExpectedDrop":
        """From results over the same cases. The model takes off what picking suspects adds."""
        before, after = np.zeros((2, len(old)))
        if (ran := (old.count > 0) & (new.count > 0)).any():
            found = estimate(old[ran], new[ran], np.zeros(int(ran.sum()), bool), 0)
            before[ran], after[ran] = found.old, found.new
        after = np.where(old.means > new.means, np.minimum(after, before), before)
        return cls(before, after, np.maximum((old + new).variances, LEAST_VARIANCE))

    def batch(self, done: Ints) -> Ints:
        """Return the old system's runs that tell most, given how many each case has had."""
        worth = (self.before - self.after) ** 2 / (2 * self.variance)
        cases = np.repeat(np.flatnonzero(worth > 0), MOST_RUNS_OF_A_CASE)
        earlier = np.arange(len(cases)) % MOST_RUNS_OF_A_CASE + done[cases]
        cases = cases[np.argsort(-worth[cases] / (1 + earlier), kind="stable")]
        enough = int(np.searchsorted(worth[cases].cumsum(), EVIDENCE_A_ROUND)) + 1
        # Every case that plainly broke runs, as each may have a cause of its own.
        plain = int((self.before - self.after > 0.5).sum())
        size = min(max(enough, plain), MOST_RUNS_A_ROUND)
        return np.bincount(cases[:size], minlength=len(worth))

    def shared(self, rerun: Samples) -> float:
        """Return the log odds that the old system, given its fresh runs, has fallen too."""
        middle = (self.before + self.after) / 2
        each = (self.before - self.after) * (middle * rerun.count - rerun.total) / self.variance
        return float(each.sum())


def fell_beyond_luck(old: Samples, today: Samples, max_drop: float) -> bool:
    """Whether today's results lie further below a snapshot's than its luck could explain."""
    ran = (old.count > 0) & (today.count > 0)
    if not ran.any():
        return False
    question = Question(max_drop, max_drop, np.zeros(int(ran.sum()), bool), 0, BEYOND_LUCK)
    return read_change(old[ran], today[ran], question).change.decision == "fail"


def first_runs(old: Samples) -> Ints:
    """Return the further runs that an old system with no snapshot needs before the new one runs."""
    wanted = np.where(old.mixed, FIRST_REPEATS_IF_MIXED, FIRST_REPEATS)
    return np.maximum(wanted - old.count, 0)


def matching_runs(old: Samples, new: Samples) -> Ints:
    """Return the runs that keep such an old system level where the new one is run again."""
    wanted = np.where((old + new).mixed, np.minimum(new.count + 1, MOST_REPEATS), 0)
    return np.maximum(wanted - old.count, 0)
