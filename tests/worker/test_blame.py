"""Whatever users' code does to its process, only the guilty trial fails."""

from contextlib import ExitStack
from pathlib import Path
from resource import RLIMIT_NOFILE, getrlimit

import pytest

pytestmark = pytest.mark.fresh_workers

AGENT = """
import asyncio, concurrent.futures, ctypes, os, re, signal, sys, threading, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

async def leave():
    sys.exit(0)

{kind}def answer(text):
    if text == "bad":
        {deed}
    {wait}(0.2)
    return text
"""


def agent(deed):
    if deed.startswith("async "):
        return AGENT.format(kind="async ", deed=deed[6:], wait="await asyncio.sleep")
    return AGENT.format(kind="", deed=deed, wait="time.sleep")


@pytest.mark.parametrize(
    ("deed", "reason"),
    [
        ("os._exit(0)", "os._exit(0)"),
        ("async os._exit(0)", "os._exit(0)"),
        ("async await asyncio.gather(leave())", "SystemExit: 0 (agent.py:5)"),
        ("async asyncio.ensure_future(leave())", "SystemExit: 0"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "signal 9"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "ended its process"),
        ("threading.Thread(target=os._exit, args=[0]).start()", "exit code 0"),
        ("async await asyncio.to_thread(time.sleep, 600)", "no answer in 1 s"),
        ("async time.sleep(600)", "no answer in 1 s"),
        ("concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 600).result()", "no answer"),
        ("ctypes.PyDLL(None).sleep(600)", "no answer in 1 s"),
    ],
)
def test_only_the_guilty_trial_fails(cli, project, failures, deed, reason):
    project(agent(deed), "before", "bad", "after", step={"timeout": 1})
    assert cli("run", "w").code == 1
    assert list(failures()) == ["bad"]
    assert reason in failures()["bad"]


def test_a_call_that_arrives_as_a_task_exits_is_answered(cli, project, failures):
    source = """
        import asyncio, sys, time
        started, answered = asyncio.Event(), asyncio.Event()
        async def leave():
            sys.exit(0)
        async def answer(text):
            if text == "before":
                await started.wait()
                answered.set()
            if text == "bad":
                started.set()
                await answered.wait()
                time.sleep(0.3)  # the next call arrives meanwhile
                await asyncio.gather(leave())
            return text
        """
    project(source, "before", "bad", "after", step={"timeout": 5})
    assert cli("run", "w", "-j", "2").code == 1
    assert list(failures()) == ["bad"]


def test_a_death_that_does_not_happen_again_still_fails_one_trial(cli, project, failures):
    once = "os.path.exists('died') or (open('died', 'w'), os.kill(os.getpid(), 9))"
    project(agent(once), "before", "bad", "after")
    assert cli("run", "w").code == 1
    assert len(failures()) == 1


def test_short_blocks_of_the_loop_do_not_use_up_the_others_time(cli, project):
    source = "import time\nasync def answer(text):\n    time.sleep(0.3)\n    return text"
    project(source, *"abcdef", step={"timeout": 1})
    assert cli("run", "w").code == 0


def test_a_hang_is_not_retried_away(cli, project, write):
    source = """
        import os, time
        def answer(text, context):
            if os.path.exists("hang") and text < "g" and not os.path.exists(f"{text}.log"):
                open(f"{text}.log", "w").close()
                time.sleep(600)
            return text
        """
    project(source, *"abcdefgh", step={"timeout": 0.5})
    assert cli("test", "snapshot", "w").code == 0
    write("hang", "")
    report = cli("test", "diff", "w", "--json")
    assert report.json["changes"]["pass_rate"]["new"] < 0.9


def test_an_evaluator_that_raises_on_a_bad_answer_is_not_retried_away(cli, project, write):
    source = """
        import os
        def answer(text):
            first = os.path.exists("flaky") and not os.path.exists(f"{text}.log")
            return (open(f"{text}.log", "w").close(), "{") [1] if first else "{}"
        """
    write("checks.py", "import json\ndef parses(subject): return json.loads(subject.output) == {}")
    project(source, *"abcdefgh", checks=[{"type": "python", "function": "checks:parses"}])
    assert cli("test", "snapshot", "w").code == 0
    write("flaky", "")
    assert cli("test", "diff", "w").code == 3


