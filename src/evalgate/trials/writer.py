"""The one writer of traces."""

from typing import BinaryIO

import msgspec

from evalgate.base.redaction import redact_json
from evalgate.base.values import to_json
from evalgate.trials.record import Trial


def trial_line(trial: Trial) -> bytes:
    """Return a trial as a line of a trace, with the secrets that are known by now masked."""
    line = to_json(trial)
    if (masked := redact_json(line)) is not line:
        line = to_json(msgspec.json.decode(masked) | {"masked": True})
    return line + b"\n"


def masked_trial(trial: Trial) -> Trial:
    """Return a trial as a trace would hold it, for one that was recorded elsewhere."""
    return msgspec.json.decode(trial_line(trial), type=Trial)


class TraceWriter:
    """Writes each trial as one whole line, at once, so that a crash loses no finished trial."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._failure: OSError | None = None

    def write(self, trial: Trial) -> None:
        """Append a trial, masked. After one `OSError`, every later call raises it again."""
        if self._failure:  # readers survive a torn line only if it stays the last
            raise self._failure
        try:
            self._file.write(trial_line(trial))
            self._file.flush()
        except OSError as error:
            self._failure = error
            raise
