"""Runs one system in batches, until the statistics ask for no more."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from evalgate.base.errors import UsageError
from evalgate.commands.snapshot.baseline import Baseline, required_metrics
from evalgate.gate import stats
from evalgate.gate.stats.samples import Ints
from evalgate.gate.tally import CheckInfo, Tally
from evalgate.report.model import Report
from evalgate.runner.active import ActiveRun
from evalgate.runner.options import RunOptions
from evalgate.runner.system import Job, System
from evalgate.spec import Case
from evalgate.trials import Fault, Trial

ERROR_RETRIES = 2
# A check that cannot read an answer would pass a new, luckier one, and so hide the first.
_FINAL_FAULTS = ("replay_miss", "check")
_COUNTED = Fault("replay_miss", "the snapshot has already counted this reply")


@dataclass
class Side:
    """One system in an open run. The same results always lead to the same jobs, for `--resume`."""

    run: ActiveRun
    system: System
    baseline: Baseline | None = None  # its repeats and replies are never used again
    no_replay: str = ""  # why nothing may be replayed
    trusted: bool = False  # the workflow vouches for any endpoint
    reads_metrics: bool = False  # rules may read users' own metrics
    lacks: str = ""  # what is missing for any live call, such as a key
    answered: bool = False  # some trial did not end in an error
    unscored: set[str] = field(default_factory=set)  # cases on which a check ended in an error
    watch: Callable[[Trial], None] = lambda trial: None  # sees every trial, replays included
    _used: dict[str, int] = field(default_factory=dict)

    @cached_property
    def cases(self) -> dict[str, Case]:
        """The run's cases, by id."""
        return {case.id: case for case in self.run.plan.all_cases}

    def take_repeats(self, case_id: str, count: int) -> range:
        """Hand out repeat numbers that neither this side nor the snapshot has used."""
        first = self.baseline.next_repeat(case_id) if self.baseline else 0
        first = max(first, self._used.get(case_id, 0))
        self._used[case_id] = first + count
        return range(first, first + count)

    async def run_batch(
        self, batch: Iterable[tuple[Case, int]], on_trial: Callable[[Trial], None]
    ) -> bool:
        """Run more repeats of some cases. Tell whether any ran, and more are worth running."""
        if self.lacks:
            return False
        wanted = ((case, self.take_repeats(case.id, count)) for case, count in batch if count > 0)
        jobs = [Job(self.system, case, repeat) for case, repeats in wanted for repeat in repeats]
        await self.execute(jobs, on_trial)
        return bool(jobs) and self.answered and not self.run.stopped

    async def execute(self, jobs: Sequence[Job], on_trial: Callable[[Trial], None]) -> None:
        """Run jobs, and again those that end in an error that another try could mend."""
        errors: set[tuple[str, int]] = set()

        def take(trial: Trial) -> None:
            self.note(trial)
            if trial.status == "error":
                if may_retry(trial):
                    errors.add((trial.case.id, trial.repeat))
            elif self.baseline and self.baseline.has_counted(trial):
                trial = replace(trial, status="error", fault=_COUNTED)
            else:
                self.answered = True
            on_trial(trial)

        for _ in range(1 + ERROR_RETRIES):
            if jobs and not self.run.stopped:
                errors.clear()
                await self.run.execute(jobs, take)
                jobs = [job for job in jobs if (job.case.id, job.repeat) in errors]

    def note(self, trial: Trial) -> None:
        """Show a trial to `watch`, and remember its case if a check ended it in an error."""
        self.watch(trial)
        if trial.status == "error" and trial.fault and trial.fault.kind == "check":
            self.unscored.add(trial.case.id)

    async def measure(
        self,
        cases: Sequence[Case],
        tally: Tally,
        on_trial: Callable[[Trial], None],
        repeats: int | None = None,
        next_batch: Callable[[list[stats.Samples]], Ints] = stats.snapshot_batch,
    ) -> None:
        """Run cases `repeats` times, or as often as `next_batch` asks. An error ends it.

        `on_trial` must add each trial to `tally`.
        """
        rows = [tally.declare(c.id, c.digest, c.tags, c.split) for c in cases]
        if repeats:
            done = (tally.cases[row].trials for row in rows)
            lacking = [(case, repeats - count) for case, count in zip(cases, done, strict=True)]
            await self.run_batch(lacking, on_trial)
        while rows and not repeats and not tally.errors:
            batch = next_batch([metric[np.array(rows)] for metric in required_metrics(tally)])
            if not await self.run_batch(zip(cases, batch.tolist(), strict=True), on_trial):
                break


def may_retry(trial: Trial) -> bool:
    """Tell whether a trial's error is one that running it again may mend, and not hide."""
    return not trial.fault or trial.fault.kind not in _FINAL_FAULTS


def declared(system: System, cases: Iterable[Case], *, for_rules: bool = False) -> Tally:
    """Return a tally that knows today's cases and checks before any has run."""
    tally = Tally(for_rules=for_rules)
    for case in cases:
        checks = (
            CheckInfo(c.name, c.check.type, c.check.step or "", c.digest, c.check.required)
            for c in system.checkers(case)
        )
        tally.declare(case.id, case.digest, case.tags, case.split, checks)
    return tally


def refuse_shards(options: RunOptions, verb: str) -> None:
    """Refuse `--shard` for a command that plans round by round."""
    if options.shard:
        raise UsageError(
            "a shard cannot tell which cases need more repeats. Shard `evalgate run`, then give "
            f"its traces to `evalgate test {verb} -d DIR`."
        )


def with_run(report: Report, run: ActiveRun) -> Report:
    """Add what a run took, and where its trials are."""
    report.totals, report.traces = run.totals, [run.trace]
    report.notes += run.notes
    report.can_resume = not run.lacks_unseen_calls
    return report
