"""Whoever watches a step's model calls, as the code that runs the step knows them."""

import asyncio
import gc
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from itertools import count
from subprocess import Popen
from threading import get_ident
from typing import Protocol

from evalgate.base.orphans import is_own
from evalgate.worker.capture import Link, Watch, install
from evalgate.worker.capture.programs import unwatched_programs
from evalgate.worker.capture.starts import is_running, watch_multiprocessing
from evalgate.worker.capture.watch import Message

_LEAST_WAIT = 0.02  # seconds between two looks at a clock that stands still
_numbers = count(1)


class Watcher(Protocol):
    """All of it is called on the run's event loop."""

    blocked_its_loop: bool  # set if the step timed out while it held up its own event loop

    def begin(self, answer: Callable[[Message], None]) -> None:
        """The step starts, or starts again in another worker. Answers go to `answer`."""

    def receive(self, message: Message) -> None:
        """Take a message from `worker.capture`. One about a blocking call is answered at once."""

    def held(self) -> float:
        """Return the seconds for which calls were held back so far. The step's clock omits them."""


class LocalLink:
    """Joins watchers to calls that are made in this process."""

    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), get_ident()
        self._watchers: dict[int, Watcher] = {}
        self._last: Watcher | None = None
        self.link = Link(self._post, is_worker=False)

    @contextmanager
    def watching(self, watcher: Watcher) -> Iterator[Watch]:
        """Yield a watch whose messages reach the watcher."""
        watch = self.link.open(next(_numbers))
        self._watchers[watch.number] = watcher
        watcher.begin(self.link.answer)
        try:
            yield watch
        finally:
            self.link.close(watch)
            self._last = self._watchers.pop(watch.number)

    @contextmanager
    def watching_children(self) -> Iterator[None]:
        """Have the programs that steps in this process start, or may have been given, counted."""
        from evalgate.worker.capture.children import Listener

        install()
        watch_multiprocessing()
        for program, pid in _earlier_children():
            self.link.note_unwatched(program, None, partial(is_running, pid))
        with closing(Listener(self.link)) as listener:
            self.link.address = listener.admit()
            yield

    def _post(self, message: Message) -> None:
        watcher = self._watchers.get(message["watch"]) or self._last
        assert watcher
        if get_ident() == self._thread:
            watcher.receive(message)
            return
        with suppress(RuntimeError):  # the run is over
            self._loop.call_soon_threadsafe(watcher.receive, message)


def _earlier_children() -> Iterator[tuple[str, int]]:
    """Yield the running programs to which this process holds a pipe, other than evalgate's own.

    They were started before any hook, as when the agent's module was imported.
    """
    import multiprocessing

    import psutil

    yield from (("python", child.pid) for child in multiprocessing.active_children() if child.pid)
    if not (others := {child.pid for child in psutil.Process().children() if not is_own(child)}):
        return
    for found in gc.get_objects():
        if issubclass(type(found), Popen) and getattr(found, "pid", 0) in others and found.stdin:
            words = ["sh", "-c", found.args] if isinstance(found.args, str) else found.args
            words = [os.fsdecode(w) for w in words] if isinstance(words, list | tuple) else ["sh"]
            yield from ((name, found.pid) for name in unwatched_programs(words, {}, "."))


@asynccontextmanager
async def step_timeout(seconds: float, watcher: Watcher | None) -> AsyncIterator[asyncio.Timeout]:
    """As `asyncio.timeout`, with a clock that stands still while the watcher holds a call back."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        if (left := deadline + (watcher.held() if watcher else 0) - loop.time()) > 0:
            timer = loop.call_later(max(left, _LEAST_WAIT), check)
        else:
            limit.reschedule(0)

    async with asyncio.timeout(None) as limit:
        timer = loop.call_at(deadline, check)
        try:
            yield limit
        finally:
            timer.cancel()
