"""The shapes in which public data sets and exports come."""

import json

import pytest

ASKED = [{"role": "user", "content": "Q"}]


@pytest.mark.parametrize("name", ["c.json", "c.yaml"])
@pytest.mark.parametrize(
    "document",
    [
        {"input": {"0": "a", "1": "b"}, "expected": {"0": "x", "1": "y"}},
        {"question": ["a", "b"], "answer": ["x", "y"]},
        {"one": {"input": "a", "expected": "x"}, "two": {"input": "b", "expected": "y"}},
        {"cases": {"one": {"input": "a", "expected": "x"}, "two": {"input": "b", "label": "y"}}},
    ],
)
def test_cases_by_column_or_by_id_are_not_one_case(load, name, document):
    cases = load(name, json.dumps(document))
    assert [(case.input, case.expected) for case in cases] == [("a", "x"), ("b", "y")]


def test_one_case_may_still_hold_lists(load):
    (case,) = load("c.json", '{"input": ["b", "a"], "expected": ["a", "b"]}')
    assert case.input == ["b", "a"]


@pytest.mark.parametrize(
    ("row", "sent"),
    [
        ({"question": [ASKED]}, [["Q"]]),
        ({"question": [ASKED, ASKED]}, [["Q"], ["Q", "Fine", "Q"]]),
        ({"custom_id": "r", "method": "POST", "body": {"messages": ASKED}}, [["Q"]]),
        ({"custom_id": "r", "params": {"system": "S", "messages": ASKED}}, [["S", "Q"]]),
        ({"contents": [{"role": r, "parts": [{"text": "Q"}]} for r in ("user", "model")]}, [["Q"]]),
        ({"question": "Oslo or Rome?", "choices": ["Oslo", "Rome"]}, [["Oslo or Rome?"]]),
        ({"input": "Q", "correct_answer": "A", "instruction": ""}, [["Q"]]),
    ],
)
def test_the_model_is_asked_the_question(run_row, provider, row, sent):
    assert run_row(row).code == 0
    assert [[m["content"] for m in r.body["messages"]] for r in provider.requests] == sent


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ({"instruction": "Translate it.", "input": "Hello"}, "instruction"),
        ({"question": "Capital?", "choices": ["Oslo", "Rome"]}, "choices"),
        ({"question": "A city?", "choices": {"text": ["Oslo"], "label": ["A"]}}, "choices"),
        ({"input_question": "Q", "output_answer": "A"}, "output_answer"),
        ({"item": {"ticket": "Q", "correct_label": "A"}}, "correct_label"),
        ({"stem": "Q", "answerKey": "A"}, "answerKey"),
    ],
)
def test_half_a_question_or_one_with_its_answer_needs_a_prompt(run_row, provider, row, name):
    refused = run_row(row)
    assert refused.code == 2 and f'"{name}"' in refused.stderr and not provider.requests
    assert run_row(row, "prompt: Hello").code == 0


@pytest.fixture
def run_row(cli, write, provider):
    def run(row, step=""):
        provider.reply = lambda request: "Fine"
        write("c.jsonl", json.dumps(row))
        write(
            "w.yaml", f"steps: [{{id: a, {step}}}]\ncases: c.jsonl\nchecks: [{{type: not_empty}}]"
        )
        return cli("run", "w.yaml", "-m", "openai:small")

    return run


@pytest.mark.parametrize("times", [(2, 2, 1, 1), [f"2026-01-01T10:0{n}:00Z" for n in (4, 3, 2, 1)]])
def test_a_log_with_the_newest_first_is_put_in_order(cli, write, times):
    said = [("assistant", "A2"), ("user", "Q2"), ("assistant", "A1"), ("user", "Q1")]
    records = (
        {"session_id": "s", "role": role, "content": text, "timestamp": time}
        for (role, text), time in zip(said, times, strict=True)
    )
    write("log.jsonl", "\n".join(map(json.dumps, records)))
    turns = json.loads(cli("advanced", "to-cases", "log.jsonl").stdout)["turns"]
    assert [(t["input"], t["recorded"]["output"]) for t in turns] == [("Q1", "A1"), ("Q2", "A2")]
