"""A rule reads the numbers that its author means, and every command gives one pass rate."""

import json

import pytest

CODE = """
from itertools import cycle
turns = cycle(["right", "wrong"])

def answer(text):
    return next(turns) if text == "flaky" else "right"

def words(subject):
    return {"words": 1}

def quality(subject):
    return {"quality": 1}
"""
GOOD = {"type": "contains", "value": "right", "name": "quality"}
BAD = GOOD | {"value": "absent"}


@pytest.fixture
def project(write):
    def make(checks, rules=(), on_step=(), cases=({"input": "a"},)):
        write("own.py", CODE)
        step = {"id": "answer", "python": "own:answer", "checks": on_step}
        workflow = {"steps": [step], "cases": cases, "checks": checks, "rules": rules}
        write("workflows/w.yaml", json.dumps(workflow))

    return make


@pytest.mark.parametrize(
    ("where", "value"),
    [
        ({"checks": [GOOD, BAD]}, 1 / 2),
        ({"checks": [GOOD, GOOD, BAD]}, 2 / 3),
        ({"checks": [GOOD], "cases": [{"input": "a", "checks": [BAD]}]}, 1 / 2),
        ({"checks": [GOOD], "on_step": [BAD | {"required": False}]}, 1 / 2),
        ({"checks": [], "cases": [{"turns": [{"input": "a", "checks": [GOOD, BAD]}]}]}, 1 / 2),
    ],
)
@pytest.mark.parametrize("metric", ["quality", "quality_avg"])
def test_checks_that_share_a_name_all_count(cli, project, where, value, metric):
    project(rules=[{"metric": metric, "condition": ">= 0.9"}], **where)
    result = cli("run", "w", "--json")
    assert (result.code, result.json["rules"][0]["value"]) == (1, pytest.approx(value))


@pytest.mark.parametrize(
    "other",
    [GOOD | {"name": "quality-2"}, {"type": "python", "function": "own:quality", "name": "m"}],
)
def test_a_name_with_two_meanings_is_refused(cli, project, other):
    project([BAD, other | {"required": False}], [{"metric": "quality", "condition": ">= 0.5"}])
    result = cli("run", "w")
    assert (result.code, "Rename one" in result.text) == (2, True)


@pytest.mark.parametrize(("metric", "value"), [("avg_score", 0.5), ("answer_avg", 0.5)])
def test_an_evaluator_that_gives_only_metrics_has_no_score(cli, project, metric, value):
    counter = {"type": "python", "function": "own:words", "required": False}
    rules = [{"metric": metric, "condition": ">= 0.6"}, {"metric": "words", "condition": "== 1"}]
    project([GOOD, BAD, counter], rules)
    for command in (("run", "w"), ("advanced", "gate")):
        result = cli(*command, "--json")
        assert (result.code, [r["value"] for r in result.json["rules"]]) == (1, [value, 1])
    checks = cli("advanced", "monitor", "quality", "--json").json["checks"]
    assert [check["check"] for check in checks] == ["quality", "quality-2"]


def test_every_command_gives_one_pass_rate(cli, project):
    cases = [{"input": text} for text in ("flaky", "a", "b", "c")]
    project([GOOD], [{"metric": "pass_rate", "condition": "> 0"}], cases=cases)
    snapshot = cli("test", "snapshot", "w", "--json").json
    status = cli("advanced", "monitor", "status", "--json").json
    gate = cli("advanced", "gate", *snapshot["traces"], "--json").json
    rates = [snapshot["pass_rate"], status["success_rate"], status["trend"][0]["mean"]]
    assert [*rates, gate["rules"][0]["value"]] == [0.875] * 4
    assert "87.5%" in snapshot["headline"]
    assert "87.5%" in status["headline"]
