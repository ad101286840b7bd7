"""The choice of runs: which saved trials are evidence about today's system."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from evalgate.base.values import pluralize
from evalgate.trials.lines import Note, no_note
from evalgate.trials.reader import Trace, find_traces, read_traces
from evalgate.trials.record import Trial
from evalgate.trials.runs import Part, PartKey, part_key, survey, whole_runs

REFUSED = "-refused"  # ends the name of the empty trace that a refused run leaves
_ORDINARY = ("run", "diff", "imported")
_ORDINARY_IF_NAMED = ("snapshot", "recheck")
_DEFAULT_NAME = re.compile(r"(.+)-\d{8}[-T]?\d{4}.*")


class Selection:
    """The chosen runs. Their trials stay on disk, and can be streamed more than once."""

    def __init__(self, *, pooled: bool = True) -> None:
        self._pooled = pooled
        self.named = True  # whether every trace was named, and none found in a folder
        self.newest: dict[tuple[str, str], Part] = {}  # by workflow and variant
        self.chosen: list[str] = []  # lines to print
        self.gaps: list[str] = []  # why no gate may pass on these trials
        self.files: list[Path] = []
        self.run_ids: list[str] = []
        self._newest: dict[PartKey, Part] = {}
        self._older: dict[PartKey, Part] = {}
        self._traces: list[Trace] = []

    def trials(self) -> Iterator[Trial]:
        """Stream the chosen trials, counting each set of replies once."""
        cases, whole_suites, endpoints = self._todays_cases()
        samples: set[int] = set()
        filled: dict[tuple[str, str, str], str] = {}  # the older run that stands for a case
        for _, trial in read_traces(self._traces, no_note):
            if (key := part_key(trial)) not in self._newest:
                if key not in self._older:
                    continue
                if not _endpoints(trial) <= endpoints:
                    continue  # another server is another system
                if today := cases.get(case := (trial.workflow, trial.variant, trial.case.id)):
                    digest, checks = today
                    if not self._pooled:
                        continue
                    if digest != trial.case.digest or checks not in (None, _checks(trial)):
                        continue  # since edited, or an error that was run again with a result
                elif (trial.workflow, trial.variant) in whole_suites and not trial.case.ad_hoc:
                    continue  # since removed
                if not self._pooled and filled.setdefault(case, trial.run.id) != trial.run.id:
                    continue
            if trial.status != "error" and (sample := trial.sample):
                mark = hash((trial.workflow, trial.variant, trial.case.id, sample))
                if mark in samples:
                    continue
                samples.add(mark)
            yield trial

    def _todays_cases(
        self,
    ) -> tuple[dict[tuple[str, str, str], tuple[str, int | None]], set[tuple[str, str]], set[str]]:
        """Return the newest runs' cases, the systems with every case among them, and servers."""
        cases: dict[tuple[str, str, str], tuple[str, int | None]] = {}
        endpoints: set[str] = set()
        unseen = {(p.workflow, p.variant): p.run.cases for p in self._newest.values()}
        holding = {trace for part in self._newest.values() for trace in part.traces}
        traces = [trace for trace in self._traces if trace in holding] if self._older else []
        for _, trial in read_traces(traces, no_note):
            key = trial.workflow, trial.variant, trial.case.id
            if part_key(trial) in self._newest and key not in cases:
                checks = None if trial.status == "error" else _checks(trial)  # errors come last
                cases[key] = trial.case.digest, checks
                endpoints |= _endpoints(trial)
                unseen[key[:2]] -= not trial.case.ad_hoc
        suites = {(p.workflow, p.variant) for p in self._newest.values() if p.run.cases}
        return cases, {system for system in suites if unseen[system] <= 0}, endpoints

    def _choose(self, parts: list[Part]) -> None:
        """Take the newest of one workflow and variant's runs, and its like."""
        newest, *earlier = whole_runs(parts)
        first = newest[0]
        like = first.system, first.made_by
        same = [p for run in earlier for p in run if (p.system, p.made_by) == like]
        older = [] if first.system.opaque else same
        if first.run.kind == "imported":  # each is a run of one trial, and none replaces another
            newest, older = newest + same, []
        elif not self._pooled:
            older = _adding_cases(newest, older)
        self.newest[first.workflow, first.variant] = first
        self._newest |= {part.key: part for part in newest}
        self._older |= {part.key: part for part in older}
        name = first.workflow + ("" if first.variant == "default" else f" ({first.variant})")
        line = f"{name}: {_described(newest)}"
        if older:
            line += f", and of the same system, {_described(older)}"
        if passed_over := len(parts) - len(newest) - len(older):
            line += f"; {pluralize(passed_over, 'older run')} left out"
        self.chosen.append(line)
        if wider := _passed_over_wider([*newest, *older], earlier):
            self.gaps.append(
                f"{name}: the newest run, in {first.traces[0].name}, has fewer cases than the one "
                f"in {wider.traces[0].name}. Run all the cases, or name the trace that you mean."
            )
        self.gaps += [
            f"{name}: the run in {part.traces[0].name} is {pluralize(part.missing, 'trial')} "
            f"short. Finish it with --resume {part.traces[0].name}."
            for part in newest
            if part.missing
        ]


