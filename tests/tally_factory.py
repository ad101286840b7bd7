"""Tallies written as strings, with a letter for each trial: `tally(a="PPF", b="E")`."""

from trial_factory import make_trial

from evalgate.gate.tally import Tally
from evalgate.trials import Call, CaseRecord, Fault, Score, Usage


def check(name, score=1.0, *, digest="d", **fields):
    return Score(name, fields.pop("type", name), score, score > 0.5, digest=digest, **fields)


def checked(*scores):
    """A trial's fields, from its scores."""
    passed = all(score.passed for score in scores if score.required)
    return {"status": "passed" if passed else "failed", "scores": list(scores)}


def spending(tokens, cost=None):
    """The fields of a trial that passed with one call."""
    return {"calls": [Call("id", "backend", "model", Usage(tokens, 0, cost_usd=cost))]}


LETTERS = {
    "P": {"status": "passed"},
    "F": {"status": "failed"},
    "E": {"status": "error"},
    "C": {"status": "failed", "scores": [], "fault": Fault("crash", "it crashed")},
    "U": {"status": "passed", "scores": []},  # no check looked at it
}


def tally(*, tags=None, test_split=(), edited=(), **cases):
    """Each case is a list of letters or of trials' fields. An empty one has not run yet."""
    result = Tally()
    for name, trials in cases.items():
        digest = "edited" if name in edited else "first"
        split = "test" if name in test_split else None
        case = CaseRecord(name, digest, tags=(tags or {}).get(name, []), split=split)
        result.declare(name, digest, case.tags, split)
        for repeat, fields in enumerate(trials):
            fields = LETTERS[fields] if isinstance(fields, str) else fields
            result.add(make_trial(case, repeat=repeat, **fields))
    return result


def many(count, trials):
    """Cases c0, c1... that all have these trials."""
    return {f"c{n}": trials for n in range(count)}
