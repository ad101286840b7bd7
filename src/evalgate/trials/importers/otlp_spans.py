"""OTLP's JSON envelopes as plain spans, gathered by trace."""

import base64
import binascii
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec.json import Decoder

from evalgate.base.errors import UsageError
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
    listed: Sequence[str] = ()  # the ids of spans that its trace is said to have

    def get(self, *keys: str) -> Any:
        """Return the first of these attributes that the span has."""
        return next((self.attributes[key] for key in keys if key in self.attributes), None)


class _Logged(NamedTuple):
    """An event that was exported as a log record, apart from its span."""

    trace: str
    span: str
    name: str
    fields: dict[str, Any]


_Fields = tuple[str, dict[str, Any]]  # an event's name and content
_InTrace = TypeVar("_InTrace", bound=Span | _Logged)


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


class _Log(_Part):
    attributes: list[_Pair] = []
    trace_id: str = ""
    span_id: str = ""
    event_name: str = ""
    body: _Value | None = None


class _ScopeLogs(_Part):
    log_records: list[_Log] = []


class _LogBatch(_Part):
    scope_logs: list[_ScopeLogs] = []


class _Envelope(_Part):
    resource_logs: list[_LogBatch] | None = None
    resource_spans: list[_Batch] | None = None
    batches: list[_Batch] | None = None
    trace: "_Envelope | None" = None  # as Tempo's second API wraps it

    def __post_init__(self) -> None:
        if (self.resource_spans, self.batches, self.trace, self.resource_logs) == (None,) * 4:
            raise ValueError("it has no resourceSpans")


_Document = _Envelope | list[_Envelope]
# Lax, because OTLP writes 64-bit numbers as text.
_documents: Decoder[_Document] = Decoder(_Document, strict=False)


def traces_of(lines: Lines) -> Iterator[list[Span]]:
    """Yield each trace's spans, from one JSON document or from one on each line."""

    def decode(block: bytes, first: int) -> list[Span | _Logged]:
        documents = lines.decode(block, first, _documents.decode, "OTLP")
        return [span for _, document in documents for span in _spans(document)]

    def traces_in(block: bytes) -> list[str]:
        return [span.trace for one in readable(block, _documents) for span in _spans(one)]

    if readable(lines.first_line, Decoder(msgspec.Raw)):
        traces: Iterable[list[Any]] = lines.grouped(decode, traces_in, attrgetter("trace"))
    else:
        traces = by_trace(_spans(lines.whole(_documents.decode, "OTLP")))
    found = filter(None, map(_with_logs, traces))
    if (first_trace := next(found, None)) is None and b'"resourceLogs"' in lines.head:
        problem = "these are OTLP logs, not traces. Export the traces into the same file."
        raise UsageError(problem, lines.name)
    yield from chain([first_trace] if first_trace else [], found)


def _with_logs(items: list[Span | _Logged]) -> list[Span]:
    """Return a trace's spans, each with the messages that were logged during it."""
    events: dict[str, list[_Fields]] = {}
    for item in items:
        if isinstance(item, _Logged):
            events.setdefault(item.span, []).append((item.name, item.fields))
    spans = [item for item in items if isinstance(item, Span)]
    calls = [span for span in spans if span.get("gen_ai.request.model")] if "" in events else []
    if len(calls) == 1:  # a record that names no span can only be of this one
        events.setdefault(calls[0].id, []).extend(events[""])
    for span in spans:
        if span.id in events:
            span.attributes = _of_events(events[span.id]) | span.attributes
    return spans


def by_trace(spans: Iterable[_InTrace]) -> Iterable[list[_InTrace]]:
    """Gather spans into traces, in the order in which those first appear."""
    traces: dict[str, list[_InTrace]] = {}
    for span in spans:
        traces.setdefault(span.trace, []).append(span)
    return traces.values()


def _spans(document: _Document) -> Iterator[Span | _Logged]:
    for envelope in document if isinstance(document, list) else [document]:
        if envelope.trace:
            yield from _spans(envelope.trace)
        for batch in envelope.resource_spans or envelope.batches or ():
            resource = _plain(batch.resource.attributes) if batch.resource else {}
            for scope in batch.scope_spans or batch.instrumentation_library_spans:
                library = scope.scope.name if scope.scope else ""
                service = str(resource.get("service.name", ""))
                yield from (_span(one, service, library) for one in scope.spans)
        for logs in envelope.resource_logs or ():
            for log in (log for scope in logs.scope_logs for log in scope.log_records):
                fields, body = _plain(log.attributes), as_value(log.body and log.body.plain())
                name = log.event_name or str(
                    fields.get("event.name") or fields.get("otel.event.name")
                )
                fields |= body if isinstance(body, dict) else {}
                is_withheld = fields.get("content") == "<elided>"  # by ADK
                if log.trace_id and name.startswith("gen_ai.") and not is_withheld:
                    yield _Logged(_hex(log.trace_id), _hex(log.span_id), name, fields)


def _span(span: _Span, service: str, library: str) -> Span:
    status = span.status or _Status()
    failed = status.code in (2, "2", "STATUS_CODE_ERROR", "ERROR")
    events = ((e.name, _plain(e.attributes)) for e in span.events if e.name.startswith("gen_ai."))
    return Span(
        _hex(span.trace_id),
        _hex(span.span_id),
        _hex(span.parent_span_id or ""),
        span.name,
        span.start_time_unix_nano / 1e9,
        max(0, span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
        _of_events(events) | _plain(span.attributes),
        service,
        (status.message or f"{span.name} ended in an error") if failed else None,
        library,
    )


def _of_events(events: Iterable[_Fields]) -> dict[str, Any]:
    """Some libraries put the messages in events. Return them as the attributes that others use."""
    found: dict[str, Any] = {}
    for name, fields in events:
        if asked := _MESSAGE_EVENT.fullmatch(name):
            own = {"tool_calls": fields.get("tool_calls"), "tool_call_id": fields.get("id")}
            message = own | {"role": asked[1]} | _message(fields.get("content"))
            found.setdefault("gen_ai.input.messages", []).append(message)
        elif name == "gen_ai.choice":
            message = _message(fields.get("message", fields.get("content")))
            found["gen_ai.output.messages"] = [{**message, "role": "assistant"}]
            found["gen_ai.response.finish_reasons"] = fields.get("finish_reason")
        else:
            found |= fields
    return found


def _message(said: Any) -> dict[str, Any]:
    """An event holds a whole message, or only its content."""
    said = as_value(said)
    is_whole = isinstance(said, dict) and said.keys() & {"role", "content", "tool_calls"}
    return said if is_whole else {"content": said}


def _plain(pairs: list[_Pair]) -> dict[str, Any]:
    return {pair.key: pair.value.plain() for pair in pairs if pair.value}


def _hex(identifier: str) -> str:
    """Ids of 8 and 16 bytes end in padding in base64, which protobuf's own JSON uses."""
    try:
        return base64.b64decode(identifier).hex() if identifier[-1:] == "=" else identifier.lower()
    except (binascii.Error, ValueError):
        return identifier
