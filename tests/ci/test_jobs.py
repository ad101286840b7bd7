"""The recipes' own shell steps, in real repositories. evalgate is installed already."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from fake_host import TOKEN
from html_pages import write_suite

from evalgate.base.files.yaml import read_yaml

REPOSITORY = Path(__file__).parents[2]
GITLAB = read_yaml(REPOSITORY / "examples/ci/gitlab.yml")
STEPS = {step.get("id"): step for step in read_yaml(REPOSITORY / "action.yml")["runs"]["steps"]}
SNAPSHOT = "snapshots/demo.jsonl"


@pytest.fixture
def main(cli, write, remote):
    """A main branch with a snapshot. Returns its commit."""
    write_suite(write, cases=4)
    write(".gitignore", "__pycache__")
    assert cli("test", "snapshot", "demo", "-n", 2).code == 0
    remote.merge()
    return remote.git("rev-parse", "HEAD")


def shell(script, variables, at="."):
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(
        command, env=os.environ | variables, cwd=at, capture_output=True, text=True
    )


@pytest.fixture
def action(host, tmp_path_factory):
    """Run a step of the action, with its `env` filled in as GitHub would."""
    known = {
        "inputs.workflow": "demo",
        "inputs.root": ".",
        "inputs.token": TOKEN,
        "steps.install.outputs.own": sys.executable,
        "github.event.pull_request.number": "5",
    }

    def run_step(name, given=(), at="."):
        known.update(given)
        step, scratch = STEPS[name], tmp_path_factory.mktemp("runner")
        (outputs := scratch / "outputs").touch()
        variables = {"RUNNER_TEMP": str(scratch), "GITHUB_OUTPUT": str(outputs)}
        for variable, value in step["env"].items():
            variables[variable] = known.get(re.fullmatch(r"\$\{\{ (.*) \}\}", value)[1], "")
        done = shell(step["run"], host.variables("github") | variables, at)
        for output, value in (line.split("=", 1) for line in outputs.read_text().splitlines()):
            known[f"steps.{name}.outputs.{output}"] = value
        return done

    return run_step


def test_the_action_runs_code_under_the_jobs_python_and_comments_where_it_may(
    main, action, host, write, tmp_path_factory
):
    venv.create(job := tmp_path_factory.mktemp("job"), symlinks=True)
    write("agent.py", f"import sys\ndef answer(text): return text * (sys.prefix != {str(job)!r})")
    given = {"inputs.against": main, "steps.install.outputs.job": f"{job}/bin/python"}
    assert action("gate", given).returncode == 1
    host.read_only = True
    refused = action("comment")
    assert (refused.returncode, "403" in refused.stderr, host.comments) == (0, True, [])
    host.read_only = False
    action("comment")
    assert ["FAIL: demo" in comment["body"] for comment in host.comments] == [True]


def test_the_pull_request_that_adds_evalgate_is_green_and_its_merge_gets_a_snapshot(
    action, remote, write
):
    write(".gitignore", "__pycache__")
    remote.merge()
    write_suite(write, cases=2)
    done = action("gate", {"inputs.against": remote.git("rev-parse", "HEAD")})
    assert (done.returncode, "nothing was compared" in done.stdout) == (0, True)
    remote.merge()
    assert action("update", at=remote.clone()).returncode == 0
    assert json.dumps("c1") in remote.show(f"main:{SNAPSHOT}")


def test_gitlabs_gate_fails_a_break_and_says_so_in_a_note(main, host, write):
    write("broken", "n0 n1 n2")
    variables = host.variables("gitlab") | {
        "OWN_PYTHON": sys.executable,
        "WORKFLOW": "demo",
        "COMMENT_TOKEN": TOKEN,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": main,
        "CI_MERGE_REQUEST_IID": "5",
        "CI_JOB_STATUS": "failed",
    }
    parts = (GITLAB["evalgate-gate"][part] for part in ("script", "after_script"))
    assert [shell("\n".join(lines), variables).returncode for lines in parts] == [1, 0]
    assert "FAIL: demo" in host.comments[0]["body"]


@pytest.mark.parametrize("kind", ["github", "gitlab"])
def test_a_new_case_reaches_the_snapshot_through_the_update(
    main, action, host, remote, write, kind
):
    write_suite(write, cases=5)
    remote.merge()
    if kind == "github":
        remote.protect()
        done = action("update", {"inputs.options": "--max-budget-usd 5"}, remote.clone())
    else:
        given = {"OWN_PYTHON": sys.executable, "WORKFLOW": "demo", "PUSH_TOKEN": TOKEN}
        script = "\n".join(GITLAB["evalgate-update"]["script"])
        done = shell(script, host.variables(kind, remote.path) | given, remote.clone())
    assert done.returncode == 0, done.stderr
    assert json.dumps("c4") in remote.show(f"{remote.branches()[0]}:{SNAPSHOT}")
    assert len(host.pulls) == (kind == "github")


def test_an_update_that_waits_is_not_paid_for_again(cli, action, remote, write, provider):
    write_suite(write, 2, model="haiku", replay=True, steps=[{"id": "ask", "role": "helper"}])
    provider.reply = lambda request: "n0 n1"
    write("prompts/helper.md", "Be kind.")
    cli("test", "snapshot", "demo", "-n", 2)
    write("prompts/helper.md", "Be nice.")
    remote.protect()
    cache, calls = Path(".evalgate/replies"), []
    for merge in ("first", "second"):
        write("README.md", merge)
        remote.merge()
        job, before = remote.clone(), len(provider.requests)
        cache = shutil.copytree(cache, job / ".evalgate/replies")
        assert action("update", at=job).returncode == 0
        calls.append(len(provider.requests) - before)
    assert calls == [2, 0]


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_accepts_a_break_and_updates_main_with_it(main, remote, write):
    def make(target):
        return shell(f"make -f {REPOSITORY}/examples/ci/Makefile WORKFLOW=demo {target}", {})

    remote.git("switch", "-c", "change")
    write("broken", "n0 n1 n2")
    assert "FAIL" in make("gate").stdout
    assert make("accept REASON='It is \"meant\"'").returncode == 0
    assert "on main only" in make("update").stderr
    remote.git("switch", "--detach", "main")
    done = make("update")
    assert (done.returncode, 'It is "meant"' in done.stdout) == (0, True), done.stderr
