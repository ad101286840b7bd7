"""Finds each failure in a trial, its cause, and the first step at fault."""

import re
from typing import Literal

from msgspec import Struct

from evalgate.analyze.causes import CAUSES, CHECK_CAUSES, FAULT_CAUSES
from evalgate.analyze.symptoms import explain
from evalgate.trials import Attempt, Fault, Score, StepRecord, Trial

# When one output fails several checks, the cause that explains the others comes first.
_PRECEDENCE = ("check_error", "wrong_tool", "tool_loop", "format", "ungrounded", "wrong_answer")
_RANKS = {cause: rank for rank, cause in enumerate(_PRECEDENCE)}
_TURN = re.compile(r"turn([0-9]{1,6})\.")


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
    """Return the earliest failure that no retry followed. The trial must not have passed."""
    final = [failure for failure in found if not failure.retried]
    if trial.status == "error":  # it is an error because of a fault, whatever else was wrong
        final = [failure for failure in final if failure.kind == "error"] or final
    return final[0]


def failures(trial: Trial) -> list[Failure]:
    """Return one failure for each fault and each rejected output, in the order of the steps."""
    found: list[Failure] = []
    passed = trial.status == "passed"
    late = [] if passed else _failed_at_the_end(trial)
    for step in trial.steps:
        if not late and step.status == "passed" and len(step.attempts) == 1:
            continue
        for attempt in step.attempts:
            scores, fault = _failed(attempt.scores), attempt.fault
            retried = attempt is not step.attempts[-1]
            if late and not retried:
                scores += [score for score in late if _saw(score, step, trial)]
                late = [score for score in late if not _saw(score, step, trial)]
            # A reply that was cut off is still checked, and may have been wrong before the cut.
            if scores and (fault is None or fault.kind == "truncation"):
                found.append(_from_scores(scores, trial, step, attempt, retried))
            elif fault and fault.kind != "skipped":
                found.append(_from_fault(fault, step, retried))
    if passed:
        return found
    if late:
        last = trial.steps[-1] if trial.steps else StepRecord(late[0].step, "failed")
        attempt = last.attempts[-1] if last.attempts else Attempt(trial.output)
        found.append(_from_scores(late, trial, last, attempt, retried=False))
    final = [failure for failure in found if not failure.retried]
    unexplained = trial.status == "error" and all(failure.kind != "error" for failure in final)
    if trial.fault and (unexplained or not final):
        stopped = (step for step in trial.steps if step.status == "error")
        found.append(_from_fault(trial.fault, next(stopped, StepRecord("", "error")), False))
    elif not final:
        stopped = (step for step in trial.steps if step.status != "passed")
        step = next(stopped, StepRecord("", "failed"))
        found.append(Failure("unknown", step.id, "error", "the trace gives no reason", step.role))
    return found


def _failed(scores: list[Score]) -> list[Score]:
    return [score for score in scores if not score.passed and score.required and not score.skipped]


def _failed_at_the_end(trial: Trial) -> list[Score]:
    failed = _failed(trial.scores)
    for step in trial.steps:
        if failed and step.status != "passed" and step.attempts:
            on_step = {score.name for score in step.attempts[-1].scores}
            failed = [score for score in failed if score.name not in on_step]
    return failed


def _saw(score: Score, step: StepRecord, trial: Trial) -> bool:
    """Say whether a check at the end of a turn looked at this step's output."""
    named = _TURN.match(score.name)
    turn = int(named[1]) - 1 if named else trial.steps[-1].turn
    return score.step == step.id and turn == step.turn


def _from_fault(fault: Fault, step: StepRecord, retried: bool) -> Failure:
    cause = FAULT_CAUSES.get(fault.kind, fault.kind)
    if cause == "truncation" and step.attempts and not any(each.calls for each in step.attempts):
        cause = "too_long"  # the request was refused, so there was no reply to cut
    cause = cause if cause in CAUSES else "unknown"
    return Failure(cause, step.id, "error", fault.message, step.role, retried=retried)


def _from_scores(
    scores: list[Score], trial: Trial, step: StepRecord, attempt: Attempt, retried: bool
) -> Failure:
    score = scores[0] if len(scores) == 1 else min(scores, key=_rank)
    reason = score.reason or score.message or f"{score.name} failed"
    if score.score is None:
        return Failure("check_error", step.id, "error", reason, step.role, score, retried)
    cause, culprit = explain(_plain_cause(score), score, trial, step, attempt)
    kind: Literal["evaluation", "validation"]
    kind = "evaluation" if score.is_judge else "validation"
    return Failure(cause, culprit.id, kind, reason, culprit.role, score, retried)


def _rank(score: Score) -> int:
    return _RANKS.get(_plain_cause(score), len(_RANKS))


def _plain_cause(score: Score) -> str:
    return "check_error" if score.score is None else CHECK_CAUSES.get(score.type, "wrong_answer")
