import asyncio
import json
import shutil
from pathlib import Path

import pytest
from fake_provider import Answer

from evalgate import api

DIFF, GATE = ("test", "diff", "-d", "traces"), ("advanced", "gate")
STORED = Path(__file__).parents[2] / "stored"


def codes(cli):
    return cli(*DIFF).code, cli(*GATE).code


def newest():
    return max(Path("traces").glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns)


@pytest.fixture
def model(suite, provider):
    provider.reply = lambda request: "right"
    suite.use_model()
    suite.snapshot("-n", "2")
    return suite


EDITS = {
    "data file": lambda suite: suite.answers("wrong"),
    "new module": lambda suite: suite.write("json.py", ""),
    "workflow": lambda suite: suite.workflow(data={"tone": "rude"}),
    "check": lambda suite: suite.workflow(
        checks=[{"type": "equals"}, {"type": "regex", "value": "x"}]
    ),
    "own check": lambda suite: suite.cases(10, c0={"checks": [{"type": "regex", "value": "x"}]}),
    "expected": lambda suite: suite.cases(10, c0={"expected": "other"}),
    "added case": lambda suite: suite.cases(11),
    "removed case": lambda suite: suite.cases(9),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_trace_from_before_an_edit_passes_only_by_name(suite, cli, edit):
    suite.snapshot("-n", "2")
    cli("run", "demo")
    assert codes(cli) == (0, 0)
    EDITS[edit](suite)
    assert codes(cli) == (3, 3)
    assert cli("test", "diff", "-d", newest()).code == 3
    named = cli(*GATE, newest())
    assert (named.code, "about these trials" in named.text) == (0, True)


def test_a_committed_prompt_makes_the_trace_stale(model, cli):
    model.commit()
    cli("run", "demo")
    model.write("README.md", "No model reads this.")
    assert codes(cli) == (0, 0)
    model.use_model("Be wrong.")
    model.commit()
    stale = cli(*DIFF, "--against", "HEAD~1")
    assert (stale.code, "next: evalgate test diff demo" in stale.text) == (3, True)
    assert cli("test", "snapshot", "-d", "traces").code == 3


def test_another_server_or_order_of_properties_is_another_system(suite, cli, provider):
    provider.reply = lambda request: '{"a": 1, "b": 2}'

    def workflow(*names):
        schema = {"type": "object", "properties": {name: {} for name in names}}
        suite.workflow(model="mine", steps=[{"id": "a", "output_schema": schema}], checks=[])

    def server(address):
        models = {"mine": {"backend": "openai", "model": "m", "base_url": address}}
        suite.write("evalgate.yaml", json.dumps({"models": models}))

    workflow("a", "b")
    server(f"{provider.url}/v1")
    cli("run", "demo")
    assert cli(*GATE).code == 0
    workflow("b", "a")
    assert cli(*GATE).code == 3
    workflow("a", "b")
    server(f"{provider.url}/v2")
    assert cli(*GATE).code == 3


def test_the_newest_run_decides(model, cli, provider):
    for _ in range(3):
        cli("run", "demo", "-n", "2")
    provider.reply = lambda request: "wrong"
    cli("run", "demo")
    assert codes(cli) == (1, 1)


def test_runs_with_their_own_model_cases_or_shards_stand(model, cli):
    assert (
        cli(
            "run", "demo", "-m", "claude-haiku-5-5", "-e", "low", "--cases", "workflows/demo.jsonl"
        ).code
        == 0
    )
    assert codes(cli) == (0, 0)
    assert "was run with -m claude-haiku-5-5 --effort low" in cli(*GATE).text
    for shard in ("1/2", "2/2"):
        cli("run", "demo", "--shard", shard)
    assert codes(cli) == (0, 0)


@pytest.mark.parametrize("options", [("--sample", "9"), ("-i", "ask"), ("--cases", "few.jsonl")])
def test_a_part_of_the_suite_does_not(suite, cli, options):
    suite.workflow(checks=[{"type": "contains", "value": "right"}])
    suite.write("few.jsonl", '{"id": "c0", "input": "ask c0", "expected": "right"}')
    suite.snapshot("-n", "2")
    assert cli("run", "demo", *options).code == 0
    assert codes(cli) == (3, 3)


def test_a_trace_stands_in_another_clone_whatever_the_run_left_behind(suite, cli, monkeypatch):
    source = Path("scripted.py").read_text()
    writing = 'open("cache.db", "a").write("x")\n    answers ='
    suite.write("scripted.py", source.replace("answers =", writing))
    suite.commit()
    suite.snapshot("-n", "2")
    suite.git("add", "snapshots")
    suite.git("commit", "-qm", "Snapshot")
    for shard in ("1/2", "2/2"):
        cli("run", "demo", "--shard", shard, "--report", "page.html")
    assert codes(cli) == (0, 0)
    suite.write("cache.db", "edited by hand")
    assert codes(cli) == (3, 3)
    suite.git("clone", "-q", ".", "clone")
    shutil.copytree("traces", "clone/downloaded")
    monkeypatch.chdir("clone")
    assert cli("test", "diff", "-d", "downloaded", "--against", "main").code == 0


def test_two_runs_can_be_compared_after_the_system_has_moved_on(suite):
    old, new = (asyncio.run(api.run("demo", trials=2)) for _ in range(2))
    suite.answers("wrong")
    assert asyncio.run(api.compare(old, new)).verdict == "pass"


def test_a_run_is_not_resumed_with_other_files(suite, cli):
    cli("run", "demo")
    assert cli("run", "demo", "--resume", newest()).code == 0
    suite.answers("wrong")
    refused = cli("run", "demo", "--resume", newest())
    assert (refused.code, "answers.json" in refused.text) == (2, True)


def test_diff_eval_believes_a_snapshot_only_of_that_revisions_code(suite, cli):
    suite.snapshot()
    suite.commit()
    suite.answers("wrong", c0="right")
    suite.commit()
    assert cli("advanced", "diff-eval", "demo", "HEAD~1", "HEAD").code == 3
    cli("run", "demo", "-n", "2")
    assert cli("advanced", "diff-eval", "demo", "HEAD~1", "HEAD").code == 1


def test_every_snapshot_needs_new_trials(model, cli):
    shutil.copy("workflows/demo.yaml", "workflows/other.yaml")
    cli("test", "snapshot", "other", "-n", "2")
    cli("run", "demo")
    assert (cli(*DIFF).code, cli(*DIFF, "demo").code) == (3, 0)


def test_a_snapshot_of_one_case_does_not_stand_for_ten(suite, cli):
    suite.snapshot("--case", "c1")
    assert suite.diff().code == 0
    suite.answers(c2="wrong")
    assert (suite.diff().code, cli(*DIFF).code, suite.diff("--case", "c1").code) == (3, 3, 0)


def test_a_snapshot_that_the_suite_has_outgrown_does_not_either(suite):
    suite.cases(2)
    suite.snapshot()
    suite.cases(10)
    suite.answers(c2="wrong")
    assert suite.diff().code == 0
    suite.answers("wrong", c0="right", c1="right")
    assert suite.diff().code == 3


def test_an_outage_is_no_baseline(suite, cli):
    suite.answers(c0="crash", c1="crash")
    assert "--accept" in suite.snapshot(code=3).text
    assert cli("test", "snapshot", "-d", newest()).code == 3
    assert not suite.path.exists()
    suite.snapshot("--accept")
    suite.answers(c0="crash")
    suite.snapshot()


def test_a_search_is_of_todays_documents(suite, cli):
    suite.write("../documents-elsewhere/a.md", "ask and be right")
    suite.workflow(
        steps=[{"id": "find", "retrieve": {}}], checks=[{"type": "contains", "value": "right"}]
    )
    cli("advanced", "rag", "index", "-d", "../documents-elsewhere")
    suite.snapshot("-n", "2")
    cli("run", "demo")
    assert codes(cli) == (0, 0)
    suite.write("../documents-elsewhere/a.md", "ask and be wrong")
    assert (*codes(cli), suite.diff().code) == (3, 3, 1)
    shutil.copy(STORED / "index-format-1.sqlite", ".evalgate/indexes/default.sqlite")
    refused = suite.diff()
    assert (refused.code, "rag index" in refused.text) == (3, True)


def test_a_rule_on_change_is_unsettled_while_errors_are_left(model, cli, provider):
    rule = {"metric": "pass_rate", "compare": "change", "condition": ">= 0"}
    model.write("change.yaml", json.dumps({"rules": [rule]}))
    provider.reply = lambda r: Answer(body="not a reply") if r.prompt == "ask c0" else "right"
    cli("run", "demo")
    result = cli(*GATE, "--rules", "change.yaml", "--json")
    assert (result.code, result.json["rules"][0]["verdict"]) == (3, "inconclusive")


def test_a_diff_that_stops_midway_has_no_verdict(model, provider):
    model.cases(12)
    provider.reply = lambda r: Answer(status=402) if r.prompt == "ask c11" else "right"
    result = model.diff("-j", "1", "--json")
    assert result.code == 3
    assert result.json["reason_kinds"] == ["incomplete"]
    assert "402" in result.json["reasons"][0]
