"""Notices a fault that no retry can mend, so that a run stops before it has paid for every case."""

from collections import defaultdict

from evalgate.models import RunStopped
from evalgate.trials import Fault, Trial

_CASES_TO_GIVE_UP = 5
_TRIALS_LOST_IN_A_ROW = 20
_PROVIDERS_FAULTS = ("rate_limit", "provider", "timeout")
_NEED_EVERY_CALL = ("tool_calls", "forbidden_tools", "max_turns", "cost")  # types of check


def lacks_unseen_calls(trial: Trial) -> bool:
    """Whether a trial is an error as a check needs calls that no other try would show either."""
    if not (trial.fault and trial.fault.kind == "check"):
        return False
    attempts = (attempt for step in trial.steps for attempt in step.attempts)
    erred = {s.type for s in trial.scores if s.score is None and not (s.passed or s.skipped)}
    return not erred.isdisjoint(_NEED_EVERY_CALL) and any(
        attempt.capture == "not_seen" or any(call.backend == "unseen" for call in attempt.calls)
        for attempt in attempts
    )


class Unmendable:
    """Sees every trial of a run."""

    def __init__(self) -> None:
        self._unscored: dict[tuple[str, str, str], set[str]] = defaultdict(set)  # cases, by check
        self._working: set[tuple[str, str, str]] = set()
        self._lost = 0

    def find(self, trial: Trial) -> RunStopped | None:
        """Return the reason to stop: a check that has never given a score, or a lasting outage."""
        fault = trial.fault if trial.status == "error" else None
        self._lost = self._lost + 1 if fault and fault.kind in _PROVIDERS_FAULTS else 0
        retried = fault and any(a.capture for step in trial.steps for a in step.attempts)
        if fault and retried and self._lost >= _TRIALS_LOST_IN_A_ROW:
            problem = f"{self._lost} trials in a row were lost ({fault.message}). Try later."
            return RunStopped(Fault(fault.kind, problem))
        for score in trial.scores:
            check = trial.variant, score.name, score.digest
            if score.skipped or check in self._working:
                continue
            if score.score is not None or score.passed:
                self._working.add(check)
            elif fault and fault.kind == "check" and score.required:
                self._unscored[check].add(trial.case.id)
                if (cases := len(self._unscored[check])) >= _CASES_TO_GIVE_UP:
                    problem = f'the check "{score.name}" could score none of {cases} cases'
                    return RunStopped(Fault("check", f"{problem}: {score.reason}"))
        return None
