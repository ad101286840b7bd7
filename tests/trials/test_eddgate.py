import random

import pytest

from evalgate.base.errors import UsageError
from evalgate.trials.reader import read_trials
from evalgate.trials.selection import select_runs

START = ("__workflow__", "workflow_start", {"output": "Helpdesk"})
END = ("__workflow__", "workflow_end", {"output": "success", "latencyMs": 1500})
CALL = ("draft", "llm_call", {"model": "sonnet", "inputTokens": 10, "outputTokens": 2, "cost": 0.5})
STEP_END = ("draft", "step_end", {"latencyMs": 5, "inputTokens": 10, "outputTokens": 2})
BUSY = ("draft", "error", {"error": "HTTP 429 rate_limit"})


def validation(*messages):
    failures = [{"rule": {"type": "length", "message": message}} for message in messages]
    result = {"passed": not failures, "failures": failures}
    return "draft", "validation", {"validationResult": result}


def evaluation(score, reasoning="vague"):
    result = {"score": score, "passed": score > 0.7, "action": "flag", "reasoning": reasoning}
    return "draft", "evaluation", {"evaluationResult": result}


def events(*steps, trace="r1"):
    return [
        {"timestamp": f"2026-02-03T09:00:{second:02}Z", "traceId": trace}
        | {"stepId": step, "type": kind, "data": data}
        for second, (step, kind, data) in enumerate(steps)
    ]


@pytest.fixture
def imported(save):
    def read(*steps):
        (trial,) = read_trials([save("t.jsonl", *events(*steps))])
        return trial

    return read


def test_repairs_and_errors_are_attempts_and_tokens_count_once(imported):
    judge = ("draft/eval", "llm_call", {"model": "haiku", "inputTokens": 5, "outputTokens": 1})
    tries = [CALL, validation("too short"), BUSY, CALL, validation(), judge, evaluation(0.9)]
    trial = imported(START, *tries, STEP_END, END)
    first, refused, last = trial.steps[0].attempts
    assert (trial.workflow, trial.status, trial.seconds) == ("Helpdesk", "passed", 1.5)
    assert [(s.type, s.passed, s.message) for s in first.scores] == [("length", False, "too short")]
    assert (refused.fault.kind, refused.scores) == ("rate_limit", [])
    assert [call.purpose for call in last.calls] == ["step", "judge"]
    assert [(s.name, s.score) for s in trial.scores] == [
        ("draft.validation", 1),
        ("draft.evaluation", 0.9),
    ]
    assert (trial.usage.tokens, trial.usage.cost_usd) == (30, None)


@pytest.mark.parametrize(
    ("steps", "status", "reason"),
    [
        ([CALL, evaluation(0.4), END], "failed", "vague"),
        ([CALL, validation("no queue", "too short"), END], "failed", "no queue"),
        ([CALL, validation(), STEP_END], "error", "the run has no workflow_end event"),
        ([CALL, evaluation(0, "[eval-error] down"), END], "error", "[eval-error] down"),
        ([BUSY, END], "error", "HTTP 429 rate_limit"),
        ([CALL, (*END[:2], {"output": "partial"})], "failed", 'the run ended as "partial"'),
    ],
)
def test_a_run_that_went_wrong_is_never_clean(imported, steps, status, reason):
    trial = imported(START, *steps)
    assert (trial.status, trial.reason) == (status, reason)
    assert status != "error" or all(score.passed for score in trial.scores)


def test_shuffled_lines_of_many_runs_give_the_same_trials(save, small_blocks):
    steps = START, CALL, validation("short"), CALL, validation(), END
    lines = [line for number in range(9) for line in events(*steps, trace=f"r{number}")]
    in_order = list(read_trials([save("a.jsonl", *lines)]))
    random.Random(1).shuffle(lines)
    shuffled = select_runs([save("b.jsonl", *lines)]).trials()
    assert [trial.status for trial in in_order] == ["passed"] * 9
    assert sorted(shuffled, key=lambda trial: trial.run.id) == in_order


def test_an_unknown_event_is_refused_at_its_line(save, small_blocks):
    path = save("t.jsonl", *events(START, CALL, CALL, CALL, ("draft", "guess", {}), END))
    with pytest.raises(UsageError, match=r"^t\.jsonl:5: .*'guess'"):
        list(read_trials([path]))


def test_a_torn_end_leaves_the_run_incomplete(save):
    path = save("t.jsonl", *events(START, CALL, END))
    path.write_bytes(path.read_bytes()[:-20])
    assert [trial.status for trial in read_trials([path])] == ["error"]
