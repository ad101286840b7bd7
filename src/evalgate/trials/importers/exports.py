"""Tells which tool exported a file, and reads it or says that it cannot."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from evalgate.base.errors import UsageError
from evalgate.trials.importers.chat_logs import is_one_chat, logged_chats
from evalgate.trials.importers.jaeger import jaeger_spans
from evalgate.trials.importers.langfuse import LangfusePages, is_langfuse, langfuse_spans
from evalgate.trials.importers.log_fields import Columns
from evalgate.trials.importers.otlp import span_trials
from evalgate.trials.importers.otlp_spans import Span, by_trace
from evalgate.trials.importers.payloads import asked_in
from evalgate.trials.importers.sessions import joined_sessions
from evalgate.trials.lines import LFS_POINTER, NOT_FETCHED, Lines, readable, unreadable
from evalgate.trials.record import Fault, Trial

_AS_OTLP = "Export the traces as OTLP JSON."
_NOT_JSON = {
    rb"\xff\xfe|\xfe\xff": "the file is UTF-16. Save it as UTF-8.",
    rb"\x1f\x8b|PK\x03\x04|\x28\xb5\x2f\xfd": "the file is compressed. Unpack it.",
    rb"PAR1": "the file is Parquet, which is not read. Export it as JSON Lines.",
    LFS_POINTER.encode(): NOT_FETCHED,
    rb"\n.{1,4}\n.{0,400}service\.name": f"this is OTLP as protobuf, which is not read. {_AS_OTLP}",
    rb'("?[\w .-]+"?[,;\t]){1,200}"?[\w .-]+"?\r?\n': "this is a table, and traces are read from "
    "JSON or JSON Lines. Export it as one of these.",
}
# Each form with the keys that give it away.
_NOT_READ = {
    ("traceId", "id", "localEndpoint"): f"Zipkin's spans are not read. {_AS_OTLP}",
    ("run_type", "inputs"): f"LangSmith's runs are not read. {_AS_OTLP}",
    ("context", "attributes", "name"): "spans as Phoenix and OpenTelemetry's console exporter "
    f"print them are not read. {_AS_OTLP}",
    ("resourceMetrics",): f"these are OTLP metrics, not traces. {_AS_OTLP}",
    ("evalId", "results"): "promptfoo's results are not read. Use `evalgate init --from`.",
}
_OVER_LINES = re.compile(rb"\s*[\[{]([^\n]*[\[{,])?\s*\n(\s|(?<=[\[,]\n)|(?<=[\[,]\r\n)|\")")
_decoder = msgspec.json.Decoder()


def exported_trials(lines: Lines, log_columns: Columns | None) -> Iterator[Trial] | None:
    """Read Jaeger's or Langfuse's export, or a chat log; refuse by name a form that is not read.

    Chat logs are read only with `log_columns`, which may be empty.
    Return None, having read no more than the head, for what may be a damaged trace of ours.
    """
    for pattern, problem in _NOT_JSON.items():
        if re.match(pattern, lines.head, re.DOTALL):
            raise UsageError(problem, lines.name)
    values: Iterable[Any] = readable(lines.first_line, _decoder)
    is_document = not values and _OVER_LINES.match(lines.head)
    if is_document:
        _refuse_by_keys(set(re.findall(r'\n {1,4}"(\w+)":', lines.head.decode("latin-1"))), lines)
        values = [lines.whole(_decoder.decode, "a trace")]
    elif not values and not (log_columns is not None and lines.first_line):
        return None
    first = next(_records(values), None)
    keys = set(first) if isinstance(first, dict) else set()
    _refuse_by_keys(keys, lines)
    if not is_document:
        values = (value for _, value in lines.values(_decoder.decode, "a record"))
    if {"traceID", "spans"} <= keys:
        return _trials(jaeger_spans(_records(values)), "Jaeger's JSON", lines, log_columns)
    if keys and is_langfuse(first or {}):
        return _langfuse_trials(values, lines, log_columns)
    if log_columns is not None:
        return joined_sessions(logged_chats(_records(values, log_columns), lines, log_columns))
    if asked_in(first):
        problem = "this is a log of chats, not a trace."
        raise UsageError(f"{problem} Make cases of it: evalgate advanced to-cases.", lines.name)
    if is_document:
        problem = "this is JSON, but not a trace. Those of evalgate, eddgate, Langfuse and Jaeger"
        raise UsageError(f"{problem} are read, and OTLP.", lines.name)
    return None


def _refuse_by_keys(keys: set[str], lines: Lines) -> None:
    for marks, problem in _NOT_READ.items():
        if keys.issuperset(marks):
            raise UsageError(problem, lines.name)


def _records(values: Iterable[Any], columns: Columns | None = None) -> Iterator[Any]:
    """Open lists, and the pages in which APIs return them. A chat's messages are one record."""
    for value in values:
        if isinstance(value, dict) and len(value) < 8:
            pages = (value.get(key) for key in ("data", "traces", "post"))
            value = next((page for page in pages if isinstance(page, list)), value)
        is_one = not isinstance(value, list) or is_one_chat(value, columns or {})
        yield from [value] if is_one else value


def _langfuse_trials(
    values: Iterable[Any], lines: Lines, columns: Columns | None
) -> Iterator[Trial]:
    pages = LangfusePages(lines.name)
    spans = langfuse_spans(_records(map(pages.count, values)))
    trials = _trials(spans, "Langfuse's export", lines, columns)  # it reads every page at once
    if sample := pages.of_traces.partial():
        lines.note(f"{lines.name}: this is a sample of the traces: its pages hold {sample[1]}.")
    if not (cut := pages.of_observations.partial()):
        return trials
    problem = (
        f"the pages of observations hold {cut[1]}, so any trace may be cut in two. Save every "
        "page into one file: jq -c . page*.json > all.jsonl"
    )
    lines.note(f"{lines.name}: {problem}")
    if columns is not None:
        return trials
    return (replace(one, status="error", fault=Fault("incomplete", problem)) for one in trials)


def _trials(
    spans: Iterable[Span], noun: str, lines: Lines, columns: Columns | None
) -> Iterator[Trial]:
    try:
        traces = by_trace(spans)
    except msgspec.ValidationError as error:
        raise unreadable(error, noun, lines.name) from None
    return span_trials(traces, lines, columns)
