"""Watches the model calls of other Python and Node processes: a step's children, and commands.

Such a process sends its own requests, and asks about each through a connection to the process
that watches it. That is the worker for a step's child, and evalgate itself for a command.
"""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from evalgate.worker.capture.hooks import install
from evalgate.worker.capture.paid import host_of, is_paid
from evalgate.worker.capture.programs import WATCHER, unwatched_programs, watching_variables
from evalgate.worker.capture.starts import is_running
from evalgate.worker.capture.watch import (
    NOT_A_STEP,
    Gap,
    Link,
    Message,
    Watch,
    busy_links,
    current_watch,
    process_links,
    ticks,
)
from evalgate.worker.capture.watched_call import (
    OVER,
    Ending,
    WatchedCall,
    inside,
    is_model_url,
)
from evalgate.worker.wire import encode, received

_REPORTS = ("unseen", "unwatched")  # each is all that its connection carries


class Listener:
    """Takes the reports of other processes, each of which must give a password."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._passwords: dict[str, Watch | None] = {}
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=128)
        self._port = self._socket.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def admit(self, watch: Watch | None = None) -> str:
        """Return an address for the processes of one step, or for those that may serve any.

        The calls of the latter have no step of their own, like a bare thread's.
        """
        self._passwords[password := os.urandom(16).hex()] = watch
        return f"{self._port}:{password}"

    def dismiss(self, address: str) -> None:
        """Undo `admit`."""
        del self._passwords[address.partition(":")[2]]

    def close(self) -> None:
        """Take no more connections."""
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        self._socket.setblocking(True)  # whatever default the agent has set
        with suppress(OSError):
            while True:
                connection = self._socket.accept()[0]
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection:
            messages = _received(connection)
            if not isinstance(first := next(messages, None), dict):
                return
            if (given := self._passwords.get(str(first.get("password")), NOT_A_STEP)) is NOT_A_STEP:
                _send(connection, {"do": "pass"})
            elif first["event"] != "request":
                self._take_report(first, given)
            elif watch := self._link.owner(given):
                _ChildsCall(watch, connection).follow(first, messages)
            else:
                _send(connection, {"do": "pass"})

    def _take_report(self, report: Message, given: Watch | None) -> None:
        """Node sends what it saw, and Python what it made of that."""
        match report:
            case {"event": "started", "argv": argv, "env": environment, "cwd": cwd}:
                for program in unwatched_programs(argv, environment, cwd):
                    self._take_report(report | {"event": "unwatched", "name": program}, given)
            case {"event": "posted", "url": url} if is_model_url(url) and not report["pid"]:
                self._take_report({"event": "unseen", "place": host_of(url)}, given)
            case {"event": "posted", "url": url, "agent": agent} if is_paid(url, agent):
                paid = {"event": "unwatched", "name": host_of(url), "gap": "paid"}
                self._take_report(report | paid, given)
            case {"event": "unwatched", "name": name} if given:
                given.note_unwatched(name, report.get("gap", "program"))
            case {"event": "unwatched", "name": name, "pid": pid}:  # 0 for a single request
                lasts = partial(is_running, pid) if pid else None
                self._link.note_unwatched(name, None, lasts, report.get("gap", "program"))
            case {"event": "unseen", "place": place} if watch := self._link.owner(given):
                watch.note_unseen(place, is_model=True)


def serve_children(link: Link) -> None:
    """Have this worker's children report to it. Call it after `install`."""
    link.address, link.residents = Listener(link).admit(), []
    process_links.append(link)
    os.environ.update(watching_variables(link.address, os.environ))
    os.register_at_fork(after_in_child=_join)


def join_watcher() -> None:
    """Have every model call of this process and its forks watched, as the environment says."""
    install()
    os.register_at_fork(after_in_child=_join)
    _join()


def _join() -> None:
    if address := os.environ.get(WATCHER):
        busy_links.add(link := _LinkToWatcher(address))
        process_links.append(link)
        current_watch.set(None)


