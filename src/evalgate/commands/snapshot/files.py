"""Snapshot files: where they lie, and how they are read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import msgspec

from evalgate.base.errors import InconclusiveError, UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import digest
from evalgate.commands.diff.sections import argument_for, command_for, title_of
from evalgate.commands.snapshot.reply_store import ReplyStore
from evalgate.project.folder import Project
from evalgate.report.model import TrialSource
from evalgate.spec import DEFAULT_VARIANT
from evalgate.trials import FORMAT, CaseRecord, Run, SystemRecord, Trial
from evalgate.trials.lines import no_note
from evalgate.trials.reader import Trace, find_traces, read_traces, read_trials
from evalgate.trials.record import Prompts, SnapshotRecord

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")
_LONGEST_NAME = 80
_RESTORE = "Restore it from git, or take the snapshot again with --accept."


@dataclass(frozen=True)
class Snapshot:
    """A snapshot file, known by its first line."""

    path: Path | None  # None where there is no snapshot
    first: Trial
    record: SnapshotRecord
    name: str  # as messages show it
    store: ReplyStore | None = None
    copy: Trace | None = None  # read in place of the file

    @classmethod
    def open(cls, path: Path, name: str = "", store: ReplyStore | None = None) -> "Snapshot":
        """Read the start of a file. Raises `UsageError` if it is no snapshot."""
        name = name or display_path(path)
        first = next(read_trials([path]), None)
        if first is None or first.snapshot is None:
            raise UsageError(f"this is not a snapshot, or has lost its start. {_RESTORE}", name)
        return cls(path, first, first.snapshot, name, store)

    @classmethod
    def empty(cls, workflow: str, variant: str, name: str) -> "Snapshot":
        """Stand in for a snapshot that does not exist, so that the old system runs instead."""
        run, case = Run("", 0, "snapshot"), CaseRecord("", "")
        first = Trial(FORMAT, run, workflow, variant, case, 0, "error", SystemRecord(""))
        return cls(None, first, SnapshotRecord([], 0.0), name)

    @property
    def prompts(self) -> Prompts | None:
        """The prompts that it was taken with, where they are still known."""
        stored = self.store and self.store.get(self.record.prompts)
        return msgspec.json.decode(stored, type=Prompts) if stored else self.record.recheck

    def trials(self) -> Iterator[Trial]:
        """Stream the trials; raise at the end if some are missing."""
        found = 0
        traces = [self.copy] if self.copy else find_traces([self.path] if self.path else [])
        for _, trial in read_traces(traces, no_note):
            found += 1
            yield trial
        if found != (planned := self.first.run.planned):
            problem = f"the snapshot should hold {planned:,} trials, but has {found:,}."
            raise InconclusiveError(f"{problem} {_RESTORE}", self.name)

    def whole_trials(self) -> Iterator[Trial]:
        """Stream the trials with their outputs and replies, as far as the store has them."""
        for _, group in groupby(self.trials(), lambda trial: trial.case.id):
            trials = list(group)
            yield from self.store.completed(trials) if self.store else trials

    def lasting_reader(self) -> TrialSource:
        """A revision's files are gone by the time that a report is written, so they are copied."""
        if not self.path or self.name == display_path(self.path):
            return self.whole_trials
        return replace(self, copy=Trace(self.name, self.path).copied()).whole_trials


class NoSnapshotError(UsageError):
    """The place where a workflow's snapshot belongs holds none."""

    def __init__(self, title: str, place: str, command: str) -> None:
        fix = f"Take one with `{command}`, and commit it."
        super().__init__(f"there is no snapshot of {title}. {fix}", place)
        self.title, self.place = title, place


def store_of(project: Project, workflow: str, variant: str) -> ReplyStore:
    """Return the store of a snapshot's replies. Every revision shares the working tree's."""
    state_dir = (project.today or project).state_dir
    return ReplyStore(state_dir, snapshot_path(Path(), workflow, variant).stem)


def snapshot_path(folder: Path, workflow: str, variant: str) -> Path:
    """Return the file of a workflow's and variant's snapshot in a folder."""
    parts = [workflow] if variant == DEFAULT_VARIANT else [workflow, variant]
    return folder / f"{'.'.join(map(safe_name, parts))}.jsonl"


def safe_name(name: str) -> str:
    """Return a file name of its own for any name."""
    plain = _UNSAFE.sub("-", name).strip("-")[:_LONGEST_NAME]
    return name if plain == name else f"{plain}-{digest(name)[:8]}".lstrip("-")


def snapshot_files(folder: Path, workflow: str | None = None) -> list[Path]:
    """List a folder's snapshots, or those of one workflow."""
    paths = sorted(folder.glob("*.jsonl"))
    return [p for p in paths if not workflow or p.name.partition(".")[0] == safe_name(workflow)]


def find_snapshot(
    project: Project, workflow: str, variant: str, source: Path | None = None, name: str = ""
) -> Snapshot:
    """Open a workflow's snapshot, or that in another file or folder. `name` stands for `source`."""
    path = source = source or project.snapshots_dir
    if not source.is_file():
        places = [snapshot_path(f, workflow, variant) for f in (source, source / "snapshots")]
        path = next((place for place in places if place.is_file()), places[0])
        name = name and f"{name}/{path.relative_to(source)}"
    title = title_of(workflow, variant)
    if not path.is_file():
        command = command_for("test snapshot", argument_for(project, workflow), variant)
        raise NoSnapshotError(title, name or display_path(path), command)
    snapshot = Snapshot.open(path, name, store_of(project, workflow, variant))
    if (held := (snapshot.first.workflow, snapshot.first.variant)) != (workflow, variant):
        problem = f"this is the snapshot of {title_of(*held)}, not of {title}."
        raise UsageError(f"{problem} A variant is gated against its own only.", snapshot.name)
    return snapshot


def next_repeats(project: Project, workflow_name: str, variant: str) -> dict[str, int]:
    """Return, for each case, the first repeat number that its snapshot has not used."""
    path = snapshot_path(project.snapshots_dir, workflow_name, variant)
    repeats: dict[str, int] = {}
    for trial in read_trials([path] if path.is_file() else []):
        repeats[trial.case.id] = max(repeats.get(trial.case.id, 0), trial.repeat + 1)
    return repeats
