import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest


class Team:
    """A repository whose workflow `w` asks a model about c0, c1... under the guide of each.

    The model says "right", unless the guide reads "break c1 c2" and names the case.
    """

    def __init__(self, cli, write, provider):
        self.cli, self.write, self.provider = cli, write, provider
        self.snapshot = Path("snapshots/w.jsonl")
        self.drifted = set()
        provider.reply = self.reply
        write(".gitignore", "traces/\n__pycache__/\n*.log\n")
        self.git("init -q -b main")
        self.cases()
        self.workflow()

    def reply(self, request):
        guide, _, case = request.prompt.rpartition(" | ")
        return "wrong" if case in {*guide.split()[1:], *self.drifted} else "right"

    def cases(self, numbers=range(12), **changes):
        rows = (
            {"id": f"c{n}", "input": f"c{n}", "expected": "right", "topic": "ab"[n % 2]}
            | changes.get(f"c{n}", {})
            for n in numbers
        )
        self.write("workflows/w.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def workflow(self, a="plain", b="plain", **keys):
        """Even cases follow guide `a`, and odd ones guide `b`. They are lines far apart."""
        step = {"id": "answer", "prompt": "{{ a if topic == 'a' else b }} | {{ input }}"}
        usual = {"model": "haiku", "steps": [step], "cases": "w.jsonl", "replay": True}
        data = usual | {"checks": [{"type": "equals"}]} | keys
        lines = [f"{key}: {json.dumps(value)}" for key, value in data.items() if value is not None]
        self.write("workflows/w.yaml", "\n".join([*lines, f"data:\n  a: {a}\n\n\n\n  b: {b}\n"]))

    def git(self, arguments):
        command = ["git", *shlex.split(arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("add -A")
        self.git("commit -q --allow-empty -m change")

    def branch(self, name="pr"):
        self.git(f"checkout -q -B {name} main")

    def merge(self, name="pr", how="--no-edit"):
        self.commit()
        self.git("checkout -q main")
        self.git(f"merge -q {how} {name}")
        self.commit()

    def run(self, line, code=0):
        """Run a command line, and return its report with `calls`, as the provider counted them."""
        before = len(self.provider.requests)
        words = shlex.split(line, comments=True)
        result = self.cli(*words[words[0] == "evalgate" :], "--json")
        assert result.code == code, result.text
        return result.json | {"calls": len(self.provider.requests) - before}

    def start(self):
        self.run("test snapshot w")
        self.commit()
        self.branch()
        return self

    def gate(self, options="", code=0):
        return self.run(f"test diff w --against main {options}", code)

    def update(self, options="", code=0):
        report = self.run(f"test snapshot w --update {options}", code)
        self.commit()
        return report

    def paste(self, report, verb, code=0):
        """Run the report's next step that has this verb."""
        (line,) = [s["command"] for s in report["next_steps"] if f" {verb} " in s["command"]]
        return self.run(line.replace("--reason ...", "--reason Meant"), code)

    def lose_cache(self):
        shutil.rmtree(".evalgate")

    def is_green(self):
        """Main's update passes, and so do a nightly run and a change that touches nothing."""
        self.update()
        self.run("test diff w")
        self.branch("idle")
        self.write("README.md", "Hello.")
        assert self.gate()["calls"] == 0
        return True

    @staticmethod
    def broken(report):
        return {case["id"] for case in report["cases"] if case["label"] == "broke"}


@pytest.fixture
def team(cli, write, provider):
    return Team(cli, write, provider)
