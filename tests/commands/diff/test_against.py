import json
import shutil
from pathlib import Path

import pytest

AGAINST = ("--against", "main")


@pytest.fixture
def base(suite):
    suite.cases(10, c0={"tags": ["protected"]}, c1={"tags": ["billing"]})
    suite.answers(c8="wrong", c9="wrong")
    suite.snapshot()
    suite.commit()
    return suite


def test_a_rewritten_snapshot_and_looser_limits_do_not_help(base):
    base.answers(c5="wrong", c8="wrong", c9="wrong")
    base.workflow(max_drop=0.5, detect_drop=0.9)
    base.snapshot("--accept")
    assert base.diff().code == 0
    state = base.git("status", "--porcelain"), Path(".git/index").read_bytes()
    assert base.diff(*AGAINST).code == 1
    assert (Path(".git/index").read_bytes(), base.git("status", "--porcelain")) == state[::-1]


def test_a_loosened_or_deleted_check_does_not_help(base):
    base.answers("all right")
    for check in ({"type": "contains", "value": "right"}, {"type": "equals", "value": "all right"}):
        base.workflow(checks=[check])
        result = base.diff(*AGAINST)
        assert result.code == 1
        assert "those of main were used" in result.text


def test_a_loosened_check_of_one_case_does_not_judge_it(suite):
    suite.workflow(checks=[])
    suite.cases(1, c0={"checks": [{"type": "contains", "value": "right"}]})
    suite.snapshot()
    suite.commit()
    suite.cases(1, c0={"checks": [{"type": "contains", "value": "g"}]})
    suite.answers("wrong")
    assert (suite.diff().code, suite.diff(*AGAINST).code) == (0, 1)


def test_unprotecting_a_case_does_not_help(base):
    base.cases(10)
    base.answers(c0="wrong")
    base.snapshot("--accept")
    assert "Protected cases broke: c0" in base.diff(*AGAINST).text


def test_deleting_a_rule_or_the_tag_that_it_selects_does_not_help(base):
    rule = {"metric": "pass_rate", "condition": ">= 1", "tag": "billing"}
    rules = base.write("gate-rules/demo.yaml", json.dumps({"rules": [rule]}))
    base.commit()
    rules.unlink()
    base.cases(10, c0={"tags": ["protected"]}, c2={"tags": ["billing"]})
    base.answers(c1="wrong")
    assert (base.diff().code, base.diff(*AGAINST).code) == (0, 1)
    base.cli("run", "demo", "--trials", "4")
    assert base.cli("test", "diff", "-d", "traces", *AGAINST).code == 1


def test_a_named_rule_file_is_read_at_the_revision(base):
    base.write("ci/rules.yaml", 'rules: [{metric: pass_rate, condition: ">= 0.9"}]')
    base.commit()
    base.write("ci/rules.yaml", 'rules: [{metric: pass_rate, condition: ">= 0.1"}]')
    assert base.diff("--rules", "ci/rules.yaml").code == 0
    assert base.diff("--rules", "ci/rules.yaml", *AGAINST).code == 1


def test_a_snapshot_that_the_revision_lacks_is_not_taken_from_the_change(suite):
    suite.commit()
    suite.answers(c0="wrong", c1="wrong")
    suite.snapshot()
    assert suite.diff(*AGAINST).code == 1
    result = suite.cli("test", "diff", "-d", "traces", *AGAINST)
    assert (result.code, "main:snapshots: there is no snapshot" in result.text) == (2, True)


def test_a_project_in_a_subfolder_of_a_shallow_clone_gets_the_fix(base, tmp_path, monkeypatch):
    Path("app").mkdir()
    base.git("mv", "workflows", "snapshots", "scripted.py", "answers.json", "app")
    base.commit()
    base.git("clone", "-q", "--depth", "1", tmp_path.as_uri(), "clone")
    monkeypatch.chdir("clone/app")
    assert base.diff("--against", "HEAD").code == 0
    result = base.diff("--against", "HEAD~1")
    assert result.code == 2
    assert "fetch-depth: 0" in result.text


def test_outside_git_there_is_one_message(suite):
    result = suite.diff(*AGAINST)
    assert result.code == 2
    assert "not in a git repository" in result.text


def test_without_git_the_message_says_to_install_it(base, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = base.diff(*AGAINST)
    assert result.code == 2
    assert "Install git" in result.text


def test_the_variables_of_a_git_hook_do_not_change_the_verdict(base, monkeypatch):
    Path("app").mkdir()
    base.git("mv", "workflows", "snapshots", "scripted.py", "answers.json", "app")
    base.commit()
    monkeypatch.setenv("GIT_DIR", str(Path(".git").absolute()))
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")
    monkeypatch.chdir("app")
    assert base.diff(*AGAINST).code == 0
    base.answers(c0="wrong", c8="wrong", c9="wrong")
    Path("../answers.json").replace("answers.json")
    assert base.diff(*AGAINST).code == 1


def test_a_baseline_may_be_a_file_or_a_folder(suite):
    suite.snapshot()
    shutil.move("snapshots", "artifact/snapshots")
    suite.answers(c0="wrong")
    for given in ("artifact", "artifact/snapshots", "artifact/snapshots/demo.jsonl"):
        assert suite.diff("--baseline", given).code == 1
    assert suite.diff("--baseline", "nowhere").code == 2
