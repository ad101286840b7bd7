"""Joins the pieces in which an endpoint streams its answer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import httpx2

from evalgate.base.values import as_text, at_path, shorten
from evalgate.checks.json_values import decoded
from evalgate.runner.state import StepFault
from evalgate.runner.steps.returned import protocol_of

_EVENTS = "text/event-stream"
_LINES = ("application/x-ndjson", "application/jsonl")
_USUAL_PATHS = (
    *("delta", "delta.text", "delta.content", "text", "content", "token", "token.text", "chunk"),
    *("answer", "response", "output", "message.content", "data", "message"),
)
_NO_ANSWER = re.compile(
    r"think|reason|status|progress|tool|ping|alive|heartbeat|meta|source|usage|start|debug",
    re.IGNORECASE,
)


def is_streamed(content_type: str, text: str) -> bool:
    """Tell whether a body is server-sent events, or JSON with one piece to a line."""
    return content_type.startswith((_EVENTS, *_LINES)) or _has_events(text)


def joined_answer(content_type: str, text: str, path: str | None) -> Any:
    """Return the whole answer, or a provider's own events for `read_reply`. Raises StepFault.

    `path` leads to the piece in each event. By default the usual names are tried.
    """
    events = list(_events(content_type, text))
    for name, value in events:
        if name == "error" or (isinstance(value, dict) and value.get("error")):
            raise StepFault("crash", f"the endpoint's stream held an error: {shorten(value, 500)}")
    if not path and any(protocol_of(value) for _, value in events[:3]):
        return [{"done": True} if value == "[DONE]" else value for _, value in events]
    answers = [v for name, v in events if v != "[DONE]" and (path or not _NO_ANSWER.search(name))]
    if any(isinstance(value, dict) for value in answers):
        pieces = _pieces(answers, path)
    else:  # the last event often holds a word such as "done"
        pieces = [
            v for name, v in events if name in ("message", "token") and v != "[DONE]"
        ] or answers
    if not all(isinstance(piece, str) for piece in pieces):
        return pieces[-1]  # a state that grew from event to event
    grows = len(pieces) > 2 and all(b.startswith(a) and b != a for a, b in pairwise(pieces))
    repeats = len(pieces) > 2 and pieces[-1] == "".join(pieces[:-1])
    return pieces[-1] if grows or repeats else "".join(pieces)


def _has_events(text: str) -> bool:
    return re.match(r"(?:event:.*\r?\n)?data:.*\r?\n\r?\n(?:data|event):", text) is not None


def _events(content_type: str, text: str) -> Iterator[tuple[str, Any]]:
    """Yield each event's name, and its object or else its text."""
    if content_type.startswith(_LINES):
        sent = [("message", line) for line in text.split("\n") if line.strip()]
    else:
        request = httpx2.Request("GET", "http://localhost")  # never sent: the reader only needs one
        headers = {"content-type": _EVENTS}
        response = httpx2.Response(200, headers=headers, text=f"{text}\n\n", request=request)
        sent = [(e.event, e.data) for e in httpx2.EventSource(response, max_event_size=None)]
    values = [decoded(data) for _, data in sent]
    # A stream of plain text can have a piece such as 4 or "so" that is JSON by chance.
    is_json = all(
        isinstance(value, dict | str) or data in ("[DONE]", "") or name != "message"
        for (name, data), value in zip(sent, values, strict=True)
    )
    for (name, data), value in zip(sent, values, strict=True):
        if is_json and isinstance(value, dict):
            yield as_text(value.get("type") or value.get("event")) or name, value
        else:
            yield name, value if is_json and isinstance(value, str) else data


def _pieces(events: list[Any], path: str | None) -> list[Any]:
    for tried in [path] if path else _USUAL_PATHS:
        pieces = []
        for event in events:
            with suppress(LookupError):
                if (piece := at_path(event, tried)) is not None and (
                    path or isinstance(piece, str)
                ):
                    pieces.append(piece)
        if pieces:
            return pieces
    problem = f'no event of the stream has "{path}"' if path else "the stream's events hold no text"
    raise StepFault("crash", f"{problem}: {shorten(events[:2], 200)}. Set `output` to its path.")
