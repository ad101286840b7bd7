"""The one writer of traces."""

from typing import BinaryIO

from evalgate.redaction import known_secrets, redact
from evalgate.trials.record import Trial
from evalgate.values import to_json


class TraceWriter:
    """Writes each trial as one whole line, at once, so that a crash loses no finished trial."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._secrets = known_secrets()

    def write(self, trial: Trial) -> None:
        line = to_json(trial)
        if self._secrets:
            line = redact(line.decode(), self._secrets).encode()
        self._file.write(line + b"\n")
        self._file.flush()
