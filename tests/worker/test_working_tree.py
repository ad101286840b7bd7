"""A revision's side reads its own files, or the gate refuses. It never reads the change's."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from fake_provider import Answer

AGAINST = ("test", "diff", "w", "--against", "main")
IDS = "abcdef"
REFUSAL = "read texts/known.txt from the working tree"
READS = """
import os, pathlib
HERE = pathlib.Path(__file__).parent
def answer(text): return text if text in pathlib.Path({}).read_text() else "?"
if __name__ == "__main__": print(answer(input()))
"""
SCRIPT = 'read text; grep -q "$text" {} && echo "$text"; true'


@pytest.fixture
def known(write):
    write(".gitignore", ".env\nlink.txt\nlocal/\n")
    return write("texts/known.txt", IDS)


@pytest.mark.parametrize(
    "way", [".env", "exported", "folder", "url", "alias", "link", "ignored link", "words", "sh"]
)
def test_a_path_into_the_project_leads_to_the_revisions_file(
    cli, project, write, commit, known, monkeypatch, tmp_path_factory, way
):
    path, step = "os.environ['KNOWN']", {}
    write(".env", f"KNOWN={known}")
    if way in ("exported", "alias"):
        (alias := tmp_path_factory.mktemp("other") / "alias").symlink_to(Path.cwd())
        monkeypatch.setenv("KNOWN", str(known if way == "exported" else alias / "texts/known.txt"))
    elif way == "folder":
        write(".env", f"KNOWN=/nowhere:{Path.cwd()}/")
        path += ".split(':')[1] + 'texts/known.txt'"
    elif way == "url":
        write(".env", f"KNOWN=file://{known}")
        path += ".removeprefix('file://')"
    elif way.endswith("link"):
        link = Path("kept.txt" if way == "link" else "link.txt")
        link.symlink_to(known if way == "link" else "texts/known.txt")
        path = f"HERE / '{link}'"
    elif way in ("words", "sh"):
        script = SCRIPT.format(known if way == "words" else "$KNOWN")
        step = {"python": None, "command": ["sh", "-c", script]}
    project(READS.format(path), *IDS, step=step)
    commit()
    known.write_text("a")
    assert cli(*AGAINST).code == 1


def test_blame_diff_eval_and_updates_follow_a_variable(cli, project, write, commit, known):
    write(".env", f"KNOWN={known}")
    project(READS.format("os.environ['KNOWN']"), *IDS)
    assert cli("test", "snapshot", "w").code == 0
    commit()
    known.write_text("a")
    assert cli(*AGAINST).code == cli("test", "snapshot", "w", "--update").code == 1
    assert cli("advanced", "diff-eval", "w", "main", "--run").code == 1
    assert "texts/known.txt:1" in cli("advanced", "blame", "w", "--against", "main").text


@pytest.mark.parametrize("way", ["call", "import", "deleted", "listed", "python", "sh", "node"])
def test_a_path_in_the_code_is_refused(cli, project, write, commit, known, way):
    agent, command = READS.format(repr(str(known))), None
    if way == "import":
        agent = f"KNOWN = open({str(known)!r}).read()\ndef answer(t): return t * (t in KNOWN)"
    elif way == "listed":
        write("texts/other.txt", "")
        agent = f"import os\ndef answer(t): return t * (len(os.listdir({str(known.parent)!r})) > 1)"
    elif way == "python":
        command = [sys.executable, "agent.py"]
    elif way == "sh":
        write("agent.sh", f"cd {known.parent}\n{SCRIPT.format('known.txt')}")
        command = ["sh", "agent.sh"]
    elif way == "node":
        if not shutil.which("node"):
            pytest.skip("needs node")
        source = f"console.log(readFileSync('{known}', 'utf8')[0])"
        write("agent.mjs", f"import {{readFileSync}} from 'fs'\n{source}")
        command = ["node", "agent.mjs"]
    project(agent, *IDS[:2], step={"python": None, "command": command} if command else {})
    commit()
    known.unlink() if way in ("deleted", "listed") else known.write_text("a")
    result = cli(*AGAINST)
    assert (result.code, REFUSAL in result.text) == (3, True), result.text
    if way == "call":
        for verb in (("blame", "w", "--against", "main"), ("diff-eval", "w", "main", "--run")):
            result = cli("advanced", *verb)
            assert (result.code in (2, 3), REFUSAL in result.text) == (True, True), result.text


@pytest.mark.fresh_workers
def test_a_file_that_the_change_adds_is_refused(cli, project, write, commit, known):
    known.unlink()
    write(".env", f"KNOWN={known}")
    project(READS.format("next(filter(os.path.exists, [os.environ['KNOWN'], __file__]))"), *IDS)
    commit()
    known.write_text("a")
    result = cli(*AGAINST)
    assert (result.code, REFUSAL in result.text) == (3, True), result.text


def test_mains_check_cannot_be_loosened_through_a_path(cli, project, write, commit, known):
    write("checks.py", f"def fine(s): return s.output in open({str(known)!r}).read()")
    checks = [{"type": "python", "function": "checks:fine"}]
    project("def answer(text): return text", *IDS, checks=checks)
    assert cli("test", "snapshot", "w").code == 0
    commit()
    known.write_text(f"{IDS} WRONG")
    write("agent.py", "def answer(text): return 'WRONG'")
    result = cli(*AGAINST)
    assert (result.code, REFUSAL in result.text) == (3, True), result.text


@pytest.mark.parametrize(("edited", "code"), [("cases", 1), ("schema", 3)])
def test_a_workflows_own_paths_cannot_loosen_the_test(cli, project, write, commit, edited, code):
    def rows(expected):
        return "id,input,expected\n" + "".join(f"{i},{i},{expected}\n" for i in IDS)

    cases, schema = write("cases.csv", rows(1)), write("schema.json", '{"const": 1}')
    check = {"type": "json_schema", "schema": str(schema)}
    checks = [check if edited == "schema" else {"type": "equals"}]
    project("def answer(text): return 1", cases=[{"path": str(cases)}], checks=checks)
    commit()
    write("agent.py", "def answer(text): return 2")
    cases.write_text(rows(2)) if edited == "cases" else schema.write_text('{"const": 2}')
    assert cli(*AGAINST).code == code


def test_mains_tool_cannot_read_the_changes_file(cli, project, write, commit, known, provider):
    def reply(request):
        is_first = len(request.messages) == 1
        return Answer(tool_calls=[("answer", {"text": "b"})]) if is_first else request.prompt

    provider.reply = reply
    step = {"python": None, "tools": ["python:agent:answer"]}
    project(READS.format(repr(str(known))), "b", step=step)
    commit()
    known.write_text("a")
    result = cli(*AGAINST)
    assert (result.code, REFUSAL in result.text) == (3, True), result.text


def test_what_is_unchanged_ignored_or_written_by_a_run_is_shared(
    cli, project, write, commit, known
):
    top = json.dumps(str(Path.cwd()))
    agent = f"""
        import os, pathlib
        TOP = pathlib.Path({top})
        def answer(text):
            print(text, file=open(TOP / f"{{text}}.out", "a"), flush=True)
            for name in ("texts/known.txt", "local/data.txt", "new/link.txt", f"{{text}}.out"):
                assert text in (TOP / name).read_text()
            assert os.environ["DATA"] == str(TOP / "local") and os.listdir(TOP / "texts")
            return text
        """
    for name in ("local/data.txt", "new/link.txt"):
        write(name, IDS)
    write(".env", f"DATA={Path.cwd()}/local")
    project(agent, *IDS)
    commit()
    write("README.md", "New.")
    result = cli(*AGAINST)
    assert (result.code, "100.0% -> 100.0%" in result.text) == (0, True), result.text


def test_both_sides_may_read_a_new_cases_picture(cli, project, commit):
    agent = "def answer(path): return open(path, 'rb').read()[1:4].decode()"
    project(agent, "a")
    commit()
    Path("new.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    project(agent, cases=[{"input": "new.png", "expected": "PNG"}])
    result = cli("advanced", "diff-eval", "w", "main", "--run")
    assert (result.code, "100.0% -> 100.0%" in result.text) == (0, True), result.text
