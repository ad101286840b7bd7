"""Runs one system in batches, until the statistics ask for no more."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from evalgate.base.errors import UsageError
from evalgate.commands.snapshot.baseline import Baseline, passes
from evalgate.gate import stats
from evalgate.gate.readings import samples_of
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


class Rounds:
    """The same results always lead to the same jobs, which is what lets a run be resumed."""

    def __init__(
        self,
        run: ActiveRun,
        system: System,
        tally: Tally,
        *,
        baseline: Baseline | None = None,
        on_trial: Callable[[Trial], None] | None = None,
    ) -> None:
        """Trials go to `on_trial`, which must add them to `tally`; by default, straight there."""
        self._run, self._system, self._tally, self._baseline = run, system, tally, baseline
        self._on_trial = on_trial or tally.add
        self._answered = False

    async def run_batch(self, batch: Iterable[tuple[Case, int]]) -> bool:
        """Run more repeats of some cases, and again what errors. Tell whether to go on."""
        jobs = [
            Job(self._system, case, repeat)
            for case, count in batch
            for first in [self._next_repeat(case.id)]
            for repeat in range(first, first + count)
        ]
        planned = bool(jobs)
        errors: set[tuple[str, int]] = set()

        def take(trial: Trial) -> None:
            if trial.status == "error":
                if not trial.fault or trial.fault.kind not in _FINAL_FAULTS:
                    errors.add((trial.case.id, trial.repeat))
            elif self._baseline and self._baseline.has_counted(trial):
                trial = replace(trial, status="error", fault=_COUNTED)
            else:
                self._answered = True
            self._on_trial(trial)

        for _ in range(1 + ERROR_RETRIES):
            if jobs and not self._run.stopped:
                errors.clear()
                await self._run.execute(jobs, take)
                jobs = [job for job in jobs if (job.case.id, job.repeat) in errors]
        return planned and self._answered and not self._run.stopped

    async def measure(self, cases: Sequence[Case], repeats: int | None = None) -> None:
        """Run cases as often as a snapshot needs, or `repeats` times. An error ends it."""
        tally = self._tally
        rows = np.array([tally.declare(c.id, c.digest, c.tags, c.split) for c in cases])
        if repeats:
            await self.run_batch((case, repeats) for case in cases)
        while not repeats and not tally.errors:
            names = sorted({check.name for check in tally.checks if check.required})
            scores = [samples_of(tally, ("score", n), ("skipped", n)) for n in names]
            batch = stats.snapshot_batch([metric[rows] for metric in (passes(tally), *scores)])
            if not await self.run_batch(zip(cases, batch.tolist(), strict=True)):
                break

    def _next_repeat(self, case_id: str) -> int:
        used = self._tally.cases[self._tally.rows[case_id]].next_repeat
        return max(used, self._baseline.next_repeat(case_id)) if self._baseline else used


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
    if options.shard:
        raise UsageError(
            "a shard cannot tell which cases need more repeats. Shard `evalgate run`, then give "
            f"its traces to `evalgate test {verb} -d DIR`."
        )


def with_run(report: Report, run: ActiveRun) -> Report:
    """Add what a run took, and where its trials are."""
    report.totals, report.traces = run.totals, [run.trace]
    report.notes += run.notes
    return report
