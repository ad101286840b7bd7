"""The model calls of a step's child processes count as its own, or make its figures unknown."""

import sys

import pytest

pytestmark = pytest.mark.fresh_workers

SPREAD = """
import multiprocessing, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
def start(text, **options):
    code = f"import agent; print(agent.ask({text!r}), end='')"
    return subprocess.check_output([sys.executable, "-c", code], text=True, **options)
def spawn(text):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(ask, text).result()
def own_environment(text):
    return start(text, env={"ANTHROPIC_BASE_URL": os.environ["ANTHROPIC_BASE_URL"]})
"""
SHARED_POOL = """
import multiprocessing
pool = multiprocessing.get_context("fork").Pool(2)
run = lambda text: ask(text) and pool.apply(ask, [text])
"""
NO_RM = [{"type": "forbidden_tools", "tools": ["rm"]}]


@pytest.mark.parametrize("how", ["start", "spawn", "own_environment"])
def test_a_python_childs_call_is_recorded_and_swapped(agent, run, provider, how):
    agent(f"{SPREAD}\nrun = lambda text: ask('first') and {how}(text)")
    ran = run("-m", "sonnet")
    assert (ran.statuses, ran.trials[0].output) == (["passed"], "re: q0")
    assert [call.reply.text for call in ran.calls] == ["re: first", "re: q0"]
    assert ["sonnet" in request.body["model"] for request in provider.requests] == [True, True]


def test_a_pool_that_trials_share_is_recorded_for_each_and_replayed(agent, run, provider):
    agent(SHARED_POOL, cases=2)
    for options in [{"trace": "first.jsonl"}, {}]:
        provider.requests.clear()
        ran = run(*([] if options else ["--replay", "first.jsonl"]), **options)
        assert ran.statuses == ["passed"] * 2
        for trial in ran.trials:
            own = [call for call in trial.all_calls() if call.purpose == "step"]
            assert [call.reply.text for call in own] == [f"re: {trial.case.input}"] * 2
    assert provider.requests == []


UNREAD = """
import subprocess, sys, threading, urllib.request
def unread(text="x"):
    urllib.request.urlopen(URL, json.dumps(body(text)).encode()).read()
def in_thread():
    (thread := threading.Thread(target=unread)).start()
    thread.join()
in_child = lambda: subprocess.run([sys.executable, "-c", "import agent; agent.unread()"])
in_curl = lambda: subprocess.run(["./curl", "-d", "{}", URL])
"""


@pytest.mark.parametrize("how", ["in_thread", "in_child", "in_curl"])
def test_a_call_that_cannot_be_read_is_no_pass_wherever_it_is_made(agent, run, write, how):
    agent(f"{UNREAD}\nrun = lambda text: [{how}(), ask(text)][1]", checks=NO_RM)
    write("curl", "#!/bin/sh\n").chmod(0o755)
    ran = run()
    assert (ran.statuses, ran.trials[0].usage.cost_usd) == (["error"], None)


def test_other_children_and_mail_services_leave_the_figures_known(agent, run, write):
    write("mine/sitecustomize.py", "print('mine', end='')")
    code = f"""
        import contextlib, subprocess, urllib.request
        def run(text):
            with contextlib.suppress(OSError):
                urllib.request.urlopen(URL.replace("v1", "v3/example"), b"to=someone")
            ask(text)
            child = [{sys.executable!r}, "-c", ""]
            return subprocess.check_output(child, env={{"PYTHONPATH": "mine"}}, text=True)
    """
    agent(code, checks=NO_RM)
    ran = run()
    assert (ran.statuses, ran.trials[0].output) == (["passed"], "mine")
    assert ran.trials[0].usage.cost_usd > 0


def test_a_python_commands_calls_count_once_each_at_any_address(agent, run, provider):
    code = f"""
        ask("relayed")
        URL = "{provider.url}/v1/messages"
        print(ask("fixed"))
    """
    step = {"command": [sys.executable, "agent.py"], "env": ["ANTHROPIC_BASE_URL"]}
    agent(code, cases=2, step=step, checks=NO_RM)
    ran = run()
    assert ran.statuses == ["passed"] * 2
    assert [call.reply.text for call in ran.calls] == ["re: relayed", "re: fixed"] * 2
