"""Watches the model calls of the Python processes that a worker's steps fork or start.

A child sends its own requests, and asks evalgate about each through a connection to the worker.
It may serve many trials, so its calls have no step of their own, like those of a bare thread.
"""

import json
import os
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from evalgate.worker.capture.exchange import OVER, Exchange, inside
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

_WORKER = "EVALGATE_WORKER"  # its port on loopback, and the password that it asks for
_START = str(Path(__file__).with_name("child_start"))


def serve_children() -> None:
    """Have this worker's children report their calls to it. Call it after `install`."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=128)
    address = f"{listener.getsockname()[1]}:{os.urandom(16).hex()}"
    os.environ.update(_leading_here(os.environ, address))
    os.register_at_fork(after_in_child=join_worker)
    _set_environments(address)

    def accept() -> None:
        with suppress(OSError):
            while True:
                arguments = (listener.accept()[0], address)
                threading.Thread(target=_serve, args=arguments, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def join_worker() -> None:
    """In a child, watch every model call on behalf of the worker that the environment names."""
    if address := os.environ.get(_WORKER):
        install()
        busy_links.add(_LinkToWorker(address))
        current_watch.set(None)


def _leading_here(environment: Mapping[str, str], address: str) -> dict[str, str]:
    entries = [entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return {_WORKER: address, "PYTHONPATH": os.pathsep.join(dict.fromkeys([_START, *entries]))}


def _set_environments(address: str) -> None:
    """A step may give its child an environment of its own. A check's child is not the step's."""
    original: Any = subprocess.Popen.__init__

    @wraps(original)
    def start(process: Any, *arguments: Any, **options: Any) -> None:
        given = options.get("env")
        if current_watch.get() is NOT_A_STEP:
            options["env"] = {**(os.environ if given is None else given), _WORKER: ""}
        elif given is not None:
            options["env"] = {**given, **_leading_here(given, address)}
        original(process, *arguments, **options)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]


def _send(connection: socket.socket, message: Message) -> None:
    with suppress(OSError):  # its reader will find that it has closed
        connection.sendall(json.dumps(message).encode() + b"\n")


def _received(connection: socket.socket) -> Iterator[Message]:
    connection.setblocking(True)  # whatever default the agent has set
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError, ValueError), connection.makefile("rb") as lines:
        yield from map(json.loads, lines)


def _serve(connection: socket.socket, address: str) -> None:
    with connection:
        messages = _received(connection)
        first = next(messages, None)
        if not isinstance(first, dict) or first.pop("to", None) != address:
            return
        if not (watch := owner_of_call()):
            _send(connection, {"do": "pass"})
        elif first["event"] == "unseen":
            watch.note_unseen(first["place"], is_model=True)
        else:
            _ChildsCall(watch, connection).follow(first, messages)


class _ChildsCall(Exchange):
    """Stands in the worker for a call that a child makes."""

    def __init__(self, watch: Watch, connection: socket.socket) -> None:
        super().__init__(watch, None)  # type: ignore[arg-type]
        self._answer = lambda answer: _send(connection, answer)
        self._is_sent = True  # as far as is known, should the child die

    def follow(self, request: Message, later: Iterator[Message]) -> None:
        """Pass on the child's messages until the call ends, or the child does."""
        own = self._request(request["url"], request["headers"], b"", blocking=request["blocking"])
        self._post_question(own | {"body": request["body"]}, self._answer)
        for message in later:
            if message["event"] == "opened":
                self._is_open = self.is_reading = True
                self.tell(**message)
            elif message["event"] != "end":
                self._post_question(message, self._answer)
            else:
                if self._link.exchanges.pop(self._number, None):
                    self.tell(**message)
                return
        self.end("left")


class _WholeChild(Watch):
    def note_unseen(self, place: str, *, is_model: bool = False) -> None:
        """Report each one, as the next may be another trial's."""
        if is_model and self.link:
            self.link.post({"call": 0, "watch": 0, "event": "unseen", "place": place})


class _LinkToWorker(Link):
    """Each call has a connection of its own, which the worker closes once it has told evalgate."""

    def __init__(self, address: str) -> None:
        super().__init__(self._post, is_worker=True)
        self._address, self._watch = address, _WholeChild(self, 0)
        self._calls: dict[int, tuple[socket.socket, threading.Thread]] = {}

    def owner(self, carried: Watch | None) -> Watch:
        """The worker decides which step it is."""
        return self._watch

    def _post(self, message: Message) -> None:
        number, event = message.pop("call"), message["event"]
        del message["watch"]
        if event in ("request", "unseen"):
            call = self._connect(number)
            message["to"] = self._address
        else:
            call = self._calls.get(number)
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
                port = int(self._address.partition(":")[0])
                connection = socket.create_connection(("127.0.0.1", port))
        except OSError:  # this process has outlived the worker
            return None
        reader = threading.Thread(target=self._read, args=(number, connection), daemon=True)
        call = self._calls[number] = connection, reader
        reader.start()
        return call

    def _read(self, number: int, connection: socket.socket) -> None:
        with connection:
            for answer in _received(connection):
                self.answer(answer | {"call": number})
            self._calls.pop(number, None)
        self.answer(OVER | {"call": number})
