"""Decides which step a request belongs to, and carries messages about it to evalgate."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, Protocol

from evalgate.worker.capture.background import Work, activity_of, repeats_this_timer

if TYPE_CHECKING:
    from evalgate.worker.capture.watched_call import WatchedCall

Message = dict[str, Any]
_SETTLE_SECONDS, _SETTLE_STEPS = 0.01, 10  # for a step's tasks to end just after it
_MOST_UNSEEN = 20
# How long a step's background work is waited for: the project's own code, and a library's.
BACKGROUND_SECONDS, _LIBRARY_SECONDS = 2.0, 0.2
# What could not be watched. A `program` could hide tool calls too. These hide only costs: a `paid`
# request that is not read, a `late` call after the step's end, and work that is still `running`.
Gap = Literal["program", "paid", "late", "running"]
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
        self.started: list[Work] | None = []  # None once it is no longer waited for
        self.trusted: list[str] = []  # functions that call no model, and are not waited for
        self.is_open, self.has_called = True, False
        self.is_late = False  # a model call has outlasted it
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

    def note_unwatched(self, name: str, gap: Gap = "program") -> None:
        """Report a program, host or function through which the step's model calls may be missed."""
        if self.link:
            self.link.post({"watch": self.number, "event": "unwatched", "name": name, "gap": gap})

    def note_late(self) -> None:
        """Report a model call that outlasts the step. Its other work then need not be awaited."""
        self.note_unwatched("", "late")
        self.is_late = True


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
        self.residents: list[Work] | None = None  # in a worker: work that may serve any step
        self._unwatched: list[tuple[str, Gap, Callable[[], bool]]] = []  # with whether each runs
        self._open: dict[int, Watch] = {}
        self._answered: list[Watch] = []  # closed, while their background work is waited for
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

    async def await_background(self, watch: Watch) -> None:
        """Close an ended step's watch, and see whether its work goes on to call a model.

        That is reported, and so is the project's code if it is still busy when the time is up.
        """
        if not (watch.link and (watch.started or self.residents or self.calls)):
            return
        if any(call.watch is watch and call.is_awaited for call in list(self.calls.values())):
            watch.note_late()
        self._answered.append(watch)
        try:
            self.close(watch)
            if busy := self._busy_work(watch, with_libraries=True):
                self.post({"watch": watch.number, "event": "answered", "busy": [*busy.values()]})
                await self._wait_while_busy(watch)
        finally:
            self._answered.remove(watch)
            self._let_go(watch)

    async def _wait_while_busy(self, watch: Watch) -> None:
        began, waited = time.monotonic(), 0.0
        while busy := self._busy_work(watch, with_libraries=waited < _LIBRARY_SECONDS):
            if waited >= BACKGROUND_SECONDS:
                break
            await asyncio.sleep(_SETTLE_SECONDS)
            waited = time.monotonic() - began
        for work, name in busy.items():
            if work in (watch.started or ()):
                watch.note_unwatched(name, "running")
            elif self.residents and work in self.residents:  # no step's, and it never rests
                self.residents.remove(work)

    def _busy_work(self, watch: Watch, *, with_libraries: bool) -> dict[Work, str]:
        if watch.is_late:
            return {}
        busy = {}
        for work in watch.started or ():  # first, as it may hand something to a resident and end
            if (now := activity_of(work)) and now.is_busy and (now.name or with_libraries):
                busy[work] = now.name
        for work in list(self.residents or ()):
            if self.residents and not ((now := activity_of(work)) and now.name):
                self.residents.remove(work)
            elif now and now.is_busy:
                busy[work] = now.name
        return {work: name for work, name in busy.items() if name not in watch.trusted}

    def close(self, watch: Watch) -> None:
        """End a step's watch, and hand in as much as has come of the replies that it left open."""
        if not watch.is_open:
            return
        watch.is_open = False
        for entry in list(self._unwatched):
            name, gap, is_running = entry
            if is_running():
                watch.note_unwatched(name, gap)
            else:
                self._unwatched.remove(entry)
        for call in list(self.calls.values()):
            if call.watch is watch:
                call.end("left")
        self._open.pop(watch.number, None)
        self._last_closed = watch
        if watch not in self._answered:
            self._let_go(watch)

    def _let_go(self, watch: Watch) -> None:
        started, watch.started = watch.started, None
        if started and self.residents is not None:  # a consumer serves later steps too
            self.residents += [w for w in started if (now := activity_of(w)) and not now.is_busy]
        if not (self._open or self._answered):
            busy_links.discard(self)

    def note_unwatched(
        self,
        name: str,
        starter: Watch | None,
        is_running: Callable[[], bool] | None,
        gap: Gap = "program",
    ) -> None:
        """Count a program or request for the step that started it, or else for all that run.

        A server or a connection also counts for each step that answers while it `is_running`.
        """
        if starter and starter.is_open:
            starter.note_unwatched(name, gap)
        else:
            for watch in list(self._open.values()):
                watch.note_unwatched(name, gap)
            for watch in self._answered_for(starter or starter_of_thread()):
                watch.note_unwatched(name, "running" if gap == "program" else "late")
        if is_running:
            self._unwatched.append((name, gap, is_running))

    def _answered_for(self, starter: Watch | None) -> list[Watch]:
        """If its starter has gone, or is unknown, work may be for any step that has answered."""
        if starter and starter.is_open:
            return []
        return [starter] if starter and starter in self._answered else list(self._answered)

    def answer(self, message: Message) -> None:
        """Pass on what evalgate has decided about a call, or about a step that has answered."""
        if "trusted" in message:
            for watch in list(self._answered):
                if watch.number == message["watch"]:
                    watch.trusted = message["trusted"]
        elif call := self.calls.get(message["call"]):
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
        starter = carried or starter_of_thread()
        is_foreign = not carried and not self._is_worker
        if is_foreign and threading.current_thread() is self._thread:  # evalgate's own call
            return None
        for watch in self._answered_for(starter):
            watch.note_late()
        if is_foreign:
            self._report_ambiguity()
            return None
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


def note_started(work: Work) -> None:
    """Keep a thread, task or the like that starts here, to look at when its step has answered."""
    if (starter := current_watch.get() or starter_of_thread()) is NOT_A_STEP:
        return
    if starter and (started := starter.started) is not None:
        started.append(work)
    elif process_links and (residents := process_links[0].residents) is not None:
        # A timer that sets itself again is one loop, and is given up on once.
        is_given_up = repeats_this_timer(work) and threading.current_thread() not in residents
        residents.extend(() if is_given_up else [work])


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
