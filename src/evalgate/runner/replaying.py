"""Which recorded trials can be replayed, and what a replay shows about its original."""

from collections.abc import Sequence
from typing import Literal

from evalgate.models.replay import Miss, Replay
from evalgate.trials import Call, Trial
from evalgate.trials.record import OWN_CODE_KINDS

MOST_REPLAYS = 3  # of one case, as its tools really run
# `rescored`: the system did the very same, and the checks say otherwise. `altered`: it asked the
# same, and did something else with the replies. `diverged`: it asked something else, more or less.
Finding = Literal["same", "rescored", "altered", "diverged"]


def why_not_replayed(trial: Trial) -> str:
    """Say what keeps a recorded trial from being replayed; "" if nothing does."""
    if not trial.stored:
        return "the replies are not in .evalgate/replies/"
    for step in trial.steps:
        for attempt in step.attempts if step.kind in OWN_CODE_KINDS else ():
            if attempt.capture == "partly_seen":
                places = ", ".join(attempt.unseen[:2])
                return f'step "{step.id}" also reached {places}, unseen (see `trusted`)'
            if attempt.capture != "seen":
                return f'no model call of step "{step.id}" was seen'
    calls = _answered(trial)
    if not calls or not all(call.key and (call.wire or call.reply) for call in calls):
        return "no reply was recorded"
    states = {str(call.wire.status) for call in calls if call.wire}
    if "masked" in states or trial.was_masked([(call.reply, call.wire) for call in calls]):
        return "a secret was masked in a reply"
    if states - {"whole"}:
        return "a reply was not read to its end"
    return "the recorded trial hung" if trial.fault and trial.fault.kind == "timeout" else ""


def recordings(trials: Sequence[Trial]) -> list[Trial]:
    """Return those of a case's trials that can be replayed."""
    return [trial for trial in trials if not trial.earlier and not why_not_replayed(trial)]


def most_telling(recorded: Sequence[Trial]) -> list[Trial]:
    """Choose the recordings to replay: the first, then others that went another way.

    The first is not chosen by its result, so it is a fair sample if it goes live midway. A pass
    comes next, as only a pass can break.
    """
    chosen, rest = [recorded[0]], list(recorded[1:])

    def novelty(trial: Trial) -> tuple[bool, bool, bool]:
        passed = trial.status == "passed"
        first_pass = passed and all(other.status != "passed" for other in chosen)
        return first_pass, all(_tools(trial) != _tools(other) for other in chosen), passed

    while len(chosen) < MOST_REPLAYS:
        if not (rest := [t for t in rest if all(_said(t) != _said(other) for other in chosen)]):
            break
        chosen.append(max(rest, key=novelty))
    return chosen


def replay_of(trial: Trial, case: Sequence[Trial], *, trusted: bool, live: bool) -> Replay:
    """Return the source of a recorded trial's replies. `case` holds all of its case's trials."""
    # A judge's verdict on an output that came again is recorded with only one of the repeats.
    others = (other for other in case if other is not trial and not other.masked)
    judges = [c for each in (trial, *others) for c in each.all_calls() if c.purpose == "judge"]
    return Replay([*_answered(trial), *judges], trusted=trusted, live=live)


def finding(
    original: Trial, replayed: Trial, *, with_metrics: bool = False, exact: bool = False
) -> Finding:
    """Compare a replay with its original. Users' own metrics count only `with_metrics`.

    Another output with the same scores, as with a timestamp, is the same unless `exact`.
    """
    served = sorted(call.id for call in _answered(replayed))
    if served != sorted(call.id for call in _answered(original)) or not _is_seen(replayed):
        return "diverged"
    same_conduct = _conduct(original) == _conduct(replayed)
    if _results(original) != _results(replayed):
        return "rescored" if same_conduct else "altered"
    exact = exact or any(not call.reused for call in replayed.all_calls())  # a judge went live
    if (exact and not same_conduct) or (with_metrics and original.metrics != replayed.metrics):
        return "altered"
    return "same"


def explain(miss: Miss | None) -> str:
    """Say why a trial went live, as a clause about its case."""
    if not miss:
        return "the calls are not those recorded"
    return {
        "differs": f"a request differs at {miss.detail}",
        "extra": "there is one request more",
        "endpoint": f"{miss.detail} can change behind a request (see `replay: true`)",
        "remote": f"a request names {miss.detail}, which lives at the provider",
    }[miss.kind]


def _answered(trial: Trial) -> list[Call]:
    """A 429 and then a success replays as the success alone."""
    calls = (c for c in trial.all_calls() if c.purpose == "step" and c.backend != "unseen")
    return [call for call in calls if not (call.wire and call.wire.status == "error")]


def _is_seen(trial: Trial) -> bool:
    own = (step for step in trial.steps if step.kind in OWN_CODE_KINDS)
    return all(attempt.capture == "seen" for step in own for attempt in step.attempts)


def _tools(trial: Trial) -> list[str]:
    return [tool.name for s in trial.steps for a in s.attempts for tool in a.tool_calls]


def _said(trial: Trial) -> object:
    replies = (call.reply for call in _answered(trial))
    return [r and (r.text, [(tool.name, tool.arguments) for tool in r.tool_calls]) for r in replies]


def _conduct(trial: Trial) -> object:
    attempts = [attempt for step in trial.steps for attempt in step.attempts]
    tools = [(tool.name, tool.arguments, tool.result) for a in attempts for tool in a.tool_calls]
    return trial.output, trial.fault and trial.fault.kind, [a.output for a in attempts], tools


def _results(trial: Trial) -> object:
    tokens = [call.usage.tokens for call in _answered(trial)]  # a step may report its own
    return (
        trial.status,
        sum(filter(None, tokens)),
        any(call.backend == "unseen" for call in trial.all_calls()),  # a call after its answer
        {
            score.name: (score.passed, score.score and round(score.score, 9), score.required)
            for score in trial.scores
        },
    )
