"""The one writer of traces."""

from typing import BinaryIO

from evalgate.base.redaction import known_secrets, redact
from evalgate.base.values import to_json
from evalgate.trials.record import Trial


def trial_line(trial: Trial, secrets: list[str] | None = None) -> bytes:
    """Return a trial as a line of a trace. Hot paths pass `known_secrets()`, computed once."""
    line = to_json(trial) + b"\n"
    return line if secrets == [] else redact(line.decode(), secrets).encode()


class TraceWriter:
    """Writes each trial as one whole line, at once, so that a crash loses no finished trial."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._secrets = known_secrets()
        self._failure: OSError | None = None

    def write(self, trial: Trial) -> None:
        if self._failure:  # readers survive a torn line only if it stays the last
            raise self._failure
        try:
            self._file.write(trial_line(trial, self._secrets))
            self._file.flush()
        except OSError as error:
            self._failure = error
            raise
