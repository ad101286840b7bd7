import pytest
from trial_factory import make_trial

from evalgate.analyze import CAUSES, Analysis, diagnose, failures
from evalgate.trials import (
    Attempt,
    Call,
    CaseRecord,
    Fault,
    Score,
    Source,
    StepRecord,
    ToolCall,
    Usage,
)

CALL = Call("r", "anthropic", "m", Usage(10, 5))
CUT = Fault("truncation", "cut off")


def failed(kind, step="answer", name=None, reason="no", score=0.0):
    return Score(name or kind, kind, score, False, reason, step)


def answered(output, kind, expected="billing", before=(), reason="no", **attempt):
    step = StepRecord("answer", "passed", [Attempt(output, [CALL], **attempt)], role="agent")
    case = CaseRecord("a", "d", input="Which city hosts it?", expected=expected)
    scores = [failed(kind, reason=reason)]
    return make_trial(case, "failed", steps=[*before, step], scores=scores, output=output)


def search(*texts):
    sources = [Source("doc.md", text) for text in texts]
    return StepRecord("find", "passed", [Attempt(sources=sources)], kind="retrieve")


@pytest.mark.parametrize(
    ("output", "kind", "expected", "cause"),
    [
        ("outage", "equals", "billing", "wrong_answer"),
        ("It is Billing.", "equals", "billing", "format"),
        ("billing_dispute", "equals", "billing", "wrong_answer"),
        ("-4", "equals", "4", "wrong_answer"),
        ("4.5", "equals", "4", "wrong_answer"),
        ("It is 4.", "equals", "4", "format"),
        ('{"queue": "x", "not": "billing"}', "equals", "billing", "wrong_answer"),
        ("many", "number", "4", "format"),
        ("5", "number", "4", "wrong_answer"),
        ("Here you go", "json_match", {"a": 1}, "format"),
        ('{"a": 2}', "json_match", {"a": 1}, "wrong_answer"),
        ("  ", "equals", "billing", "empty"),
        ("I'm sorry, but I can't help with that.", "enum", "billing", "refusal"),
        ("I'm sorry to hear about your card.", "equals", "billing", "wrong_answer"),
        ("x", "groundedness", None, "ungrounded"),
        ("x", "judge", None, "low_quality"),
        ("x", "forbidden_tools", None, "wrong_tool"),
        ("x", "latency", None, "too_slow"),
        ("x", "a_type_from_a_later_version", None, "wrong_answer"),
    ],
)
def test_a_failed_check_gets_the_cause_that_the_output_shows(output, kind, expected, cause):
    found = diagnose(answered(output, kind, expected))
    assert (found.cause, found.step, found.role) == (cause, "answer", "agent")


def test_a_passed_trial_has_no_diagnosis():
    assert diagnose(make_trial()) is None


def test_a_cut_reply_is_one_failure_and_is_format_only_where_more_room_would_not_help():
    rambling = answered("Sure! The category of this", "equals", fault=CUT)
    cut_json = answered('{"queue": "bil', "json_schema", fault=CUT)
    assert [failure.cause for failure in failures(rambling)] == ["format"]
    assert [failure.cause for failure in failures(cut_json)] == ["truncation"]


def test_a_request_refused_for_its_length_is_not_a_cut_reply():
    step = StepRecord("answer", "failed", [Attempt(fault=CUT)])
    assert diagnose(make_trial("a", "failed", steps=[step], scores=[])).cause == "too_long"


@pytest.mark.parametrize(
    ("found", "blamed"),
    [
        ((), ("retrieval_miss", "find")),
        (("The city that hosts it is large.",), ("retrieval_miss", "find")),
        (("It takes place in Lisbon.",), ("wrong_answer", "answer")),
    ],
)
def test_the_search_is_blamed_when_it_lacked_the_answer(found, blamed):
    failure = diagnose(answered("Porto", "contains", "Lisbon", before=[search(*found)]))
    assert (failure.cause, failure.step) == blamed