def test_a_class_is_set_up_again_in_the_worker_that_takes_over(cli, project, failures):
    source = """
        import socket, time
        class answer:
            def setup(self):
                self.lock = socket.socket(socket.AF_UNIX)
                self.lock.bind("\\0" + __file__[-100:])
            def run(self, text):
                time.sleep(600 if text == "bad" else 0)
                return text
            def teardown(self):
                open("teardowns", "a").write(".")
        """
    project(source, "bad", "after", step={"timeout": 0.3})
    assert cli("run", "w", "-j", "1").code == 1
    assert (list(failures()), Path("teardowns").read_text()) == (["bad"], "..")


@pytest.mark.parametrize("deed", ["os._exit(0)", "sys.exit(0)"])
def test_an_import_that_exits_is_refused(cli, project, deed):
    project(f"import os, sys\n{deed}", "a")
    assert cli("run", "w").code == 2


@pytest.mark.skipif(0 <= getrlimit(RLIMIT_NOFILE)[0] < 1200, reason="too few files may be open")
def test_a_worker_starts_beside_a_thousand_open_files(cli, project):
    project("def answer(text): return text", "a")
    with ExitStack() as files:
        for _ in range(1024):
            files.enter_context(Path("agent.py").open("rb", buffering=0))
        assert cli("run", "w").code == 0


def test_the_agent_cannot_move_the_report(cli, project):
    Path("elsewhere").mkdir()
    project("import os\nos.chdir('elsewhere')\ndef answer(text): return text", "a")
    assert cli("run", "w", "--report", "report.md").code == 0
    assert Path("report.md").is_file()


def test_a_module_may_run_a_loop_and_a_pool_of_its_own(cli, project):
    source = """
        import asyncio, multiprocessing
        from evalgate.api import StepResult
        asyncio.run(asyncio.sleep(0))
        def same(text): return StepResult(text).output
        def answer(text):
            with multiprocessing.get_context(text).Pool(1) as pool:
                return pool.apply(same, [text])
        """
    project(source, "fork", "spawn")
    assert cli("run", "w", "-j", "1").code == 0


@pytest.mark.parametrize(
    "source",
    [
        "def answer(text): yield from (text[:2], text[2:])",
        "async def answer(text):\n    yield text[:2]\n    yield text[2:]",
    ],
)
def test_the_pieces_of_a_generator_are_one_answer(cli, project, source):
    project(source, "whole")
    assert cli("run", "w").code == 0


@pytest.mark.parametrize(
    ("source", "option", "code"),
    [
        ("def answer(text): return text", "-m", 2),
        ("def answer(text, context): return text", "-m", 2),
        ("def answer(text, context): return context.model and text", "-m", 0),
        ("def answer(text, context): return context.model and text", "-e", 2),
        ("def answer(text, context): return context.effort and text", "-e", 0),
    ],
)
def test_a_setting_is_applied_or_refused(cli, project, source, option, code):
    project(source, "a", "b")
    assert cli("run", "w", option, "low").code == code


@pytest.mark.parametrize("deed", ["subject.output.sort()", "subject.expected.reverse()"])
def test_each_check_gets_its_own_copy(cli, project, write, deed):
    write("checks.py", f"def tidy(subject): return {deed} is None")
    checks = [{"type": "python", "function": "checks:tidy"}, {"type": "json_match"}]
    cases = [{"input": "a", "expected": [1, 2]}]
    project("def answer(text): return [2, 1]", checks=checks, cases=cases)
    assert cli("run", "w").code == 1


@pytest.mark.parametrize(("metric", "condition"), [("error_rate", "== 0"), ("latency_p95", "< 5")])
def test_an_agent_that_always_crashes_passes_no_rule_on_speed(cli, project, metric, condition):
    project("def answer(text): 1 / 0", "a", "b", rules=[{"metric": metric, "condition": condition}])
    assert (cli("run", "w").code, cli("advanced", "gate").code) == (3, 3)


def test_an_exception_that_cannot_be_printed_is_a_crash(cli, project, failures):
    source = "class Odd(Exception):\n    __str__ = None\ndef answer(text): raise Odd"
    project(source, "a", step={"timeout": 20})
    assert (cli("run", "w").code, failures()) == (1, {"a": "Odd"})
