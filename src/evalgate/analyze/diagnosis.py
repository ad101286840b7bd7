"""Finds each failure in a trial, its cause, and the first step at fault."""

from typing import Literal

from msgspec import Struct

from evalgate.analyze.causes import CAUSES, CHECK_CAUSES, FAULT_CAUSES, JUDGES
from evalgate.analyze.symptoms import explain
from evalgate.trials import Attempt, Fault, Score, StepRecord, Trial

# When one output fails several checks, the cause that explains the others comes first.
_PRECEDENCE = ("check_error", "wrong_tool", "tool_loop", "format", "ungrounded", "wrong_answer")
_RANKS = {cause: rank for rank, cause in enumerate(_PRECEDENCE)}


class Failure(Struct, gc=False):
    """One thing that went wrong in one try at one step."""

    cause: str  # a key of CAUSES
    step: str  # the step at fault; empty if the workflow has none
    kind: Literal["error", "validation", "evaluation"]  # seen as a fault, by a rule, or by a judge
    reason: str  # may quote a user's or a model's text
    role: str = ""
    score: Score | None = None  # of the check that failed
    retried: bool = False  # another try followed, so this did not decide the trial


def diagnose(trial: Trial) -> Failure | None:
    """Return what first went wrong for good, or None if the trial passed."""
    return None if trial.status == "passed" else first_at_fault(trial, failures(trial))


def first_at_fault(trial: Trial, found: list[Failure]) -> Failure:
    final = [failure for failure in found if not failure.retried]
    if trial.status == "error":  # it is an error because of a fault, whatever else was wrong
        final = [failure for failure in final if failure.kind == "error"] or final
    return final[0]


def failures(trial: Trial) -> list[Failure]:
    """Return one failure for each fault and each rejected output, in the order of the steps."""
    found: list[Failure] = []
    # Checks at the end are in the trial alone. Each belongs to the step whose output it saw.
    late = [] if trial.status == "passed" else _failed(trial.scores)
    for step in trial.steps:
        for attempt in step.attempts:
            retried = attempt is not step.attempts[-1]
            scores = _failed(attempt.scores) if attempt.scores else []
            if late and not retried and _is_last_turn(step, trial):
                scores += [score for score in late if score.step == step.id]
                late = [score for score in late if score.step != step.id]
            if attempt.fault:
                found.append(_from_fault(attempt.fault, step, retried))
                scores = [score for score in scores if score.score is not None]
            if scores:
                found.append(_from_scores(scores, trial, step, attempt, retried))
    if trial.status == "passed":
        return found
    if late:
        last = trial.steps[-1] if trial.steps else StepRecord(late[0].step, "failed")
        found.append(_from_scores(late, trial, last, Attempt(trial.output), retried=False))
    final = [failure for failure in found if not failure.retried]
    if trial.fault and not any(failure.kind == "error" for failure in final):
        stopped = (step for step in trial.steps if step.status == "error")
        found.append(_from_fault(trial.fault, next(stopped, StepRecord("", "error")), False))
    elif not final:
        stopped = (step for step in trial.steps if step.status != "passed")
        step = next(stopped, StepRecord("", "failed"))
        found.append(Failure("unknown", step.id, "error", "the trace gives no reason", step.role))
    return found


def _failed(scores: list[Score]) -> list[Score]:
    return [score for score in scores if not score.passed and score.required and not score.skipped]


def _is_last_turn(step: StepRecord, trial: Trial) -> bool:
    return step.turn == trial.steps[-1].turn


def _from_fault(fault: Fault, step: StepRecord, retried: bool) -> Failure:
    cause = FAULT_CAUSES.get(fault.kind, fault.kind)
    cause = cause if cause in CAUSES else "unknown"
    return Failure(cause, step.id, "error", fault.message, step.role, retried=retried)


def _from_scores(
    scores: list[Score], trial: Trial, step: StepRecord, attempt: Attempt, retried: bool
) -> Failure:
    score = min(scores, key=lambda score: _RANKS.get(_plain_cause(score), len(_RANKS)))
    reason = score.reason or score.message or f"{score.name} failed"
    if score.score is None:
        return Failure("check_error", step.id, "error", reason, step.role, score, retried)
    cause, culprit = explain(_plain_cause(score), score, trial, step, attempt)
    kind: Literal["evaluation", "validation"]
    kind = "evaluation" if score.type in JUDGES else "validation"
    return Failure(cause, culprit.id, kind, reason, culprit.role, score, retried)


def _plain_cause(score: Score) -> str:
    return "check_error" if score.score is None else CHECK_CAUSES.get(score.type, "wrong_answer")
