"""Messages between evalgate and a worker: one JSON value a line."""

import json
from typing import Any

# Starts a line of the worker's output that names variables, so that they are known before any
# later line prints one.
VARIABLES_MARK = "\0evalgate-variables "
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(message: Any) -> bytes:
    """Return a message as one line of ASCII."""
    return (_encode(message) + "\n").encode()


class Decoder:
    """Turns the chunks read from a socket into whole messages."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []

    def feed(self, chunk: bytes) -> list[Any]:
        """Return the messages that this chunk completes."""
        whole, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._partial.append(rest)
            return []
        lines, self._partial = b"".join([*self._partial, whole]), [rest]
        messages: list[Any] = json.loads(b"[" + lines.replace(b"\n", b",") + b"]")
        return messages
