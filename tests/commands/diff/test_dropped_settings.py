import os
import subprocess
from pathlib import Path

import pytest

from evalgate.base.files.yaml import read_yaml

ACTION = Path(__file__).parents[3] / "action.yml"
HOLDS = 'rules: [{metric: pass_rate, condition: ">= 0"}]'


def test_tags_and_splits_count_in_any_letter_case(suite):
    suite.workflow(max_drop=0.5, detect_drop=0.6)
    suite.cases(10, c0={"tags": ["Protected"]}, c1={"tags": ["VIP"], "split": "Test"})
    suite.snapshot()
    suite.answers(c0="wrong")
    assert suite.diff().code == 1
    suite.cases(10, c0={"tags": ["vip"], "split": "test"}, c1={"tags": ["VIP"], "split": "Test"})
    suite.answers(c1="wrong")
    for key, name in (("tag", "vip"), ("split", "test")):
        suite.workflow(rules=[{"metric": "pass_rate", "condition": "== 1", key: name}])
        assert suite.cli("run", "demo", f"--{key}", name).code == 1


@pytest.mark.parametrize("twin", ["demo.yml", "Demo.YAML", "demo.json"])
def test_every_rule_file_of_a_workflow_applies(suite, twin):
    suite.write("gate-rules/demo.yaml", HOLDS)
    suite.write(f"gate-rules/{twin}", '{"rules": [{"metric": "cases", "condition": "> 99"}]}')
    assert suite.cli("run", "demo").code == 1


@pytest.mark.parametrize("twin", ["workflows/demo.yml", "prompts/helper.txt", "evalgate.yml"])
def test_a_file_that_would_go_unread_is_refused(suite, twin):
    suite.use_model()
    suite.write(twin, "steps: [{id: other}]")
    result = suite.cli("run", "demo", "--dry-run")
    assert (result.code, Path(twin).name in result.text) == (2, True)


def test_no_older_report_outlives_a_command_that_never_started(suite):
    assert suite.cli("run", "demo", "--report", "a.json", "--report=b.xml").code == 0
    assert suite.cli("run", "demo", "--report", "a.json", "--report=b.xml", "--typo").code == 2
    assert not Path("a.json").exists()
    assert not Path("b.xml").exists()


def run_action(**given):
    (script,) = [s["run"] for s in read_yaml(ACTION)["runs"]["steps"] if s.get("id") == "gate"]
    runner = {"WORKFLOW": "demo", "RUNNER_TEMP": os.environ["HOME"], "GITHUB_OUTPUT": "outputs"}
    code = subprocess.run(["bash", "-e", "-c", script], env=os.environ | runner | given).returncode
    return code, dict(line.split("=") for line in Path("outputs").read_text().split())["verdict"]


def test_the_action_judges_against_the_base_that_the_change_was_merged_into(suite):
    suite.answers(**{f"c{n}": "wrong" for n in range(5)})
    suite.snapshot()
    suite.commit()
    forked = suite.git("rev-parse", "HEAD").strip()
    suite.answers()
    suite.snapshot()
    suite.commit()
    suite.git("switch", "-qc", "change", forked)
    source = Path("scripted.py").read_text()
    suite.write("scripted.py", source.replace("return given", "return given * (text > 'ask c3')"))
    suite.commit()
    head = suite.git("rev-parse", "HEAD").strip()
    suite.git("switch", "-q", "--detach", "main")
    suite.git("merge", "-q", "--no-edit", "change")
    assert run_action(AGAINST=forked, PULL_BASE=forked, PULL_HEAD=head) == (1, "fail")


def test_the_action_passes_only_on_a_report_that_says_so(suite):
    assert run_action(OPTIONS="--help") == (3, "inconclusive")
