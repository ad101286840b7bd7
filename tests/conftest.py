import compileall
import gc
import io
import json
import os
import sys
import tempfile
import textwrap
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from forked_workers import Forks

import evalgate
from evalgate.cli.main import build, main

pytest_plugins = ["fake_provider"]

OUTSIDE = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "GITHUB_", "OTEL_", "LANGFUSE_", "PINECONE_", "XDG_")
OUTSIDE += ("AWS_", "AZURE_", "GEMINI_", "GOOGLE_", "CLOUD_ML_")


def pytest_addoption(parser):
    parser.addoption("--fresh-workers", action="store_true", help="fork no worker, in any test")


def pytest_configure(config):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin in every process
    os.environ.setdefault("TEXTUAL_ANIMATIONS", "none")
    os.environ["GIT_CONFIG_PARAMETERS"] = "'maintenance.auto=false'"  # a process after each commit
    if not hasattr(config, "workerinput"):
        # Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile it anew.
        compileall.compile_dir(evalgate.__path__[0], quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported and collected lasts, so the garbage collector need not go through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def commands_built_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evalgate.cli.main.build", cache(build))
        yield


@pytest.fixture(scope="session")
def forks():
    with closing(Forks()) as server:
        yield server


@pytest.fixture(autouse=True)
def forked_workers(request, forks, monkeypatch):
    if not (
        request.config.option.fresh_workers or request.node.get_closest_marker("fresh_workers")
    ):
        monkeypatch.setattr("evalgate.project.code.worker.subprocess", forks)


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def scratch_project(tmp_path, homes, monkeypatch):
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
    monkeypatch.setenv("HOME", tempfile.mkdtemp(dir=homes))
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
