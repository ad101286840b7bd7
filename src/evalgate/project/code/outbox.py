"""Writes to a worker's socket without ever blocking the event loop."""

import asyncio
import socket
from contextlib import suppress

_EARLY_BYTES = 800


class Outbox:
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
