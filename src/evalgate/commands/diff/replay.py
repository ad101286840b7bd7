"""Plays recorded trials through a system, to find the cases that a change did not touch."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

from evalgate.commands.diff.side import Side, may_retry
from evalgate.commands.snapshot.builder import CRASHES
from evalgate.commands.snapshot.case_trials import CaseTrials
from evalgate.gate.stats.plan import SNAPSHOT_REPEATS
from evalgate.runner.replaying import (
    Finding,
    explain,
    finding,
    most_telling,
    recordings,
    replay_of,
    why_not_replayed,
)
from evalgate.runner.system import Job
from evalgate.spec import Case
from evalgate.trials import Trial

CASES_AT_ONCE = 2000  # so that only their replies are in memory
_ALTERED = "the same replies now lead to another result"
_TIMED = "a check reads latency, which a replay does not have"


@dataclass
class Replayed:
    """What replay found. Each case is either untouched or has a reason."""

    untouched: set[str] = field(default_factory=set)
    reasons: dict[str, str] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)  # of touched cases that replayed

    def summary(self) -> dict[str, int]:
        """Count the touched cases by their reason, the commonest first."""
        return dict(Counter(self.reasons.values()).most_common())


class Replayer:
    """Replays the trials in `history`. Those that become new evidence go to `on_trial`."""

    def __init__(
        self,
        side: Side,
        history: CaseTrials,
        on_trial: Callable[[Trial], None],
        view: Callable[[Trial], Trial] = lambda trial: trial,
    ) -> None:
        """Results are compared as `view` shows them."""
        self._side, self._history, self._on_trial, self._view = side, history, on_trial, view
        self._exact: set[str] = set()  # cases in which any other output counts
        self.found = Replayed()

    async def sort(self, cases: Sequence[Case]) -> Replayed:
        """Find which cases are untouched: each of a few replays asked and gave the same."""
        for start in range(0, len(cases), CASES_AT_ONCE):
            chosen = {case.id: self._chosen(case) for case in cases[start : start + CASES_AT_ONCE]}
            for part in (slice(1), slice(1, None)):
                waiting = [name for name in chosen if name not in self.found.reasons]
                originals = [trial for name in waiting for trial in chosen[name][part]]
                await self._play(originals, self._note, counts=not part.start)
            if not self._side.run.stopped:
                self.found.untouched |= chosen.keys() - self.found.reasons.keys()
        return self.found

    async def replay_all(self, case_ids: Iterable[str], *, repeated: bool = False) -> set[str]:
        """Hand on a replay of every recording, as the case's trials. Return those that diverged.

        With `repeated`, a case with few recordings replays them as often as a snapshot has trials.
        """
        diverged: set[str] = set()

        def take(original: Trial, trial: Trial, job: Job, counts: bool) -> None:
            if trial.status != "error" and finding(original, trial) != "diverged":
                self._on_trial(trial)
            else:
                diverged.add(trial.case.id)

        originals: list[Trial] = []
        for name in case_ids:
            count = len(recordings(self._history.of(name)))
            originals += islice(
                cycle(recordings(self._history.of(name))),
                max(count, SNAPSHOT_REPEATS * repeated),
            )
        await self._play(originals, take, counts=False, renumber=True)
        return diverged

    def _chosen(self, case: Case) -> list[Trial]:
        trials = self._history.of(case.id)
        if reason := self._side.no_replay:
            self.found.reasons[case.id] = reason
        elif any(checker.check.type == "latency" for checker in self._side.system.checkers(case)):
            self.found.reasons[case.id] = _TIMED
        elif not (recorded := recordings(trials)):
            self.found.reasons[case.id] = why_not_replayed(trials[-1])
        else:
            # Equal scores on failures alone do not show that the case can still pass.
            if _passes(trials) and not _passes(recorded):
                self._exact.add(case.id)
            return most_telling(recorded)
        return []

    def _note(self, original: Trial, trial: Trial, job: Job, counts: bool) -> None:
        name, found = trial.case.id, self.found
        seen = self._view(original), self._view(trial)
        what = finding(*seen, with_metrics=self._side.reads_metrics, exact=name in self._exact)
        if what == "same":
            return
        if trial.status == "error" and may_retry(trial):
            what = "diverged"
        if what == "diverged" or name not in found.findings:
            found.findings[name] = what
            miss = job.replay.miss if job.replay else None
            found.reasons[name] = explain(miss) if what == "diverged" else _ALTERED
        # A crash, a hang or a check that raised counts wherever it turns up.
        is_new_crash = trial.fault and trial.fault.kind in CRASHES and not original.fault
        if trial.status == "error" or (what == "diverged" and counts) or is_new_crash:
            self._on_trial(trial)

    async def _play(
        self,
        originals: Sequence[Trial],
        take: Callable[[Trial, Trial, Job, bool], None],
        *,
        counts: bool,
        renumber: bool = False,
    ) -> None:
        """Run each original's job. One that ends in an error runs again without its replies."""
        side, jobs = self._side, {}
        for original in originals:
            name = original.case.id
            trials = self._history.of(name)
            replay = replay_of(original, trials, trusted=side.trusted, live=not side.lacks)
            repeat = side.take_repeats(name, 1)[0] if renumber else original.repeat
            jobs[name, repeat] = original, Job(side.system, side.cases[name], repeat, replay)
        stuck: list[Job] = []

        def on_trial(trial: Trial) -> None:
            original, job = jobs[trial.case.id, trial.repeat]
            side.note(trial)
            take(original, trial, job, counts)
            if trial.status == "error" and may_retry(trial) and not side.lacks:
                stuck.append(job._replace(replay=None))

        if jobs and not side.run.stopped:
            await side.run.execute([job for _, job in jobs.values()], on_trial)
        await side.execute(stuck, self._on_trial)


def _passes(trials: list[Trial]) -> bool:
    return any(trial.status == "passed" for trial in trials)
