"""Other tools' cases, from the file to the verdict."""

import csv
import json

import pytest

from evalgate.trials.reader import read_trials

SCHEMA = json.dumps({"type": "object", "required": ["a"]})
# An assertion, an output that meets it, and one that does not.
ASSERTIONS = [
    ("Paris", "Paris", "paris"),
    ("contains: Par", "Paris", "paris"),
    ("not-icontains: PAR", "Lyon", "paris"),
    ("contains-any: a, b", "b", "c"),
    ("contains-all: a, b", "ab", "a"),
    ("starts-with: a", "ab", "ba"),
    ("regex: ^a+$", "aa", "ab"),
    ("is-json", "{}", "{"),
    (f"is-json: {SCHEMA}", '{"a": 1}', "{}"),
    ("rouge-n(0.5): the red fox", "a red fox", "a blue hen"),
]


def statuses(cli, write, cases):
    write("w.yaml", f"cases: {cases}")
    result = cli("run", "w.yaml", "--trace-jsonl", "t.jsonl")
    assert result.code in (0, 1), result.stderr
    return {trial.case.id: trial.status for trial in read_trials(["t.jsonl"])}


def test_promptfoo_assertions_pass_and_fail_as_written(cli, write):
    rows = [
        (f"{status} {cell}", "x", output, cell)
        for cell, *outputs in ASSERTIONS
        for status, output in zip(("passed", "failed"), outputs, strict=True)
    ]
    with write("a.csv", "").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "input", "output", "__expected"), *rows])
    assert statuses(cli, write, "a.csv") == {row[0]: row[0][:6] for row in rows}


@pytest.mark.parametrize(
    ("city", "answer", "status"),
    [
        ("Oslo", "It is 18 today", "passed"),
        ("Rome", "It is 18", "failed"),
        ("Oslo", "No", "failed"),
    ],
)
def test_a_recorded_conversation_is_scored_turn_by_turn(cli, write, city, answer, status):
    def conversation(city, answer):
        tools = {"tool_uses": [{"name": "weather", "args": {"city": city}}]}
        return [
            {
                "user_content": {"parts": [{"text": asked}]},
                "final_response": {"parts": [{"text": said}]},
                "intermediate_data": used,
            }
            for asked, said, used in [("Hi", "Hello", {}), ("Weather?", answer, tools)]
        ]

    case = {"eval_id": "w", "conversation": conversation("Oslo", "It is 18")}
    case |= {"eval_mode": "trace", "actual_conversation": conversation(city, answer)}
    write("a.evalset.json", json.dumps({"eval_cases": [case]}))
    assert statuses(cli, write, "a.evalset.json") == {"w": status}
