import json

import pytest

from evalgate.project.cases import load_cases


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
        ("rouge", {"threshold": 0.8}),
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


@pytest.mark.parametrize(
    ("value", "items"),
    [
        ('"hello, world",foo', ["hello, world", "foo"]),
        ('"1,000", "2,000"', ["1,000", "2,000"]),
        (r'"say \"hi\"", 5" nail,C:\dir', ['say "hi"', '5" nail', r"C:\dir"]),
    ],
)
def test_quotes_keep_a_comma_inside_an_item(load, value, items):
    cell = f"not-contains-any:{value}".replace('"', '""')
    (case,) = load("a.csv", f'topic,__metadata:category,__expected\ncats,pets,"{cell}"\n')
    assert (case.checks[0].options["value"], case.variables) == (items, {"topic": "cats"})


def test_promptfoos_files_patterns_and_lists_are_honoured(load, write):
    write("t/doc.txt", "The text\n")
    write("t/want.txt", "text")
    write("t/tests2.csv", "doc,lang,__expected\nfile://doc.txt,it,x\n")
    write(
        "t/tests1.yaml",
        """
        - vars: {doc: file://doc.txt, lang: [fr, de]}
          assert:
            - {type: assert-set, assert: [{type: contains, value: file://want.txt, weight: 2}]}
        """,
    )
    write("t/all.yaml", "tests: file://tests*")
    cases = load("t/all.yaml")
    assert [case.variables for case in cases] == [
        {"doc": "The text", "lang": lang} for lang in ("fr", "de", "it")
    ]
    assert cases[0].checks[0].options["value"] == "text"
    assert len(load("b.yaml", "tests: t/tests*.yaml")) == len(load("t/tests*.yaml")) == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- {vars: {a: b}, threshold: 0.5}", 'a.yaml:1: promptfoo\'s "threshold" cannot'),
        ("- {vars: {a: b}, options: {transform: x}}", '"options.transform" cannot be run'),
        ("- vars: {a: file://make.py}", 'variable "a: file://make.py" cannot be run'),
        ("- vars: {a: file://gone.txt}", 'there is no file "file://gone.txt"'),
        ("tests: file://make.py:tests", "made by code or kept elsewhere"),
        ("tests: a.yaml", "names itself"),
        ("defaultTest: {assert: [a]}\ntests: [{vars: {a: b}}]", "evalgate init --from a.yaml"),
        ("- input: a\n  assertt: [{type: regex, value: b}]", 'a.yaml:2: unknown key "assertt"'),
        ("- input: a\n  must: [{type: contains, value: b}]", 'a.yaml:2: "must" holds checks'),
        ("- vars:\n    a: b\n    assert: [{type: regex}]", 'a.yaml:3: "assert" holds checks'),
        ("- vars:\n    a: b\n    checks: {type: regex}", 'a.yaml:3: "checks" holds checks'),
        ("- input: a\n- qn: b", "a.yaml:2: this case has no input, where the one at a.yaml:1"),
        ("- input:\n  expected: b\n- input: a", "a.yaml:1: this case has no input"),
        ("- input: a\n<<<<<<< HEAD\n- input: b\n=======\n", "a.yaml:2: the file holds a merge"),
    ],
)
def test_what_would_run_unchecked_or_misread_is_refused(refusal, text, said):
    assert said in refusal("a.yaml", text)


def test_a_merge_conflict_in_a_table_is_no_case(refusal):
    assert "a.csv:3: the file holds a merge" in refusal("a.csv", "input\na\n<<<<<<< HEAD\nb\n")


OLDER = [
    {"query": "Hi", "reference": "Hello"},
    {"query": "3 km?", "expected_tool_use": [{"tool_name": "convert", "tool_input": {"km": 3}}]},
]


@pytest.mark.parametrize(
    ("name", "value", "variables"),
    [
        ("km.test.json", OLDER, {}),
        (
            "a.json",
            [{"name": "km", "data": OLDER, "initial_session": {"state": {"a": 1}}}],
            {"a": 1},
        ),
    ],
)
def test_adks_older_files_are_conversations(load, name, value, variables):
    (case,) = load(name, json.dumps(value))
    assert (case.id, case.variables) == ("km", variables)
    assert [(one.input, one.expected) for one in case.turns] == [("Hi", "Hello"), ("3 km?", None)]
    assert case.turns[1].checks[0].options["value"] == [{"name": "convert", "arguments": {"km": 3}}]


@pytest.mark.parametrize("match", [1, "in-order", "IN ORDER"])
def test_adks_trajectory_settings_are_honoured(load, match):
    criteria = {"tool_trajectory_avg_score": {"match_type": match, "ignoreArgs": True}}
    text = evalset(conversation=[turn("a", "b", toolUses=[CONVERT])])
    (case,) = load("a.json", text, metrics={"criteria": criteria})
    assert described(case.checks) == [
        ("tool_calls", {"value": [{"name": "convert"}], "match": "in_order"})
    ]


def test_rubrics_on_a_case_and_a_turn_are_judged_and_a_final_state_is_noted(tmp_path, write):
    def rubrics(text):
        return {"rubrics": [{"rubricContent": {"textProperty": text}}]}

    conversation = [turn("a", "b") | rubrics("Short")]
    write(
        "a.json", evalset(conversation=conversation, finalSessionState={"a": 1}, **rubrics("Kind"))
    )
    notes = []
    (case,) = load_cases("a.json", tmp_path, tmp_path, note=notes.append)
    assert [check.options.get("rubric") for check in case.checks[2:]] == ["Kind", "Short"]
    assert "`final_session_state` is not checked" in notes[0]


@pytest.mark.parametrize("wrap", [list, lambda rows: {"name": "set", "examples": rows}])
def test_langsmiths_examples_are_unwrapped(load, wrap):
    one = {"inputs": {"question": "Q"}, "outputs": {"answer": "A"}, "dataset_id": "d"}
    other = {"inputs": {"a": 1, "b": 2}, "outputs": {"answer": 3, "steps": ["add"]}}
    cases = load("a.json", json.dumps(wrap([one, other])))
    assert [(case.input, case.expected, case.shown_variables) for case in cases] == [
        ("Q", "A", {"question": "Q"}),
        ({"a": 1, "b": 2}, 3, {"a": 1, "b": 2}),
    ]
    assert cases[1].variables["expected_steps"] == ["add"]


def test_a_transform_that_picks_a_field_is_kept_and_any_other_refused(load, refusal):
    text = "- vars: {a: b}\n  assert: [{type: contains, value: x, transform: %s}]"
    (case,) = load("a.yaml", text % "JSON.parse(output).reply.text")
    assert case.checks[0].field == "reply.text"
    assert 'with "transform"' in refusal("a.yaml", text % "output.items.length")
