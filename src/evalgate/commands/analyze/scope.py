"""Which saved trials a verb looks at."""

import copy
import math
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.project.folder import Project
from evalgate.trials import Trial
from evalgate.trials.reader import Trace, find_traces, read_traces
from evalgate.trials.runs import PartKey, part_key, require_whole, survey

_AGO = re.compile(r"([0-9]{1,6})\s*([mhdw])", re.IGNORECASE)
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 604800}

_SEARCHES = ("blame", "coverage", "improve")  # the kinds of run that try altered systems


@dataclass(frozen=True)
class Scope:
    """The traces to read, narrowed by workflow and period."""

    sources: Sequence[str | Path] = ()  # files, folders or "-"; by default the project's traces
    workflow: str | None = None
    since: str | None = None  # such as 7d, or a date
    until: str | None = None


class ScopeReader:
    """One pass over a scope. Afterwards, `notes` says what was missing or left out."""

    def __init__(self, project: Project, scope: Scope, *, candidates: bool = False) -> None:
        """An optimiser's candidates are read if asked for, or if their trace is named itself."""
        if not scope.sources and not project.traces_dir.is_dir():
            problem = "there are no traces yet. Run a workflow first, or name traces with -d."
            raise UsageError(problem, display_path(project.traces_dir))
        self.sources = [
            str(source) for source in scope.sources or [display_path(project.traces_dir)]
        ]
        self.notes: list[str] = []
        self.count = 0
        self.first, self.last = math.inf, -math.inf  # when the chosen trials started
        self.current: str | None = None  # the file of the trial just yielded
        self._scope = scope
        self._period = _moment(scope.since, "--since"), _moment(scope.until, "--until")
        named = not any(Path(each).is_dir() for each in self.sources)
        self._searches = _SEARCHES if named else ("improve",) * candidates
        self._traces = find_traces(self.sources)
        self._holding: set[str] = set()

    @property
    def files(self) -> list[str]:
        """The traces that held a chosen trial."""
        return [t.name for t in self._traces if t.path and t.name in self._holding]

    @property
    def arguments(self) -> list[str]:
        """The flags that choose the same trials again."""
        scope = self._scope
        flags = [("-d", str(source)) for source in scope.sources]
        chosen = {"--workflow": scope.workflow, "--since": scope.since, "--until": scope.until}
        flags += [(flag, value) for flag, value in chosen.items() if value is not None]
        return [word for flag in flags for word in flag]

    def __iter__(self) -> Iterator[Trial]:
        since, until = self._period
        wanted = self._scope.workflow
        workflows: set[str] = set()
        found: Counter[str] = Counter()
        planned: dict[str, int] = {}
        searches: Counter[str] = Counter()  # trials of other systems than the project's
        shards: dict[PartKey, tuple[Trace, Trial]] = {}
        newest_unsharded = ""
        for trace, trial in read_traces(self._traces, self.notes.append):
            run = trial.run
            workflows.add(trial.workflow)
            if run.planned > 1:
                found[run.id] += 1
            if (
                (wanted is not None and trial.workflow != wanted)
                or (since is not None and trial.started < since)
                or (until is not None and trial.started >= until)
            ):
                continue
            if run.kind in _SEARCHES and run.kind not in self._searches:
                searches[run.kind] += 1
                continue
            if run.planned > planned.get(run.id, 1):
                planned[run.id] = run.planned
            if run.shard:
                shards.setdefault(part_key(trial), (trace, trial))
            elif run.id > newest_unsharded:
                newest_unsharded = run.id
            self.count += 1
            if trial.started < self.first:
                self.first = trial.started
            if trial.started > self.last:
                self.last = trial.started
            self._holding.add(trace.name)
            self.current = trace.name if trace.path else None
            yield trial
        if not self.count:
            raise UsageError(self._why_none(workflows, list(searches)), ", ".join(self.sources))
        if len(self._traces) > 1 or Path(self.sources[0]).is_dir():  # one shard may be named
            require_whole(survey(shards.values()), newest_unsharded)
        self._note_gaps([n - found[run] for run, n in planned.items() if found[run] < n])
        for kind, count in searches.items():
            self.notes.append(f"Left out {pluralize(count, 'trial')} of `advanced {kind}`.")

    def again(self) -> Iterator[Trial]:
        """Yield the same trials once more, for a report that shows them."""
        if not all(trace.path and trace.path.is_file() for trace in self._traces):
            raise UsageError("they were piped in, or their file is gone.")
        second = copy.copy(self)
        second.notes = []
        return iter(second)

    def _why_none(self, workflows: set[str], searches: list[str]) -> str:
        if not workflows:
            return "there are no trials here. Run a workflow first, or name other traces."
        if (wanted := self._scope.workflow) is not None and wanted not in workflows:
            return f'no trial is of the workflow "{wanted}". {suggest(wanted, workflows)}'
        if searches:
            verbs = " and ".join(f"`advanced {kind}`" for kind in searches)
            return f"all trials here are of {verbs}. Name its trace file to read them."
        return "no trial lies in this period. Widen --since or --until."

    def _note_gaps(self, shortfalls: list[int]) -> None:
        if shortfalls:
            runs, trials = pluralize(len(shortfalls), "run"), pluralize(sum(shortfalls), "trial")
            self.notes.append(f"{runs} ended early, so the traces lack {trials}.")
        files = ((name, path) for name, path, _ in self._traces if path and path.is_file())
        empty = [name for name, path in files if not path.stat().st_size]
        if empty:
            others = f" and {pluralize(len(empty) - 1, 'other')}" if len(empty) > 1 else ""
            self.notes.append(f"Empty, as after an aborted run: {empty[-1]}{others}.")


def _moment(given: str | None, flag: str) -> float | None:
    if given is None:
        return None
    if ago := _AGO.fullmatch(given.strip()):
        return time.time() - int(ago[1]) * _SECONDS[ago[2].lower()]
    try:
        moment = datetime.fromisoformat(given.strip())
    except ValueError:
        problem = f'"{given}" is not a time. Write 30m, 24h, 7d, 4w or a date such as 2027-01-31.'
        raise UsageError(problem, flag) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
