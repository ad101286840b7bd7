import json

import pytest


def described(checks):
    return [(check.type, check.options) for check in checks]


@pytest.mark.parametrize(
    ("cell", "kind", "options", "negate"),
    [
        ("Paris", "equals", {"value": "Paris", "exact": True}, False),
        ("note: call me", "equals", {"value": "note: call me", "exact": True}, False),
        ("not-contains: a: b", "contains", {"value": "a: b", "ignore_case": False}, True),
        ("icontains-any: a, b", "contains_any", {"value": ["a", "b"], "ignore_case": True}, False),
        ("regex: ^a+", "regex", {"pattern": "^a+"}, False),
        ("latency(1500)", "latency", {"max_seconds": 1.5}, False),
        ("llm-rubric: Is kind", "judge", {"rubric": "Is kind"}, False),
    ],
)
def test_a_promptfoo_cell_becomes_a_check(load, cell, kind, options, negate):
    (case,) = load("a.csv", f'topic,__expected1,__expected2,__description\ncats,"{cell}",,x\n')
    assert described(case.checks) == [(kind, options)]
    assert (case.checks[0].negate, case.variables) == (negate, {"topic": "cats"})


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("javascript: output.length > 3", '"javascript" cannot be run'),
        ("not-similar(0.8): Hello", '"not-similar" cannot be run'),
        ("is-sql", '"is-sql" cannot be run'),
        ("contains: {{topic}}", "holds a file or a template"),
        ("contains:", "needs a value"),
    ],
)
def test_an_assertion_that_cannot_run_is_refused_by_name(refusal, cell, said):
    message = refusal("a.csv", f"topic,__expected\ncats,{cell}\n")
    assert message.startswith("a.csv:2: ")
    assert said in message


def test_promptfoo_tests_in_yaml_keep_their_assertions(load):
    (case,) = load("a.yaml", "- vars: {topic: cats}\n  assert: [{type: contains, value: 1.50}]")
    assert case.variables == {"topic": "cats"}
    assert described(case.checks) == [("contains", {"value": "1.50", "ignore_case": False})]


def turn(asked, answer, **intermediate):
    return {
        "userContent": {"parts": [{"text": asked, "functionCall": None}]},
        "finalResponse": {"parts": [{"text": "hm", "thought": True}, {"text": answer}]},
        "intermediateData": intermediate,
    }


def evalset(**case):
    return json.dumps({"evalSetId": "s", "evalCases": [{"evalId": "km", **case}]})


CONVERT = {"name": "convert", "args": {"fromUnit": "km", "note": None}}
EXPECTED_CALL = {"name": "convert", "arguments": CONVERT["args"]}


def test_an_evalset_gives_turns_with_the_default_metrics(load):
    events = [{"content": {"parts": [{"functionCall": CONVERT}]}}]
    turns = [turn("3 km?", "3000", invocationEvents=events), turn("Thanks", "Welcome")]
    (case,) = load("a.test.json", evalset(conversation=turns, sessionInput={"state": {"aB": 1}}))
    assert [(one.input, one.expected) for one in case.turns] == [
        ("3 km?", "3000"),
        ("Thanks", "Welcome"),
    ]
    assert described(case.turns[0].checks) == [
        ("tool_calls", {"value": [EXPECTED_CALL], "match": "exact"}),
        ("rouge", {"threshold": 0.7}),
    ]
    assert case.turns[1].checks[0].options["value"] == []
    assert (case.id, case.variables) == ("km", {"aB": 1})


def test_a_recorded_turn_is_kept_beside_the_expected_one(load):
    results = [{"name": "convert", "response": {"m": 3000}}]
    actual = [turn("3 km?", "It is 3000", toolUses=[CONVERT], toolResponses=results)]
    text = evalset(
        evalMode="trace", conversation=[turn("3 km?", "3000")], actualConversation=actual
    )
    (case,) = load("a.evalset.json", text)
    assert (case.input, case.expected, case.turns) == ("3 km?", "3000", ())
    assert case.recorded.output == "It is 3000"
    assert case.recorded.tool_calls == ({**EXPECTED_CALL, "result": '{"m": 3000}'},)


def test_a_recording_alone_is_not_its_own_expected_answer(load):
    (case,) = load("a.json", evalset(evalMode="trace", actualConversation=[turn("a", "b")]))
    assert (case.expected, case.checks, case.recorded.output) == (None, (), "b")


def test_metric_settings_beside_an_evalset_are_used(load, write):
    arguments = {"ignore_tree": {"at": {"time": True}}, "number_tolerance": 0.1}
    trajectory = {"default": {"arguments": arguments}, "subset_matching": True}
    response = {"text_strategy": {"match": "contains", "case_insensitive": True}}
    metrics = [
        {"metric_name": "tool_trajectory_avg_score", "criterion": {"tool_trajectory": trajectory}},
        {"metric_name": "final_response_avg_score", "criterion": {"final_response": response}},
    ]
    write("test_config.json", json.dumps({"metrics": metrics}))
    (case,) = load("a.json", evalset(conversation=[turn("a", "b", toolUses=[CONVERT])]))
    leeway = {"tolerance": 0.1, "ignore": ["at.time"]}
    assert described(case.checks) == [
        ("tool_calls", {"value": [EXPECTED_CALL], "match": "subset", **leeway}),
        ("contains", {"ignore_case": True}),
    ]


@pytest.mark.parametrize(
    ("case", "criteria", "said"),
    [
        ({"conversation": [turn("a", "b")]}, {"safety_v1": 1}, '"safety_v1" cannot be run'),
        ({"conversation": [turn("a", "b")]}, {}, "there are no metrics"),
        ({"conversationScenario": {}}, None, "needs a simulated user"),
        ({"conversation": [{}]}, None, "missing required field `user_content`"),
        (
            {"conversation": [turn("a", "b")] * 2, "actualConversation": [turn("a", "b")]},
            None,
            "expects 2 turns, but recorded 1",
        ),
    ],
)
def test_an_evalset_that_cannot_be_run_as_written_is_refused(refusal, case, criteria, said):
    metrics = None if criteria is None else {"criteria": criteria}
    assert said in refusal("a.json", evalset(**case), metrics=metrics)
