"""A real scheduler and two worker processes, each with its own copy of the project."""

import itertools
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from fake_provider import Answer, Provider

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider
        self.workers = {}  # by key
        self._numbers = itertools.count()
        self._contact = folder / "scheduler.json"
        self.scheduler = self._start("dask_scheduler", "--port", "0")

    def _start(self, module, *arguments, **variables):
        command = [sys.executable, "-m", f"distributed.cli.{module}", *ON_LOOPBACK, *arguments]
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                [*command, "--scheduler-file", self._contact],
                env={
                    "HOME": str(self.folder),
                    "PATH": "",
                    "OPENBLAS_NUM_THREADS": "1",
                    **variables,
                },
                cwd=self.folder,
                stderr=log,
            )

    def have_two_workers(self):
        while len(self.workers) < 2:
            key = f"sk-of-worker-{next(self._numbers)}"
            self.workers[key] = self._start(
                "dask_worker",
                "--no-nanny",
                "--nthreads=1",
                f"--name={key}",
                ANTHROPIC_API_KEY=key,
                ANTHROPIC_BASE_URL=self.provider.url,
                EVALGATE_ROOT=str(self.folder / key),
            )
        deadline = time.monotonic() + 90
        while (self.folder / "log").read_text().count("Registered to") <= int(
            max(self.workers)[-1]
        ):
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.05)
        self.option = ["--cluster", json.loads(self._contact.read_text())["address"]]

    def copy_project(self):
        for key in self.workers:
            shutil.rmtree(self.folder / key, ignore_errors=True)
            shutil.copytree(Path.cwd(), self.folder / key)

    def kill(self, key):
        self.workers[key].kill()
        self.workers.pop(key).wait()


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Provider() as provider:
        dask = Dask(tmp_path_factory.mktemp("dask"), provider)
        yield dask
        for process in (*dask.workers.values(), dask.scheduler):
            process.kill()
            process.wait()


@pytest.fixture
def dask(started, echo, monkeypatch):
    """The client has no key, and may connect to nothing but loopback."""
    connect, elsewhere = socket.socket.connect, []

    def on_loopback(self, address):
        if address[0] != "127.0.0.1":
            elsewhere.append(address)
            raise OSError("not loopback")
        connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", on_loopback)
    started.have_two_workers()
    started.copy_project()
    started.provider.requests.clear()
    started.provider.reply = lambda request: request.prompt
    yield started
    assert not elsewhere


def key_of(request):
    return request.headers["authorization"].removeprefix("Bearer ")


def test_snapshot_and_diff_run_on_both_workers_with_their_own_keys(cli, echo, dask):
    assert cli("test", "snapshot", "echo", *dask.option).code == 0
    assert {key_of(request) for request in dask.provider.requests} == set(dask.workers)
    assert cli("test", "diff", "echo", *dask.option).code == 0
    dask.provider.reply = lambda r: r.prompt if r.prompt != "c3" else f"I saw {key_of(r)}"
    failed = cli(
        "test", "diff", "echo", *dask.option, "--trace-jsonl=t.jsonl", "--recheck", "--json"
    )
    assert (failed.code, failed.json["recheck"]["still_broken"]) == (1, ["c3"])
    assert {t["output"] for t in echo.lines() if t["case"]["id"] == "c3"} == {"I saw [redacted]"}


def test_python_steps_and_saved_replies_give_the_trials_of_a_local_run(cli, echo, dask, write):
    write("agent.py", "import os\ndef pid(_): return os.getppid()")
    steps = '[{id: pid, python: "agent:pid"}, {id: echo,'
    echo.workflow.write_text(echo.workflow.read_text().replace("[{id: echo,", steps))
    dask.copy_project()
    assert cli("run", "echo", *dask.option, "--trace-jsonl=t.jsonl").code == 0
    pids = {trial["steps"][0]["attempts"][0]["output"] for trial in echo.lines()}
    assert pids == {worker.pid for worker in dask.workers.values()}
    assert cli("run", "echo", "--replay=t.jsonl", "--trace-jsonl=local.jsonl").code == 0
    assert cli("run", "echo", "--replay=t.jsonl", *dask.option).code == 0
    assert cli("run", "echo", "--reuse=t.jsonl", "-n2", *dask.option).code == 0
    assert len(dask.provider.requests) == 2 * len(echo.ids)
    here, there = (
        {t["case"]["id"]: (t["system"], t["case"], t["scores"]) for t in echo.lines(path)}
        for path in ("local.jsonl", "t.jsonl")
    )
    assert here == there


