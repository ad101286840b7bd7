import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

CASES = 12
ECHO = """
model: opus
max_tokens: 1000
steps: [{id: echo, prompt: "{{ input }}"}]
cases: echo.csv
checks: [{type: equals}]
"""


class Echo:
    """A project whose model passes by repeating its prompt."""

    ids = sorted(f"c{n}" for n in range(CASES))

    def __init__(self, write):
        self.workflow = write("workflows/echo.yaml", ECHO)
        write(
            "workflows/echo.csv",
            "id,input,expected\n" + "".join(f"{i},{i},{i}\n" for i in self.ids),
        )
        self.processes = []

    def start(self, *arguments, before="", **settings):
        """Start the command in a process of its own."""
        program = f"from evalgate.cli.main import main\n{before}\nmain()"
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings
        command = [sys.executable, "-c", program, *arguments]
        self.processes.append(subprocess.Popen(command, text=True, **streams))
        return self.processes[-1]

    @staticmethod
    def lines(path="t.jsonl"):
        return [json.loads(line) for line in Path(path).read_text().splitlines()]

    def outcomes(self, path="t.jsonl"):
        return sorted((t["case"]["id"], t["repeat"], t["status"]) for t in self.lines(path))

    def all_passed(self, repeats=1):
        return [(case, repeat, "passed") for case in self.ids for repeat in range(repeats)]

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture
def echo(write):
    project = Echo(write)
    yield project
    for process in project.processes:
        with process:
            process.kill()
