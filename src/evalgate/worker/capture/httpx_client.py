"""Watches httpx and httpx2, around the transport that a client picks for a URL."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any

from evalgate.worker.capture.watch import busy_links, current_watch
from evalgate.worker.capture.watched_call import WatchedCall, inside, watch_for

# These call an application in this process, whose own requests are the ones to watch.
_IN_PROCESS = ("ASGITransport", "WSGITransport", "_TestClientTransport")


def patch(httpx: ModuleType) -> None:
    """Watch every client of this package, those that exist already too."""
    for client in (httpx.Client, httpx.AsyncClient):
        client._transport_for_url = _watching(httpx, client._transport_for_url)


def _watching(httpx: ModuleType, pick: Any) -> Any:
    @wraps(pick)
    def transport_for_url(client: Any, url: Any) -> Any:
        transport = pick(client, url)
        if not (busy_links or current_watch.get()) or type(transport).__name__ in _IN_PROCESS:
            return transport
        return _Transport(httpx, transport)

    return transport_for_url


class _Transport:
    def __init__(self, httpx: ModuleType, inner: Any) -> None:
        self._httpx, self._inner = httpx, inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def handle_request(self, request: Any) -> Any:
        if not (watch := watch_for(request.method, url := str(request.url), request.headers)):
            with inside("other"):
                return self._inner.handle_request(request)
        sender = _Sender(self._httpx, self._inner.handle_request, request)
        return WatchedCall(watch, sender).run(url, request.headers, request.read())

    async def handle_async_request(self, request: Any) -> Any:
        if not (watch := watch_for(request.method, url := str(request.url), request.headers)):
            with inside("other"):
                return await self._inner.handle_async_request(request)
        sender = _AsyncSender(self._httpx, self._inner.handle_async_request, request)
        return await WatchedCall(watch, sender).run_async(
            url, request.headers, await request.aread()
        )


class _Sender:
    def __init__(self, httpx: ModuleType, handle: Any, request: Any) -> None:
        self._httpx, self._handle, self._request = httpx, handle, request

    def send(self, url: str | None, body: bytes | None) -> Any:
        request = self._request
        if url and body:
            headers = request.headers.copy()
            if "content-length" in headers:
                headers["content-length"] = str(len(body))
            request = self._httpx.Request(
                "POST", url, headers=headers, content=body, extensions=request.extensions
            )
        return self._handle(request)

    def read(self, response: Any) -> Any:
        return response.read()

    def make(self, status: int, content_type: str, body: bytes) -> Any:
        headers, stream = {"content-type": content_type}, self._httpx.ByteStream(body)
        return self._httpx.Response(status, headers=headers, stream=stream)

    def describe(self, response: Any) -> tuple[int, Mapping[str, str]]:
        return response.status_code, response.headers

    def follow(self, response: Any, call: WatchedCall) -> None:
        if response.is_closed:  # a transport of the step's own has read it already
            with call.reading() as copy:
                copy(response.content)
            call.end("read")
            return
        if encoding := response.headers.get("content-encoding"):
            call.decode = partial(self._decode, encoding)
        response.stream = _stream_class(self._httpx)(response.stream, call)

    def cause(self, error: BaseException) -> str | None:
        httpx = self._httpx
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return "unreachable"
        if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
            return "timeout"
        broken = isinstance(error, httpx.NetworkError | httpx.RemoteProtocolError)
        return "damaged" if broken else None

    def _decode(self, encoding: str, raw: bytes) -> bytes:
        """The step's own library has a decoder for whatever it asked for."""
        httpx, pieces = self._httpx, []
        headers = {"content-encoding": encoding}
        with suppress(httpx.DecodingError):
            for piece in httpx.Response(200, headers=headers, content=iter([raw])).iter_bytes():
                pieces.append(piece)
        return b"".join(pieces)


class _AsyncSender(_Sender):
    def read(self, response: Any) -> Any:
        return response.aread()

    async def make(self, status: int, content_type: str, body: bytes) -> Any:
        return super().make(status, content_type, body)


class _CopiedStream:
    def __init__(self, inner: Any, call: WatchedCall) -> None:
        self._inner, self._call = inner, call

    def __iter__(self) -> Iterator[bytes]:
        return self._call.copied(iter(self._inner))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces = aiter(self._inner)
        try:
            while True:
                with self._call.reading() as copy:
                    if (piece := await anext(pieces, None)) is None:
                        break
                    copy(piece)
                yield piece
            self._call.end("read")
        finally:
            if hasattr(pieces, "aclose"):
                await pieces.aclose()

    def close(self) -> None:
        self._call.end("left")
        self._inner.close()

    async def aclose(self) -> None:
        self._call.end("left")
        await self._inner.aclose()


@cache
def _stream_class(httpx: ModuleType) -> Any:
    """Each package insists on its own base classes."""
    return type("CopiedStream", (_CopiedStream, httpx.SyncByteStream, httpx.AsyncByteStream), {})
