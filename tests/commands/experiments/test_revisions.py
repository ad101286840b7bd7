import json
import subprocess
from pathlib import Path

import pytest

DIFF_EVAL = ("advanced", "diff-eval", "w")
VERSION_DIFF = ("advanced", "version-diff")
CASES = json.dumps([{"id": f"c{n}", "input": str(n), "expected": "yes"} for n in range(6)])


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


def commit():
    git("add", "-A")
    git("commit", "-qm", "change")


@pytest.fixture
def repository(write, provider):
    git("init", "-q")
    write("prompts/router.md", "good\n")
    steps = "steps: [{id: s, role: router}]\nchecks: [{type: equals}]"
    write("workflows/w.yaml", f"model: haiku\n{steps}\ncases: {CASES}\n")
    provider.reply = lambda request: (
        "no" if "bad" in request.system and request.prompt < "3" else "yes"
    )
    commit()


def test_version_diff_shows_uncommitted_changes_or_else_the_last_commit(cli, repository, write):
    assert "no prompt, workflow or rule changed" in cli(*VERSION_DIFF).text
    write("prompts/router.md", "bad\n")
    write("prompts/new.md", "-- a line of dashes\n")
    write("notes.txt", "no part of it")
    status = git("status", "--porcelain")
    uncommitted = cli(*VERSION_DIFF, "--json").json
    assert git("status", "--porcelain") == status
    assert [(f["path"], f["change"], f["lines_added"]) for f in uncommitted["files"]] == [
        ("prompts/new.md", "added", 1),
        ("prompts/router.md", "edited", 1),
    ]
    assert uncommitted["files"][1]["diff"].endswith("-good\n+bad")
    commit()
    for revisions in ([], ["HEAD~1", "HEAD"], ["HEAD~1..HEAD"]):
        assert cli(*VERSION_DIFF, *revisions, "--json").json["files"] == uncommitted["files"]


def test_line_endings_are_no_change_and_links_are_not_followed(cli, repository, write):
    Path("prompts/router.md").write_bytes(b"\xef\xbb\xbfgood\r\n")
    Path("prompts/link.md").symlink_to(write("private.txt", "hidden words"))
    Path("workflows/cases.xlsx").write_bytes(b"\xff\xfe\x00")
    found = cli(*VERSION_DIFF, "--json")
    assert [f["path"] for f in found.json["files"]] == ["prompts/link.md", "workflows/cases.xlsx"]
    assert "hidden words" not in found.stdout


@pytest.mark.parametrize("command", [VERSION_DIFF, DIFF_EVAL])
def test_a_revision_is_never_read_as_an_option(cli, repository, command):
    found = cli(*command, "--", "--output=made.txt")
    assert (found.code, list(Path().glob("made*"))) == (2, [])
    assert "git has no revision" in found.text


def test_committed_snapshots_are_compared_with_no_call(cli, repository, write, provider):
    cli("test", "snapshot", "w")
    commit()
    write("prompts/router.md", "bad\n")
    cli("test", "snapshot", "w", "--accept")
    commit()
    provider.requests.clear()
    found = cli(*DIFF_EVAL, "HEAD~1", "HEAD", "--json", "--report", "r.html")
    assert (found.code, found.json["labels"]["broke"], provider.requests) == (1, 3, [])
    assert cli(*DIFF_EVAL, "HEAD", "HEAD~1").code == 0
    assert "same prompts, steps and model" in cli(*DIFF_EVAL, "HEAD", "HEAD").text


def test_a_stale_snapshot_does_not_speak_for_a_changed_prompt(cli, repository, write):
    cli("test", "snapshot", "w")
    commit()
    write("prompts/router.md", "bad\n")
    commit()
    found = cli(*DIFF_EVAL, "HEAD~1..HEAD")
    assert found.code == 3
    assert "next: evalgate advanced diff-eval w 'HEAD~1..HEAD' --run" in found.text


def test_a_run_made_before_its_commit_counts_for_the_prompts_it_had(cli, repository, write):
    cli("run", "w", "-n", 4)
    write("prompts/router.md", "bad\n")
    cli("run", "w", "-n", 4)
    commit()
    found = cli(*DIFF_EVAL, "HEAD~1", "HEAD")
    assert found.code == 1
    assert "100.0% -> 50.0%" in found.text


def test_run_takes_each_revisions_code_and_todays_checks(cli, repository, write):
    def version(answer, grade):
        steps = "steps: [{id: s, python: 'agent:answer'}]"
        checks = "checks: [{type: python, function: 'grade:grade'}]"
        write("workflows/w.yaml", f"{steps}\n{checks}\ncases: {CASES}\n")
        write("agent.py", "def answer(text):\n    import words\n    return words.pick(text)")
        write("words.py", f"def pick(text): return {answer}")
        write("grade.py", f"def grade(subject): return {grade}")

    version("'yes'", "False")
    commit()
    version("'yes' if text < '2' else 'no'", "True")
    commit()
    version("'yes'", "subject.output == 'yes'")
    status = git("status", "--porcelain")
    found = cli(*DIFF_EVAL, "HEAD~1", "HEAD", "--run", "--json", "--report", ".git/r.html")
    assert (found.code, found.json["labels"]["broke"]) == (1, 4)
    assert found.json["changes"]["pass_rate"]["old"] == 1
    assert git("status", "--porcelain") == status
    assert cli("advanced", "gate").code == 3  # neither run is of today's system
    assert cli(*DIFF_EVAL, "--run").code == 0


def test_run_can_be_costed_first_and_stops_at_the_budget(cli, repository, write, provider):
    write("prompts/router.md", "bad\n")
    assert cli(*DIFF_EVAL, "--run", "--dry-run", "-n", 2, "--json").json["calls"] == 24
    assert cli(*DIFF_EVAL, "--run", "--max-budget-usd", "0.0000001").code == 3
    assert cli(*DIFF_EVAL, "-n", 2).code == 2
    assert provider.requests == []


def test_a_revision_without_the_workflow_is_named(cli, repository, write):
    write("workflows/example.yaml", Path("workflows/w.yaml").read_text())
    assert 'HEAD has no workflow "example"' in cli("advanced", "diff-eval", "example").text
