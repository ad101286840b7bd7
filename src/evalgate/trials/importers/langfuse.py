"""Langfuse's traces and observations, as its page, API and batch exports write them, as spans."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from evalgate.spec.base import snake_case
from evalgate.trials.importers.otlp_spans import Span, by_trace
from evalgate.trials.importers.payloads import replied_in
from evalgate.trials.pages import Pages, snake_keys

_KINDS = {"GENERATION": "LLM", "SPAN": "CHAIN", "TRACE": "CHAIN"}  # others keep their names
_ONLY_IN_TRACES = {"observations", "html_path", "bookmarked"}


class _Row(msgspec.Struct):
    id: str
    trace_id: str = ""
    parent_observation_id: str = ""
    type: str = "TRACE"
    name: str = ""
    session_id: Any = None
    timestamp: datetime | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    input: Any = None
    output: Any = None
    model: str = ""
    provided_model_name: str = ""
    usage: dict[str, Any] = {}
    usage_details: dict[str, float] = {}
    cost_details: dict[str, float] = {}
    calculated_total_cost: float | None = None
    latency: float = 0.0  # seconds
    level: str = ""
    status_message: str = ""
    observations: list[Any] = []


def is_langfuse(record: Mapping[str, Any]) -> bool:
    """Tell whether a record is one of Langfuse's traces or observations."""
    inner = record.get("trace")
    keys = set(map(snake_case, inner if isinstance(inner, Mapping) else record))
    is_trace = "timestamp" in keys and {"project_id", "session_id", "user_id"} <= keys
    is_observation = {"trace_id", "type", "start_time"} <= keys
    return "id" in keys and bool(
        is_trace or is_observation or keys & _ONLY_IN_TRACES or (inner and "observations" in record)
    )


class LangfusePages:
    """Counts the API's responses in one file, those of traces apart from those of observations."""

    def __init__(self, file: str) -> None:
        self.of_traces, self.of_observations = Pages(), Pages()
        self._file, self._current = file, self.of_traces
        self._seen: set[tuple[str, str]] = set()

    def count(self, value: Any) -> Any:
        """Count a value if it is a response, and return it."""
        if isinstance(value, dict) and isinstance(value.get("data"), list):
            rows = list(map(snake_keys, value["data"]))
            if rows:  # an empty page ends the list before it
                self._current = self.of_observations if "trace_id" in rows[0] else self.of_traces
            # A page that was saved twice must not stand in for one that is missing.
            new = {(str(row.get("trace_id")), str(row.get("id"))) for row in rows} - self._seen
            self._seen |= new
            # The last page has no cursor at all.
            self._current.add({"cursor": None} | value, "data", len(new), self._file)
        return value


def langfuse_spans(records: Iterable[Any]) -> Iterator[Span]:
    """Yield a span for each trace and observation. Raises `msgspec.ValidationError`."""
    for spans in by_trace(_spans(records)):
        name = f"trace {spans[0].trace}"
        steps = {span.id: span for span in spans if span.parent == name}
        # A trace only holds its observations. It lasts as they do, and ends as the last one does.
        if last := max(steps.values(), key=lambda span: span.start + span.seconds, default=None):
            for trace in (span for span in spans if span.id == name):
                trace.seconds, trace.error = 0.0, trace.error or last.error
        yield from spans


def _spans(records: Iterable[Any]) -> Iterator[Span]:
    for record in records:
        whole = msgspec.convert(record, dict[str, Any])
        row = _row(whole.get("trace") or whole)
        beside = msgspec.convert(whole.get("observations") or [], list[Any])
        # A list of traces gives only its observations' ids. Of two copies, the later one counts.
        below = [_row(one) for one in (*row.observations, *beside) if not isinstance(one, str)]
        times = [time for one in (row, *below) if (time := one.start_time or one.timestamp)]
        trace = row.trace_id or row.id
        top = _span(row, trace, row.start_time or min(times, key=_seconds, default=None))
        top.listed = [one for one in (*row.observations, *beside) if isinstance(one, str)]
        yield top
        yield from (_span(one, trace, one.start_time or row.timestamp) for one in below)


def _row(record: Any) -> _Row:
    given = msgspec.convert(record, dict[str, Any]).items()
    fields = {snake_case(key): value for key, value in given if value not in (None, "")}
    for key in fields.keys() & {"input", "output", "usage_details", "cost_details"}:
        fields[key] = _decoded(fields[key])
    return msgspec.convert(fields, _Row, strict=False)


def _decoded(value: Any) -> Any:
    """Exports hold JSON as text."""
    if isinstance(value, str) and value.startswith(('"', "{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _seconds(time: datetime | None) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else 0.0


def _span(row: _Row, trace: str, start: datetime | None) -> Span:
    kind = _KINDS.get(row.type.upper(), row.type)
    attributes = {
        "openinference.span.kind": kind,
        "session.id": row.session_id,
        "input.value": _argument(row.input),
        "output.value": row.output,
        "llm.model_name": row.model or row.provided_model_name or None,
        "llm.token_count.prompt": _tokens(row, "input", "promptTokens"),
        "llm.token_count.completion": _tokens(row, "output", "completionTokens"),
        "llm.cost.total": row.cost_details.get("total", row.calculated_total_cost),
    }
    if kind == "LLM" and row.output is not None and not replied_in(row.output):
        attributes["gen_ai.output.messages"] = [{"role": "assistant", "content": row.output}]
    is_trace = row.type == "TRACE"
    error = None
    if row.level == "ERROR":
        error = row.status_message or f"{row.name} ended in an error"
    elif kind == "LLM" and row.end_time is None and row.output is None:
        error = f"{row.name} never ended"
    return Span(
        trace,
        f"trace {trace}" if is_trace else row.id,
        "" if is_trace else row.parent_observation_id or f"trace {trace}",
        row.name,
        _seconds(start),
        max(0.0, row.latency if is_trace else _seconds(row.end_time) - _seconds(start)),
        {key: value for key, value in attributes.items() if value is not None},
        "",
        error,
    )


def _argument(value: Any) -> Any:
    """A decorated function's input is its `args` and `kwargs`."""
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:
        args, kwargs = value["args"], value["kwargs"]
        if isinstance(args, list) and isinstance(kwargs, dict):
            given = [*args, *kwargs.values()]
            return given[0] if len(given) == 1 else value if args else kwargs
    return value


def _tokens(row: _Row, side: str, older: str) -> Any:
    """Cached and reasoning tokens are counted apart, under names that hold the side's."""
    counts = [count for name, count in row.usage_details.items() if side in name]
    return sum(counts) if counts else row.usage.get(side) or row.usage.get(older) or None
