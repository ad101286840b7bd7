"""Delivery in batches: in the background beside a run, or at once from saved trials."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from evalgate.base.errors import EvalgateError, UsageError, missing_extra
from evalgate.base.redaction import redact
from evalgate.base.values import pluralize
from evalgate.spec.exporters import Exporter
from evalgate.trials import Trial

if TYPE_CHECKING:
    from evalgate.trials.exporters.services import Service

BATCH_TRIALS = 50
MAX_WAITING = 2000  # trials; past it a slow service loses some, and the run keeps its pace
SECONDS_TO_GATHER = 3.0  # so that a slow run stays under a limit of 30 requests a minute
SECONDS_TO_FINISH = 30.0


def export_trials(exporters: Sequence[Exporter], trials: Iterable[Trial]) -> int:
    """Send every trial to every exporter, and return their number. Raises on the first failure."""
    sent, remaining = 0, iter(trials)
    with ExitStack() as stack:
        services = [stack.enter_context(closing(_connect(exporter))) for exporter in exporters]
        while batch := list(islice(remaining, BATCH_TRIALS)):
            for service in services:
                service.send(batch)
            sent += len(batch)
    return sent


@contextmanager
def open_exporters(
    exporters: Sequence[Exporter], note: Callable[[str], None]
) -> Iterator[Callable[[Trial], None]]:
    """Yield `send(trial)`, which never waits and never raises. Failures become notes."""
    exports = []
    for exporter in exporters:
        try:
            exports.append(_ExportQueue(_connect(exporter)))
        except UsageError as error:
            note(f"Nothing is exported to {exporter.type}: {error}")

    def send(trial: Trial) -> None:
        for export in exports:
            export.take(trial)

    try:
        yield send
    finally:
        deadline = time.monotonic() + SECONDS_TO_FINISH
        for export in exports:
            if problem := export.finish(deadline):
                note(redact(problem))


def _connect(exporter: Exporter) -> "Service":
    try:
        from evalgate.trials.exporters.services import Collector, Langfuse
    except ModuleNotFoundError as error:
        if not str(error.name).startswith("opentelemetry"):
            raise
        raise missing_extra("exporting", "otel") from None
    return Langfuse(exporter) if exporter.type == "langfuse" else Collector(exporter)


class _ExportQueue:
    """One service's queue and thread. It gives up at the first batch that is refused."""

    def __init__(self, service: "Service") -> None:
        self._service = service
        self._waiting: queue.SimpleQueue[Trial | None] = queue.SimpleQueue()
        self._taken = self._sent = 0
        self._failure = ""
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def take(self, trial: Trial) -> None:
        self._taken += 1
        if not self._failure and self._waiting.qsize() < MAX_WAITING:
            self._waiting.put(trial)

    def _deliver(self) -> None:
        with closing(self._service):
            while True:
                taken = self._gather()
                try:
                    if batch := [trial for trial in taken if trial is not None]:
                        self._service.send(batch)
                except Exception as error:  # whatever went wrong, the run's verdict stands
                    self._failure = str(error) if isinstance(error, EvalgateError) else repr(error)
                    return
                self._sent += len(batch)
                if len(batch) < len(taken):
                    return

    def _gather(self) -> list[Trial | None]:
        taken = [self._waiting.get()]
        deadline = time.monotonic() + SECONDS_TO_GATHER
        with suppress(queue.Empty):
            while len(taken) < BATCH_TRIALS and taken[-1] is not None:
                taken.append(self._waiting.get(timeout=max(0, deadline - time.monotonic())))
        return taken

    def finish(self, deadline: float) -> str:
        """Wait for the rest, and say what was not delivered."""
        self._waiting.put(None)
        self._thread.join(max(0, deadline - time.monotonic()))
        if not (lost := self._taken - self._sent):
            return ""
        reason = self._failure or f"{self._service.name} was too slow."
        return (
            f"{pluralize(lost, 'trial')} not exported: {reason} "
            "To send the run again: evalgate advanced export TRACE"
        )
