import json
from pathlib import Path

import pytest
from trial_factory import make_trial

from evalgate.base.values import to_json
from evalgate.trials import CaseRecord, StepRecord

AWKWARD = ["=1+1", "007", "no", "a: b\n- c\n", "{{ x }} Łódź", {"k": [1, None, "1.0"]}, "null"]
AWKWARD += ["a\x85b", "a\u2028b\n", "a\r\nb", " a\n b\n\n", "\ufeffa\x00", "a \nb\t\n", "<<"]


def trace(*trials):
    return "".join(to_json(trial).decode() + "\n" for trial in trials)


def test_failed_trials_become_cases_once_each(cli):
    failed = [make_trial("b", "failed", repeat=repeat) for repeat in range(2)]
    stdin = trace(make_trial("a"), *failed, make_trial("c", "error"))
    result = cli("advanced", "to-cases", "-", "--add-tag", "prod", stdin=stdin)
    assert result.json == {"id": "b", "input": "input b", "expected": "right", "tags": ["prod"]}


@pytest.mark.parametrize("name", ["new.jsonl", "new.yaml"])
def test_appended_cases_read_back_unchanged_and_are_not_added_twice(cli, load, name):
    before = '{"input": "old"}' if name.endswith("jsonl") else "# ours\n- input: old"
    Path(name).write_text(before)
    cases = [CaseRecord(f"c{n}", "d", text, text) for n, text in enumerate(["old", *AWKWARD])]
    stdin = trace(*(make_trial(case, "failed") for case in cases))
    for _ in range(2):
        assert cli("advanced", "to-cases", "-", "-o", name, stdin=stdin).code == 0
    assert [(c.input, c.expected) for c in load(name)[1:]] == [(text, text) for text in AWKWARD]
    assert Path(name).read_text(encoding="utf-8").startswith(before)


def test_a_chosen_trial_can_give_the_expected_answer(cli):
    stdin = trace(make_trial("a", output="seen"), make_trial("b"))
    result = cli("advanced", "to-cases", "-", "--case", "a", "--expect-output", stdin=stdin)
    assert result.json["expected"] == "seen"


def test_a_conversation_stays_a_conversation(cli):
    case = CaseRecord("talk", "d", ["Hi", "Bye"], [None, "Bye"])
    stdin = trace(make_trial(case, "failed", steps=[StepRecord("s", "failed", turn=1)]))
    turns = cli("advanced", "to-cases", "-", stdin=stdin).json["turns"]
    assert [(turn["input"], turn["expected"]) for turn in turns] == [("Hi", None), ("Bye", "Bye")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["-o", "a.csv"], "only to .jsonl and .yaml"),
        (["-o", "nested.yaml"], "plain YAML list"),
        (["--case", "zz"], 'no trial is of the case "zz"'),
        (["--workflow", "dem"], 'Did you mean "demo"?'),
    ],
)
def test_a_refusal_changes_no_file(cli, write, arguments, said):
    text = json.dumps({"cases": [{"input": "a"}]})
    nested = write("nested.yaml", text)
    result = cli("advanced", "to-cases", "-", *arguments, stdin=trace(make_trial("b", "failed")))
    assert (result.code, nested.read_text(), Path("a.csv").exists()) == (2, text, False)
    assert said in result.stderr


def chat(*texts):
    roles = ("user", "assistant")
    return [{"role": roles[number % 2], "content": text} for number, text in enumerate(texts)]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def cases_of(cli, text, *options):
    result = cli("advanced", "to-cases", "-", *options, stdin=text)
    assert result.code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


SYSTEM = {"role": "system", "content": "Be brief"}
COMPLETION = {"choices": [{"message": {"role": "assistant", "content": "A"}}]}
ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "A"}]}
OBSERVED = {"id": "t", "htmlPath": "/t", "timestamp": "2026-01-05T10:00:00Z"}


@pytest.mark.parametrize(
    "text",
    [
        lines({"messages": [SYSTEM, *chat("Q", "A")]}),
        lines(chat("Q", "A")),
        lines({"user_text": "Q", "botReply": "A"}),
        lines({"user": "Q", "assistant": "A"}),
        lines({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]}),
        lines({"request": {"messages": [SYSTEM, *chat("Q")]}, "response": COMPLETION}),
        lines({"request": {"input": "Q"}, "response": {"output": [{"type": "reasoning"}, ITEM]}}),
        lines({"messages": chat("Q"), "response": "A"}),
        lines({"custom_id": "1", "body": {"model": "m", "input": "Q"}, "response": "A"}),
        lines({"event": "started"}, {"userMessage": "Q", "reply": "A", "user": "u7"}),
        lines(*(message | {"session_id": 1} for message in chat("Q", "A"))),
        json.dumps([{"question": "Q", "answer": "A"}], indent=2),
        lines(OBSERVED | {"input": chat("Q"), "output": "A"}),
    ],
)
def test_a_logged_answer_is_recorded_and_is_neither_asked_nor_expected(cli, text):
    (case,) = cases_of(cli, text)
    assert case == {"id": case["id"], "input": "Q", "recorded": {"output": "A"}}


