"""Jaeger's JSON, as its page downloads it and its API returns it, as spans."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec

from evalgate.trials.importers.otlp_spans import Span

_Microseconds = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class _Tag(msgspec.Struct):
    key: str
    value: Any = None


class _Reference(msgspec.Struct, rename={"span": "spanID"}):
    span: str


class _Span(msgspec.Struct, rename="camel"):
    id: str = msgspec.field(name="spanID")
    operation_name: str = ""
    references: list[_Reference] | None = None
    start_time: _Microseconds = 0
    duration: _Microseconds = 0
    tags: list[_Tag] | None = None
    process: str = msgspec.field(name="processID", default="")


class _Process(msgspec.Struct, rename="camel"):
    service_name: str = ""


class _Trace(msgspec.Struct, rename={"id": "traceID"}):
    id: str
    spans: list[_Span]
    processes: dict[str, _Process] = {}


def jaeger_spans(records: Iterable[Any]) -> Iterator[Span]:
    """Yield the spans of Jaeger's traces. Raises `msgspec.ValidationError` for anything else."""
    for record in records:
        trace = msgspec.convert(record, _Trace)
        for span in trace.spans:
            tags = {tag.key: tag.value for tag in span.tags or ()}
            failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
            said = tags.get("otel.status_description") or f"{span.operation_name} ended in an error"
            yield Span(
                trace.id,
                span.id,
                span.references[0].span if span.references else "",
                span.operation_name,
                span.start_time / 1e6,
                span.duration / 1e6,
                tags,
                trace.processes.get(span.process, _Process()).service_name,
                str(said) if failed else None,
                str(tags.get("otel.scope.name", "")),
            )
