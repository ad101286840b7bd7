"""What is already known of each case: the revision's snapshot, and the last diff."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from evalgate.base.errors import EvalgateError
from evalgate.base.files.text import display_path
from evalgate.commands.diff.criteria import CriteriaLoader
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.stats.case_rates import Counts
from evalgate.runner.origin import differences
from evalgate.runner.plan import Plan
from evalgate.trials import Trial
from evalgate.trials.reader import read_trials, trace_files

_MOST_TRACES = 50  # of the newest, looked at for the last diff
_MOST_COUNTED = 16  # trials of a case, so that fresh ones can still outweigh them


@dataclass
class Evidence:
    """Passes and failures before and after the change, in the order of the plan's cases."""

    old: list[Counts]
    new: list[Counts]
    trace: str = ""  # of the diff that `new` came from
    crashes: dict[str, set[str]] = field(default_factory=dict)  # by case: how it crashes today

    @property
    def sides(self) -> tuple[list[Counts], list[Counts]]:
        """`old` and `new`."""
        return self.old, self.new

    def add(self, row: int, trial: Trial, *, today: bool) -> None:
        """Count a trial of today's files, or of the revision's. An error counts for nothing."""
        side = self.new if today else self.old
        passes, failures = side[row]
        if trial.status != "error" and passes + failures < _MOST_COUNTED:
            side[row] = passes + (trial.status == "passed"), failures + (trial.status == "failed")
        if today and (crash := crash_of(trial)):
            self.crashes.setdefault(trial.case.id, set()).add(crash)

    def steady(self) -> list[int]:
        """Return the rows of the cases that have only ever passed, the most often run first."""
        both = enumerate(zip(self.old, self.new, strict=True))
        passes = {row: a[0] + b[0] for row, (a, b) in both if b[0] and not (a[1] or b[1])}
        return sorted(passes, key=lambda row: -passes[row])


def crash_of(trial: Trial) -> str:
    """Return what tells one crash from another, such as the exception's type; "" if none."""
    fault = trial.fault
    return (fault.type or fault.kind) if fault and fault.kind == "crash" else ""


def known_evidence(plan: Plan, loader: CriteriaLoader) -> Evidence:
    """Read the snapshot and the newest diff that is provably of today's system, if any."""
    nothing: list[Counts] = [(0, 0)] * len(plan.cases)
    evidence = Evidence(list(nothing), list(nothing))
    rows = {(case.id, case.digest): row for row, case in enumerate(plan.cases)}
    for snapshot in loader.snapshots(plan.workflow.name, plan.systems[0].variant)[:1]:
        for case in Baseline(snapshot).tally.cases:
            if (row := rows.get((case.id, case.digest))) is not None:
                scale = min(1.0, _MOST_COUNTED / max(1, case.passed + case.failed))
                evidence.old[row] = round(case.passed * scale), round(case.failed * scale)
    folder = plan.project.traces_dir
    traces = trace_files(folder) if folder.is_dir() else []
    for path in sorted(traces, key=lambda trace: -trace.stat().st_mtime_ns)[:_MOST_TRACES]:
        with suppress(EvalgateError):  # a damaged trace is no evidence
            if trials := _todays_trials(path, plan):
                for trial in trials:
                    if (row := rows.get((trial.case.id, trial.case.digest))) is not None:
                        evidence.add(row, trial, today=True)
                evidence.trace = display_path(path)
                break
    return evidence


def _todays_trials(path: Path, plan: Plan) -> list[Trial]:
    """Return a diff's trials of the plan's system and checks, if no file has changed since."""
    system, found = plan.systems[0], []
    wanted = system.variant, system.record.digest, system.record.checks
    is_proven = None
    for trial in read_trials([path]):
        if is_proven is None:
            is_diff = (trial.run.kind, trial.workflow) == ("diff", plan.workflow.name)
            is_proven = is_diff and bool(trial.run.origin) and not any(differences(trial.run, plan))
        if not is_proven:
            break
        if (trial.variant, trial.system.digest, trial.system.checks) == wanted:
            trial.steps, trial.calls = [], []  # only the result is kept
            found.append(trial)
    return found