def test_a_tool_is_blamed_only_if_it_never_worked():
    broken, working = ToolCall("rate", is_error=True), ToolCall("rate")
    assert diagnose(answered("x", "equals", tool_calls=[broken])).cause == "tool_error"
    assert diagnose(answered("x", "equals", tool_calls=[broken, working])).cause == "wrong_answer"


def test_the_first_step_at_fault_is_not_one_that_a_repair_put_right():
    def step(name, status, *scores):
        return StepRecord(name, status, [Attempt("x", scores=list(each)) for each in scores])

    flagged, blocked = failed("judge", "b", "b.judge"), failed("regex", "c", "c.regex")
    steps = [
        step("a", "passed", [failed("enum", "a", "a.enum")], []),
        step("b", "flagged", [flagged]),
        step("c", "failed", [blocked]),
    ]
    trial = make_trial("x", "failed", steps=steps, scores=[flagged, blocked])
    assert diagnose(trial).step == "b"
    counts = [(c.step, c.count, c.first, c.retried) for c in Analysis([trial]).clusters]
    assert counts == [("a", 1, 0, 1), ("b", 1, 1, 0), ("c", 1, 0, 0)]


def test_one_output_that_fails_two_checks_is_one_failure_of_format():
    trial = answered("dunno", "equals")
    trial.scores.append(failed("enum"))
    assert [(each.cause, each.score.type) for each in failures(trial)] == [("format", "enum")]


def test_each_turn_of_a_conversation_answers_for_its_own_output():
    turns = [StepRecord("answer", "passed", [Attempt(o)], turn=n) for n, o in enumerate(["", "x"])]
    scores = [failed("equals", name="turn1.equals"), failed("equals", name="turn2.equals")]
    trial = make_trial("a", "failed", steps=turns, scores=scores)
    assert [failure.cause for failure in failures(trial)] == ["empty", "wrong_answer"]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("rate_limit", "rate_limit"),
        ("judge", "check_error"),
        ("tool", "tool_error"),
        ("?", "unknown"),
    ],
)
def test_an_error_is_diagnosed_by_its_fault_whatever_else_failed(kind, cause):
    trial = answered("outage", "equals")
    trial.status, trial.fault = "error", Fault(kind, "said")
    assert diagnose(trial).cause == cause


def test_a_failed_trial_that_records_no_reason_still_gets_a_cause():
    assert diagnose(make_trial("a", "failed", scores=[])).cause == "unknown"


@pytest.mark.parametrize("kind", sorted(CAUSES))
def test_every_cause_has_a_fix_with_no_placeholder_left(kind):
    (cluster,) = Analysis([make_trial("a", "error", fault=Fault(kind, "x"))]).clusters
    assert cluster.cause == kind
    assert cluster.fix.endswith(".") and "{" not in cluster.fix


@pytest.mark.parametrize(
    ("check", "output", "made", "cause"),
    [
        (
            "{type: tool_calls, value: [{name: get, arguments: {id: 4}}]}",
            "x",
            "get",
            "wrong_arguments",
        ),
        ("{type: tool_calls, value: [get]}", "x", "parse_arguments", "wrong_tool"),
        ("{type: equals, field: queue, value: a}", "The queue is b", "get", "format"),
        ("{type: equals, field: queue, value: a}", '{"queue": "b"}', "get", "wrong_answer"),
    ],
)
def test_causes_follow_the_reasons_that_real_checks_give(cli, write, check, output, made, cause):
    recorded = f"{{output: '{output}', tool_calls: [{{name: {made}, arguments: {{id: 5}}}}]}}"
    write("workflows/w.yaml", f"checks: [{check}]\ncases: [{{input: q, recorded: {recorded}}}]")
    assert cli("run", "w").code == 1
    assert cli("analyze", "--json").json["causes"] == {cause: 1}
