"""Health and quality over time, from trials taken one at a time."""

from array import array
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple, TypeVar

from evalgate.analyze.spend import Spend
from evalgate.trials import Score, Trial
from evalgate.trials.pass_rate import pass_rate

POINTS = 12
BINS = 5
K = TypeVar("K", bound=Hashable)


class TrendPoint(NamedTuple):
    """The mean of one run, or of several pooled, over `size` values."""

    time: float  # Unix time at which its first run started
    mean: float
    size: int


class Series:
    """Values by run, in arrays, as there may be a run for every request that a service took."""

    def __init__(self) -> None:
        self._times, self._sums, self._sizes = array("d"), array("d"), array("q")

    def add(self, run_time: float, value: float) -> None:
        """Add a value to the run that started at `run_time`."""
        if self._times and self._times[-1] == run_time:
            self._sums[-1] += value
            self._sizes[-1] += 1
        else:
            self._times.append(run_time)
            self._sums.append(value)
            self._sizes.append(1)

    @property
    def size(self) -> int:
        """How many values were added."""
        return sum(self._sizes)

    @property
    def mean(self) -> float | None:
        """The mean of all values, or None if there are none."""
        return sum(self._sums) / self.size if self._sizes else None

    def points(self) -> list[TrendPoint]:
        """Return the runs, oldest first, pooled evenly where there are more than POINTS."""
        runs = sorted(set(self._times))
        slots = min(POINTS, len(runs))
        slot_of = {time: index * slots // len(runs) for index, time in enumerate(runs)}
        sums, sizes = [0.0] * slots, [0] * slots
        for time, value, size in zip(self._times, self._sums, self._sizes, strict=True):
            sums[slot_of[time]] += value
            sizes[slot_of[time]] += size
        starts = (runs[ceil(slot * len(runs) / slots)] for slot in range(slots))
        return [TrendPoint(start, sums[i] / sizes[i], sizes[i]) for i, start in enumerate(starts)]


class RunTimes:
    """Gives all trials of a run one time, so that they make one point."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}

    def of(self, trial: Trial) -> float:
        """Return the start of the first trial that was seen of this trial's run."""
        if trial.run.planned == 1:
            return trial.started
        return self._times.setdefault(trial.run.id, trial.started)


class Passes:
    """Which trials passed, with the case and run of each. An error counts as not passing."""

    def __init__(self) -> None:
        self._times, self._cases, self._passed = array("d"), array("q"), array("b")

    def add(self, trial: Trial, run_time: float) -> None:
        """Count a trial of the run that started at `run_time`."""
        self._times.append(run_time)
        self._cases.append(hash((trial.workflow, trial.variant, trial.case.id, trial.case.digest)))
        self._passed.append(trial.status == "passed")

    @property
    def rate(self) -> float | None:
        """The pass rate, as a run or a snapshot of these trials gives it."""
        return pass_rate(self._counts(self._cases).values()) if self._cases else None

    def by_run(self) -> Series:
        """Return each run's cases, by their share of passes."""
        series, counts = Series(), self._counts(zip(self._times, self._cases, strict=True))
        for (time, _), (passes, trials) in counts.items():
            series.add(time, passes / trials)
        return series

    def _counts(self, keys: Iterable[K]) -> dict[K, tuple[int, int]]:
        counts: dict[K, tuple[int, int]] = {}
        for key, passed in zip(keys, self._passed, strict=True):
            passes, trials = counts.get(key, (0, 0))
            counts[key] = passes + passed, trials + 1
        return counts


@dataclass
class Health:
    """Statuses, pass rate, spend and latency, as `monitor status` shows them."""

    statuses: Counter[str] = field(default_factory=Counter)
    success: Passes = field(default_factory=Passes)
    spend: Spend = field(default_factory=Spend)
    reused: int = 0
    seconds: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, trial: Trial, run_time: float) -> None:
        """Count a trial. Reused replies add no cost, and keep their trial out of the latency."""
        self.statuses[trial.status] += 1
        self.success.add(trial, run_time)
        reused = 0
        for call in trial.all_calls():
            if call.reused:
                reused += 1
            else:
                self.spend.add(call)
        self.reused += reused
        if trial.seconds and not reused:  # a recorded reply takes no time
            self.seconds.append(trial.seconds)

    def latency(self, share: float) -> float | None:
        """Return the time within which this share of trials ended."""
        return sorted(self.seconds)[ceil(share * len(self.seconds)) - 1] if self.seconds else None


@dataclass
class Quality:
    """One check's scores over time, as `monitor quality` shows them."""

    scores: Series = field(default_factory=Series)
    passed: int = 0
    untold: int = 0  # times that the check itself failed
    bins: list[int] = field(default_factory=lambda: [0] * BINS)

    def add(self, score: Score, run_time: float) -> None:
        """Count a score. One with no value stays out of the mean."""
        if score.score is None:
            self.untold += not score.passed
            return
        self.scores.add(run_time, score.score)
        self.passed += score.passed
        self.bins[max(0, min(BINS - 1, int(score.score * BINS)))] += 1
