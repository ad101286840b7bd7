"""Watches aiohttp, around the method through which a session makes every request."""

import asyncio
import inspect
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial, wraps
from types import ModuleType
from typing import Any

from evalgate.worker.capture.paid import host_of
from evalgate.worker.capture.socket_clients import note_socket
from evalgate.worker.capture.watch import Watch, busy_links, current_watch
from evalgate.worker.capture.watched_call import WatchedCall, inside, watch_for


def patch(aiohttp: ModuleType) -> None:
    """Watch every session."""
    original = aiohttp.ClientSession._request

    @wraps(original)  # Google's SDK reads its signature
    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        send = partial(original, session, method)
        if not (busy_links or current_watch.get()):
            return await send(str_or_url, **options)
        url = session._build_url(str_or_url)
        if watch := watch_for(method, str(url), _headers(session, options)):
            if (body := _body(session, options)) is not None:
                return await send_watched(watch, session, send, url, body, options)
            watch.note_unseen(host_of(str(url)), is_model=options.get("data") is not None)
        with inside("other"):
            return await send(str_or_url, **options)

    @wraps(connect := aiohttp.ClientSession._ws_connect)
    async def open_socket(session: Any, url: Any, **options: Any) -> Any:
        socket = await connect(session, url, **options)
        address = session._build_url(url).update_query(options.get("params") or {})
        note_socket(str(address), socket, lambda found: not found.closed)
        return socket

    aiohttp.ClientSession._request, aiohttp.ClientSession._ws_connect = request, open_socket


async def send_watched(
    watch: Watch,
    session: Any,
    send: Callable[..., Awaitable[Any]],
    url: Any,
    body: bytes,
    options: Mapping[str, Any],
) -> Any:
    """Make a model call with `send(url, **options)`, and return the response."""
    if params := options.get("params"):
        url = url.update_query(params)
    sender = _Sender(send, url, {**options, "params": None, "raise_for_status": False})
    headers = _headers(session, options)
    response = await WatchedCall(watch, sender).run_async(str(url), headers, body)
    check = options.get("raise_for_status")
    check = session.raise_for_status if check is None else check
    if callable(check):
        await check(response)
    elif check:
        response.raise_for_status()
    return response


def _headers(session: Any, options: Mapping[str, Any]) -> dict[str, str]:
    return {**session.headers, **dict(options.get("headers") or ())}


def _body(session: Any, options: Mapping[str, Any]) -> bytes | None:
    data = options.get("data")
    if options.get("json") is not None:
        data = getattr(session, "json_serialize", json.dumps)(options["json"])
    data = data.encode() if isinstance(data, str) else data
    return bytes(data) if isinstance(data, bytes | bytearray) else None


class _Sender:
    def __init__(self, send: Callable[..., Awaitable[Any]], url: Any, options: Any) -> None:
        self._aiohttp = sys.modules["aiohttp"]
        self._send, self._url, self._options = send, url, options

    def send(self, url: str | None, body: bytes | None) -> Any:
        if not (url and body):
            return self._send(self._url, **self._options)
        given = dict(self._options.get("headers") or ()).items()
        headers = {name: value for name, value in given if name.lower() != "content-length"}
        data = self._aiohttp.BytesPayload(body, content_type="application/json")
        changed = {"json": None, "data": data, "headers": headers}
        return self._send(type(self._url)(url, encoded=True), **self._options | changed)

    def read(self, response: Any) -> Any:
        return response.read()

    async def make(self, status: int, content_type: str, body: bytes) -> Any:
        """Serve it on loopback: how a response is built differs from version to version."""
        head = f"HTTP/1.1 {status} \r\ncontent-type: {content_type}\r\ncontent-length: {len(body)}"

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            await reader.readuntil(b"\r\n\r\n")
            writer.write(f"{head}\r\nconnection: close\r\n\r\n".encode() + body)
            writer.close()

        server = await asyncio.start_server(serve, "127.0.0.1", 0)
        async with server, self._aiohttp.ClientSession(read_bufsize=len(body) + 1024) as session:
            response = await session.get(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            await response.content.wait_eof()
        return response

    def describe(self, response: Any) -> tuple[int, Mapping[str, str]]:
        return response.status, response.headers

    def follow(self, response: Any, call: WatchedCall) -> None:
        response.content = _CopiedContent(response.content, call)
        for name in ("release", "close"):
            setattr(response, name, partial(_leave, call, getattr(response, name)))

    def cause(self, error: BaseException) -> str | None:
        aiohttp = self._aiohttp
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError):
            return "unreachable"
        if isinstance(error, asyncio.TimeoutError):
            return "timeout"
        broken = isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError)
        return "damaged" if broken else None


def _leave(call: WatchedCall, close: Callable[[], Any]) -> Any:
    call.end("left")
    return close()


class _CopiedContent:
    """Stands for a `StreamReader`, whose methods for reading all start with `read`."""

    def __init__(self, inner: Any, call: WatchedCall) -> None:
        self._inner, self._call = inner, call

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._inner, name)
        if name.startswith("iter_"):  # these only wrap the methods for reading
            return partial(getattr(type(self._inner), name), self)
        reads = name.startswith("read") and inspect.iscoroutinefunction(found)
        return partial(self._read, found) if reads else found

    def __aiter__(self) -> AsyncIterator[bytes]:
        lines: AsyncIterator[bytes] = type(self._inner).__aiter__(self)
        return lines

    async def _read(self, read: Any, *arguments: Any, **options: Any) -> Any:
        with self._call.reading() as copy:
            piece = await read(*arguments, **options)
            copy(piece[0] if isinstance(piece, tuple) else piece)
        if self._inner.at_eof():
            self._call.end("read")
        return piece
