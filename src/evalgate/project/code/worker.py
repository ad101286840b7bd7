"""One worker process, seen from evalgate: its loads, its open calls and their clocks."""

import asyncio
import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import evalgate.worker
from evalgate.base.errors import UsageError
from evalgate.base.orphans import end_marked, owner_mark
from evalgate.base.redaction import redact, register_variables
from evalgate.project.code.failure import CodeFailure
from evalgate.project.code.pipes import SocketWriter, relay_output
from evalgate.project.code.watcher import Watcher
from evalgate.worker.wire import CHUNK_BYTES, Decoder, encode

_START = str(Path(evalgate.worker.__file__).with_name("start.py"))
_SILENT_SECONDS = 0.5  # several missed beats
_FROZEN_SECONDS = 2.0
_EXIT_SECONDS = 2.0  # for users' exit handlers
_QUICK_SECONDS = 0.005
_numbers = count(1)


@dataclass(slots=True)
class _Call:
    reply: asyncio.Future[dict[str, Any]]
    role: str
    limit: float
    due: float
    watcher: Watcher | None

    @property
    def deadline(self) -> float:
        return self.due + self.watcher.held() if self.watcher else self.due


class WorkerLost(Exception):
    """The worker ended while this call, and perhaps others, were open."""

    def __init__(self, failure: CodeFailure | None, candidates: list[int]) -> None:
        """`failure` is owed by one of the `candidates`; it is None if another call is to blame."""
        self.failure, self.candidates = failure, candidates


