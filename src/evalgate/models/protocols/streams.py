"""Splits a streamed body into its JSON events, however it is framed and wherever it stops."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

DONE = {"done": True}  # stands for the `[DONE]` that ends OpenAI's chat streams
_STREAM_START = re.compile(rb"\x00|\s*(?:\[|:|data:|event:|id:|retry:)")
_BETWEEN_ITEMS = re.compile(r"[\s,\[]*")
_AWS_PRELUDE, _AWS_CHECKSUM = 12, 4  # bytes
_AWS_ERROR_NAME = re.compile(rb":(?:exception-type|error-code)\x07..([A-Za-z]+)", re.DOTALL)


def is_stream(body: bytes) -> bool:
    """Whether a body is server-sent events, AWS's binary frames or a JSON array."""
    return _STREAM_START.match(body) is not None


def read_events(body: bytes) -> tuple[list[dict[str, Any]], bool]:
    """Return a stream's events, and whether all of them could be read.

    An event that the end of the body cuts off is left out, and does not count as unreadable.
    """
    if body.startswith(b"\x00"):
        found = list(_aws_frames(body))
    elif body.lstrip().startswith(b"["):
        found = list(_array_items(body.decode(errors="replace")))
    else:
        found = list(_server_sent(body))
    events = [event for event in found if isinstance(event, dict)]
    return events, len(events) == len(found)


def _decoded(data: bytes) -> Any:
    if data.strip() == b"[DONE]":
        return DONE
    with suppress(ValueError):
        return json.loads(data.decode(errors="replace"))
    return None


def _server_sent(body: bytes) -> Iterator[Any]:
    data: list[bytes] = []
    for line in body.splitlines():
        if line.startswith(b"data:") and line[5:].strip():
            data.append(line[5:])
        elif not line and data:
            yield _decoded(b"\n".join(data))
            data = []
    if last := _decoded(b"\n".join(data)):
        yield last


def _array_items(text: str) -> Iterator[Any]:
    """Gemini streams one JSON array, unless it is asked for server-sent events."""
    decoder, end = json.JSONDecoder(), 0
    with suppress(ValueError):
        while gap := _BETWEEN_ITEMS.match(text, end):
            item, end = decoder.raw_decode(text, gap.end())
            yield item


def _aws_frames(body: bytes) -> Iterator[Any]:
    """A frame is its length, its headers' length, a checksum, headers, payload and a checksum."""
    start = 0
    while start + _AWS_PRELUDE <= len(body):
        length, headers_length = struct.unpack_from(">II", body, start)
        if length < _AWS_PRELUDE + _AWS_CHECKSUM or start + length > len(body):
            return
        headers_end = start + _AWS_PRELUDE + headers_length
        payload = _decoded(body[headers_end : start + length - _AWS_CHECKSUM]) or {}
        if error := _AWS_ERROR_NAME.search(body, start + _AWS_PRELUDE, headers_end):
            yield {"error": {"type": error[1].decode(), "message": payload.get("message", "")}}
        else:
            yield _decoded(base64.b64decode(payload.get("bytes", "")))
        start += length
