"""What an interrupted run left in its trace."""

import os
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.runner.trace_file import Key, key_of
from evalgate.trials import Run, Trial
from evalgate.trials.lines import UNREADABLE
from evalgate.trials.reader import read_trials

_decode_trial = msgspec.json.Decoder(Trial).decode


@dataclass
class Resumed:
    """The finished trials of an interrupted run. They stay on disk until asked for."""

    path: Path
    run: Run | None = None
    offsets: dict[Key, int] = field(default_factory=dict)
    errors: list[Trial] = field(default_factory=list)  # their replies can still be reused

    def load(self, key: Key, file: BinaryIO) -> Trial:
        """Read one finished trial from the open trace."""
        file.seek(self.offsets[key])
        return _decode_trial(file.readline().removeprefix(BOM_UTF8))


def reopen_trace(
    path: Path, accept: Callable[[Trial], None], note: Callable[[str], None]
) -> Resumed:
    """Make a locked trace fit to append to. If `accept` raises, nothing changes.

    Errors stay in it, so that their replies outlive a resume that is itself cut short.
    """
    resumed = Resumed(path)
    for trial in read_trials([path], note=note):
        if resumed.run and trial.run.id != resumed.run.id:
            raise UsageError(
                "this trace holds several runs. Use --reuse instead.", display_path(path)
            )
        accept(trial)
        if resumed.run is None or trial.run.planned > resumed.run.planned:
            resumed.run = trial.run
        if trial.status == "error":
            resumed.errors.append(trial)
    _index(resumed)
    return resumed


def _index(resumed: Resumed) -> None:
    """Find each finished trial, and end the file with a whole line."""
    with resumed.path.open("r+b") as file:
        offset, whole = 0, True
        for line in file:
            try:
                trial = _decode_trial(line.removeprefix(BOM_UTF8))
            except UNREADABLE:  # the reader let it pass, so it is blank, or the torn last line
                if not line.endswith(b"\n"):
                    file.truncate(offset)
            else:
                whole = line.endswith(b"\n")
                if trial.status != "error":
                    resumed.offsets[key_of(trial)] = offset
            offset += len(line)
        if not whole:
            file.seek(0, os.SEEK_END)
            file.write(b"\n")