def select_runs(
    sources: Iterable[str | Path],
    *,
    workflow: str | None = None,
    variant: str | None = None,
    leave_out: Collection[str] = (),
    note: Note = no_note,
    pooled: bool = True,
) -> Selection:
    """Choose the newest ordinary run of each workflow and variant, and others of that system.

    Unless `pooled`, the newest run of each case decides it: older runs add only other cases.
    """
    selection = Selection(pooled=pooled)
    sources = list(sources)
    given = find_traces(sources)
    traces = [trace if trace.path and trace.path.is_file() else trace.copied() for trace in given]
    parts = survey(read_traces(traces, note))
    named = [source for source in sources if not Path(source).is_dir()]
    selection.named = len(named) == len(sources)
    kinds: tuple[str, ...] = _ORDINARY
    if len(named) == len(traces) == 1 and not any(part.run.kind in kinds for part in parts):
        kinds = _ORDINARY_IF_NAMED
    groups: dict[tuple[str, str], list[Part]] = {}
    left_out = frozenset(leave_out)
    for part in parts:
        wanted = workflow in (None, part.workflow) and variant in (None, part.variant)
        if wanted and part.run.kind in kinds and part.run.id not in left_out:
            groups.setdefault((part.workflow, part.variant), []).append(part)
    for _, group in sorted(groups.items()):
        selection._choose(group)

    chosen = [*selection._newest.values(), *selection._older.values()]
    holding = {trace for part in chosen for trace in part.traces}
    # Of two trials that share their replies, the first that is read counts: let it be the newer.
    by_age = sorted(chosen, key=lambda part: part.run.id)
    rank = {trace: -number for number, part in enumerate(by_age) for trace in part.traces}
    newest = {trace for part in selection._newest.values() for trace in part.traces}
    selection._traces = sorted(
        filter(holding.__contains__, traces), key=lambda t: (0, 0) if t in newest else (1, rank[t])
    )
    selection.files = [trace.path for trace in given if trace.path and trace in holding]
    selection.run_ids = sorted({part.run.id for part in chosen})
    filled = {trace for part in parts for trace in part.traces}
    by_name = {trace.name for trace in find_traces(named)}
    selection.gaps += [
        f"{trace.name} holds no trials: its run stopped before one finished. "
        "Run it again, or remove the file."
        for trace in traces
        if trace not in filled
        and (
            trace.name in by_name
            or _may_be_newer(trace, selection._newest.values(), parts, workflow)
        )
    ]
    return selection


def _adding_cases(newest: list[Part], older: list[Part]) -> list[Part]:
    """Return the older parts that hold a case which no newer one does."""
    covered, adding = set().union(*(part.cases for part in newest)), []
    for part in older:
        if not part.cases <= covered:
            adding.append(part)
            covered |= part.cases
    return adding


def _checks(trial: Trial) -> int:
    return 0 if trial.status == "error" else hash(frozenset(s.digest for s in trial.scores))


def _endpoints(trial: Trial) -> set[str]:
    return {call.endpoint for call in trial.all_calls() if call.purpose == "step"}


def _passed_over_wider(chosen: list[Part], earlier: list[list[Part]]) -> Part | None:
    """Find a run that a try at a few cases, or at one input, would hide."""
    first = chosen[0]
    covered = len(set().union(*(part.cases for part in chosen if not part.ad_hoc)))
    for run in earlier:
        wider = sum(len(part.cases) for part in run) > covered and not run[0].ad_hoc
        if wider and (first.ad_hoc or covered < first.run.cases) and run[0] not in chosen:
            return run[0]
    return None


def _may_be_newer(
    empty: Trace, newest: Iterable[Part], every: list[Part], workflow: str | None
) -> bool:
    """Tell whether an empty trace may be a later try at a chosen workflow."""
    parts = list(newest)
    if default_name := _DEFAULT_NAME.fullmatch(Path(empty.name).stem):
        owner = _letters(default_name[1])
        if workflow and owner != _letters(workflow):
            return False
        if REFUSED in default_name[0]:  # only a later run of that workflow makes up for it
            own = (part for part in every if _letters(part.workflow) == owner)
            return all(_modified(empty) >= _modified(t) for part in own for t in part.traces)
        parts = [part for part in parts if _letters(part.workflow) == owner] or parts
    written: dict[str, int] = {}
    for name, trace in {(part.workflow, trace) for part in parts for trace in part.traces}:
        written[name] = max(written.get(name, 0), _modified(trace))
    return _modified(empty) >= min(written.values(), default=0)


def _modified(trace: Trace) -> int:
    file = trace.copy.fileno() if trace.copy else trace.path
    return 0 if file is None else os.stat(file).st_mtime_ns  # noqa: PTH116


def _letters(name: str) -> str:
    """Reduce a workflow's name to what a file name is sure to keep of it."""
    return re.sub(r"[\W_]+", "", name).lower()[:40]


def _described(parts: list[Part]) -> str:
    names = list(dict.fromkeys(trace.name for part in parts for trace in part.traces))
    where = ", ".join(names) if len(names) <= 2 else pluralize(len(names), "file")
    return f"{pluralize(sum(part.trials for part in parts), 'trial')} in {where}"
