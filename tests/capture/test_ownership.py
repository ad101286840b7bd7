"""Each call lands in its own trial, however the agent spreads its work."""

import pytest
from fake_provider import Answer

POOL = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(4)
def run(text):
    return " ".join(pool.map(ask, [text, text]))
"""
BARE_THREAD = """
import threading
def run(text):
    thread = threading.Thread(target=lambda: (ask(text), ask(text)))
    thread.start()
    thread.join()
    return "done"
"""
CONSUMER = """
queue, started = asyncio.Queue(), []
async def consume():
    http = httpx2.AsyncClient(verify=False)
    while True:
        text, done = await queue.get()
        done.set_result((await http.post(URL, json=body(text))).status_code)
async def run(text):
    if not started:
        started.append(asyncio.create_task(consume()))
    for _ in range(2):
        await queue.put((text, done := asyncio.get_running_loop().create_future()))
        await done
    return "done"
"""


@pytest.mark.parametrize(("code", "cases"), [(POOL, 16), (BARE_THREAD, 3), (CONSUMER, 3)])
def test_calls_land_in_their_own_trials_and_all_are_charged(agent, run, provider, code, cases):
    agent(code, cases)
    provider.reply = lambda request: Answer("ok", delay=0.02)
    ran = run()
    assert ran.statuses == ["passed"] * cases
    for trial in ran.trials:
        own = [call for call in trial.all_calls() if call.purpose == "step"]
        assert [call.request.messages[0].content for call in own] == [trial.case.input] * 2
    assert len(ran.calls) >= len(provider.requests)
    assert ("a process of its own" in ran.result.text) == (code is not POOL)


def test_calls_paid_for_in_a_worker_that_died_are_still_counted(agent, run, provider):
    agent(
        """
        import signal, threading
        both = threading.Barrier(2)
        def run(text):
            ask(text)
            if not os.path.exists("died"):
                both.wait()
                open("died", "w")
                os.kill(os.getpid(), signal.SIGKILL)
            return text
        """,
        cases=2,
    )
    ran = run()
    assert sorted(ran.statuses) == ["failed", "passed"]
    assert len(ran.calls) == len(provider.requests) == 3
    assert [call.purpose for call in ran.calls].count("discarded") == 1


def test_a_blocking_call_or_an_open_stream_does_not_wait_for_itself(agent, run):
    agent("""
        async def run(text):
            http = httpx2.AsyncClient(verify=False)
            request = lambda: http.build_request("POST", URL, json=body(text, stream=True))
            streams = await asyncio.gather(*(http.send(request(), stream=True) for _ in range(3)))
            said = ask(text)
            for stream in streams:
                await stream.aread()
            return said
    """)
    ran = run("--concurrency", 1, "--max-budget-usd", 1)
    assert ran.statuses == ["passed"]
    assert [call.wire.status for call in ran.calls] == ["whole"] * 4


LATE_THREAD = """
import threading
go, started = threading.Event(), []
def run(text):
    if started:
        go.set()
        started[0].join()
    started.append(threading.Thread(target=lambda: go.wait() and ask("late"), daemon=True))
    started[-1].start()
    return ask(text)
"""
LATE_TASK = """
go, started = asyncio.Event(), []
async def later():
    await go.wait()
    await asyncio.to_thread(ask, "late")
async def run(text):
    if started:
        go.set()
        await started[0]
    started.append(asyncio.create_task(later()))
    return ask(text)
"""


@pytest.mark.parametrize("code", [LATE_THREAD, LATE_TASK], ids=["thread", "task"])
def test_what_a_trial_left_running_is_not_charged_to_the_next(agent, run, code):
    agent(code, cases=2)
    ran = run("--concurrency", 1)
    assert ran.statuses == ["passed"] * 2
    assert [call.reply.text for call in ran.calls if call.reply] == ["re: q0", "re: q1"]
