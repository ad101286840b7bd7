"""Watches requests, at the adapter that sends a prepared request."""

import io
import sys
from collections.abc import Iterator, Mapping
from functools import partial, wraps
from types import ModuleType
from typing import Any

from evalgate.worker.capture.paid import host_of
from evalgate.worker.capture.watched_call import WatchedCall, inside, watch_for


def patch(requests: ModuleType) -> None:
    """Watch every session."""
    original = requests.adapters.HTTPAdapter.send

    @wraps(original)
    def send(adapter: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        def send_one(prepared: Any) -> Any:
            return original(adapter, prepared, *arguments, **options)

        body, watch = request.body, watch_for(request.method, request.url, request.headers)
        if watch and isinstance(body, str | bytes):
            sender = _Sender(requests, send_one, partial(adapter.build_response, request), request)
            data = body.encode() if isinstance(body, str) else body
            return WatchedCall(watch, sender).run(request.url, request.headers, data)
        if watch:  # a body that can be read only once
            watch.note_unseen(host_of(request.url), is_model=body is not None)
        with inside("other"):
            return send_one(request)

    requests.adapters.HTTPAdapter.send = send


class _Sender:
    def __init__(self, requests: ModuleType, send: Any, build: Any, request: Any) -> None:
        self._errors, self._urllib3 = requests.exceptions, sys.modules["urllib3"]
        self._send, self._build, self._request = send, build, request

    def send(self, url: str | None, body: bytes | None) -> Any:
        request = self._request
        if url and body:
            request = request.copy()
            request.url, request.body = url, body
            request.prepare_content_length(body)
        return self._send(request)

    def read(self, response: Any) -> Any:
        return response.content

    def make(self, status: int, content_type: str, body: bytes) -> Any:
        headers = {"content-type": content_type}
        raw = self._urllib3.HTTPResponse(io.BytesIO(body), headers, status, preload_content=False)
        return self._build(raw)

    def describe(self, response: Any) -> tuple[int, Mapping[str, str]]:
        return response.status_code, response.headers

    def follow(self, response: Any, call: WatchedCall) -> None:
        response.raw = _CopiedBody(response.raw, call)

    def cause(self, error: BaseException) -> str | None:
        errors, lower = self._errors, self._urllib3.exceptions
        if isinstance(error, errors.ReadTimeout | lower.ReadTimeoutError):
            return "timeout"
        if isinstance(error, errors.ConnectionError):
            dropped = error.args and isinstance(error.args[0], lower.ProtocolError)
            return "damaged" if dropped else "unreachable"
        broken = isinstance(error, errors.ChunkedEncodingError | lower.HTTPError)
        return "damaged" if broken else None


class _CopiedBody:
    _call: WatchedCall

    def __init__(self, inner: Any, call: WatchedCall) -> None:
        vars(self).update(_inner=inner, _call=call)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)

    def __iter__(self) -> Iterator[bytes]:
        return self._call.copied(iter(self._inner))

    def stream(self, *arguments: Any, **options: Any) -> Iterator[bytes]:
        return self._call.copied(self._inner.stream(*arguments, **options))

    def read(self, *arguments: Any, **options: Any) -> Any:
        with self._call.reading() as copy:
            copy(piece := self._inner.read(*arguments, **options))
        return piece

    def close(self) -> None:
        self._call.end("left")
        self._inner.close()
