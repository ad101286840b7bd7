"""Messages between evalgate and a worker: one JSON value a line.

A message's `body`, which is an HTTP body, goes as it is: escaping it would cost a call more than
all the rest. Such a message is a mark, the body's length, a space, the line, and then the body.
"""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# Starts a line of the worker's output that names variables, so that they are known before any
# later line prints one.
VARIABLES_MARK = "\0evalgate-variables "
CHUNK_BYTES = 1 << 18
_BODY_MARK = b"\1"  # JSON holds no control character
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(message: Any) -> bytes:
    """Return a message as one line of ASCII, followed by its body if it has one."""
    if not (isinstance(message, dict) and "body" in message):
        return (_encode(message) + "\n").encode()
    line, body = _encode(message | {"body": None}).encode(), message["body"]
    return b"%b%d %b\n" % (_BODY_MARK, len(body), line) + bytes(body)


class Decoder:
    """Turns the chunks read from a socket into whole messages."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []  # of a line, or of a body
        self._head: dict[str, Any] | None = None  # the message whose body is being read
        self._missing = 0  # bytes of that body

    def feed(self, chunk: bytes) -> list[Any]:
        """Return the messages that this chunk completes. Raises `ValueError` for other bytes."""
        messages: list[Any] = []
        at = 0
        while True:
            if self._head is not None:
                self._partial.append(piece := chunk[at : at + self._missing])
                at, self._missing = at + len(piece), self._missing - len(piece)
                if self._missing:
                    return messages
                messages.append(self._head | {"body": b"".join(self._partial)})
                self._head, self._partial = None, []
            in_head = self._partial and self._partial[0].startswith(_BODY_MARK)
            mark = at if in_head else chunk.find(_BODY_MARK, at)
            end = chunk.find(b"\n", mark) if mark >= 0 else -1
            if (end := end if end >= 0 else chunk.rfind(b"\n", at)) < 0:
                self._partial += filter(None, [chunk[at:]])
                return messages
            lines, _, head = b"".join([*self._partial, chunk[at:end]]).partition(_BODY_MARK)
            at, self._partial = end + 1, []
            if lines:
                messages += json.loads(b"[" + lines.rstrip().replace(b"\n", b",") + b"]")
            if head:
                length, _, line = head.partition(b" ")
                self._head, self._missing = json.loads(line), int(length)


def received(channel: socket.socket) -> Iterator[Any]:
    """Yield the messages on a blocking socket, until it closes or sends something else."""
    decoder = Decoder()
    with suppress(OSError, ValueError, TypeError):
        while chunk := channel.recv(CHUNK_BYTES):
            yield from decoder.feed(chunk)
