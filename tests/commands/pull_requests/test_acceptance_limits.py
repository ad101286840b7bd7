"""An acceptance serves one change, covers the failures that were shown, and is one file."""

from itertools import count
from pathlib import Path

import pytest
from fake_provider import Answer

FOLDER = Path("snapshots/accepted/w")
CHECKS = [
    {"type": "contains", "value": "right", "name": "answer"},
    {"type": "contains", "value": "SECRET", "negate": True, "name": "leak"},
]


@pytest.fixture
def team(team):
    team.cases(range(4))
    return team


def test_an_acceptance_that_main_holds_anywhere_in_any_state_does_not_count(team):
    def text(name):
        return f'id: "{name}"\nreason: meant\ncases: [c0]\n'

    team.start()
    team.write(FOLDER / "mended.yaml", "cases: [c0")
    team.write(FOLDER / "old.yaml", "<<<<<<< HEAD\n" + text("renamed"))
    team.write(FOLDER / "meant-5f0c1e7a.yaml", "")
    team.write(FOLDER / "old.yaml.bak", text("restored"))
    team.write("snapshots/accepted/other/own.yaml", text("moved"))
    team.merge()
    team.branch()
    team.git("rm -rq snapshots/accepted")
    for name in ("mended", "renamed", "restored", "moved", "5f0c1e7a", "own", "name"):
        team.write(FOLDER / f"{name}.yaml", text(name))
    assert [each["id"] for each in team.gate()["accepted"]] == ["name", "own"]


def test_an_accepted_case_may_fail_only_as_it_was_shown_to(team):
    def reply(request):
        said = team.reply(request)
        return said if said == "right" else next(answers)

    def gate(*replies, code=0):
        nonlocal answers
        answers = (replies[min(n, len(replies) - 1)] for n in count())
        return team.gate(code=code)

    answers = iter(())
    team.provider.reply = reply
    team.workflow(checks=CHECKS)
    team.start().workflow(a="break c0", checks=CHECKS)
    team.paste(gate("wrong", code=1), "accept")
    assert gate("wrong")["calls"] == 5  # c0 runs once
    gate("SECRET", "SECRET", "wrong")  # noise
    assert "refusal" in gate(Answer("", stop_reason="refusal"), code=1)["reasons"][0]
    report = gate("right SECRET", code=1)
    assert report["reason_kinds"] == ["other_failure"]
    team.run("run w --trials 4 --no-gate")
    assert team.run("test diff -d traces --against main", 1)["reason_kinds"] == ["other_failure"]
    team.merge()
    team.paste(team.gate(), "snapshot", code=1)  # main's update does not take it in either

    (file,) = FOLDER.iterdir()
    file.write_text(file.read_text().partition("failures:")[0])  # as it used to be written
    team.update()


def test_accepting_again_adds_to_the_changes_own_file(team):
    team.start().workflow(a="break c0")
    report = team.gate(code=1)
    assert "--reason" in team.run(report["next_steps"][-1]["command"], code=2)["error"]
    assert not FOLDER.exists()
    for _ in range(2):
        team.run("test accept w --reason one")
        team.commit()
    team.workflow(a="break c0 c2")
    (own,) = team.run("test accept w --against main --reason two")["accepted"]
    assert (own["reason"], own["failures"]) == ("one; two", {"c0": ["equals"], "c2": ["equals"]})
    assert team.gate()["accepted"] == [own]
    team.merge()  # and not yet updated, so that a diff with no revision still counts the file
    team.branch()
    team.workflow(a="break c0 c2", b="break c1")
    team.run("test diff w", code=1)
    assert team.run("test accept w --reason three")["accepted"][0]["cases"] == ["c1"]
    assert len([*FOLDER.iterdir()]) == 2
