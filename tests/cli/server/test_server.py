import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from starlette.testclient import TestClient

from evalgate.cli.server.app import build_app
from evalgate.cli.server.queue import RunQueue
from evalgate.project.folder import Project

TOKEN = "0123456789abcdef"


@contextmanager
def serving(token=None, waiting=256):
    project = Project()
    app = build_app(project, RunQueue(project, 2, waiting, None), token)
    with TestClient(app, "http://127.0.0.1:3000") as client:
        yield client


@pytest.fixture(autouse=True)
def echo(write):
    write(
        "agent.py",
        """
        import asyncio

        async def answer(text):
            await asyncio.sleep(600 if text == "hang" else 0)
            return text
        """,
    )
    write(
        "workflows/echo.yaml",
        "steps: [{id: a, python: 'agent:answer', checks: [{type: length, min: 2}]}]",
    )


def post(client, text="hello", **fields):
    return client.post("/run", json={"workflow": "echo", "input": text, **fields})


def finished(client, posted):
    for _ in range(3000):
        if (run := client.get(f"/runs/{posted.json()['runId']}").json())["status"] != "running":
            return run
        time.sleep(0.01)
    raise AssertionError("the run never finished")


def test_a_run_is_answered_and_survives_a_restart():
    with serving() as client:
        assert client.get("/health").json()["status"] == "ok"
        assert "echo" in client.get("/workflows").json()["workflows"]
        posted = post(client, "agent.py")  # text, though a file has that name
        run = finished(client, posted)
        hanging = post(client, "hang")
    assert (posted.status_code, run["status"]) == (202, "completed")
    assert (run["result"]["output"], run["result"]["steps"][0]["status"]) == ("agent.py", "success")
    with serving() as client:
        assert finished(client, posted) == run
        assert "cut off" in finished(client, hanging)["error"]
        listed = client.get("/runs").json()["runs"]
        assert sorted(each["status"] for each in listed) == ["completed", "failed"]


def test_a_blocked_run_fails_with_no_answer():
    with serving() as client:
        run = finished(client, post(client, "x"))
    assert (run["status"], run["result"]["output"]) == ("failed", None)
    assert not run["result"]["steps"][0]["validation"]["passed"]


def test_a_run_that_cannot_start_says_why():
    with serving() as client:
        run = finished(client, post(client, workflow="translation"))
        plan = post(client, workflow="translation", dryRun=True).json()
    assert (run["status"], "ANTHROPIC_API_KEY" in run["error"]) == ("failed", True)
    assert plan["calls"] >= 2


def test_the_queue_is_bounded_and_a_cancel_makes_room():
    with serving(waiting=1) as client:
        posted = [post(client, "hang") for _ in range(4)]
        assert [each.status_code for each in posted] == [202, 202, 202, 429]
        cancel = f"/runs/{posted[0].json()['runId']}/cancel"
        assert client.post(cancel).json()["error"] == "the run was cancelled."
        assert (client.post(cancel).status_code, post(client).status_code) == (409, 202)


def test_runs_posted_at_once_each_get_their_own_answer():
    with serving() as client, ThreadPoolExecutor(10) as pool:
        posted = list(pool.map(lambda n: post(client, f"text {n}"), range(20)))
        answers = [finished(client, each)["result"]["output"] for each in posted]
    assert answers == [f"text {n}" for n in range(20)]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"workflow": "workflows/echo.yaml"}, 400),
        ({"workflow": "../workflows/echo"}, 400),
        ({"model": "openai:other"}, 400),
        ({"base_url": "http://127.0.0.1:1"}, 400),
        ({"input": {"path": "agent.py"}}, 400),
        ({"input": " "}, 400),
        ({"input": "x" * 2**20}, 413),
    ],
    ids=range(7),
)
def test_a_bad_request_is_refused(fields, status):
    with serving() as client:
        response = post(client, **fields)
        assert (response.status_code, list(response.json())) == (status, ["error"])
        assert client.get("/runs").json() == {"runs": []}


def test_a_web_page_cannot_use_the_server():
    with serving() as client:
        for header in (
            {"host": "other.example"},
            {"origin": "http://other.example"},
            {"origin": "null"},
        ):
            assert client.get("/runs", headers=header).status_code == 403
        body = '{"workflow": "echo", "input": "hi"}'
        assert (
            client.post("/run", content=body, headers={"content-type": "text/plain"}).status_code
            == 415
        )
        assert client.get("/runs/..%2Fagent").status_code == 404


def test_a_token_is_required_once_set():
    with serving(TOKEN) as client:
        for given, status in ("", 401), ("Bearer wrong", 401), (f"Bearer {TOKEN}", 200):
            assert client.get("/runs", headers={"authorization": given}).status_code == status


def test_another_address_is_refused_without_a_token(cli, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it listened"))
    result = cli("serve", "--host", "0.0.0.0")
    assert (result.code, "EVALGATE_SERVER_TOKEN" in result.stderr) == (2, True)


def test_a_secret_is_masked_in_text_and_left_in_names(monkeypatch, write):
    write("workflows/workflow.yaml", "steps: [{id: workflow, python: 'agent:answer'}]")
    monkeypatch.setenv("PGPASSWORD", "workflow")
    with serving() as client:
        run = finished(client, post(client, "use workflow", workflow="workflow"))
    (step,) = run["result"]["steps"]
    assert (run["workflow"], step["stepId"]) == ("workflow", "workflow")
    assert step["output"] == run["result"]["output"] == "use [redacted]"
