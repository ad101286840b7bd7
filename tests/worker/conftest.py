import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from evalgate.trials.reader import read_trials


@pytest.fixture
def project(write):
    def make(agent, *inputs, step=(), **keys):
        """Each input expects itself, and is the id of its case."""
        write("agent.py", agent)
        cases = [{"id": text, "input": text, "expected": text} for text in inputs]
        steps = [{"id": "agent", "python": "agent:answer", **dict(step)}]
        content = {"steps": steps, "cases": cases, "checks": [{"type": "equals"}]} | keys
        write("workflows/w.yaml", "".join(f"{k}: {json.dumps(v)}\n" for k, v in content.items()))

    return make


@pytest.fixture
def failures():
    def read():
        return {t.case.id: t.reason for t in read_trials(["traces"]) if t.status != "passed"}

    return read


@pytest.fixture
def commit():
    def commit_all():
        Path(".gitignore").touch()
        for command in ("init -qb main", "add -A", "commit -qm change"):
            subprocess.run(["git", *command.split()], check=True)

    return commit_all


@pytest.fixture
def bare_environment():
    def make(folder):
        """Make a virtual environment with nothing in it, and return its site-packages."""
        venv.create(folder, symlinks=True)
        version = "python{}.{}".format(*sys.version_info)
        return Path(folder, "lib", version, "site-packages").resolve()

    return make
