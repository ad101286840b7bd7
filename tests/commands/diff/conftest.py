import json
import subprocess
from pathlib import Path

import pytest

# Answers each case from answers.json; a list is gone through in turn.
STEP = """
import json
from pathlib import Path

async def answer(text):
    with open("calls.log", "a+") as log:
        log.seek(0)
        turn = log.read().splitlines().count(text)
        log.write(text + "\\n")
    answers = json.loads(Path("answers.json").read_text())
    given = answers.get(text, answers.get("*", "right"))
    given = given[turn % len(given)] if isinstance(given, list) else given
    if given == "crash":
        raise ValueError(f"cannot answer {text}")
    return given
"""


class Suite:
    """A workflow `demo`, whose cases c0, c1... expect "right" and get it unless told otherwise."""

    def __init__(self, cli, write):
        self.cli, self.write = cli, write
        self.path = Path("snapshots/demo.jsonl")
        write("scripted.py", STEP)
        write(".gitignore", "calls.log\n__pycache__\n")
        self.workflow()
        self.cases(10)
        self.answers()

    def workflow(self, **keys):
        steps = [{"id": "answer", "python": "scripted:answer"}]
        data = {"steps": steps, "cases": "demo.jsonl", "checks": [{"type": "equals"}]} | keys
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in data.items())
        self.write("workflows/demo.yaml", "".join(lines))

    def use_model(self, prompt="Be right.", **keys):
        self.write("prompts/helper.md", prompt)
        self.workflow(**{"model": "haiku", "steps": [{"id": "answer", "role": "helper"}]} | keys)

    def cases(self, numbers, **changes):
        ids = [f"c{n}" for n in (range(numbers) if isinstance(numbers, int) else numbers)]
        rows = (
            {"id": i, "input": f"ask {i}", "expected": "right"} | changes.get(i, {}) for i in ids
        )
        self.write("workflows/demo.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def answers(self, otherwise="right", **by_case):
        given = {"*": otherwise} | {f"ask {case}": text for case, text in by_case.items()}
        self.write("answers.json", json.dumps(given))
        self.write("calls.log", "")

    @property
    def calls(self):
        return [line.removeprefix("ask ") for line in Path("calls.log").read_text().splitlines()]

    def snapshot(self, *options, code=0):
        result = self.cli("test", "snapshot", "demo", *options)
        assert result.code == code, result.text
        self.write("calls.log", "")
        return result

    def diff(self, *options):
        return self.cli("test", "diff", "demo", *options)

    def labels(self, *options):
        result = self.diff("--json", *options)
        cases = result.json["cases"]
        return result.code, {c["id"]: c["label"] for c in cases if c["label"] != "unchanged"}

    def git(self, *arguments):
        return subprocess.run(
            ["git", *arguments], check=True, capture_output=True, text=True
        ).stdout

    def commit(self):
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "Save")


@pytest.fixture
def suite(cli, write):
    return Suite(cli, write)
