"""One model call: asks evalgate before each try, and copies the reply as the step reads it."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, Literal, Protocol

from evalgate.base.errors import describe_error
from evalgate.worker.capture.paid import RELAYED, host_of, note_if_paid
from evalgate.worker.capture.watch import (
    Message,
    Watch,
    current_watch,
    current_work,
    owner_of_call,
    ticks,
)

# Wider than the protocols that evalgate reads, which has the last word.
MODEL_PATH = re.compile(
    r"(/(messages|completions|responses|interactions|invoke[\w-]*|converse(-stream)?"
    r"|embeddings|api/(chat|generate)|v\d/chat)|Predict|enerateContent)/?(\?|$)"
)
# `read`: to the end. `left`: the step closed it, or was cancelled. `broken`: the connection did.
Ending = Literal["read", "left", "broken"]
# Where one client is built on another, only the outer one watches.
in_client: ContextVar[Literal["", "other", "model"]] = ContextVar("in_client", default="")


class Sender(Protocol):
    """One request in one HTTP client's terms. In an async client, methods return awaitables."""

    def send(self, url: str | None, body: bytes | None) -> Any:
        """Send it, to another URL or with another body if given, and return the response."""

    def read(self, response: Any) -> Any:
        """Return the whole decoded body, and leave it readable."""

    def make(self, status: int, content_type: str, body: bytes) -> Any:
        """Return a response that no provider sent."""

    def describe(self, response: Any) -> tuple[int, Mapping[str, str]]:
        """Return the status and headers. Never awaited."""

    def follow(self, response: Any, call: "WatchedCall") -> None:
        """Have the call told of each piece that the step reads. Never awaited."""

    def cause(self, error: BaseException) -> str | None:
        """Name a network error `timeout`, `unreachable` or `damaged`. Never awaited."""


def refusal(why: str) -> Message:
    """Return the answer that gives a step an error which no SDK tries again."""
    error = {"type": "invalid_request_error", "code": 400, "message": f"evalgate: {why}"}
    body = json.dumps({"type": "error", "error": error}).encode()
    return {"do": "reply", "status": 400, "content_type": "application/json", "body": body}


OVER = refusal("the trial is over.")


@contextmanager
def inside(kind: Literal["other", "model"]) -> Iterator[None]:
    """Mark the connections of a request that has been accounted for."""
    token = in_client.set(kind)
    try:
        yield
    finally:
        in_client.reset(token)


def watch_for(method: str, url: str, headers: Mapping[str, Any]) -> Watch | None:
    """Return the step to watch a request for. Any other request of a step is noted as unseen."""
    if in_client.get() == "model" or RELAYED.search(url):
        return None
    if method.upper() == "POST":
        if MODEL_PATH.search(url):
            return owner_of_call()
        note_if_paid(url, _lowered(headers).get("user-agent", ""))
    if watch := current_watch.get():
        watch.note_unseen(host_of(url))
    return None


def is_model_url(url: str) -> bool:
    """Whether a URL asks a model for a reply. Mail and chat services have a `/messages` too."""
    found = not RELAYED.search(url) and MODEL_PATH.search(url)
    if not found or found[2] == "embeddings":
        return False
    return found[2] != "messages" or "/v1/messages" in url


