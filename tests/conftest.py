import io
import json
import os
import sys
import textwrap
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

from evalgate.cli.main import main

pytest_plugins = ["fake_provider"]

OUTSIDE = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "GITHUB_", "OTEL_", "LANGFUSE_", "PINECONE_", "XDG_")
OUTSIDE += ("AWS_", "AZURE_", "GEMINI_", "GOOGLE_", "CLOUD_ML_")


@pytest.fixture(autouse=True)
def scratch_project(tmp_path, tmp_path_factory, monkeypatch):
    """Run each test in an empty folder, out of reach of any real model."""
    settings = ("EVALGATE_ROOT", "FORCE_COLOR", "COLUMNS", "VIRTUAL_ENV", "CONDA_PREFIX")
    for name in list(os.environ):
        if name.startswith(OUTSIDE) or name in settings:
            monkeypatch.delenv(name)
    for switch in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):  # no look for a cloud's login
        monkeypatch.setenv(switch, "true")
    folders = [str(Path(sys.executable).parent), *os.environ["PATH"].split(os.pathsep)]
    without_claude = [folder for folder in folders if not (Path(folder) / "claude").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join(without_claude))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    monkeypatch.chdir(tmp_path)


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        """Both streams on one line, for phrases that a report may have wrapped."""
        return " ".join(f"{self.stdout} {self.stderr}".split())


@pytest.fixture
def cli(monkeypatch):
    def invoke(*arguments, stdin=""):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8"))
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        stdout, stderr = (stream.buffer.getvalue().decode() for stream in (out, err))
        assert "This is a bug in evalgate" not in stderr, stderr
        return Result(ended.value.code or 0, stdout, stderr)

    return invoke


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write_file
