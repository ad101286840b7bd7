"""Work that can go on after a step has answered, and whether it may yet call a model."""

import asyncio
import sys
import threading
from collections.abc import Iterator
from functools import lru_cache
from subprocess import Popen
from types import CodeType, FrameType
from typing import Any, NamedTuple

from evalgate.worker.imports import is_library

_is_library = lru_cache(maxsize=4096)(is_library)
_AWAITS_ANOTHER = ("/asyncio/queues.py", "/asyncio/locks.py")


class PoolWork:
    """One function that was handed to a thread pool."""

    def __init__(self, function: Any) -> None:
        self.code: CodeType | None = getattr(function, "__code__", None)
        self.thread: threading.Thread | None = None  # once it runs
        self.has_ended = False

    def done(self) -> bool:
        """Whether it has ended, or was cancelled."""
        return self.has_ended


Work = PoolWork | threading.Thread | asyncio.Task | Popen  # type: ignore[type-arg]


class Activity(NamedTuple):
    """What a piece of work is doing now."""

    name: str  # of the project's function that it is in, or of a program; "" for a library's work
    is_busy: bool  # it runs or sleeps. Otherwise it waits to be given something to do.


def activity_of(work: Work) -> Activity | None:
    """Look at a piece of work. Return None if it has ended."""
    if isinstance(work, Popen):  # one that reads a pipe is a server
        return None if work.stdin or work.poll() is not None else Activity("a child process", True)
    if not isinstance(work, PoolWork | threading.Thread):  # libraries replace `asyncio.Task`
        if work.done() or work.get_loop().is_closed():
            return None
        codes = list(_awaited(work.get_coro()))
        waiter = getattr(work, "_fut_waiter", None)
        waits = codes and codes[-1].co_filename.endswith(_AWAITS_ANOTHER)
        return _activity(codes, is_busy=not (waits and waiter and not waiter.done()))
    if isinstance(work, PoolWork):
        if work.has_ended:
            return None
        thread, later = work.thread, work.code
    elif work.is_alive():
        timed = work.function if isinstance(work, threading.Timer) else None
        thread, later = work, getattr(timed or getattr(work, "_target", None), "__code__", None)
    else:
        return None
    frames = list(_frames(thread))
    codes = [*filter(None, [later]), *(frame.f_code for frame in reversed(frames))]
    return _activity(codes, is_busy=not (len(frames) > 1 and _waits_for_work(*frames[:2])))


def repeats_this_timer(work: Work) -> bool:
    """Whether the running thread is a timer, and `work` is another for the same function."""
    here = threading.current_thread()
    return isinstance(work, threading.Timer) and work.function == getattr(here, "function", None)


def _activity(codes: list[CodeType], *, is_busy: bool) -> Activity:
    own = (code.co_name for code in codes if not _is_library(code.co_filename))
    return Activity(next(own, ""), is_busy)


def _awaited(coroutine: Any) -> Iterator[CodeType]:
    while code := getattr(coroutine, "cr_code", None):
        yield code
        coroutine = coroutine.cr_await


def _frames(thread: threading.Thread | None) -> Iterator[FrameType]:
    frame = sys._current_frames().get(thread.ident or 0) if thread else None
    while frame:
        yield frame
        frame = frame.f_back


def _waits_for_work(inner: FrameType, outer: FrameType) -> bool:
    """An event loop's tasks are looked at one by one. A wait with a time limit is a sleep."""
    if inner.f_code is not threading.Condition.wait.__code__:
        is_a_loop = outer.f_code.co_name in ("_run_once", "serve_forever")
        return is_a_loop and inner.f_code.co_filename.endswith("/selectors.py")
    held = inner.f_locals  # which are gone if it has just returned
    is_woken = held.get("waiter") not in list(getattr(held.get("self"), "_waiters", ()))
    return not is_woken and (held.get("timeout") is None or outer.f_code.co_name == "get")
