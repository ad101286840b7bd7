"""Keeps stdout for our data, whatever users' code prints."""

import os
import sys
from typing import Any, BinaryIO, TextIO


class _Diverted:
    """Stands in for stdout and writes to stderr."""

    def __init__(self, real: TextIO) -> None:
        self.real = real
        self.holds_trials = False

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def stdout() -> TextIO:
    """Return the real stdout, also after prints were diverted."""
    return sys.stdout.real if isinstance(sys.stdout, _Diverted) else sys.stdout


def divert_prints() -> None:
    """From here on only `stdout()` and `emit` reach stdout: a timed-out step may print late."""
    real: TextIO = sys.stdout
    if isinstance(real, _Diverted):
        return
    if real is sys.__stdout__ and real:  # child processes and C code write to the descriptor
        real.flush()
        real = os.fdopen(os.dup(1), "w", encoding=real.encoding, errors="replace")
        os.dup2(2, 1)
    sys.stdout = _Diverted(real)


def stdout_for_trials() -> BinaryIO:
    """Give stdout to a trace. The report then goes to stderr."""
    divert_prints()
    assert isinstance(sys.stdout, _Diverted)
    sys.stdout.holds_trials = True
    return sys.stdout.real.buffer


def holds_trials() -> bool:
    """Tell whether stdout was given to a trace, so that nothing else may go there."""
    return isinstance(sys.stdout, _Diverted) and sys.stdout.holds_trials


def emit(data: str, *, utf8: bool = True) -> None:
    """Write a line to stdout. A reader that has left does not change the exit code."""
    stream = stdout()
    line = data if data.endswith("\n") else data + "\n"
    try:
        stream.flush()
        stream.buffer.write(line.encode("utf-8" if utf8 else stream.encoding, errors="replace"))
        stream.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
