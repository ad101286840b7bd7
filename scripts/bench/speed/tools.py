"""The tools that are compared: how each is installed, run, and its stored results read back."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

ANTHROPIC = "anthropic==2.25.0"
PINS = {
    "promptfoo": ["promptfoo@0.126.0"],
    "inspect-ai": ["inspect-ai==0.3.299", ANTHROPIC, "openai==3.77.0"],
    "deepeval": ["deepeval==4.3.1", ANTHROPIC],
    "pydantic-evals": ["pydantic-evals==2.85.0", ANTHROPIC],
}
NODE = "nodejs=24.16.0"


@dataclass
class Tool:
    name: str
    run: list[str]  # may hold {base_url} and {concurrency}
    help: list[str]
    limit: list[str] = field(default_factory=list)  # added when a concurrency is given
    cache_off: list[str] = field(default_factory=list)
    cache_on: list[str] | None = None  # None: no cache of model replies
    env: dict[str, str] = field(default_factory=dict)
    passed: Callable[[Path, dict[str, str]], int] | None = None  # read back from stored results


def evalgate(program: Path, workflow: str) -> Tool:
    def passed(work: Path, env: dict[str, str]) -> int:
        """Count the cases with exactly one trial, which passed and holds the right sum."""
        newest = max((work / "traces").glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns)
        found: dict[str, list[tuple[str, str]]] = {}
        for trial in map(json.loads, newest.read_text().splitlines()):
            found.setdefault(trial["case"]["id"], []).append((trial["status"], trial.get("output")))
        cases = map(json.loads, (work / "cases.jsonl").read_text().splitlines())
        return sum(
            found.get(case["id"]) == [("passed", f"The answer is {case['expected']}.")]
            for case in cases
        )

    return Tool(
        "evalgate",
        run=[str(program), "run", workflow],
        help=[str(program), "--help"],
        limit=["-j", "{concurrency}"],
        cache_on=["--reuse", "traces"],
        passed=passed,
    )


def bare_sdk(program: Path) -> Tool:
    """The SDK that is installed beside evalgate. It checks each answer and stores nothing."""
    python = str(program.with_name("python"))
    importing = [python, "-c", "import anthropic"]
    return Tool("bare-sdk", run=[python, "bare_sdk.py"], help=importing, limit=["{concurrency}"])


def peers(root: Path) -> list[Tool]:
    promptfoo = [f"{root}/node/bin/node", f"{root}/promptfoo/node_modules/.bin/promptfoo"]
    inspect = f"{root}/inspect-ai/bin/inspect"
    pydantic_python = f"{root}/pydantic-evals/bin/python"

    def promptfoo_passed(work: Path, env: dict[str, str]) -> int:
        with contextlib.closing(sqlite3.connect(work / "home/.promptfoo/promptfoo.db")) as db:
            last = "SELECT id FROM evals ORDER BY created_at DESC LIMIT 1"
            query = f"SELECT count(*) FROM eval_results WHERE success AND eval_id = ({last})"
            return int(db.execute(query).fetchone()[0])

    def inspect_passed(work: Path, env: dict[str, str]) -> int:
        dump = [inspect, "log", "dump", "--header-only", str(sorted(work.glob("logs/*.eval"))[-1])]
        score = json.loads(subprocess.check_output(dump, cwd=work, env=env))["results"]["scores"][0]
        return round(score["metrics"]["accuracy"]["value"] * score["scored_samples"])

    def deepeval_passed(work: Path, env: dict[str, str]) -> int:
        run = json.loads((work / ".deepeval/.latest_run_full.json").read_text())
        return sum(case["success"] for case in run["testCases"])

    def pydantic_passed(work: Path, env: dict[str, str]) -> int:
        cases = json.loads((work / "report.json").read_text())["cases"]
        return sum(case["assertions"]["Contains"]["value"] for case in cases)

    switches = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    return [
        Tool(
            "promptfoo",
            run=[*promptfoo, "eval", "-c", "promptfoo.yaml", "--no-table", "--no-progress-bar"],
            help=[*promptfoo, "--help"],
            limit=["--max-concurrency", "{concurrency}"],
            cache_off=["--no-cache"],
            cache_on=[],
            # It reports the opt-out itself; the proxy setting ends that request at the mock.
            env={f"PROMPTFOO_DISABLE_{switch}": "1" for switch in switches}
            | {"HTTPS_PROXY": "{base_url}", "NO_PROXY": "127.0.0.1"},
            passed=promptfoo_passed,
        ),
        Tool(
            "inspect-ai",
            run=[inspect, "eval", "inspect_task.py", "--display", "none"],
            help=[inspect, "--help"],
            limit=["--max-connections", "{concurrency}"],
            cache_on=["--cache"],
            passed=inspect_passed,
        ),
        Tool(
            "deepeval",
            run=[f"{root}/deepeval/bin/python", "deepeval_run.py"],
            help=[f"{root}/deepeval/bin/deepeval", "--help"],
            limit=["{concurrency}"],
            env={"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0"},
            passed=deepeval_passed,
        ),
        Tool(
            "pydantic-evals",
            run=[pydantic_python, "pydantic_evals_run.py"],
            help=[pydantic_python, "-c", "import pydantic_evals"],  # it has no CLI
            limit=["{concurrency}"],
            passed=pydantic_passed,
        ),
    ]


def install(root: Path, name: str) -> None:
    target, pins = root / name, PINS[name]
    stamp = target / ".pins"
    if stamp.exists() and stamp.read_text().split() == pins:
        return
    print(f"installing {' '.join(pins)} into {target}", file=sys.stderr)
    env = dict(os.environ)
    if name == "promptfoo":
        steps = [["npm", "install", "--prefix", str(target), "--ignore-scripts", "--no-audit"]]
        steps[0] += ["--no-fund", "--no-update-notifier", *pins]
        if not (root / "node/bin/node").exists():
            if not shutil.which("micromamba"):
                sys.exit(f"promptfoo needs micromamba, or Node.js >= 22.22 at {root}/node")
            create = ["micromamba", "create", "-yq", "-p", f"{root}/node", "-c", "conda-forge"]
            steps.insert(0, [*create, NODE])
        env["PATH"] = f"{root}/node/bin:{env['PATH']}"
    else:
        pip = [f"{target}/bin/python", "-m", "pip", "install", "-q", "--disable-pip-version-check"]
        steps = [[sys.executable, "-m", "venv", str(target)], [*pip, *pins]]
    for step in steps:
        subprocess.run(step, env=env, stdout=sys.stderr, check=True)
    stamp.write_text(" ".join(pins))
