"""A main that lacks the workflow, or cannot read it, neither jams the gate nor opens it."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def team(team):
    team.cases(range(4))
    return team


def accept_and_pass(team, options=""):
    report = team.gate(options, code=3)
    assert report["reason_kinds"] == ["no_criteria"]
    assert [step["command"].split()[2] for step in report["next_steps"]] == ["accept"]
    return team.paste(team.paste(report, "accept"), "diff")


def test_the_first_pull_request_is_green_if_its_cases_can_run(team, monkeypatch):
    team.git("commit -q --allow-empty -m start")
    team.branch()
    team.workflow(a="break c0")
    report = team.gate()
    assert report["headline"] == "w: nothing was compared; 3 of 4 cases passed, pass rate 75.0%"
    assert (report["compared"], report["calls"]) == (False, 4)
    team.workflow(a="break c0", rules=[{"metric": "pass_rate", "condition": "> 0.9"}])
    team.paste(team.gate(code=1), "analyze")
    team.workflow(a="break c0 c2", b="break c1 c3")
    team.paste(team.gate(code=3), "trace")
    team.workflow()
    team.paste(team.gate("--max-budget-usd 0.000001", code=3), "diff", code=3)
    with monkeypatch.context() as fork:
        fork.delenv("ANTHROPIC_API_KEY")
        assert team.gate(code=3)["reason_kinds"] == ["no_key"]
    team.merge()
    assert team.is_green()

    Path("workflows/translation.yaml").write_text(Path("workflows/w.yaml").read_text())
    assert team.run("test diff translation --against main")["compared"] is False
    team.run("test diff translatoin --against main", code=2)
    team.write(".gitignore", "translation.yaml")
    team.run("test diff translation --against main", code=3)


@pytest.mark.parametrize("way", ["name", "file", "root", "copied root"])
def test_renaming_or_moving_a_workflow_is_no_way_to_a_pass(team, way):
    team.commit()
    team.branch()
    team.workflow(a="break c0 c2", name="v" if way == "name" else None)
    if way == "file":
        Path("workflows/w.yaml").rename("workflows/v.yaml")
    elif way != "name":
        (shutil.move if way == "root" else shutil.copytree)("workflows", "app/workflows")
    asked = {"name": "w", "file": "v"}.get(way, "w --root app")
    report = team.run(f"test diff {asked} --against main", code=3)
    assert (report["reason_kinds"], report["calls"]) == (["no_criteria"], 0)
    assert "workflows/w.yaml" in report["reasons"][0]


def test_an_accepted_rename_passes_once(team):
    team.start()
    team.workflow(name="v")
    assert accept_and_pass(team)["compared"] is False
    team.merge()
    team.branch()
    team.workflow(name="u")
    Path("snapshots/accepted/v").rename("snapshots/accepted/u")
    team.gate(code=3)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("workflows/w.yaml", "steps: ["),
        ("gate-rules/w.yaml", "rules: ["),
        ("gate-rules/w.yaml", "rules: [{metric: pas_rate, condition: '> 0'}]"),
        ("evalgate.yaml", "modle: haiku"),
        ("snapshots/w.jsonl", "<<<<<<< HEAD\n"),
    ],
)
def test_the_change_that_mends_main_can_be_accepted(team, file, text):
    team.start()
    team.write(file, text)
    team.merge()
    team.branch()
    team.git("revert -n HEAD~1")
    assert file in " ".join(accept_and_pass(team)["notes"])
    if "snapshots" not in file:  # main's snapshot still sets the bar
        team.workflow(a="break c0 c2")
        assert team.broken(team.gate(code=1)) == {"c0", "c2"}
        team.workflow()
    team.merge()
    assert team.is_green()


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_so_can_one_that_mends_the_code_of_a_check(team, has_snapshot):
    good = "def grade(subject):\n    return subject.output == 'right'"
    team.workflow(checks=[{"type": "python", "function": "grade:grade"}])
    if has_snapshot:
        team.write("grade.py", good)
        team.run("test snapshot w")
    team.write("grade.py", "def grade(:")
    team.commit()
    team.branch()
    team.write("grade.py", good)
    accept_and_pass(team)


def test_a_merged_check_that_raises_can_be_repaired(team):
    team.start().write("own.py", "def check(subject):\n    return typo\n")
    team.workflow(checks=[{"type": "equals"}, {"type": "python", "function": "own:check"}])
    team.merge()
    team.branch()
    team.write("own.py", "def check(subject):\n    return bool(subject.output)\n")
    report = team.gate(code=3)
    assert report["to_accept"] == {"own_criteria": True}
    team.paste(team.paste(report, "accept"), "diff")
    team.workflow(
        a="break c0 c2", checks=[{"type": "equals"}, {"type": "python", "function": "own:check"}]
    )
    assert team.broken(team.gate(code=1)) == {"c0", "c2"}