class WatchedCall:
    """evalgate answers `pass` (no model call), `send`, `reply` (with its own) or `deliver`."""

    def __init__(self, watch: Watch, sender: Sender) -> None:
        assert watch.link
        self.watch, self._link, self._sender = watch, watch.link, sender
        self.decode: Callable[[bytes], bytes] = bytes  # undoes the reply's content encoding
        self.is_reading = False
        self.wake: Callable[[Message], None] = lambda message: None
        self._number = next(ticks)
        self._pieces: list[bytes] = []
        self._is_sent = self._is_open = False
        self._task = None
        with suppress(RuntimeError):
            self._task = asyncio.current_task()
        own = self._task is watch.task and self._task is not None
        self._helper = None if own else current_work.get() or self._task

    @property
    def is_awaited(self) -> bool:
        """Whether something is waiting for the reply, or for more of it."""
        return self.is_reading or not self._is_open

    def run(self, url: str, headers: Mapping[str, str], body: bytes) -> Any:
        """Make the call in a client that blocks, and return its response."""
        sender = self._sender
        try:
            answer = self._ask(self._request(url, headers, body, blocking=self._task is not None))
            while answer["do"] == "send":
                try:
                    with self._sending():
                        response = sender.send(answer.get("url"), answer.get("body"))
                        if self._opens(response):
                            return response
                        report = self._refused(response, sender.read(response))
                except Exception as error:
                    if not (report := self._failed(error)):
                        raise
                    if (answer := self._ask(report))["do"] == "deliver":
                        raise
                else:
                    if (answer := self._ask(report))["do"] == "deliver":
                        return response
        finally:
            self._leave_unless_open()
        if answer["do"] == "reply":
            return sender.make(answer["status"], answer["content_type"], answer["body"])
        with inside("model"):
            return sender.send(None, None)

    async def run_async(self, url: str, headers: Mapping[str, str], body: bytes) -> Any:
        """Do as `run` does, in an async client."""
        sender = self._sender
        try:
            answer = await self._ask_async(self._request(url, headers, body, blocking=False))
            while answer["do"] == "send":
                try:
                    with self._sending():
                        response = await sender.send(answer.get("url"), answer.get("body"))
                        if self._opens(response):
                            return response
                        report = self._refused(response, await sender.read(response))
                except Exception as error:
                    if not (report := self._failed(error)):
                        raise
                    if (answer := await self._ask_async(report))["do"] == "deliver":
                        raise
                else:
                    if (answer := await self._ask_async(report))["do"] == "deliver":
                        return response
        finally:
            self._leave_unless_open()
        with inside("model"):
            if answer["do"] == "pass":
                return await sender.send(None, None)
            return await sender.make(answer["status"], answer["content_type"], answer["body"])

    @contextmanager
    def reading(self) -> Iterator[Callable[[bytes], None]]:
        """Surround one read of the reply, and yield the way to copy what it gave."""
        self.is_reading = True
        try:
            yield self._pieces.append
        except BaseException as error:
            broke = isinstance(error, Exception) and self._sender.cause(error)
            self.end("broken" if broke else "left", describe_error(error))
            raise
        finally:
            self.is_reading = False

    def copied(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """Yield each piece of the reply as it comes, and end once all are read."""
        while True:
            with self.reading() as copy:
                if (piece := next(pieces, None)) is None:
                    break
                copy(piece)
            yield piece
        self.end("read")

    def end(self, how: Ending, problem: str = "") -> None:
        """Hand in the reply as far as it was read. Only the first ending counts."""
        if not self._link.calls.pop(self._number, None):
            return
        if self._helper and self._is_open:
            self._link.last_helped = self._number, self._helper
        self.tell(
            "end",
            how=how,
            problem=problem,
            body=self.decode(b"".join(self._pieces)),
            was_sent=self._is_sent,
            was_cancelled=self.watch.is_open,
            was_waiting=self.is_awaited,
        )
        self.wake(OVER)

    def tell(self, event: str, **details: Any) -> None:
        """Send evalgate a message about this call."""
        about = {"watch": self.watch.number, "call": self._number, "event": event}
        self._link.post(about | details)

    def _request(
        self, url: str, headers: Mapping[str, str], body: bytes, *, blocking: bool
    ) -> Message:
        """A `blocking` call holds up an event loop, so it must not wait for other calls."""
        watch = self.watch
        if not watch.abandoned:
            self._link.calls[self._number] = self
        watch.has_called = True
        if self._helper:
            watch.helpers.add(self._helper)
        return {
            "event": "request",
            "url": url,
            "headers": _lowered(headers),
            "body": body,
            "blocking": blocking,
            "is_late": not watch.is_open,
            "at": time.monotonic(),  # a clock that all processes share
            "reads_model": watch.reads_model,
        }

    @contextmanager
    def _sending(self) -> Iterator[None]:
        self._is_sent = True
        with inside("model"):
            yield

    def _opens(self, response: Any) -> bool:
        status, headers = self._sender.describe(response)
        if status >= 400:
            return False
        self._is_open = True
        self.tell("opened", status=status, headers=_lowered(headers))
        self._sender.follow(response, self)
        return True

    def _refused(self, response: Any, body: bytes) -> Message:
        self._is_sent = False
        status, headers = self._sender.describe(response)
        return {"event": "refused", "status": status, "headers": _lowered(headers), "body": body}

    def _failed(self, error: Exception) -> Message:
        """Return nothing for an error that is not the network's."""
        self._is_sent = False
        cause = self._sender.cause(error)
        return (
            {"event": "failed", "cause": cause, "problem": describe_error(error)} if cause else {}
        )

    def _leave_unless_open(self) -> None:
        if not self._is_open:
            self.end("left")

    def _ask(self, message: Message) -> Message:
        answers: SimpleQueue[Message] = SimpleQueue()
        self._post_question(message, answers.put)
        return answers.get()

    async def _ask_async(self, message: Message) -> Message:
        loop = asyncio.get_running_loop()
        answered: asyncio.Future[Message] = loop.create_future()

        def settle(answer: Message) -> None:
            if not answered.done():
                answered.set_result(answer)

        def wake(answer: Message) -> None:
            if not answered.done():
                with suppress(RuntimeError):  # the step has closed its loop
                    loop.call_soon_threadsafe(settle, answer)

        self._post_question(message, wake)
        return await answered

    def _post_question(self, message: Message, wake: Callable[[Message], None]) -> None:
        self.wake = wake
        if self._number in self._link.calls:
            self.tell(**message)
        else:
            wake(OVER)


def _lowered(headers: Mapping[Any, Any]) -> dict[str, str]:
    def text(part: Any) -> str:
        return part.decode("latin-1") if isinstance(part, bytes) else str(part)

    return {text(name).lower(): text(value) for name, value in headers.items()}