@pytest.mark.parametrize("name", ["workflows/echo.yaml", "imported_late.py", "evalgate.yaml"])
def test_a_worker_with_other_files_is_refused_before_any_call(cli, dask, write, name):
    write("imported_late.py", "")
    dask.copy_project()
    with (dask.folder / max(dask.workers) / name).open("a") as file:
        file.write("# edited\n")
    refused = cli("run", "echo", *dask.option)
    assert (refused.code, dask.provider.requests) == (2, [])
    assert f"its files differ from those here: {name}." in refused.text


def test_an_agents_own_calls_get_the_model_and_share_the_budget(cli, dask, write):
    write(
        "agent.py",
        """
        import httpx2, os
        async def run(text):
            body = {"model": "other", "max_tokens": 100, "messages": []}
            while True:
                httpx2.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=body)
        """,
    )
    workflow = {"steps": [{"id": "a", "python": "agent:run"}], "checks": [{"type": "not_empty"}]}
    write("own.yaml", json.dumps(workflow | {"cases": [{"input": "a"}]}))
    dask.copy_project()
    dask.provider.reply = lambda request: Answer("ok", usage=(10, 100))  # $0.000051
    result = cli("run", "own.yaml", "-m", "haiku", "--max-budget-usd", 0.0003, *dask.option)
    assert (result.code, "budget" in result.text) == (3, True)
    assert [request.model for request in dask.provider.requests] == ["claude-haiku-5-5"] * 5


def test_one_workers_wrong_key_stops_all(cli, dask):
    wrong = min(dask.workers)
    dask.provider.reply = lambda r: Answer(status=401) if key_of(r) == wrong else Answer(delay=0.2)
    refused = cli("run", "echo", "-n10", "-j1", *dask.option)
    assert (refused.code, "Check ANTHROPIC_API_KEY" in refused.text) == (2, True)
    assert len(dask.provider.requests) < 30


def test_a_killed_worker_doubles_no_trial_and_its_calls_count_against_the_cap(cli, echo, dask):
    victim, calls = min(dask.workers), itertools.count(1)
    stuck = threading.Barrier(2, action=lambda: dask.kill(victim), timeout=30)

    def reply(request):
        if key_of(request) != victim:
            echo.wait_until(lambda: victim not in dask.workers)
        elif next(calls) > 2:
            stuck.wait()
        return Answer(request.prompt, usage=(10, 1000))

    dask.provider.reply = reply
    options = ["run", "echo", "-n2", "-j2", *dask.option, "--json"]
    stopped = cli(*options, "--max-budget-usd=0.3", "--trace-jsonl=t.jsonl")
    assert (stopped.code, "Lost worker" in stopped.stderr) == (3, True)
    passed = sum(status == "passed" for _, _, status in echo.outcomes())
    price = stopped.json["totals"]["usage"]["cost_usd"] / passed
    assert 0.2 < price * len(dask.provider.requests) <= 0.3
    assert cli(*options, "--resume=t.jsonl").code == 0
    assert echo.outcomes() == echo.all_passed(2)
    assert len(dask.provider.requests) - len(echo.all_passed(2)) <= 4


@pytest.mark.parametrize("address", ["", "inproc://x", "localhost"])
def test_an_address_needs_a_host_and_a_port(cli, echo, address):
    refused = cli("run", "echo", "--cluster", address)
    assert (refused.code, "tcp://HOST:PORT" in refused.text) == (2, True)


def test_a_missing_extra_says_how_to_add_it(cli, echo, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    refused = cli("run", "echo", "--cluster", "127.0.0.1:1")
    assert (refused.code, "evalgate-toolkit[cluster] @ git+URL" in refused.text) == (2, True)


def test_an_absent_scheduler_is_named(cli, echo, monkeypatch):
    monkeypatch.setattr("evalgate.runner.cluster.client.CONNECT_SECONDS", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        refused = cli("run", "echo", "--cluster", f"127.0.0.1:{unheard.getsockname()[1]}")
    assert (refused.code, "no Dask scheduler answers" in refused.text) == (2, True)
