"""Watches the model calls of other Python processes: a step's children, and commands.

Such a process sends its own requests, and asks about each through a connection to the process
that watches it. That is the worker for a step's child, and evalgate itself for a command.
"""

import os
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

from evalgate.worker.capture.hooks import install
from evalgate.worker.capture.watch import (
    NOT_A_STEP,
    Link,
    Message,
    Watch,
    busy_links,
    current_watch,
    owner_of_call,
)
from evalgate.worker.capture.watched_call import OVER, WatchedCall, inside
from evalgate.worker.wire import encode, received

_WATCHER = "EVALGATE_WATCHER"  # its port on loopback, and the password that it asks for
_START = str(Path(__file__).with_name("child_start"))


class Listener:
    """Takes the calls of other processes. `find` gives the step that a password stands for."""

    def __init__(self, find: Callable[[str], Watch | None]) -> None:
        self._find = find
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=128)
        self._port = self._socket.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def variables(self, password: str, environment: Mapping[str, str]) -> dict[str, str]:
        """Return what an environment needs for its Python processes to report here."""
        entries = filter(None, [_START, *environment.get("PYTHONPATH", "").split(os.pathsep)])
        path = os.pathsep.join(dict.fromkeys(entries))
        return {_WATCHER: f"{self._port}:{password}", "PYTHONPATH": path}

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
            if not (watch := self._find(str(first.get("password")))):
                _send(connection, {"do": "pass"})
            elif first["event"] == "unseen":
                watch.note_unseen(first["place"], is_model=True)
            else:
                _ChildsCall(watch, connection).follow(first, messages)


def serve_children() -> None:
    """Have this worker's children report their calls to it. Call it after `install`.

    A child may serve many trials, so its calls have no step of their own, like a bare thread's.
    """
    password = os.urandom(16).hex()
    listener = Listener(lambda given: owner_of_call() if given == password else None)
    os.environ.update(listener.variables(password, os.environ))
    os.register_at_fork(after_in_child=_join)
    _set_environments(partial(listener.variables, password))


def join_watcher() -> None:
    """Have every model call of this process and its forks watched, as the environment says."""
    install()
    os.register_at_fork(after_in_child=_join)
    _join()


def _join() -> None:
    if address := os.environ.get(_WATCHER):
        busy_links.add(_LinkToWatcher(address))
        current_watch.set(None)


def _set_environments(variables: Callable[[Mapping[str, str]], dict[str, str]]) -> None:
    """A step may give its child an environment of its own. A check's child is not the step's."""
    original: Any = subprocess.Popen.__init__

    @wraps(original)
    def start(process: Any, *arguments: Any, **options: Any) -> None:
        given = options.get("env")
        if current_watch.get() is NOT_A_STEP:
            options["env"] = {**(os.environ if given is None else given), _WATCHER: ""}
        elif given is not None:
            options["env"] = {**given, **variables(given)}
        original(process, *arguments, **options)

    subprocess.Popen.__init__ = start  # type: ignore[assignment,method-assign]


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


class _WholeChild(Watch):
    def note_unseen(self, place: str, *, is_model: bool = False) -> None:
        """Report each one, as the next may be another trial's."""
        if is_model and self.link:
            self.link.post({"call": 0, "watch": 0, "event": "unseen", "place": place})


class _LinkToWatcher(Link):
    """Each call has a connection of its own, which the watcher closes once it has it all."""

    def __init__(self, address: str) -> None:
        super().__init__(self._post, is_worker=True)
        self._port, _, self._password = address.partition(":")
        self._watch = _WholeChild(self, 0)
        self._connections: dict[int, tuple[socket.socket, threading.Thread]] = {}

    def owner(self, carried: Watch | None) -> Watch:
        """The watcher decides which step it is."""
        return self._watch

    def _post(self, message: Message) -> None:
        number, event = message.pop("call"), message["event"]
        del message["watch"]
        if event in ("request", "unseen"):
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
        if event in ("end", "unseen") and reader is not threading.current_thread():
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