class Worker:
    """Loads block the caller. Calls are awaited, on one event loop at a time."""

    def __init__(
        self, python: str, settings: Mapping[str, Any], cwd: Path, environment: Mapping[str, str]
    ) -> None:
        (self._loads, loads), (self._calls, calls) = socket.socketpair(), socket.socketpair()
        answering, answers = socket.socketpair()
        sockets = [loads.fileno(), calls.fileno(), answers.fileno()]
        self._label = f"worker-{next(_numbers)}"
        output, printed = os.pipe()
        self._relay = threading.Thread(target=relay_output, args=(output,), daemon=True)
        self._relay.start()
        try:
            self._process = subprocess.Popen(
                [python, _START, json.dumps({**settings, "sockets": sockets})],
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                pass_fds=sockets,
                cwd=cwd,
                env={**environment, **owner_mark(self._label)},
                start_new_session=True,
            )
        finally:
            for theirs in (loads, calls, answers):
                theirs.close()
            os.close(printed)
        self._requests, self._answers = SocketWriter(self._calls), SocketWriter(answering)
        self._python = python
        self._loading = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._decoder = Decoder()
        self._watchers: WeakValueDictionary[int, Watcher] = WeakValueDictionary()
        self.last_watcher: Watcher | None = None  # gets the calls that come after their step
        self._open: dict[int, _Call] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._heard = 0.0
        self._holder = 0  # the call that last kept the worker's loop from turning
        # Loads and class steps: a future while one is under way, then None.
        self.ready: dict[object, asyncio.Future[Any] | None] = {}
        self.scratchpads: set[int] = set()  # of unfinished trials
        self.retired = False  # it takes no new trial, as a call may still be running in it
        self.ended = False
        self.ambiguous = False  # it could not tell which of its steps made a model call
        self.had_leftover = False  # such a call came from what an ended step left running
        self.steps = 0  # that were given to it to run alone, and have not ended
        self.on_idle: Callable[[], None] = lambda: None

    @property
    def is_idle(self) -> bool:
        """Whether no call or trial needs it now."""
        return not (self._open or self.scratchpads)

    def load(self, role: str, reference: str, seconds: float) -> Any:
        """Import something and return its description. Raises `UsageError`."""
        with self._loading:
            try:
                self._loads.sendall(encode([role, reference]))
                reply = self._read_load(time.monotonic() + seconds)
            except BaseException as error:
                self.retired = True
                how = self._kill()
                if not isinstance(error, OSError):
                    raise
                if isinstance(error, TimeoutError):
                    how = f"had not finished after {seconds:g} s. If it is slow, raise its timeout"
                raise UsageError(f'importing "{reference}" under {self._python} {how}.') from None
        register_variables(reply["variables"])
        if "refusal" in reply:
            raise UsageError(redact(reply["refusal"]))
        return reply["value"]

    def _read_load(self, deadline: float) -> Any:
        decoder, arrivals = Decoder(), select.poll()  # select() takes no descriptor past 1023
        arrivals.register(self._loads, select.POLLIN)
        while time.monotonic() < deadline:
            with suppress(RuntimeError):  # Ctrl-C cancels the task, which cannot wake from here
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError
            if arrivals.poll(100):
                if not (chunk := self._loads.recv(CHUNK_BYTES)):
                    raise ConnectionResetError
                for reply in decoder.feed(chunk):
                    return reply
        raise TimeoutError

    async def call(
        self, request: dict[str, Any], seconds: float, watcher: Watcher | None = None
    ) -> dict[str, Any]:
        """Return the reply. Raises `CodeFailure`, or `WorkerLost` with this call's `id` set."""
        request["id"] = number = next(_numbers)
        if self.ended:
            raise WorkerLost(None, [])
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._loop = self._requests.loop = self._answers.loop = loop
            self._timer = None
            loop.add_reader(self._calls, self._read)
        if watcher:
            request["watched"], self._watchers[number] = True, watcher
            watcher.begin(self._answer)
        self._send(request)
        call = _Call(loop.create_future(), request["role"], seconds, loop.time() + seconds, watcher)
        self._heard = self._heard if self._open else loop.time()
        self._open[number] = call
        self._wake_by(call.deadline)
        try:
            reply = await call.reply
        finally:
            self.last_watcher = watcher or self.last_watcher
            if self._open.pop(number, None):  # cancelled, but it may run on
                self._abandon(number)
            if self.retired:
                self.on_idle()
        self._requests.is_eager = reply.get("seconds", 0.0) > _QUICK_SECONDS
        if "failure" in reply:
            took, cause = reply.get("seconds", 0.0), reply.get("cause", "")
            raise CodeFailure(
                reply["failure"], reply["message"], took, cause, reply.get("type", "")
            )
        return reply

    def forget(self, trial: int) -> None:
        """Drop a finished trial's scratchpad."""
        self.scratchpads.discard(trial)
        self._send({"forget": trial})
        if self.retired:
            self.on_idle()

    def _send(self, message: Mapping[str, Any]) -> None:
        self._requests.send(encode(message))

    def _answer(self, message: Mapping[str, Any]) -> None:
        self._answers.send(encode(message), at_once=True)

    def _read(self) -> None:
        assert self._loop
        try:
            chunk = self._calls.recv(CHUNK_BYTES)
            messages = self._decoder.feed(chunk)
        except BlockingIOError:
            return
        except (OSError, ValueError, RecursionError):
            chunk, messages = b"", []
        if not chunk:
            self._lose(CodeFailure("crash", f"the code {self._kill()}"))
        self._heard = self._loop.time()
        for message in messages:
            if "variables" in message:
                register_variables(message["variables"])
            if "watch" in message:
                self._pass_on(message)
            elif "ambiguous" in message:
                self.ambiguous, self.had_leftover = True, message["leftover"]
                self._lose(None)
                break
            elif "held_by" in message:
                self._stop_other_clocks(message["held_by"], message["for"])
            elif (call := self._open.pop(message["id"], None)) and not call.reply.done():
                call.reply.set_result(message)

    def _pass_on(self, message: dict[str, Any]) -> None:
        if watcher := self._watchers.get(message["watch"]) or self.last_watcher:
            self._watchers[message["watch"]] = watcher
            watcher.receive(message)

    def _stop_other_clocks(self, holder: int, seconds: float) -> None:
        """A call that blocks inside `async def` holds up the others, through no fault of theirs."""
        self._holder = holder
        for number, call in self._open.items() if holder in self._open else ():
            if number != holder:
                call.due += seconds

    def _wake_by(self, when: float) -> None:
        assert self._loop
        if self._timer is None or when < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(when, self._check_clocks)

    def _check_clocks(self) -> None:
        assert self._loop
        self._timer = None
        if not self.ended:
            self._read()  # our own loop may have been busy
        now = self._loop.time()
        late = [number for number, call in self._open.items() if call.deadline <= now]
        silence = now - self._heard
        if late and len(self._open) > 1 and silence > _SILENT_SECONDS:
            if silence > _FROZEN_SECONDS:  # one of them holds the interpreter's lock
                self._lose(CodeFailure("timeout", seconds=self._open[late[0]].limit))
        elif self._holder in self._open:
            self._time_out([self._holder] if self._holder in late else [])
        else:
            self._time_out(late)
        if self._open:
            self._wake_by(max(now + 0.05, min(call.deadline for call in self._open.values())))

    def _time_out(self, late: list[int]) -> None:
        for number in late:
            call = self._open.pop(number)
            if call.watcher:
                call.watcher.blocked_its_loop = number == self._holder
            if not call.reply.done():
                call.reply.set_exception(CodeFailure("timeout", seconds=call.limit))
            self._abandon(number)
        if self._holder in late:
            self._lose(None)

    def _abandon(self, number: int) -> None:
        self.retired = True
        self._send({"cancel": number})

    def _lose(self, failure: CodeFailure | None) -> None:
        calls, self._open = self._open, {}
        waiting = [number for number, call in calls.items() if not call.reply.done()]
        lost = WorkerLost(failure, sorted(waiting, key=lambda n: calls[n].role == "step"))
        for number in waiting:
            calls[number].reply.set_exception(lost)
        self.retired = True
        self.close()

    def _kill(self) -> str:
        """End the process and its group, and say how it had ended."""
        with suppress(OSError):
            if self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGKILL)
        code = self._process.wait()
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        return f"ended its process, with {cause}"

    def close(self) -> None:
        """End the process and all that it started. One that is sound may exit by itself first."""
        if self.ended:
            return
        self.ended = True
        if self._loop and not self._loop.is_closed():
            self._loop.remove_reader(self._calls)
        self._requests.close()
        self._answers.close()
        self._loads.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0 if self.retired or self._open else _EXIT_SECONDS)
        finally:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            end_marked(self._label)
        self._relay.join(_EXIT_SECONDS)
