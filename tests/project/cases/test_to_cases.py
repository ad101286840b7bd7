import json
from pathlib import Path

import pytest
from trial_factory import make_trial

from evalgate.base.values import to_json
from evalgate.trials import CaseRecord, StepRecord

AWKWARD = ["=1+1", "007", "no", "a: b\n- c\n", "{{ x }} Łódź", {"k": [1, None, "1.0"]}, "null"]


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
