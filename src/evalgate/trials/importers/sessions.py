"""Joins the questions that were logged one by one under a session's id."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from evalgate.trials.record import Fault, Trial

T = TypeVar("T")
FLAWED = Fault("incomplete", "the log marks the answer as an error, filtered or cut short")


class Logged(NamedTuple):
    """A trial of one step, with the session that it belongs to and its time, where known."""

    trial: Trial
    session: str | None = None
    time: float | None = None


def joined_sessions(logged: Iterable[Logged]) -> Iterator[Trial]:
    """Yield the trials, with those of one session as the turns of one trial.

    A session in which any trial has its earlier questions is not joined: each is whole already.
    """
    sessions: dict[tuple[str, str], list[tuple[float | None, Trial]]] = {}
    whole = set()
    for trial, session, time in logged:
        if session is None or trial.case.input in (None, ""):
            yield trial
        elif any(message.role == "user" for message in trial.case.history):
            whole.add((trial.workflow, session))
            yield trial
        else:
            sessions.setdefault((trial.workflow, session), []).append((time, trial))
    for key, timed in sessions.items():
        yield from in_order(timed) if key in whole else [_joined(in_order(timed))]


def in_order(timed: list[tuple[float | None, T]]) -> list[T]:
    """Sort a session's records by time, if all have one: an export may list the newest first."""
    times = [time for time, _ in timed if time is not None]
    if len(times) == len(timed) > 1:
        timed = timed[::-1] if times[0] > times[-1] else timed  # for those of the same time
        timed = sorted(timed, key=lambda pair: pair[0] or 0)
    return [record for _, record in timed]


def _joined(trials: list[Trial]) -> Trial:
    """Record the turns as the runner does: inputs in a list, and a numbered step for each."""
    turns: list[Trial] = []
    for trial in trials:
        last = turns[-1] if turns and turns[-1].case.input == trial.case.input else None
        if last and (last.output in (None, "", trial.output) or last.steps[0].attempts[0].fault):
            turns.pop()  # a retry, the next call of a tool loop, or a copy
        turns.append(trial)
    if len(turns) == 1:
        return turns[0]
    inputs, expected = [one.case.input for one in turns], [one.case.expected for one in turns]
    return replace(
        turns[-1],
        case=replace(turns[0].case, input=inputs, expected=expected),
        status=next((one.status for one in turns if one.status != "passed"), "passed"),
        steps=[replace(one.steps[0], turn=number) for number, one in enumerate(turns)],
    )
