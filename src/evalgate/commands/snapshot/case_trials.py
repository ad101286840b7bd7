"""Trials by case, trimmed to what a snapshot and its replies' store keep."""

from array import array
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from evalgate.base.spool import Spool
from evalgate.models.replay import fields_of
from evalgate.trials import Attempt, Call, CaseRecord, Fault, Run, SystemRecord, Trial


class CaseTrials:
    """Holds the trials on disk. Each case's come back in the order of their repeats."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._spool = Spool(Trial)
        self._offsets: dict[str, array[int]] = {}
        for trial in trials:
            self.add(trial)

    def __contains__(self, case_id: str) -> bool:
        return case_id in self._offsets

    def __iter__(self) -> Iterator[Trial]:
        return (trial for case_id in self.ids for trial in self.of(case_id))

    @property
    def ids(self) -> list[str]:
        """The cases that have a trial, sorted."""
        return sorted(self._offsets)

    def add(self, trial: Trial) -> None:
        """Keep a trial, unless it is an error."""
        if trial.status != "error":
            offsets = self._offsets.setdefault(trial.case.id, array("q"))
            offsets.append(self._spool.add(_trimmed(trial)))

    def put(self, case_id: str, trials: Iterable[Trial]) -> None:
        """Replace a case's trials. With none, the case is gone."""
        self._offsets.pop(case_id, None)
        for trial in trials:
            self.add(trial)

    def of(self, case_id: str) -> list[Trial]:
        """Return copies of a case's trials, those of earlier versions first."""
        trials = map(self._spool.get, self._offsets.get(case_id, ()))
        return sorted(trials, key=lambda trial: (not trial.earlier, trial.repeat))


def as_earlier(trial: Trial) -> Trial:
    """Return a trial as history: its results and outputs stay, and its calls and times go."""
    steps = [
        replace(s, attempts=[replace(a, calls=[], seconds=0.0) for a in s.attempts], seconds=0.0)
        for s in trial.steps
    ]
    return replace(trial, earlier=True, steps=steps, calls=[], metrics={}, seconds=0.0)


def _trimmed(trial: Trial) -> Trial:
    """Requests, reasons and fault messages quote inputs, and nothing reads them again."""
    case, is_live = trial.case, trial.run.kind != "snapshot" or bool(trial.started)
    return replace(
        trial,
        run=Run(trial.run.id, 0, "snapshot"),
        case=CaseRecord(case.id, case.digest, tags=case.tags, split=case.split, ad_hoc=case.ad_hoc),
        system=SystemRecord(""),
        fault=trial.fault and Fault(trial.fault.kind, ""),
        scores=[replace(score, reason="", message="") for score in trial.scores],
        steps=[replace(step, attempts=[*map(_attempt, step.attempts)]) for step in trial.steps],
        calls=_calls(trial.calls),
        memory="",
        snapshot=None,
        stored=trial.stored or is_live,
    )


def _attempt(attempt: Attempt) -> Attempt:
    fault = attempt.fault and Fault(attempt.fault.kind, "")
    return replace(attempt, calls=_calls(attempt.calls), scores=[], fault=fault, messages=[])


def _calls(calls: list[Call]) -> list[Call]:
    return [
        replace(
            call,
            request=None,
            reused=False,
            fields=call.fields or (fields_of(call.model, call.request) if call.request else {}),
        )
        for call in calls
        if call.purpose in ("step", "judge")
    ]
