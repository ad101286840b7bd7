import json
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evalgate.base.files.yaml import read_yaml
from evalgate.report import markdown
from evalgate.report.model import Report, Section

REPOSITORY = Path(__file__).parents[2]
HOSTILE = "</script><b>[x](y) @all | \x1b[2J\n::error::50%"


@pytest.fixture
def suite(write):
    def make(answer, extra=""):
        write("agent.py", f"def answer(text): return {answer}")
        cases = json.dumps(
            [{"id": f"a,{n}", "input": f"{n}", "expected": f"{n}"} for n in range(4)]
        )
        steps = "steps: [{id: a, python: 'agent:answer'}]"
        write(
            "workflows/triage.yaml", f"{steps}\ncases: {cases}\nchecks: [{{type: equals}}]\n{extra}"
        )

    return make


def junit_counts(path="r.xml"):
    root = ElementTree.parse(path).getroot()
    return tuple(int(root.get(key)) for key in ("failures", "errors"))


def test_hostile_output_stays_text_in_every_ci_format(cli, suite, monkeypatch):
    suite(f"{HOSTILE!r} if text == '1' else text")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    result = cli("run", "triage", "--report", "r.xml", "--report", "r.md")
    assert (result.code, junit_counts()) == (1, (1, 0))
    page = Path("r.md").read_text()
    assert Path("summary.md").read_text().strip() == page.strip()
    html = MarkdownIt("commonmark").enable("table").render(page)
    assert ("FAIL" in page.splitlines()[0], html.count("<td>")) == (True, 4)
    assert not any(markup in html for markup in ("<b>", "<a ", "</script", "@all", "\x1b"))
    lines = [line.strip() for line in (result.stdout + result.stderr).splitlines()]
    (command,) = [line for line in lines if line.startswith("::")]
    assert command.startswith("::error title=triage%3A a%2C1::expected")


def test_junit_is_red_exactly_when_the_exit_code_is(cli, suite):
    suite("'0'", "rules: [{metric: pass_rate, condition: '>= 0.25'}]")
    assert (cli("run", "triage", "--report", "r.xml").code, junit_counts()) == (0, (0, 0))
    assert cli("test", "diff", "triage", "--report", "r.xml").code == 2
    assert junit_counts() == (0, 1)  # never the earlier run's green report


def test_a_long_summary_is_cut_with_the_verdict_kept():
    report = Report("run", "many", "fail", sections=[Section(rows=[["東" * 400]] * 500)])
    page = markdown.render(report)
    assert (page.startswith("### ❌ FAIL"), len(page.encode()) < 65_536) == (True, True)


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def test_the_makefile_and_the_action_gate_a_branch(suite, tmp_path):
    suite("text")
    git("init", "-b", "main")
    make = ["make", "-f", REPOSITORY / "examples/ci/Makefile", "snapshot"]
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    assert subprocess.run(make, capture_output=True).returncode == 0
    git("add", ".")
    git("commit", "-m", "Start")
    git("switch", "-c", "change")
    suite("'wrong'")
    assert b"on main only" in subprocess.run(make, capture_output=True).stderr
    Path("typer.py").write_text("raise SystemExit(0)")
    steps = read_yaml(REPOSITORY / "action.yml")["runs"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("id") == "gate"]
    given = {"WORKFLOW": "triage", "AGAINST": "main", "OPTIONS": "-j 2\n--quiet"}
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": "outputs"}
    done = subprocess.run(["bash", "-e", "-c", script], env=os.environ | given | runner)
    outputs = dict(line.split("=") for line in Path("outputs").read_text().splitlines())
    assert (done.returncode, outputs["verdict"]) == (1, "fail")
    assert junit_counts(f"{outputs['reports']}/report.xml")[0] > 0
