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
        {"input": ["a", "b"], "expected": ["x", "y"]},
        {"one": {"input": "a", "expected": "x"}, "two": {"input": "b", "expected": "y"}},
        {"cases": {"one": {"input": "a", "expected": "x"}, "two": {"input": "b", "label": "y"}}},
    ],
)
def test_cases_by_column_or_by_id_are_not_one_case(load, name, document):
    cases = load(name, json.dumps(document))
    assert [(case.input, case.expected) for case in cases] == [("a", "x"), ("b", "y")]


def test_one_case_may_still_hold_lists(load, write):
    lists = {"input": ["b", "a"], "expected": ["a", "b"]}
    write("folder/c.json", json.dumps(lists))
    write("named.json", json.dumps({"id": "sort"} | lists))
    for source in ("folder", "folder/*.json", "named.json"):
        assert [case.input for case in load(source)] == [["b", "a"]]
    assert len(load("c.json", json.dumps({"input": ASKED * 2, "expected": ["a", "b"]}))) == 1


def test_columns_of_different_lengths_are_refused(refusal):
    assert "answer has 1" in refusal("c.json", '{"question": ["a", "b"], "answer": ["x"]}')


def test_the_only_list_in_a_file_is_its_cases(load):
    cases = load("c.json", '{"summaries": [{"topic": "a"}, {"topic": "b"}]}')
    assert [case.variables for case in cases] == [{"topic": "a"}, {"topic": "b"}]


def test_an_evalset_is_known_by_its_turns(load, refusal):
    said = {"parts": [{"text": "Hi"}]}

    def evalset(key):
        turns = [{"user_content": said, key: said}]
        return json.dumps({"eval_cases": [{"case_id": "one", "conversation": turns}]})

    (case,) = load("c.json", evalset("final_response"))
    assert (case.id, case.input, case.expected) == ("one", "Hi", "Hi")
    assert '"agent_content"' in refusal("c.json", evalset("agent_content"))


def langfuse_page(write, number, statuses, data_set="d"):
    items = [
        {"id": f"{data_set}{number}{at}", "status": status, "input": "a", "datasetId": data_set}
        for at, status in enumerate(statuses)
    ]
    meta = {"page": number, "limit": 2, "totalItems": 3, "totalPages": 2}
    write(f"pages/{data_set}{number}.json", json.dumps({"data": items, "meta": meta}))


def test_an_export_needs_all_its_pages_and_its_archived_items_do_not_run(load, refusal, write):
    langfuse_page(write, 1, ["ACTIVE", "ACTIVE"])
    langfuse_page(write, 2, ["ARCHIVED"])
    assert "2 of 3 items" in refusal("pages/d1.json")
    assert "1 of 3 items" in refusal("pages/d2.json")
    for source in ("pages", "pages/*.json", ["pages/d2.json", "pages/d1.json"]):
        assert [case.id for case in load(source)] == ["d10", "d11"]
    langfuse_page(write, 1, ["ACTIVE", "ACTIVE"], "other")
    assert refusal("pages").startswith("pages/other1.json: this is a page")
    langfuse_page(write, 1, ["ACTIVE"] * 3, "joined")
    assert len(load("pages/joined1.json")) == 3
    rows = "\na,ARCHIVED,\nb,ACTIVE,"
    assert len(load("c.csv", f"input,status,sourceTraceId{rows}")) == 1
    assert len(load("c.csv", f"input,status,order{rows}")) == 2


@pytest.mark.parametrize(
    ("part", "whole"),
    [
        ({"has_more": True, "count": 1}, {"has_more": False}),
        ({"meta": {"cursor": "x"}}, {"meta": {"cursor": None}}),
        ({"count": 9, "next": None, "previous": "x"}, {"count": 9}),
        ({"pagination": {"total_pages": 2}}, {"meta": {"totalPages": 1, "totalItems": 9}}),
    ],
)
def test_other_marks_of_a_page_count_too(load, refusal, part, whole):
    items = {"data": [{"input": "a"}]}
    assert "a page of a longer export" in refusal("c.json", json.dumps(items | part))
    assert len(load("c.json", json.dumps(items | whole))) == 1


@pytest.mark.parametrize("name", ["c.json", "c.yaml"])
@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"tests": [{"input": "a"}], "hard": [{"input": "b"}]}, "several keys hold cases"),
        ({"defaults": {"assert": [{"type": "is-json"}]}, "cases": ["a"]}, '"defaults" beside'),
        ([{"topic": "sums", "items": [{"question": "a"}]}], '"items" holds cases'),
        ({"cases": {"easy": [{"input": "a"}], "hard": [{"input": "b"}]}}, '"easy" holds cases'),
        ({"v": 3, "seeds": [{"pairs": [{"question": "a"}]}]}, '"seeds" holds cases'),
        ({"billing": ["Refund me"], "outage": ["It is down"]}, "no list of cases"),
        ({"Two and two?": "4", "Capital?": "Oslo"}, "no list of cases"),
        ({"columns": ["input"], "data": [["a"], ["b"]]}, "no list of cases"),
    ],
)
def test_cases_or_checks_that_would_not_run_are_refused(refusal, name, document, said):
    assert said in refusal(name, json.dumps(document))


@pytest.mark.parametrize(
    "document",
    [
        {"id": "one", "topic": "cats"},
        {"vars": {"shots": [{"question": "a"}]}},
        [{"question": "b", "shots": [{"question": "a"}]}],
    ],
)
def test_one_case_may_have_only_variables_or_hold_examples(load, document):
    assert len(load("c.json", json.dumps(document))) == 1


@pytest.mark.parametrize("answer", ["a/expected.txt", "a_expected.txt", "expected_outputs/a.txt"])
def test_an_answer_in_a_folder_never_runs_as_an_input(refusal, write, answer):
    write("folder/expected_delivery.txt", "When?")
    write(f"folder/{answer}", "Today")
    assert f"{answer}: this looks like an answer" in refusal("folder")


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
        ({"question": "Who won?", "context": "Ada won."}, "context"),
        ({"lesson": "1", "pairs": [{"ask": "Q", "answer": "A"}]}, "answer"),
        ({"sample": ASKED}, "sample"),
        ({"question": "What is it?", "image": "#VALUE!"}, "image"),
        ({"question": "What is it?", "photo": {"bytes": "iVBORw0K"}}, "photo"),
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
