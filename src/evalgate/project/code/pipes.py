"""Moves bytes to and from a worker: writes that never block, and what it prints, masked."""

import asyncio
import json
import os
import re
import socket
import sys
from contextlib import suppress

from evalgate.base.redaction import redact, register_variables
from evalgate.worker.wire import VARIABLES_MARK

_EARLY_BYTES = 800
_VARIABLES = re.compile(f"{VARIABLES_MARK}(.*)\n")
_LONGEST_LINE = 1 << 20


class SocketWriter:
    """Keeps what a full socket would not take. A closed socket is noticed by its reader."""

    def __init__(self, channel: socket.socket) -> None:
        channel.setblocking(False)
        self.loop: asyncio.AbstractEventLoop | None = None
        # Calls that wait need not also wait for a long turn to end. Quick ones are cheaper in bulk.
        self.is_eager = True
        self._channel = channel
        self._unsent = bytearray()

    def send(self, line: bytes, *, at_once: bool = False) -> None:
        """Send a line, with the others of this turn of the loop unless it is wanted at once."""
        if not self.loop:
            return
        before = len(self._unsent)
        self._unsent += line
        if not (before or at_once):
            self.loop.call_soon(self._write)
        if at_once or (self.is_eager and before < _EARLY_BYTES <= len(self._unsent)):
            self._write()

    def close(self) -> None:
        """Close the socket, and drop what is unsent."""
        if self.loop and not self.loop.is_closed():
            self.loop.remove_writer(self._channel)
        self.loop = None
        self._channel.close()

    def _write(self) -> None:
        if not self.loop:
            return
        with suppress(OSError):
            del self._unsent[: self._channel.send(self._unsent)]
        if self._unsent:
            self.loop.add_writer(self._channel, self._write_more)

    def _write_more(self) -> None:
        assert self.loop
        self.loop.remove_writer(self._channel)
        self._write()


def relay_output(pipe: int) -> None:
    """Copy a worker's output until it ends. Only whole lines go out, so no secret is split."""
    held = b""
    with os.fdopen(pipe, "rb", buffering=0) as source:
        while chunk := source.read(1 << 16):
            held += chunk
            end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
            if end := end or (len(held) > _LONGEST_LINE) * len(held):
                _show(held[:end])
                held = held[end:]
    _show(held)


def _show(printed: bytes) -> None:
    text = printed.decode(errors="replace")
    with suppress(OSError, ValueError):  # the worker must not block on a closed stderr
        for variables in _VARIABLES.findall(text):
            register_variables(json.loads(variables))
    with suppress(OSError, ValueError):
        sys.stderr.write(redact(_VARIABLES.sub("", text)))
        sys.stderr.flush()
