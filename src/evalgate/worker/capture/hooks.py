"""Puts the watching in place: in HTTP clients as they load, thread pools, sockets and children."""

import asyncio
import os
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from evalgate.worker.capture.background import PoolWork
from evalgate.worker.capture.paid import note_if_paid
from evalgate.worker.capture.starts import watch_starts
from evalgate.worker.capture.watch import (
    NOT_A_STEP,
    STARTER,
    busy_links,
    current_watch,
    current_work,
    note_started,
    owner_of_call,
    process_links,
    starter_of_thread,
)
from evalgate.worker.capture.watched_call import in_client, is_model_url

_CLIENTS = {
    "httpx": "httpx_client",
    "httpx2": "httpx_client",
    "aiohttp": "aiohttp_client",
    "requests": "requests_client",
}
_SOCKET_CLIENTS = ("websockets.client", "websockets.legacy.client", "websocket")
_HOOKED = _CLIENTS | dict.fromkeys(
    (*_SOCKET_CLIENTS, "grpc._channel", "grpc.aio._channel"), "socket_clients"
)
watched_clients: set[str] = set()  # the HTTP clients that have been imported, and hooked
_POOLS = ("concurrent.futures.thread", "evalgate.base.threads")  # whose threads only wait for work
_CONNECTS = {"socket.connect", "http.client.send"}


@cache
def install() -> None:
    """Hook this process, once. Outside a watched step, the hooks change nothing."""
    for name in _HOOKED.keys() & sys.modules.keys():
        _patch(sys.modules[name])
    sys.meta_path.insert(0, _ClientFinder())
    _carry_into_pools()
    _note_who_starts_threads()
    _note_tasks()
    sys.addaudithook(_note_connection)
    watch_starts()
    os.register_at_fork(after_in_child=_stop_watching)


def _patch(client: ModuleType) -> None:
    try:
        import_module(f"{__package__}.{_HOOKED[client.__name__]}").patch(client)
        watched_clients.update(_CLIENTS.keys() & {client.__name__})
    except (AttributeError, KeyError):  # a namesake or an unknown version: its calls are not seen
        return


class _ClientFinder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _HOOKED:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (finder for finder in later if hasattr(finder, "find_spec"))
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _patch(module)

            vars(spec.loader)["exec_module"] = execute_and_patch
        return spec


def _carry_into_pools() -> None:
    """A pool's threads serve many trials, so each piece of work takes its step along."""
    original: Any = ThreadPoolExecutor.submit

    @wraps(original)
    def submit(pool: Any, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        # The pool of interpreters is a subclass, and pickles its work.
        if not (watch := current_watch.get()) or "Interpreter" in type(pool).__name__:
            return original(pool, function, *arguments, **options)

        work = PoolWork(function)

        def carry() -> Any:
            work.thread = threading.current_thread()
            step, helper = current_watch.set(watch), current_work.set(work)
            try:
                return function(*arguments, **options)
            finally:
                work.has_ended = True
                current_watch.reset(step)
                current_work.reset(helper)

        future = original(pool, carry)
        future.add_done_callback(lambda _: setattr(work, "has_ended", True))  # if it is cancelled
        note_started(work)
        return future

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]


def _note_who_starts_threads() -> None:
    original = threading.Thread.start

    @wraps(original)
    def start(thread: threading.Thread) -> None:
        if starter := current_watch.get() or starter_of_thread():
            vars(thread)[STARTER] = starter
        is_pools = getattr(getattr(thread, "_target", None), "__module__", "") in _POOLS
        original(thread)
        if not is_pools:
            note_started(thread)

    threading.Thread.start = start  # type: ignore[assignment,method-assign]


def _note_tasks() -> None:
    original: Any = asyncio.BaseEventLoop.create_task

    @wraps(original)
    def create_task(*arguments: Any, **options: Any) -> Any:
        note_started(task := original(*arguments, **options))
        return task

    asyncio.BaseEventLoop.create_task = create_task  # type: ignore[method-assign]


def _note_connection(event: str, details: tuple[Any, ...]) -> None:
    if event not in _CONNECTS or in_client.get():
        return
    place, is_model = _destination(event, *details)
    if place and (watch := owner_of_call() if is_model else current_watch.get()):
        watch.note_unseen(place, is_model=is_model)


def _destination(event: str, connection: Any, sent: Any) -> tuple[str, bool]:
    """Return the place that an audit event reaches, if any, and whether it is a model's."""
    if event == "socket.connect":
        return ":".join(map(str, sent[:2])) if isinstance(sent, tuple) else "a local socket", False
    # urllib, and urllib3 under Amazon's SDK
    if not (isinstance(sent, bytes) and sent.startswith(b"POST ")):
        return "", False
    path = sent.split(b" ", 2)[1].decode("latin-1")
    if not (is_model := is_model_url(path)):
        host = re.search(rb"\r\nHost: ([\w.:-]+)", sent)  # the connection may be to a proxy
        note_if_paid(path if "://" in path else f"http://{host[1].decode() if host else ''}{path}")
    return f"{connection.host}:{connection.port}", is_model


def _stop_watching() -> None:
    """A forked child cannot use these links. `children` may give it its own."""
    busy_links.clear()
    process_links.clear()
    current_watch.set(NOT_A_STEP)
