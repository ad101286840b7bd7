import os

import pytest
from pdf_factory import make_pdf

from evalgate.base.errors import UsageError


def test_a_model_can_list_find_search_and_read(tools, write, tmp_path):
    write("src/deep/cart.py", "total = 0\nreturn total\n")
    write("setup.py", "name = 'shop'\n")
    make_pdf(tmp_path / "terms.pdf", "Refunds take five days.")
    files = tools("ls", "glob", "grep", "read_file", "file_read")

    assert files.call("ls").result == "setup.py\nsrc/\nterms.pdf"
    assert files.call("glob", pattern="**/*.py").result == "setup.py\nsrc/deep/cart.py"
    assert files.call("glob", pattern="*.py").result == "setup.py"
    assert files.call("grep", pattern="^ret").result == "src/deep/cart.py:2:return total"
    assert files.call("read_file", path="setup.py").result == "name = 'shop'\n"
    assert files.call("file_read", path="terms.pdf").result == "Refunds take five days."
    assert files.call("file_read", path="src").result == "deep/"


def test_a_long_file_is_read_in_parts(tools, write):
    write("long.txt", "".join(f"line {n}\n" for n in range(1, 6)))
    result = tools("read_file").call("read_file", path="long.txt", start_line=2, lines=2).result
    assert result == "line 2\nline 3\n[The file goes on. Read from start_line 4.]"


def test_results_are_bounded(tools, write):
    write("wide.txt", "start" + "x" * 1_000_000 + "end")
    write("many.txt", "hit\n" * 5000)
    files = tools("read_file", "grep")
    wide = files.call("read_file", path="wide.txt").result
    assert len(wide) < 51_000
    assert wide.startswith("start") and wide.endswith("end") and "left out" in wide
    assert len(files.call("grep", pattern="hit").result.splitlines()) == 501


@pytest.mark.parametrize("path", ["../private.txt", "link.txt", "up/private.txt", "ABSOLUTE"])
def test_nothing_outside_the_folder_is_read_or_written(tools, write, tmp_path, path):
    private = write("private.txt", "needle")
    write("public/readme.txt", "hello")
    (tmp_path / "public/link.txt").symlink_to(private)
    (tmp_path / "public/up").symlink_to(tmp_path)
    path = path.replace("ABSOLUTE", str(private))
    files = tools("file_ops", folder="public", allow=["write"])

    for call in (
        files.call("read_file", path=path),
        files.call("grep", pattern="needle", path=path),
        files.call("file_write", path=path, content="changed"),
        files.call("str_replace", path=path, old_str="needle", new_str="changed"),
    ):
        assert call.is_error and "outside the working folder" in call.result
    assert files.call("grep", pattern="needle").result == "No line matches."
    assert files.call("glob", pattern="../*").result == "No file matches."
    assert files.call("ls").result == "readme.txt"
    assert private.read_text() == "needle"


@pytest.mark.parametrize(
    "path",
    [
        *(".env", "api/.env.local", ".ENV", ".git/config", "keys/server.pem", "evalgate.yaml"),
        *("eddgate.config.yaml", "workflows/cases.csv", "snapshots/a.jsonl", "traces/a.jsonl"),
    ],
)
def test_secrets_and_expected_answers_are_hidden(tools, write, tmp_path, path):
    (tmp_path / "alias.txt").symlink_to(write(path, "needle"))
    files = tools("read_file", "grep", "glob")
    assert "hidden" in files.call("read_file", path=path).result
    assert "hidden" in files.call("read_file", path="alias.txt").result
    assert files.call("grep", pattern="needle").result == "No line matches."
    assert files.call("glob", pattern="**").result == "No file matches."


def test_what_is_hidden_can_be_changed(tools, write):
    for name in (".env.example", "certs/test.pem", "data/answers/a.txt", "data/b.txt"):
        write(name, "text")
    files = tools("glob", hide=["data/answers/"], reveal=["test.pem"])
    assert files.call("glob", pattern="**").result == ".env.example\ncerts/test.pem\ndata/b.txt"


