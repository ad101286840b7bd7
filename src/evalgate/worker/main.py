"""A worker's main loop. It answers loads on one socket, and many calls at once on another.

On a third come evalgate's answers about the model calls that steps make.

Users' coroutines share the main thread's event loop, and their blocking functions get threads.
evalgate keeps every clock, so a call that hangs needs nothing from here.
"""

import asyncio
import contextlib
import gc
import json
import os
import socket
import sys
import threading
import time
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from evalgate.base.errors import UsageError, describe_error, first_error
from evalgate.worker import capture
from evalgate.worker.blame import outside_cause
from evalgate.worker.calls import describe_crash
from evalgate.worker.capture.children import serve_children
from evalgate.worker.host import Host, Request
from evalgate.worker.imports import ProjectImporter
from evalgate.worker.secrets import LoadedVariables
from evalgate.worker.tools import BadArguments
from evalgate.worker.wire import CHUNK_BYTES, Decoder, encode, received

BEAT_SECONDS = 0.1
current_call: ContextVar[int] = ContextVar("current_call", default=0)


class Server:
    """Each call gets exactly one reply, with `failure` if it raised or tried to end the process."""

    def __init__(
        self, host: Host, loads: socket.socket, calls: socket.socket, answers: socket.socket
    ) -> None:
        self._host, self._loads, self._calls, self._answers = host, loads, calls, answers
        self._link = capture.Link(self._post, is_worker=True)
        self._watches: dict[int, capture.Watch] = {}
        self._loop = asyncio.new_event_loop()
        self._decoder = Decoder()
        self._variables = LoadedVariables()
        self._open: dict[int, asyncio.Task[None]] = {}
        self._owners: WeakKeyDictionary[asyncio.Task[Any], int] = WeakKeyDictionary()
        self._outgoing: list[bytes] = []
        self._sending = threading.Lock()
        self._load_waits = self._flush_is_due = False

    def serve(self) -> None:
        """Return once evalgate has closed the sockets."""
        serve_children(self._link)
        loop = self._loop
        loop.set_task_factory(self._new_task)
        # Neither may wait for bytes: after an exit cuts a turn short, both can be called twice.
        loop.add_reader(self._calls, self._read_calls)
        loop.add_reader(self._loads, self._pause)
        self._catch_hard_exits()
        threading.Thread(target=self._beat, daemon=True).start()
        threading.Thread(target=self._read_answers, daemon=True).start()
        requests = self._loads.makefile("rb")
        while True:
            asyncio.set_event_loop(loop)
            try:
                loop.run_forever()
            except (SystemExit, KeyboardInterrupt) as error:
                self._blame(error)
            if self._load_waits:  # outside the loop, so that a module may call asyncio.run
                self._load_waits = False
                if not (line := requests.readline()):
                    return
                asyncio.set_event_loop(loop)
                self._loads.sendall(encode(self._load(*json.loads(line))))

    def _pause(self) -> None:
        if _waiting(self._loads, socket.MSG_PEEK) is not None:
            self._load_waits = True
            self._loop.stop()

    def _load(self, role: str, reference: str) -> dict[str, Any]:
        try:
            reply = {"value": self._host.load(role, reference)}
            self._host.importer.verify()
        except Exception as error:
            self._variables.search_frames(error)
            known = isinstance(error, UsageError)
            reply = {"refusal": str(error) if known else f"{reference}: {describe_error(error)}"}
        self._variables.search_modules()
        return reply | {"variables": self._variables.take()}

    def _read_calls(self) -> None:
        if (chunk := _waiting(self._calls)) is None:
            return
        if not chunk:
            self._loop.remove_reader(self._calls)
        for message in self._decoder.feed(chunk):
            if "forget" in message:
                self._host.forget(message["forget"])
            elif "cancel" not in message:
                task = asyncio.Task(self._answer(message), loop=self._loop)
                self._open[message["id"]], self._owners[task] = task, message["id"]
            elif cancelled := self._open.pop(message["cancel"], None):
                if watch := self._watches.pop(message["cancel"], None):
                    watch.abandoned = True
                    self._link.close(watch)
                cancelled.cancel()

    def _read_answers(self) -> None:
        """This has a thread, as the call that waits for an answer may be blocking the loop."""
        for message in received(self._answers):
            self._link.answer(message)

    async def _answer(self, request: Request) -> None:
        current_call.set(number := request["id"])
        began = time.perf_counter()
        watch = capture.NOT_A_STEP
        if request.get("watched"):
            watch = self._watches[number] = self._link.open(number)
            self._link.is_for_one_trial = request.get("only_trial", False)
        # The tasks that a class step's `setup` starts will make calls for its trials.
        capture.current_watch.set(None if request["role"] == "setup" else watch)
        try:
            reply = await self._host.call(request)
            await self._link.verify(watch)
        except BadArguments as error:
            reply = {"failure": "arguments", "message": str(error)}
        except BaseException as error:
            reply = self._crash(error)
            if request["role"] == "tool":  # a model reads this, so it must not vary with the line
                reply["message"] = describe_error(error)
        try:
            self._host.importer.verify()
        except UsageError as error:
            reply = {"failure": "refused", "message": str(error)}
        reply["seconds"] = time.perf_counter() - began
        await self._link.await_background(watch)
        self._reply(number, reply)

    def _crash(self, error: BaseException) -> dict[str, Any]:
        name = type(first_error(error)).__name__
        reply: dict[str, Any] = {"failure": "crash", "message": name, "type": name}
        with contextlib.suppress(Exception):  # describing it runs users' code too
            self._variables.search_frames(error)
            reply["message"] = describe_crash(error, self._host.importer.root)
            reply["cause"] = outside_cause(error)
        return reply

    def _reply(self, number: int, reply: dict[str, Any]) -> None:
        if self._open.pop(number, None) is None:
            return
        if watch := self._watches.pop(number, None):
            self._link.close(watch)
        self._variables.search_modules()
        if variables := self._variables.take():
            reply["variables"] = variables
        reply["id"] = number
        self._outgoing.append(encode(reply))
        if not self._flush_is_due:  # one write for all the replies of this turn of the loop
            self._flush_is_due = True
            self._loop.call_soon(self._flush_replies)

    def _flush_replies(self) -> None:
        self._flush_is_due = False
        self._flush()

    def _post(self, message: dict[str, Any]) -> None:
        self._outgoing.append(encode(message))
        if message.get("event") != "opened":  # that can go with the reply's end, or the next beat
            self._flush()

    def _flush(self) -> None:
        """Whoever is sending sends everything. Waiting for it could deadlock a finalizer."""
        while self._outgoing and self._sending.acquire(blocking=False):
            try:
                count = len(self._outgoing)
                lines, self._outgoing[:count] = self._outgoing[:count], []
                with contextlib.suppress(OSError):
                    self._calls.sendall(b"".join(lines))
            finally:
                self._sending.release()

    def _new_task(self, loop: Any, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        task = asyncio.Task(coroutine, loop=loop, **options)
        self._owners[task] = current_call.get()
        return task

    def _blame(self, error: BaseException) -> None:
        """Fail the call whose task raised this. With no such task, the exit was meant for all."""
        for task, number in list(self._owners.items()):
            if task.done() and not task.cancelled() and task.exception() is error:
                self._reply(number, self._crash(error))
                return
        self._flush()
        self._exit(1)

    def _catch_hard_exits(self) -> None:
        """Make `os._exit` end only the call that made it."""
        self._exit, process = os._exit, os.getpid()

        def exit_call(status: int) -> NoReturn:
            if os.getpid() != process or (number := current_call.get()) not in self._open:
                self._exit(status)
            reply = {"failure": "crash", "message": f"the code called os._exit({status})"}
            if threading.current_thread() is threading.main_thread():
                self._reply(number, reply)
            else:
                self._loop.call_soon_threadsafe(self._reply, number, reply)
            raise SystemExit(status)

        os._exit = exit_call

    def _beat(self) -> None:
        """Show that the process is alive, and say which call keeps the loop from turning."""
        turned = threading.Event()
        while True:
            turned.clear()
            began = time.monotonic()
            self._loop.call_soon_threadsafe(turned.set)
            time.sleep(BEAT_SECONDS)
            self._link.report_waits()
            if self._open:
                task = None if turned.is_set() else asyncio.current_task(self._loop)
                holder = self._owners.get(task, 0) if task else 0
                self._outgoing.append(encode({"held_by": holder, "for": time.monotonic() - began}))
            self._flush()


def main() -> None:
    """Serve the sockets and the project that the command line names."""
    gc.set_threshold(10_000)  # imports and calls make many objects, and little garbage
    settings = json.loads(sys.argv.pop())
    channels = [socket.socket(fileno=number) for number in settings["sockets"]]
    for channel in channels:  # a child that held one open would hide this process's death
        channel.set_inheritable(False)
        os.register_at_fork(after_in_child=partial(_blank, channel.fileno()))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)  # type: ignore[union-attr]
    sys.path += [entry for entry in settings["path"] if entry not in sys.path]
    root, checkout, working_tree = map(Path, settings["folders"])
    importer = ProjectImporter(root, checkout, working_tree, settings["shared"])
    capture.install()
    importer.install()
    Server(Host(importer), *channels).serve()


def _waiting(channel: socket.socket, flags: int = 0) -> bytes | None:
    """Return the bytes that have arrived: empty once evalgate has left, and None if none have."""
    try:
        return channel.recv(CHUNK_BYTES, flags | socket.MSG_DONTWAIT)
    except BlockingIOError:
        return None
    except ConnectionError:  # evalgate left with messages of ours unread
        return b""


def _blank(descriptor: int) -> None:
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), descriptor, inheritable=False)
