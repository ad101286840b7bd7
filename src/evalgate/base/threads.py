"""Awaits functions that block, in threads that cannot delay exit."""

import asyncio
import contextlib
import inspect
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary


class _Threads:
    """A pool of daemon threads: unlike in the standard pool, a hung one cannot delay exit."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle: list[None] = []

    def submit(self, work: Callable[[], None]) -> None:
        self._work.put(work)
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._work.get()()
            self._idle.append(None)


class _ResultQueue:
    """Results on their way back to one loop. Waking it once for many saves most thread switches."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()
        self._is_called = False

    def post(self, loop: asyncio.AbstractEventLoop, delivery: Callable[[], None]) -> None:
        self._waiting.append(delivery)
        if not self._is_called:
            self._is_called = True
            with contextlib.suppress(RuntimeError):  # the loop closed while the work hung
                loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_called = False
        while self._waiting:
            self._waiting.popleft()()


_threads = _Threads()
_result_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, _ResultQueue] = WeakKeyDictionary()


async def call_off_loop(function: Callable[..., Any], *arguments: Any) -> Any:
    """Await a function. One that blocks runs in a thread, so that others go on meanwhile."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    loop, context = asyncio.get_running_loop(), copy_context()
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    results = _result_queues.get(loop) or _result_queues.setdefault(loop, _ResultQueue())

    def settle(value: Any, error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result((value, error))

    def work() -> None:
        value = failure = None
        try:
            value = context.run(function, *arguments)
        except BaseException as error:
            failure = error
        results.post(loop, partial(settle, value, failure))

    # Handed over with the others of this turn of the loop, so that one thread can take them all.
    loop.call_soon(_threads.submit, work)
    value, failure = await outcome
    if failure is not None:
        raise failure
    return await value if inspect.isawaitable(value) else value
