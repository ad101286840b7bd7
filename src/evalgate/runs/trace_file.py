"""Where a run's trials go, and what an interrupted run left there."""

import re
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec

from evalgate.errors import UsageError
from evalgate.files.text import ignored_folder, replacing, shown
from evalgate.project.folder import Project
from evalgate.trials import Run, Trial
from evalgate.trials.reader import read_trials
from evalgate.trials.writer import TraceWriter

Key = tuple[str, str, int]  # variant, case id, repeat


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(3)}"


def create_trace(project: Project, workflow: str, suffix: str = "") -> Path:
    """Create an empty trace under a name that no other run has."""
    name = re.sub(r"[^\w.-]+", "-", workflow)[:80].lstrip(".")
    stem = f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S}{suffix}"
    folder = ignored_folder(project.traces_dir)
    for number in count(1):
        path = folder / f"{stem}{f'-{number}' if number > 1 else ''}.jsonl"
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path
    raise AssertionError


def claim_trace(path: Path, project: Project, note: Callable[[str], None]) -> None:
    """Make `path` an empty trace. Trials that it held were paid for, so they move to traces/."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if not file.readline(64).startswith(b'{"format":'):
                raise UsageError("this file is not a trace. Name another.", shown(path))
        kept = create_trace(project, path.stem, "-earlier")
        shutil.move(path, kept)
        note(f"Moved the earlier {shown(path)} to {shown(kept)}.")
    if path.parent.resolve() == project.traces_dir:
        ignored_folder(project.traces_dir)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@dataclass
class Resumed:
    """The finished trials of an interrupted run. They stay on disk until asked for."""

    path: Path
    run: Run | None = None
    offsets: dict[Key, int] = field(default_factory=dict)
    errors: list[Trial] = field(default_factory=list)  # their replies can still be reused

    def load(self, key: Key, file: BinaryIO) -> Trial:
        file.seek(self.offsets[key])
        return msgspec.json.decode(file.readline(), type=Trial)


def reopen_trace(
    path: Path, accept: Callable[[Trial], None], note: Callable[[str], None]
) -> Resumed:
    """Rewrite a trace without its errors and torn line. If `accept` raises, nothing changes."""
    if not path.is_file():
        raise UsageError("no such trace. --resume takes the file of one run.", shown(path))
    resumed = Resumed(path)
    with replacing(path) as file:
        writer = TraceWriter(file)
        for trial in read_trials([path], note=note):
            if resumed.run and trial.run.id != resumed.run.id:
                raise UsageError("this trace holds several runs. Use --reuse instead.", shown(path))
            accept(trial)
            if resumed.run is None or trial.run.planned > resumed.run.planned:
                resumed.run = trial.run
            if trial.status == "error":
                resumed.errors.append(trial)
            else:
                resumed.offsets[trial.variant, trial.case.id, trial.repeat] = file.tell()
                writer.write(trial)
    return resumed
