"""Decides which step a request belongs to, and carries messages about it to evalgate."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from evalgate.worker.capture.watched_call import WatchedCall

Message = dict[str, Any]
_SETTLE_SECONDS, _SETTLE_STEPS = 0.01, 10  # for a step's tasks to end just after it
_MOST_UNSEEN = 20
ticks = count(1)  # numbers calls, and orders them against the starts of steps


class Helper(Protocol):
    """A task, or work in a thread pool, that makes calls for a step."""

    def done(self) -> bool:
        """Whether it has ended."""


class Watch:
    """One call of a step. Its code, and the tasks and pool work that it starts, carry this."""

    def __init__(self, link: "Link | None", number: int) -> None:
        self.link, self.number = link, number
        self.opened_at = next(ticks)
        self.task: object = None
        self.helpers: set[Helper] = set()
        self.is_open, self.has_called = True, False
        self.overlapped = False  # another step ran beside it
        self.reads_model = False  # the step has looked at `context.model`
        self.abandoned = False  # it ran out of time, and what is left of it may call nothing
        self._unseen: set[tuple[str, bool]] = set()

    def note_unseen(self, place: str, *, is_model: bool = False) -> None:
        """Report, once, a host or program that the step used and that was not read."""
        if (place, is_model) in self._unseen or not self.link:
            return
        if is_model or len(self._unseen) < _MOST_UNSEEN:
            self._unseen.add((place, is_model))
            message = {"event": "unseen", "place": place, "is_model": is_model}
            self.link.post({"watch": self.number, **message})

    def note_unwatched(self, program: str) -> None:
        """Report a program that the step may have used, and whose model calls would be missed."""
        if self.link:
            self.link.post({"watch": self.number, "event": "unwatched", "program": program})


NOT_A_STEP = Watch(None, 0)  # checks, tools, imports, and steps with `capture: false`
current_watch: ContextVar[Watch | None] = ContextVar("current_watch", default=None)
current_work: ContextVar[Helper | None] = ContextVar("current_work", default=None)
STARTER = "_evalgate_starter"  # an attribute of threads
busy_links: "set[Link]" = set()  # those with a step open
process_links: "list[Link]" = []  # the one for all of this process, if it runs only users' code


class Link:
    """Joins the steps that share a process to evalgate. Any thread may use it.

    A call can lose its step: in a bare thread, or in a consumer task that an earlier trial
    started. With one step open, it is that step's. With more, a worker reports `ambiguous`, and
    evalgate runs them again, each in a worker of its own. What an ended step left running may
    be a consumer, or that step's own late work. So a call from it is reported with `leftover`,
    and each step then gets a new worker.
    """

    def __init__(self, post: Callable[[Message], None], *, is_worker: bool) -> None:
        """In any process but a worker, a call of no step may be the host program's own."""
        self.post, self._is_worker = post, is_worker
        self.calls: dict[int, WatchedCall] = {}
        self.last_helped: tuple[int, Helper] | None = None  # the newest whole call by a helper
        self.is_for_one_trial = False
        self.address = ""  # to which the steps' child processes report
        self._unwatched: list[tuple[str, Callable[[], bool]]] = []  # and whether each still runs
        self._open: dict[int, Watch] = {}
        self._last_closed: Watch | None = None
        self._thread = threading.current_thread()

    def open(self, number: int) -> Watch:
        """Start to watch a step. Set `current_watch` to the result."""
        watch = Watch(self, number)
        watch.task = asyncio.current_task()
        if other := next(reversed(self._open.values()), None):
            watch.overlapped = other.overlapped = True
        self._open[number] = watch
        busy_links.add(self)
        return watch

    async def verify(self, watch: Watch) -> None:
        """Report a step that has answered, if its calls may have been mixed with another's."""
        if not watch.overlapped:
            return
        helpers = list(watch.helpers)
        if not watch.has_called and self.last_helped and self.last_helped[0] > watch.opened_at:
            helpers.append(self.last_helped[1])
        for _ in range(_SETTLE_STEPS):
            if all(helper.done() for helper in helpers):
                return
            await asyncio.sleep(_SETTLE_SECONDS)
        self._report_ambiguity()

    def close(self, watch: Watch) -> None:
        """End a step's watch, and hand in as much as has come of the replies that it left open."""
        watch.is_open = False
        for entry in list(self._unwatched):
            program, is_running = entry
            if is_running():
                watch.note_unwatched(program)
            else:
                self._unwatched.remove(entry)
        for call in list(self.calls.values()):
            if call.watch is watch:
                call.end("left")
        self._open.pop(watch.number, None)
        self._last_closed = watch
        if not self._open:
            busy_links.discard(self)

    def note_unwatched(
        self, program: str, starter: Watch | None, is_running: Callable[[], bool]
    ) -> None:
        """Count a program for the step that started it, or if that is unknown, for all that run.

        It may be a server, so it also counts for each step that answers while it is running.
        """
        for watch in [starter] if starter and starter.is_open else list(self._open.values()):
            watch.note_unwatched(program)
        self._unwatched.append((program, is_running))

    def answer(self, message: Message) -> None:
        """Pass on what evalgate has decided about a call."""
        if call := self.calls.get(message["call"]):
            call.wake(message)

    def report_waits(self) -> None:
        """Say which replies the steps are waiting to read more of."""
        for call in list(self.calls.values()):
            if call.is_reading:
                call.tell("waiting")

    def owner(self, carried: Watch | None) -> Watch | None:
        """Return the step that a model call counts for, or None if it is not to be watched."""
        if carried and (carried.abandoned or carried.is_open):
            return carried
        running = list(self._open.values())
        if not carried and not self._is_worker:
            if threading.current_thread() is not self._thread:  # where evalgate's own calls are
                self._report_ambiguity()
            return None
        starter = carried or starter_of_thread()
        is_leftover = starter and starter.link is self and not starter.is_open
        if running and is_leftover and not self.is_for_one_trial:
            self._report_ambiguity(leftover=True)
        elif len(running) > 1:
            self._report_ambiguity()
        return running[0] if running else self._last_closed

    def _report_ambiguity(self, *, leftover: bool = False) -> None:
        if self._is_worker:
            self.post({"ambiguous": True, "leftover": leftover})
            return
        for watch in list(self._open.values()):
            watch.note_unseen("a thread or task that belongs to no trial", is_model=True)


def owner_of_call() -> Watch | None:
    """Return the step that a model call made here and now counts for, if any."""
    carried = current_watch.get()
    if carried:
        return carried.link.owner(carried) if carried.link else None
    return next(filter(None, [link.owner(None) for link in list(busy_links)]), None)


def link_here() -> Link | None:
    """Return the link of the steps that the running code may serve. A check's code has none."""
    if (carried := current_watch.get()) and not carried.link:
        return None
    starter = carried or starter_of_thread()
    return process_links[0] if process_links else starter.link if starter else None


def starter_of_thread() -> Watch | None:
    """Return the step that started this thread, or the thread that started it."""
    return getattr(threading.current_thread(), STARTER, None)
