"""Names, creates and locks the file where a run's trials go."""

import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, ignored_folder
from evalgate.project.folder import Project
from evalgate.runner.system import Job
from evalgate.trials import Trial

Key = tuple[str, str, int]  # variant, case id, repeat


def key_of(trial: Trial) -> Key:
    """Name a trial within its run."""
    return trial.variant, trial.case.id, trial.repeat


def job_key(job: Job) -> Key:
    """Name the trial that a job will give."""
    return job.system.variant, job.case.id, job.repeat


def new_run_id() -> str:
    """Return an id that sorts by starting time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(3)}"


def start_of(run_id: str) -> float:
    """Return the Unix time in a run's id, or 0 for an id that holds none."""
    with suppress(ValueError):
        return datetime.strptime(f"{run_id[:22]}Z", "%Y%m%d-%H%M%S-%f%z").timestamp()
    return 0.0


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
    move_aside(path, lambda: create_trace(project, path.stem, "-earlier"), note)
    if path.resolve().is_relative_to(project.traces_dir):
        ignored_folder(project.traces_dir)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def move_aside(path: Path, new_place: Callable[[], Path], note: Callable[[str], None]) -> None:
    """Move the trials at `path` to a new place. Any other file, or a trace in use, is refused."""
    if not (path.is_file() and path.stat().st_size):
        return
    with path.open("rb") as file:
        if not b"".join(file.read(256).split()).startswith(b'{"format":'):
            raise UsageError("this file is not a trace. Name another.", display_path(path))
    with locked(path):
        kept = new_place()
        shutil.move(path, kept)
    note(f"Moved the earlier {display_path(path)} to {display_path(kept)}.")


@contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """Open a trace to append to it, unless another run has it. The lock ends with the process."""
    file = path.open("ab")
    try:
        if path.is_file() and not _lock(file, path):
            problem = "another run is writing this trace. Wait for it, or name another."
            raise UsageError(problem, display_path(path))
        yield file
    finally:
        with suppress(OSError):  # each line was flushed, so a failure has been reported already
            file.close()


def _lock(file: BinaryIO, path: Path) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have replaced or moved the file since it was opened here.
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError:  # this file system has no locks; readers still refuse a doubled trial
        return True