def test_a_known_secret_never_reaches_the_model(tools, write, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-hunter2")
    write("notes.txt", "use hunter2-hunter2")
    assert tools("read_file").call("read_file", path="notes.txt").result == "use [redacted]"


@pytest.mark.parametrize(
    "path", ["evalgate.yaml", "EVALGATE.YAML", "sub/../evalgate.yaml", "real.yaml", ".git/hooks/x"]
)
def test_no_setting_lets_a_tool_rewrite_its_grant(tools, write, tmp_path, path):
    real = write("real.yaml", "tools: {allow: [write]}")
    (tmp_path / "evalgate.yaml").symlink_to(real)
    files = tools("file_write", allow=["write"], reveal=["*"])
    call = files.call("file_write", path=path, content="tools: {allow: [shell]}")
    assert call.is_error and "never change" in call.result
    assert real.read_text() == "tools: {allow: [write]}"


def test_writing_to_a_hard_link_leaves_the_grant_alone(tools, write, tmp_path):
    config = write("evalgate.yaml", "tools: {allow: [write]}")
    os.link(config, tmp_path / "twin.txt")
    tools("file_write", allow=["write"]).call("file_write", path="twin.txt", content="changed")
    assert config.read_text() == "tools: {allow: [write]}"


def test_a_trial_with_a_workspace_sees_only_that(tools, write, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("trial")
    write("project.txt", "text")
    files = tools("file_ops", allow=["write"])
    files.call("file_write", workspace, path="workflows/new.txt", content="Łódź")
    assert files.call("glob", workspace, pattern="**").result == "workflows/new.txt"
    assert (workspace / "workflows/new.txt").read_text("utf-8") == "Łódź"


def test_an_edit_changes_only_the_one_place(tools, tmp_path):
    file = tmp_path / "a.txt"
    file.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ntwo\r\n")
    edit = tools("str_replace", allow=["write"]).call

    assert "more than once" in edit("str_replace", path="a.txt", old_str="two", new_str="").result
    assert "not in" in edit("str_replace", path="a.txt", old_str="six", new_str="").result
    assert not edit("str_replace", path="a.txt", old_str="one\ntwo", new_str="1\n2").is_error
    assert file.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\ntwo\r\n"


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("read_file", {}, "path: Missing"),
        ("read_file", {"path": "a.txt", "mode": "r"}, "mode: Unexpected"),
        ("read_file", {"path": "nowhere.txt"}, "does not exist"),
        ("read_file", {"path": "a\0b"}, "not a usable path"),
        ("read_file", {"path": "binary"}, "not UTF-8"),
        ("read_file", {"path": "pipe"}, "not a file"),
        ("ls", {"path": "a.txt"}, "Not a directory"),
        ("grep", {"pattern": "("}, "not valid"),
        ("grep", {"pattern": "(a|aa)+$"}, "takes too long"),
        ("read", {"path": "a.txt"}, 'no tool "read"'),
    ],
)
def test_a_models_mistake_is_told_to_it(tools, write, tmp_path, monkeypatch, tool, arguments, told):
    monkeypatch.setattr("evalgate.runner.tools.files.PATTERN_SECONDS", 0.02)
    write("a.txt", "a" * 60 + "b")
    (tmp_path / "binary").write_bytes(b"\xff\xfe")
    os.mkfifo(tmp_path / "pipe")
    call = tools("read_file", "ls", "grep").call(tool, **arguments)
    assert call.is_error and told in call.result


@pytest.mark.parametrize(
    ("tool", "fix"),
    [
        ("file_write", "allow: [write]"),
        ("str_replace", "allow: [write]"),
        ("file_ops", "allow: [write]"),
        ("shell", "allow: [shell]"),
        ("git", "allow: [shell]"),
        ("test_runner", "test_command"),
        ("lint", "lint_command"),
        ("read_fiel", 'Did you mean "read_file"?'),
    ],
)
def test_a_tool_that_cannot_run_is_refused_with_the_fix(tools, tool, fix):
    with pytest.raises(UsageError) as refusal:
        tools(tool)
    assert fix in str(refusal.value)


def test_a_mistyped_grant_or_folder_is_refused(tools):
    with pytest.raises(UsageError, match='Did you mean "write"'):
        tools("ls", allow=["writ"])
    with pytest.raises(UsageError, match='"dcos" does not exist'):
        tools("ls", folder="dcos")
