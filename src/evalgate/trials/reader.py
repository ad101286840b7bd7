"""The one reader of traces: ours, and those that `importers` knows."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.spool import Spool, SpooledCopy
from evalgate.trials.lines import UNREADABLE, Lines, NewerFormatError, Note, no_note
from evalgate.trials.record import FORMAT, Trial

_OTLP = re.compile(rb'"(resourceSpans|batches)"\s*:\s*\[')
_LOGS = re.compile(rb'"resourceLogs"\s*:')  # they may come before their spans
_EXPORT = re.compile(rb'"(traceID|htmlPath|bookmarked|parentObservationId|projectId)"\s*:')
_OTLP_WITHIN = 1024  # bytes from the start
_decode_trial = msgspec.json.Decoder(Trial).decode


class Trace(NamedTuple):
    """A file of trials, or stdin."""

    name: str  # as messages show it
    path: Path | None  # None for stdin
    copy: SpooledCopy | None = None  # read in its place

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open it for reading. Raises `UsageError` if stdin is a terminal."""
        if self.copy:
            return self.copy.open()
        if self.path:
            return self.path.open("rb")
        if sys.stdin.isatty():
            raise UsageError("nothing is piped in. Pipe a trace, or name a file.", self.name)
        return nullcontext(sys.stdin.buffer)

    def copied(self) -> "Trace":
        """Return one that can be read again and again, whatever becomes of the file or pipe."""
        with self.open() as stream:
            return self._replace(copy=SpooledCopy(stream))


class _Marks(msgspec.Struct, rename="camel"):
    """The keys that tell formats and their versions apart."""

    format: int = 0
    kind: object = None
    trace_id: str = ""
    step_id: str | None = None


def read_trials(sources: Iterable[str | Path], *, note: Note = no_note) -> Iterator[Trial]:
    """Stream the trials in files, folders and "-". Errors that nothing superseded come last."""
    return (trial for _, trial in read_traces(find_traces(sources), note))


def read_logs(
    sources: Iterable[str | Path], note: Note, columns: Mapping[str, str]
) -> Iterator[Trial]:
    """Stream trials as a source of cases: chat logs are read too, and copies are no fault."""
    for trace in find_traces(sources):
        yield from (trial for _, trial in _read_trace(trace, note, columns))


def trace_files(source: Path) -> list[Path]:
    """Return the file itself, or the traces anywhere below a folder."""
    if not source.exists():
        raise UsageError("no such trace or folder. Check the path.", display_path(source))
    if not source.is_dir():
        return [source]
    return sorted(
        path
        for path in source.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(source).parts)
        and path.is_file()
        and _is_trace(path)
    )


def _is_trace(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return path.suffix.lower() in (".jsonl", ".ndjson")
    with path.open("rb") as file:  # reports and settings are .json too
        start = file.read(_OTLP_WITHIN)
    return bool(_OTLP.search(start) or _EXPORT.search(start))


def find_traces(sources: Iterable[str | Path]) -> list[Trace]:
    """Return the traces that files, folders and "-" stand for."""
    traces = []
    for source in sources:
        if str(source) == "-":
            traces.append(Trace("stdin", None))
        else:
            traces += [Trace(display_path(path), path) for path in trace_files(Path(source))]
    return traces


def read_traces(traces: Iterable[Trace], note: Note) -> Iterator[tuple[Trace, Trial]]:
    """Yield each trial once, with the trace that holds it."""
    finished: set[int] = set()  # hashes, to keep a million trials in tens of megabytes
    errors: dict[int, tuple[Trace, int]] = {}
    with closing(Spool(Trial)) as held:
        for trace in traces:
            for line, trial in _read_trace(trace, note):
                key = hash((trial.run.id, trial.variant, trial.case.id, trial.repeat))
                if key in finished:
                    raise _doubled(trial, f"{trace.name}:{line}" if line else trace.name)
                if trial.status == "error":
                    errors[key] = trace, held.add(trial)
                else:
                    finished.add(key)
                    errors.pop(key, None)
                    yield trace, trial
        for trace, offset in errors.values():
            yield trace, held.get(offset)


def _doubled(trial: Trial, place: str) -> UsageError:
    return UsageError(
        f'run {trial.run.id} holds case "{trial.case.id}", repeat {trial.repeat}, twice. '
        "A trace or shard was probably copied or named twice: keep one.",
        place,
    )


def _read_trace(
    trace: Trace, note: Note, log_columns: Mapping[str, str] | None = None
) -> Iterator[tuple[int, Trial]]:
    """Yield trials with their line numbers; 0 for those that were put together from many lines."""
    with trace.open() as file:
        lines = Lines(file, trace.name, note)
        marks = _marks(lines.first_line)
        if marks.format and marks.kind == "snapshot":
            from evalgate.trials.snapshot_format import read_snapshot

            yield from read_snapshot(lines)
        elif marks.trace_id and marks.step_id is not None:
            from evalgate.trials.importers.eddgate import eddgate_trials

            yield from ((0, trial) for trial in eddgate_trials(lines))
        elif not marks.format and _is_otlp(lines.head):
            from evalgate.trials.importers.otlp import span_trials
            from evalgate.trials.importers.otlp_spans import traces_of

            yield from ((0, trial) for trial in span_trials(traces_of(lines), lines, log_columns))
        elif marks.format or (exported := _exported(lines, log_columns)) is None:
            yield from lines.values(_decode_known_format, "a trial")
        else:
            yield from ((0, trial) for trial in exported)


def _is_otlp(head: bytes) -> bool:
    return bool(_OTLP.search(head, 0, _OTLP_WITHIN) or _LOGS.search(head, 0, _OTLP_WITHIN))


def _exported(lines: Lines, log_columns: Mapping[str, str] | None) -> Iterator[Trial] | None:
    from evalgate.trials.importers.exports import exported_trials

    return exported_trials(lines, log_columns)


def _marks(line: bytes) -> _Marks:
    try:
        return msgspec.json.decode(line, type=_Marks)
    except UNREADABLE:
        return _Marks()


def _decode_known_format(line: bytes) -> Trial:
    try:
        trial = _decode_trial(line)
        if (found := trial.format) == FORMAT:
            return trial
    except msgspec.ValidationError:
        if (found := _marks(line).format) <= FORMAT:
            raise
    refusal = NewerFormatError if found > FORMAT else msgspec.ValidationError
    raise refusal(f"it has format {found}, and {FORMAT} is read here")
