import subprocess

import pytest


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


@pytest.fixture
def repository(write):
    for name in ("app/cart.py", "app/.env", "other.py"):
        write(name, "before\n")
    git("init")
    git("add", "-f", ".")
    git("commit", "-m", "Start the shop")
    for name in ("app/cart.py", "app/.env", "other.py"):
        write(name, f"after {name}\n")


def test_a_shell_sees_only_the_named_variables(tools, monkeypatch, tmp_path):
    monkeypatch.setenv("REGION", "north")
    monkeypatch.setenv("UNNAMED", "private")
    shell = tools("shell", allow=["shell"], env=["REGION"])
    result = shell.call("shell", command='echo "$REGION/$UNNAMED"; pwd').result
    assert result == f"north/\n{tmp_path.resolve()}\n"


def test_a_failing_or_endless_command_is_told_to_the_model(tools):
    failed = tools("shell", allow=["shell"]).call("shell", command="echo broken >&2; exit 4")
    assert failed.is_error and "broken" in failed.result and "exit code 4" in failed.result
    endless = tools("shell", allow=["shell"], timeout=0.05).call("shell", command="sleep 60")
    assert endless.is_error and "stopped after 0.05 seconds" in endless.result


def test_tests_and_lint_run_only_the_users_own_command(tools):
    named = tools("test_runner", "lint", test_command="echo 3 passed", lint_command="echo clean")
    assert named.call("test_runner").result == "3 passed\n"
    assert named.call("lint").result == "clean\n"
    assert named.call("lint", command="echo other").is_error


def test_git_runs_with_the_shell_grant(tools, repository):
    log = tools("git", allow=["shell"]).call("git", arguments="log '--format=%s!'")
    assert log.result == "Start the shop!\n"


def test_a_diff_leaves_out_secrets_and_other_folders(tools, repository):
    diff = tools("git_diff", folder="app").call("git_diff").result
    assert "+after app/cart.py" in diff
    assert ".env" not in diff and "other.py" not in diff


def test_a_diff_leaves_out_secrets_where_a_file_became_a_folder(tools, repository, write, tmp_path):
    (tmp_path / "other.py").unlink()
    write("other.py/.env", "needle")
    git("add", "-f", ".")
    diff = tools("git_diff").call("git_diff").result
    assert "+after app/cart.py" in diff and "needle" not in diff


@pytest.mark.parametrize("revision", ["--output=written", "HEAD:app/.env", "nowhere"])
def test_a_diff_takes_only_a_revision(tools, repository, tmp_path, revision):
    assert tools("git_diff").call("git_diff", revision=revision).is_error
    assert not (tmp_path / "written").exists()


def test_a_diff_in_a_cases_own_folder_needs_the_shell_grant(tools, repository, tmp_path):
    assert "shell grant" in tools("git_diff").call("git_diff", tmp_path).result
    assert "+after" in tools("git_diff", allow=["shell"]).call("git_diff", tmp_path).result
