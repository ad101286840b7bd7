"""What `advanced eval` scores: trials from traces, or rows that hold their own outputs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from evalgate.base.errors import InconclusiveError, UsageError
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.trace_file import new_run_id
from evalgate.runner.trial import recorded_step
from evalgate.spec import DEFAULT_VARIANT, Case, Turn
from evalgate.spec.case import Recorded
from evalgate.trials import FORMAT, CaseRecord, Run, SystemRecord, Trial
from evalgate.trials.lines import Note
from evalgate.trials.selection import select_runs


@dataclass(frozen=True)
class Saved:
    """Outputs that are to be rescored, as trials."""

    trials: Callable[[], Iterable[Trial]]  # may be called again
    count: int
    case_ids: set[str]
    notes: list[str] = field(default_factory=list)


def from_traces(
    loaded: LoadedWorkflow, given: Sequence[str | Path], variant: str | None, note: Note
) -> Saved:
    """Take the runs that a gate would. Other tools call a workflow by names of their own."""
    name, folder = loaded.workflow.name, loaded.project.traces_dir
    sources = given or ([folder] if folder.is_dir() else [])
    in_folder = any(Path(source).is_dir() for source in sources)
    selection = select_runs(
        sources, workflow=name if in_folder else None, variant=variant, note=note
    )
    if given and in_folder and not selection.run_ids:
        selection = select_runs(sources, variant=variant)
    if selection.gaps:
        raise InconclusiveError(f"Nothing was rescored. {' '.join(selection.gaps)}")
    sizes: Counter[tuple[str, str, object]] = Counter()
    origins: dict[str, set[str]] = {}  # of each workflow: the tool that made it, or itself
    case_ids = set()
    for trial in selection.trials():
        if trial.snapshot:
            raise UsageError("a snapshot keeps too little to be rescored. Name its run's trace.")
        sizes[trial.workflow, trial.run.id, trial.run.shard] += 1
        origin = trial.system.digest if trial.run.kind == "imported" else ""
        origins.setdefault(trial.workflow, set()).add(origin)
        case_ids.add(trial.case.id)
    wanted = _wanted(loaded, origins)

    def trials() -> Iterator[Trial]:
        # The runs are whole, but only some of their variants or replies may have been chosen.
        for trial in selection.trials():
            if trial.workflow in wanted:
                planned = sizes[trial.workflow, trial.run.id, trial.run.shard]
                yield replace(trial, run=replace(trial.run, planned=planned))

    count = sum(size for key, size in sizes.items() if key[0] in wanted)
    return Saved(trials, count, case_ids, selection.chosen)


def _wanted(loaded: LoadedWorkflow, origins: dict[str, set[str]]) -> set[str]:
    name = loaded.workflow.name
    if not origins:
        raise InconclusiveError(f'there are no trials of "{name}". Run it, or name a trace.')
    if name in origins:
        return {name}
    makers = set().union(*origins.values())
    only_checks = not loaded.workflow.steps and len(origins) == 1
    if len(makers) == 1 and (all(makers) or only_checks):
        return set(origins)
    others = ", ".join(sorted(origins))
    raise UsageError(f'these trials are of {others}, not of "{name}". Name a trace of its own.')


def from_rows(workflow: str, rows: Sequence[Case]) -> Saved:
    """Make a trial of each row. One with no output is kept, and becomes an error."""
    if not any(map(has_output, rows)):
        raise UsageError("no row holds an output. Name its column with --column output=NAME.")
    run = Run(new_run_id(), len(rows), "imported", cases=len(rows))
    system = SystemRecord("recorded", opaque=True)

    def trial(row: Case) -> Trial:
        steps = []
        turns: Sequence[Case | Turn] = row.turns or (row,)
        for number, turn in enumerate(turns):
            recorded = turn.recorded or Recorded()
            steps.append(recorded_step(recorded, number))
        case = CaseRecord(row.id, row.digest, row.input, variables=row.other_variables)
        return Trial(FORMAT, run, workflow, DEFAULT_VARIANT, case, 0, "passed", system, steps=steps)

    return Saved(lambda: map(trial, rows), len(rows), {row.id for row in rows})


def has_output(case: Case) -> bool:
    """Whether the case, or any of its turns, comes with a recorded output."""
    return any(turn.recorded for turn in case.turns or (case,))
