import subprocess
from pathlib import Path

import pytest

from evalgate.project import fingerprint as module
from evalgate.project.fingerprint import fingerprint, head_commit
from evalgate.project.folder import Project


def git(*words):
    subprocess.run(["git", *words], check=True, capture_output=True)


def commit():
    git("init", "-q", "-b", "main")
    git("add", "-A")
    git("commit", "-qm", "Save")


@pytest.fixture(params=["git", "no git"])
def project(request, write):
    write("agent.py", "def answer(text): return text")
    write("data/prices é.csv", "1")
    write("workflows/w.yaml", "steps: [{id: a, python: 'agent:answer'}]\nchecks: [{type: equals}]")
    write("cases.jsonl", '{"input": "a", "expected": "a"}')
    if request.param == "git":
        commit()
    return Project()


def test_every_edit_addition_and_removal_shows(project, write):
    seen = [fingerprint(project)]
    for name in ("agent.py", "data/prices é.csv", "data/new.txt", "override.json", "report.py"):
        write(name, "2")
        seen.append(fingerprint(project))
    for name in ("FLAG", "data/empty.txt"):
        write(name, "")
        seen.append(fingerprint(project))
    Path("agent.py").unlink()
    seen.append(fingerprint(project))
    assert len({*seen, ""}) == len(seen) + 1


def test_what_commands_leave_behind_does_not_show(project, write, cli):
    before, at = fingerprint(project), head_commit(project.root)
    reports = [f"--report=somewhere/a.{end}" for end in ("html", "md", "xml", "json")]
    ran = cli("run", "w", "--cases", "cases.jsonl", "--trace-jsonl", "shard/1.jsonl", *reports)
    write("printed.txt", ran.stdout)
    for name in ("run.log", "out.txt", "deep/er.log", "nohup.out", "gate-rules/w.yaml"):
        write(name, "anything")
    assert fingerprint(project) == before
    if at:
        commit()
        assert fingerprint(project, since=at) == before == fingerprint(project, "HEAD", since=at)


def test_a_revision_has_the_digest_of_the_same_files_anywhere_in_the_repository(write):
    write("evals/evalgate.yaml", "")
    write("lib/logic.py", "1")
    write("lib/sample.log", "1")
    commit()
    project = Project(Path("evals"))
    first = fingerprint(project)
    write("lib/sample.log", "2")
    assert fingerprint(project) != first
    write("lib/more.py", "2")
    Path("lib/link.py").symlink_to("more.py")
    second = fingerprint(project)
    commit()
    assert [fingerprint(project, name) for name in ("HEAD~1", "HEAD", None)] == [
        first,
        second,
        second,
    ]
    git("update-index", "--assume-unchanged", "lib/logic.py")
    write("lib/logic.py", "3")
    assert fingerprint(project) != second


def test_too_many_files_have_no_fingerprint(write, monkeypatch):
    monkeypatch.setattr(module, "MAX_UNTRACKED_FILES", 1)
    write("a.py", "")
    write("b.py", "")
    assert fingerprint(Project()) == ""
