"""A new check that would stop main's update is found before the merge, for few calls or none."""

import json

import pytest

EQUALS = {"type": "equals"}
OWN = """
def raises(subject):
    return 1 / (subject.case_id != "c3") > 0

def never(subject):
    return False

def once(subject):
    return subject.case_id == "c3"

def reads(subject):
    return (subject.workspace / "a.txt").read_text() == "a"
"""


def adding(team, check, options="", code=0):
    team.workflow(checks=[EQUALS, check])
    report = team.gate(options, code)
    assert report.get("reason_kinds") == (["broken_check"] if code else [])
    assert report["totals"]["calls"] == report["calls"]
    return report


def python(name):
    return {"type": "python", "function": f"own:{name}"}


def test_new_checks_that_ask_no_model_are_tried_on_every_case_for_nothing(team):
    team.write("own.py", OWN)
    team.cases(range(4), c0={"files": {"a.txt": "a"}})
    team.start()
    report = adding(team, python("raises"), code=3)
    assert ('on the case "c3"' in report["reasons"][0], report["calls"]) == (True, 0)
    assert adding(team, python("never"), code=3)["calls"] == 0
    assert adding(team, python("reads"), "--case c0")["calls"] == 0
    tool = {"type": "tool_calls", "value": ["look_up"]}
    assert adding(team, tool, code=3)["calls"] == 0
    adding(team, tool, "--case c1")  # one case does not stand for the suite
    adding(team, tool | {"required": False})
    adding(team, python("once"))
    team.merge()
    assert team.update()["pass_rate"] == 0.25


@pytest.mark.parametrize(
    ("verdict", "code", "calls"), [(1, 0, 1), (0, 3, 4), ("unreadable", 3, None)]
)
def test_a_new_judge_is_asked_until_it_passes_a_case(team, monkeypatch, verdict, code, calls):
    graded = json.dumps({"reason": "Read it.", "score": verdict})
    team.provider.reply = lambda request: graded if "Polite" in str(request.body) else "right"
    team.cases(range(4))
    team.start()
    report = adding(team, {"type": "judge", "rubric": "Polite"}, code=code)
    assert report["calls"] == calls if calls else "error" in report["headline"]
    monkeypatch.delenv("ANTHROPIC_API_KEY")  # a fork cannot ask it, and is not blocked for that
    assert team.gate()["calls"] == 0
