"""Traces that other tools wrote, read as trials."""

from datetime import UTC, datetime

from evalgate.trials.record import Run


def imported_run(started: datetime, trace_id: str) -> Run:
    """Each foreign trace is a run of one trial, with an id that sorts among our own."""
    at = started.astimezone(UTC)
    day = at.year * 10_000 + at.month * 100 + at.day
    clock = at.hour * 10_000 + at.minute * 100 + at.second  # strftime takes three times as long
    return Run(f"{day}-{clock:06}-{at.microsecond:06}-{trace_id}", 1, "imported")