def _send(connection: socket.socket, message: Message) -> None:
    with suppress(OSError):  # its reader will find that it has closed
        connection.sendall(encode(message))


def _received(connection: socket.socket) -> Iterator[Message]:
    with suppress(OSError):
        connection.setblocking(True)  # whatever default the agent has set
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield from received(connection)


class _ChildsCall(WatchedCall):
    """Stands, in the watching process, for a call that another makes."""

    def __init__(self, watch: Watch, connection: socket.socket) -> None:
        super().__init__(watch, None)  # type: ignore[arg-type]
        self._answer = lambda answer: _send(connection, answer)
        self._is_sent = True  # as far as is known, should the child die

    def follow(self, request: Message, later: Iterator[Message]) -> None:
        """Pass on the child's messages until the call ends, or the child does."""
        sent = request["url"], request["headers"], request["body"]
        self._post_question(self._request(*sent, blocking=request["blocking"]), self._answer)
        for message in later:
            if message["event"] == "opened":
                self._is_open = self.is_reading = True
                self.tell(**message)
            elif message["event"] != "end":
                self._post_question(message, self._answer)
            else:
                if self._link.calls.pop(self._number, None):
                    self.tell(**message)
                return
        self.end("left")

    def end(self, how: Ending, problem: str = "") -> None:
        """The child has not said what it read of the reply, and may have acted on all of it."""
        if self._is_open and self._number in self._link.calls:
            self.watch.note_unseen("a reply to a child process", is_model=True)
        super().end(how, problem)


class _WholeChild(Watch):
    def note_unseen(self, place: str, *, is_model: bool = False) -> None:
        """Report each one, as the next may be another trial's."""
        if is_model and self.link:
            self.link.post({"call": next(ticks), "watch": 0, "event": "unseen", "place": place})


class _LinkToWatcher(Link):
    """Each call has a connection of its own, which the watcher closes once it has it all."""

    def __init__(self, address: str) -> None:
        super().__init__(self._post, is_worker=True)
        self.address = address
        self._port, _, self._password = address.partition(":")
        self._watch = _WholeChild(self, 0)
        self._connections: dict[int, tuple[socket.socket, threading.Thread]] = {}

    def owner(self, carried: Watch | None) -> Watch:
        """The watcher decides which step it is."""
        return self._watch

    def note_unwatched(
        self,
        name: str,
        starter: Watch | None,
        is_running: Callable[[], bool] | None,
        gap: Gap = "program",
    ) -> None:
        """What lasts counts for as long as this process runs."""
        report = {"event": "unwatched", "name": name, "gap": gap, "pid": is_running and os.getpid()}
        self._post({"call": next(ticks), "watch": 0, **report})

    def _post(self, message: Message) -> None:
        number, event = message.pop("call"), message["event"]
        del message["watch"]
        if event in ("request", *_REPORTS):
            call = self._connect(number)
            message["password"] = self._password
        else:
            call = self._connections.get(number)
        if not call:
            self.answer({"call": number, **({"do": "pass"} if event == "request" else OVER)})
            return
        connection, reader = call
        _send(connection, message)
        # The step could otherwise answer first. A collected reply can end in the reader itself.
        if event in ("end", *_REPORTS) and reader is not threading.current_thread():
            reader.join()

    def _connect(self, number: int) -> tuple[socket.socket, threading.Thread] | None:
        try:
            with inside("other"):
                connection = socket.create_connection(("127.0.0.1", int(self._port)))
        except OSError:  # this process has outlived its watcher
            return None
        reader = threading.Thread(target=self._read, args=(number, connection), daemon=True)
        call = self._connections[number] = connection, reader
        reader.start()
        return call

    def _read(self, number: int, connection: socket.socket) -> None:
        with connection:
            for answer in _received(connection):
                self.answer(answer | {"call": number})
            self._connections.pop(number, None)
        self.answer(OVER | {"call": number})
