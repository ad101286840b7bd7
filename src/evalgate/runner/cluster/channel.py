"""A worker's line to the client, which calls `open_line`, `collect` and `deliver` through Dask.

These are out-of-band calls, not tasks: Dask runs a lost task again, and that would pay twice.
"""

import asyncio
import logging
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import Any

Message = tuple[Any, ...]  # its kind, then what that kind holds
POLL_SECONDS = 1.0
_ABANDONED_SECONDS = 300.0
_result_queues: dict[str, "WorkerChannel"] = {}


class WorkerChannel:
    """Lives on Dask's event loop. `tell` and `ask` are for the thread that runs trials."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._loop = asyncio.get_running_loop()
        self._outgoing: asyncio.Queue[Message] = asyncio.Queue()
        self._asked: dict[int, Future[Any]] = {}
        self._numbers = count()
        self._closed = False
        self._heard = time.monotonic()
        self._lease = self._loop.call_later(_ABANDONED_SECONDS, self.close)
        self.on_order: Callable[[Message], None] = lambda message: None

    @property
    def silence(self) -> float:
        """Seconds since the client last came for messages."""
        return time.monotonic() - self._heard

    def tell(self, *message: Any) -> None:
        """Queue a message for the client. Any thread may call this."""
        with suppress(RuntimeError):  # the worker is shutting down
            self._loop.call_soon_threadsafe(self._outgoing.put_nowait, message)

    def ask(self, kind: str, *details: Any) -> Future[Any]:
        """Send the client a question. The answer is cancelled if the channel closes."""
        number, answer = next(self._numbers), Future[Any]()
        self._asked[number] = answer
        if self._closed:
            answer.cancel()
        self.tell(kind, number, *details)
        return answer

    async def collect(self) -> list[Message]:
        """Return the queued messages, after a short wait for one.

        Each call keeps the channel open.
        """
        self._heard = time.monotonic()
        self._lease.cancel()
        self._lease = self._loop.call_later(_ABANDONED_SECONDS, self.close)
        try:
            first = await asyncio.wait_for(self._outgoing.get(), POLL_SECONDS)
        except TimeoutError:
            return []
        return [first, *(self._outgoing.get_nowait() for _ in range(self._outgoing.qsize()))]

    def deliver(self, message: Message) -> None:
        """Take a message from the client: an answer, an order, or the request to close."""
        match message:
            case "answer", number, value:
                if not self._closed:
                    self._asked.pop(number).set_result(value)
            case ("close",):
                self.close()
            case _:
                self.on_order(message)

    def close(self) -> None:
        """End the session and cancel open questions. Last messages can still be collected."""
        if not self._closed:
            self._closed = True
            self.on_order(("close",))
            for answer in list(self._asked.values()):
                answer.cancel()
            # The client may still come for the last messages.
            self._loop.call_later(_ABANDONED_SECONDS, _result_queues.pop, self._token)


async def open_line(token: str, setup: bytes) -> None:
    """Start this worker's part of a run, on a thread where users' code cannot stall Dask."""
    from evalgate.runner.cluster.worker import WorkerSession

    logging.getLogger("distributed.worker").addFilter(_not_ours)
    channel = _result_queues[token] = WorkerChannel(token)
    session = WorkerSession(channel)
    channel.on_order = session.take_order
    threading.Thread(target=session.run, args=(setup,), daemon=True).start()


async def collect(token: str) -> bytes:
    """Return the pickled messages that a session has for the client."""
    return pickle.dumps(await _result_queues[token].collect())


async def deliver(token: str, messages: bytes) -> None:
    """Hand the client's pickled messages to a session."""
    for message in pickle.loads(messages):
        _result_queues[token].deliver(message)


def _not_ours(record: logging.LogRecord) -> bool:
    """Dask would log a line for every message."""
    return record.args not in (("collect",), ("deliver",))
