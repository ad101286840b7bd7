"""A snapshot in the making: trials are trimmed as they come, and sorted when it is written."""

from array import array
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from evalgate.base.files.text import atomic_write
from evalgate.base.spool import Spool
from evalgate.base.values import digest, shorten, to_json
from evalgate.gate.tally import Tally
from evalgate.trials import (
    Attempt,
    Call,
    CaseRecord,
    Fault,
    Run,
    StepRecord,
    SystemRecord,
    Trial,
)
from evalgate.trials.record import Prompts, SnapshotRecord
from evalgate.trials.writer import TraceWriter

MAX_OUTPUT_BYTES = 4096
_CRASHES = ("crash", "timeout")


class SnapshotBuilder:
    """Holds trimmed trials on disk. What every line would repeat goes on the first line only."""

    def __init__(self) -> None:
        self.tally = Tally(for_rules=False)
        self.runs: set[str] = set()
        self.crashes: Counter[str] = Counter()  # by message
        self.prompts: Prompts | None = None
        self._newest: Trial | None = None
        self._spool = Spool(Trial)
        self._index = array("q")  # for each trial: row, repeat, offset

    def close(self) -> None:
        self._spool.close()

    def add(self, trial: Trial) -> None:
        """Count a trial, and keep it unless it is an error."""
        self.tally.add(trial)
        self.runs.add(trial.run.id)
        if trial.status == "error":
            return
        if trial.fault and trial.fault.kind in _CRASHES:
            self.crashes[shorten(trial.fault.message, 200)] += 1
        if not self._newest or trial.started > self._newest.started:
            self._newest = trial
        self._index.extend(
            (self.tally.rows[trial.case.id], trial.repeat, self._spool.add(_trimmed(trial)))
        )

    @property
    def is_partial(self) -> bool:
        """Whether the workflow has cases that these trials lack."""
        return bool(self._newest and len(self.tally.cases) < self._newest.run.cases)

    @property
    def outage(self) -> str:
        """Say that over a tenth of the trials crashed or hung, if they did."""
        crashed, trials = self.crashes.total(), self.tally.trials
        if crashed * 10 <= trials:
            return ""
        return (
            f"{crashed:,} of {trials:,} trials crashed or hung, so a broken system could pass "
            f"against them. Most often: {self.crashes.most_common(1)[0][0]}"
        )

    def write(self, path: Path, best: float) -> None:
        """Write the snapshot. `best` is the best pass rate that later diffs must stay near."""
        newest = self._newest
        assert newest
        record = SnapshotRecord(sorted(self.runs), round(best, 12), newest.started, self.prompts)
        rows, repeats, offsets = np.array(self._index).reshape(-1, 3).T
        ranks = np.argsort([self.tally.rows[case_id] for case_id in sorted(self.tally.rows)])
        run = Run(f"snapshot-{digest([newest.workflow, newest.variant])[:6]}", 0, "snapshot")
        was = newest.run
        last: Trial | None = None
        with atomic_write(path) as file:
            writer = TraceWriter(file)
            for offset in offsets[np.lexsort((repeats, ranks[rows]))]:
                trial = self._spool.get(offset)
                trial.run = run
                if last is None:
                    trial.run = replace(
                        run,
                        planned=len(rows),
                        commit=was.commit,
                        cases=was.cases,
                        origin=was.origin,
                    )
                    trial.system = newest.system
                    trial.snapshot = record
                elif last.case.id == trial.case.id:  # several runs may each have a repeat 0
                    trial.repeat = max(trial.repeat, last.repeat + 1)
                writer.write(last := trial)


def _trimmed(trial: Trial) -> Trial:
    """Keep the numbers. Reasons and fault messages quote inputs, so they go too."""
    case = trial.case
    scored = {score.step for score in trial.scores} if len(trial.steps) > 1 else set()
    return Trial(
        trial.format,
        Run("", 0),
        trial.workflow,
        trial.variant,
        CaseRecord(case.id, case.digest, tags=case.tags, split=case.split, ad_hoc=case.ad_hoc),
        trial.repeat,
        trial.status,
        SystemRecord(""),
        output=None if case.ad_hoc else _if_small(trial.output),
        fault=trial.fault and Fault(trial.fault.kind, ""),
        scores=[replace(score, reason="", message="") for score in trial.scores],
        metrics=trial.metrics,
        steps=[_step(step, step.id in scored and not case.ad_hoc) for step in trial.steps],
        calls=[_call(call) for call in trial.calls],
        seconds=round(trial.seconds, 2),
    )


def _step(step: StepRecord, keep_output: bool) -> StepRecord:
    calls = [_call(call) for attempt in step.attempts for call in attempt.calls]
    output = _if_small(step.output) if keep_output else None
    attempts = [Attempt(output, calls)] if calls or output is not None else []
    return StepRecord(
        step.id,
        step.status,
        attempts,
        step.kind,
        turn=step.turn,
        seconds=round(step.working_seconds, 4),
    )


def _call(call: Call) -> Call:
    return Call(
        call.id,
        call.backend,
        call.model,
        call.usage,
        call.purpose,
        list_cost_usd=call.list_cost_usd,
    )


def _if_small(output: Any) -> Any:
    """A part of an output would be rescored wrongly, so a large one is left out whole."""
    return output if len(to_json(output)) <= MAX_OUTPUT_BYTES else None
