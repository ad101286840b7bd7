"""OTLP's JSON envelopes as plain spans, gathered by trace."""

import base64
import binascii
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any

import msgspec
from msgspec.json import Decoder

from evalgate.base.values import as_value
from evalgate.trials.lines import Lines, readable

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


@dataclass(slots=True)
class Span:
    """One timed operation. Its attributes are named as `gen_ai` or OpenInference names them."""

    trace: str
    id: str
    parent: str
    name: str
    start: float  # Unix time
    seconds: float
    attributes: dict[str, Any]
    service: str
    error: str | None
    scope: str = ""  # the library that recorded it

    def get(self, *keys: str) -> Any:
        """Return the first of these attributes that the span has."""
        return next((self.attributes[key] for key in keys if key in self.attributes), None)


class _Part(msgspec.Struct, rename="camel"):
    pass


class _Values(_Part):
    values: list["_Value"] = []


class _Pairs(_Part):
    values: list["_Pair"] = []


class _Value(_Part):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: _Values | None = None
    kvlist_value: _Pairs | None = None

    def plain(self) -> Any:
        if self.array_value:
            return [value.plain() for value in self.array_value.values]
        if self.kvlist_value:
            return _plain(self.kvlist_value.values)
        scalars = self.string_value, self.int_value, self.double_value, self.bool_value
        return next((value for value in scalars if value is not None), None)


class _Pair(_Part):
    key: str
    value: _Value | None = None


class _Status(_Part):
    code: int | str = 0
    message: str = ""


class _Event(_Part):
    name: str = ""
    attributes: list[_Pair] = []


class _Span(_Part):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    start_time_unix_nano: _Nanoseconds = 0
    end_time_unix_nano: _Nanoseconds = 0
    attributes: list[_Pair] = []
    events: list[_Event] = []
    status: _Status | None = None


class _Library(_Part):
    name: str = ""


class _Scope(_Part):
    scope: _Library | None = None
    spans: list[_Span] = []


class _Resource(_Part):
    attributes: list[_Pair] = []


class _Batch(_Part):
    resource: _Resource | None = None
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []


class _Envelope(_Part):
    resource_spans: list[_Batch] | None = None
    batches: list[_Batch] | None = None
    trace: "_Envelope | None" = None  # as Tempo's second API wraps it

    def __post_init__(self) -> None:
        if self.resource_spans is None and self.batches is None and self.trace is None:
            raise ValueError("it has no resourceSpans")


_Document = _Envelope | list[_Envelope]
# Lax, because OTLP writes 64-bit numbers as text.
_documents: Decoder[_Document] = Decoder(_Document, strict=False)


def traces_of(lines: Lines) -> Iterator[list[Span]]:
    """Yield each trace's spans, from one JSON document or from one on each line."""

    def decode(block: bytes, first: int) -> list[Span]:
        documents = lines.decode(block, first, _documents.decode, "OTLP")
        return [span for _, document in documents for span in _spans(document)]

    def traces_in(block: bytes) -> list[str]:
        return [span.trace for one in readable(block, _documents) for span in _spans(one)]

    if readable(lines.first_line, Decoder(msgspec.Raw)):
        yield from lines.grouped(decode, traces_in, attrgetter("trace"))
        return
    yield from by_trace(_spans(lines.whole(_documents.decode, "OTLP")))


def by_trace(spans: Iterable[Span]) -> Iterable[list[Span]]:
    """Gather spans into traces, in the order in which those first appear."""
    traces: dict[str, list[Span]] = {}
    for span in spans:
        traces.setdefault(span.trace, []).append(span)
    return traces.values()


def _spans(document: _Document) -> Iterator[Span]:
    for envelope in document if isinstance(document, list) else [document]:
        if envelope.trace:
            yield from _spans(envelope.trace)
        for batch in envelope.resource_spans or envelope.batches or ():
            resource = _plain(batch.resource.attributes) if batch.resource else {}
            for scope in batch.scope_spans or batch.instrumentation_library_spans:
                library = scope.scope.name if scope.scope else ""
                service = str(resource.get("service.name", ""))
                yield from (_span(one, service, library) for one in scope.spans)


def _span(span: _Span, service: str, library: str) -> Span:
    status = span.status or _Status()
    failed = status.code in (2, "2", "STATUS_CODE_ERROR", "ERROR")
    return Span(
        _hex(span.trace_id),
        _hex(span.span_id),
        _hex(span.parent_span_id or ""),
        span.name,
        span.start_time_unix_nano / 1e9,
        max(0, span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
        _of_events(span.events) | _plain(span.attributes),
        service,
        (status.message or f"{span.name} ended in an error") if failed else None,
        library,
    )


def _of_events(events: list[_Event]) -> dict[str, Any]:
    """Some libraries put the messages in events. Return them as the attributes that others use."""
    found: dict[str, Any] = {}
    for event in events:
        fields = _plain(event.attributes) if event.name.startswith("gen_ai.") else {}
        if asked := _MESSAGE_EVENT.fullmatch(event.name):
            message = {"role": asked[1], "content": as_value(fields.get("content"))}
            found.setdefault("gen_ai.input.messages", []).append(message)
        elif event.name == "gen_ai.choice":
            said = as_value(fields.get("message"))
            message = said if isinstance(said, dict) and "content" in said else {"content": said}
            found["gen_ai.output.messages"] = [{**message, "role": "assistant"}]
            found["gen_ai.response.finish_reasons"] = fields.get("finish_reason")
        else:
            found |= fields
    return found


def _plain(pairs: list[_Pair]) -> dict[str, Any]:
    return {pair.key: pair.value.plain() for pair in pairs if pair.value}


def _hex(identifier: str) -> str:
    """Ids of 8 and 16 bytes end in padding in base64, which protobuf's own JSON uses."""
    try:
        return base64.b64decode(identifier).hex() if identifier[-1:] == "=" else identifier.lower()
    except (binascii.Error, ValueError):
        return identifier
