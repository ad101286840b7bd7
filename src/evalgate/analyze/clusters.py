"""Groups failures by step, cause and check, in memory that does not grow with the trials."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from evalgate.analyze.causes import CAUSES
from evalgate.analyze.confusions import Confusions
from evalgate.analyze.diagnosis import Failure, failures, first_at_fault
from evalgate.trials import Trial

EXAMPLES_KEPT = 3
_REASONS_KEPT = 200
# Cases may bring checks with names of their own. Past this, checks are told apart by type alone.
_NAMED_CLUSTERS = 200


class Example(NamedTuple):
    """One failure of a cluster, with the trial that shows it."""

    trial: Trial
    failure: Failure
    trace: str | None = None  # the file that holds it


@dataclass(slots=True)
class Cluster:
    """The failures that share a workflow, step, cause and check, with a few examples."""

    workflow: str
    step: str
    cause: str
    kind: str  # as in Failure
    check: str  # the score's name; empty for a fault
    role: str
    count: int = 0  # failures, at every try of every step
    first: int = 0  # trials in which this was the first thing at fault
    retried: int = 0  # failures that another try followed
    scores: tuple[float, float] | None = None  # the lowest and the highest
    reasons: Counter[str] = field(default_factory=Counter)
    messages: Counter[str] = field(default_factory=Counter)  # the failed checks' own
    last_run: str = ""
    in_last_run: int = 0
    _by_case: dict[str, Example] = field(default_factory=dict)

    @property
    def examples(self) -> list[Example]:
        """The newest first, and one for each case."""
        return list(reversed(self._by_case.values()))

    @property
    def fix(self) -> str:
        """The advice for its cause, naming its step, prompt and check."""
        step = f'step "{self.step}"' if self.step else "the step"
        prompt = f'the "{self.role}" prompt' if self.role else f"the prompt of {step}"
        check = f'the check "{self.check}"' if self.check else "a check"
        return CAUSES[self.cause].fix.format(step=step, prompt=prompt, check=check)

    def add(self, trial: Trial, failure: Failure, trace: str | None) -> None:
        """Count a failure. Only a bounded number of reasons and examples is kept."""
        self.count += 1
        self.retried += failure.retried
        if failure.score and (score := failure.score.score) is not None:
            lowest, highest = self.scores or (score, score)
            if not (self.scores and lowest <= score <= highest):
                self.scores = min(lowest, score), max(highest, score)
        _count(self.reasons, failure.reason[:400])
        if failure.score and failure.score.message:
            _count(self.messages, failure.score.message)
        if trial.run.id > self.last_run:
            self.last_run, self.in_last_run = trial.run.id, 0
        self.in_last_run += trial.run.id == self.last_run
        self._keep(trial, failure, trace)

    def _keep(self, trial: Trial, failure: Failure, trace: str | None) -> None:
        """Examples come from the newest run if they can, as the system may have changed."""
        kept, case = self._by_case, trial.case.id
        if trial.run.id != self.last_run:
            if len(kept) < EXAMPLES_KEPT:
                self._by_case = {case: Example(trial, failure, trace)} | kept
            return
        if len(kept) == EXAMPLES_KEPT and case not in kept:
            oldest = next(iter(kept.values()))
            # An imported run is one trial, so there the file stands for the run.
            if trial.run.id == oldest.trial.run.id or (
                trial.run.kind == "imported" and trace == oldest.trace
            ):
                return
            del kept[oldest.trial.case.id]
        kept.pop(case, None)
        kept[case] = Example(trial, failure, trace)


def _count(counts: Counter[str], text: str) -> None:
    if text in counts or len(counts) < _REASONS_KEPT:
        counts[text] += 1


class Analysis:
    """Takes trials one at a time."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.statuses = {"passed": 0, "failed": 0, "error": 0}
        self.last_runs: dict[str, str] = {}  # by workflow
        self.confusions = Confusions()
        self._clusters: dict[tuple[str, str, str, str, str], Cluster] = {}
        for trial in trials:
            self.add(trial)

    @property
    def clusters(self) -> list[Cluster]:
        """The largest first."""
        ordered = sorted(self._clusters.items(), key=lambda item: (-item[1].count, item[0]))
        return [cluster for _, cluster in ordered]

    def add(self, trial: Trial, trace: str | None = None) -> Failure | None:
        """Count a trial's failures, and return its diagnosis."""
        self.statuses[trial.status] += 1
        if trial.run.id > self.last_runs.get(trial.workflow, ""):
            self.last_runs[trial.workflow] = trial.run.id
        if trial.case.expected is not None:
            self.confusions.add(trial)
        found = failures(trial)
        first = None if trial.status == "passed" else first_at_fault(trial, found)
        for failure in found:
            cluster = self._cluster(trial.workflow, failure)
            cluster.add(trial, failure, trace)
            cluster.first += failure is first
        return first

    def _cluster(self, workflow: str, failure: Failure) -> Cluster:
        score = failure.score
        kind = (workflow, failure.step, failure.cause, failure.kind)
        key = (*kind, score.name if score else "")
        if score and key not in self._clusters and len(self._clusters) >= _NAMED_CLUSTERS:
            key = (*kind, score.type)
        if key not in self._clusters:
            self._clusters[key] = Cluster(*key, failure.role)
        return self._clusters[key]
