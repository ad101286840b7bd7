"""Writes a run's trials so that, wherever it is cut short, the trace is seen to be short."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from evalgate.base.files.text import atomic_write
from evalgate.trials import RunKind, Trial
from evalgate.trials.reader import read_trials
from evalgate.trials.writer import TraceWriter

# These plan round by round, so between rounds they hold all that they have planned so far.
_OPEN_ENDED = ("snapshot", "diff", "recheck")
_DEVICES = (Path("/dev"), Path("/dev/fd"))


class Recorder:
    """Until an open-ended run has ended, its trace lacks a trial.

    A file claims one more than is planned, and is put right at the end. A pipe cannot be put
    right, so its first trial is kept back instead.
    """

    def __init__(
        self, file: BinaryIO, path: Path | None, kind: RunKind, *, has_errors: bool
    ) -> None:
        self._writer = TraceWriter(file)
        # A link such as /dev/stdout may lead to a file that is not ours to replace.
        self._path = path if path and path.is_file() and path.parent not in _DEVICES else None
        self._open_ended = kind in _OPEN_ENDED
        self._has_errors = has_errors
        self._kept_back: Trial | None = None

    def write(self, trial: Trial) -> None:
        """Record a trial. While more may be planned, the trace is kept from looking complete."""
        if self._open_ended and self._path:
            self._writer.write(_planning(trial, trial.run.planned + 1))
        elif self._open_ended and not self._kept_back and trial.status != "error":
            self._kept_back = trial
        else:
            self._writer.write(trial)

    def end(self, planned: int, note: Callable[[str], None]) -> None:
        """The run was not stopped: state what it planned, and drop the errors that it redid."""
        if self._kept_back:
            self._writer.write(_planning(self._kept_back, planned))
        elif self._path and (self._open_ended or self._has_errors):
            try:
                _rewrite(self._path, planned)
            except OSError as error:  # the verdict stands, and a short trace passes no gate
                problem = f"{error.filename} could not be closed: {error.strerror}."
                note(f"{problem} It may read as short until it is resumed.")

    def break_off(self, planned: int) -> None:
        """Write the trial that was kept back, marked so that the run reads as unfinished."""
        if self._kept_back:
            self._writer.write(_planning(self._kept_back, planned + 1))


def _rewrite(path: Path, planned: int) -> None:
    with atomic_write(path) as file:
        writer = TraceWriter(file)
        for trial in read_trials([path]):
            writer.write(_planning(trial, planned))


def _planning(trial: Trial, planned: int) -> Trial:
    return replace(trial, run=replace(trial.run, planned=planned))