def test_a_logged_chat_becomes_turns_and_its_beginnings_and_copies_go(cli, load):
    log = lines(
        {"messages": chat("Hi", "Hello")},
        {"messages": chat("Hi", "Hello", "Refund order 9"), "response": "Done"},
        {"messages": chat(" hi", "Hey", "REFUND  order 9", "No")},
    )
    first = cli("advanced", "to-cases", "-", "-o", "new.yaml", stdin=log)
    again = cli("advanced", "to-cases", "-", "-o", "new.yaml", stdin=log)
    (case,) = load("new.yaml")
    assert [(turn.input, turn.expected, turn.recorded.output) for turn in case.turns] == [
        ("Hi", None, "Hello"),
        ("Refund order 9", None, "Done"),
    ]
    assert (case.history, case.variables) == ((), {})
    assert "1 new case in new.yaml; 2 duplicates dropped." in first.text
    assert "0 new cases" in again.text


def test_interleaved_sessions_stay_apart(cli):
    rows = [("a", "Hi"), ("b", "Hey"), ("a", "Bye")]
    log = lines(
        *({"session_id": session, "prompt": text} | {"reply": "ok"} for session, text in rows)
    )
    one, other = cases_of(cli, log)
    assert ([turn["input"] for turn in one["turns"]], other["input"]) == (["Hi", "Bye"], "Hey")


def test_an_answer_that_is_made_the_expected_one_is_marked(cli):
    (case,) = cases_of(cli, lines({"messages": chat("Q", "A")}), "--expect-output")
    assert case == {"id": case["id"], "input": "Q", "expected": "A", "tags": ["unverified"]}


def test_a_sample_reaches_the_rare_topics(cli):
    common = [f"Where is my parcel, order {number}?" for number in range(200)]
    rare = ["Reset password please", "password reset fails", "cancel subscription now"]
    texts = [*common[:100], *rare, "subscription cancel today", *common[100:]]
    cases = cases_of(cli, lines(*({"prompt": text} for text in texts)), "--sample", "3")
    asked = " ".join(case["input"] for case in cases)
    assert [asked.count(word) for word in ("parcel", "password", "subscription")] == [1, 1, 1]


def test_a_log_with_keys_of_its_own_is_refused_until_they_are_named(cli):
    log = lines({"user": "u7", "said": {"first": "Q"}, "shown": "A"})
    result = cli("advanced", "to-cases", "-", stdin=log)
    assert (result.code, "input=KEY. Choose from: said, shown, user." in result.text) == (2, True)
    (case,) = cases_of(cli, log, "--column", "input=said.first", "--column", "output=shown")
    assert (case["input"], case["recorded"]) == ("Q", {"output": "A"})


def test_a_logged_error_is_no_answer_and_a_mistyped_key_is_refused(cli, write):
    records = [
        {"prompt": "Any dogs?", "response": {"type": "error", "error": {"message": "Overloaded"}}},
        {"prompt": "Open today?", "response": "Until six."},
    ]
    write("log.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    made = cli("advanced", "to-cases", "log.jsonl", "--expect-output").stdout.splitlines()
    assert [json.loads(line).get("expected") for line in made] == [None, "Until six."]
    refused = cli("advanced", "to-cases", "log.jsonl", "--column", "output=respnse")
    assert (refused.code, 'Did you mean "response"' in refused.text) == (2, True)


@pytest.mark.parametrize(("arguments", "is_told"), [("text", True), ("text, context", False)])
def test_an_agent_that_cannot_see_earlier_turns_is_told_how(cli, write, arguments, is_told):
    write("agent.py", f"def answer({arguments}): return text")
    case = {"input": "And then?", "history": [{"role": "user", "content": "Hi"}]}
    steps, checks = [{"id": "a", "python": "agent:answer"}], [{"type": "not_empty"}]
    write("workflows/w.yaml", json.dumps({"steps": steps, "cases": [case], "checks": checks}))
    assert ("context.history" in cli("run", "w").text) == is_told
