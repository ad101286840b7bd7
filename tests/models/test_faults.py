import asyncio
import socket
import threading
import time

import pytest
from fake_provider import Answer

from evalgate.models import CallError, RunStopped, resolve_model
from evalgate.spec.config import Config
from evalgate.trials.calls import ToolSpec

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}
TOO_MUCH_A_MINUTE = {"error": {"message": "Request too large", "code": "rate_limit_exceeded"}}
SHORT_OF_MACHINES = {"message": {"content": "ha"}, "finish_reason": "insufficient_system_resource"}


def with_details(details):
    return {"error": {"message": "No.", "details": details}}


def prompts(count):
    return [f"case {number}" for number in range(count)]


def errors(results):
    return [result for result in results if isinstance(result, CallError)]


@pytest.mark.parametrize(
    "first",
    [
        Answer(status=500),
        Answer(status=529),
        Answer(status=429, headers={"retry-after-ms": 1}),
        Answer(status=502, body="<html>Bad gateway</html>"),
        Answer(body="<html>Sign in to the network</html>"),
        Answer(body=OVERLOADED),
        Answer(body={"error": {"code": 502, "message": "upstream"}}),
        Answer(body={"choices": None, "content": None}),
        Answer(body={"choices": [{}], "content": [], "stop_reason": None}),
        Answer(body={"choices": [SHORT_OF_MACHINES]}),
        Answer(body={"choices": [SHORT_OF_MACHINES | {"finish_reason": "aborted"}]}),
        Answer(body={"choices": [SHORT_OF_MACHINES | {"finish_reason": "tool_calls"}]}),
        Answer("cut", headers={"content-length": 9999, "connection": "close"}),
    ],
)
def test_a_passing_fault_is_retried_and_leaves_no_record(provider, ask, model, first):
    provider.reply = lambda request: first if len(provider.requests) == 1 else "whole"
    assert ask(model=model).text == "whole"
    assert (len(provider.requests), len(ask.calls)) == (2, 1)


@pytest.mark.parametrize(
    "first",
    [
        Answer("part", cut=True),
        Answer(body="<html></html>"),
        Answer(body='event: error\ndata: {"error": {"type": "overloaded_error"}}\n\n'),
        Answer(body="event: message_start\ndata: {broken\n\n"),
        Answer("cut", cut=True, headers={"content-length": 9999, "connection": "close"}),
    ],
)
def test_a_broken_stream_is_retried(provider, ask, first):
    provider.reply = lambda request: first if len(provider.requests) == 1 else "whole"
    assert ask(max_tokens=30_000).text == "whole"


@pytest.mark.parametrize(
    ("answer", "status", "kind", "tries"),
    [
        (Answer(status=500), "error", "provider", 6),
        (Answer(status=500, headers={"x-should-retry": "false"}), "error", "provider", 1),
        (Answer("bad field", status=400), "error", "provider", 1),
        (Answer("prompt is too long: 9 > 8", status=400), "failed", "truncation", 1),
        (Answer("The input token count (9) exceeds 8", status=400), "failed", "truncation", 1),
        (Answer(status=413, body=TOO_MUCH_A_MINUTE), "error", "rate_limit", 1),
        (Answer("max_tokens exceeds the context size", status=400), "error", "provider", 1),
    ],
)
def test_a_lasting_fault_costs_only_its_own_call(provider, ask, model, answer, status, kind, tries):
    provider.reply = lambda request: answer if request.prompt == "bad" else "fine"
    error, reply = ask.many(["bad", "good"], model=model)
    assert (isinstance(error, RunStopped), error.status, error.fault.kind) == (False, status, kind)
    assert (reply.text, len(provider.requests)) == ("fine", tries + 1)


@pytest.mark.parametrize(
    ("answer", "exit_code", "words"),
    [
        (Answer(status=401), 2, "denied access"),
        (Answer(status=404), 2, "does not serve"),
        (Answer(status=307, headers={"location": "/elsewhere"}), 2, "does not serve"),
        (Answer(status=402), 3, "quota"),
        (Answer(body={"error": {"code": 402, "message": "no credit"}}), 3, "quota"),
        (Answer(status=429, body={"error": {"code": "insufficient_quota"}}), 3, "quota"),
        (Answer("enforced_spend_limit_reached", status=429), 3, "quota"),
        (Answer("contract_spend_limit_reached", status=429), 3, "quota"),
        (
            Answer(status=400, body=with_details({"error_code": "organization_on_hold"})),
            2,
            "account",
        ),
        (Answer(status=400, body=[with_details([{"reason": "API_KEY_INVALID"}])]), 2, "denied"),
        (Answer(status=429, body=with_details([{"retryDelay": "900s"}])), 3, "a wait of 900 s"),
        (Answer(status=429, headers={"retry-after": 86400}), 3, "a wait of 86,400 s"),
        (Answer(status=429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}), 3, "wait"),
    ],
)
def test_a_hopeless_fault_stops_every_call_at_once(provider, ask, model, answer, exit_code, words):
    provider.reply = lambda request: answer
    stops = ask.many(prompts(50), model=model)
    assert {(type(stop), stop.exit_code) for stop in stops} == {(RunStopped, exit_code)}
    assert words in str(stops[-1])
    assert len(provider.requests) <= 4


@pytest.mark.parametrize(("status", "words"), [(429, "keeps refusing"), (500, "in a row")])
def test_a_server_that_never_recovers_stops_the_run(provider, ask, monkeypatch, status, words):
    monkeypatch.setattr("evalgate.models.retries.FIRST_WAIT", 0.0001)
    provider.reply = lambda request: Answer(status=status)
    last = ask.many(prompts(100), model="openai:x")[-1]
    assert (type(last), last.exit_code) == (RunStopped, 3)
    assert words in str(last)


def test_a_400_for_every_call_stops_the_run_with_its_cause(provider, cli, write):
    provider.reply = lambda request: Answer(f"no such field (req_{id(request)})", status=400)
    write("cases.csv", "input,expected\n" + "".join(f"{p},ok\n" for p in prompts(60)))
    write("w.yaml", "model: haiku\nsteps: [{id: a}]\ncases: cases.csv\nchecks: [{type: equals}]\n")
    result = cli("run", "w.yaml")
    assert result.code == 2
    assert "no such field" in result.text and "whatever the case" in result.text
    assert len(provider.requests) <= 10


@pytest.mark.parametrize(("bad", "last"), [(12, "ok"), (30, "accepted none")])
def test_400s_for_the_first_cases_stop_a_run_only_when_many(provider, ask, bad, last):
    provider.reply = lambda r: Answer("bad text", status=400) if r.prompt == "bad" else "ok"
    results = ask.many([*["bad"] * bad, "good"], caller={"concurrency": 1})
    assert not any(isinstance(error, RunStopped) for error in results[:12])
    assert last in str(results[-1])


def test_a_filters_400s_never_stop_a_run(provider, ask):
    provider.reply = lambda request: Answer(status=400, body={"error": {"code": "content_filter"}})
    assert {type(error) for error in ask.many(prompts(12))} == {CallError}


def test_a_400_for_every_second_turn_stops_the_run(provider, ask):
    first, second = Answer(tool_calls=[("add", {})]), Answer("no signature", status=400)
    provider.reply = lambda request: first if len(request.messages) == 1 else second
    fields = {"tools": [ToolSpec("add", "", {})], "loop": {"run_tool": lambda _: asyncio.sleep(0)}}
    last = ask.many(prompts(60), caller={"concurrency": 2}, **fields)[-1]
    assert isinstance(last, RunStopped) and "no signature" in str(last)
    assert len(provider.requests) < 30


def test_a_closed_port_stops_the_run(provider, ask, model, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        stops = ask.many(prompts(30), model=model)
    assert {(type(stop), stop.exit_code) for stop in stops} == {(RunStopped, 3)}
    assert "cannot reach http://127.0.0.1" in str(stops[0])


def test_a_silent_server_times_out(provider, ask):
    provider.reply = lambda request: Answer(delay=30)
    with pytest.raises(CallError, match=r"timed out after 0\.05 s") as error:
        ask(model="m", config={"models": {"m": {"model": "sonnet", "timeout": 0.05}}})
    assert (error.value.status, error.value.fault.kind) == ("error", "timeout")


@pytest.mark.parametrize("key", ["k9z", "sk-" + "q" * 400])
def test_an_echoed_key_is_masked(provider, ask, model, monkeypatch, key):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, f"{key}\n")
    provider.reply = lambda request: Answer(request.headers["authorization"], status=401)
    with pytest.raises(RunStopped, match=r"Bearer \[redacted\]") as stop:
        ask(model=model)
    assert key[:8] not in str(stop.value)


def test_the_window_opens_up_by_itself(provider, ask):
    provider.reply = lambda request: Answer(delay=0.1)
    assert not errors(ask.many(prompts(80), model="openai:x"))
    assert provider.peak_in_flight > 8


def test_a_given_concurrency_is_the_start_and_the_ceiling(provider, ask):
    together = threading.Barrier(12, timeout=20)
    provider.reply = lambda request: str(together.wait())
    assert not errors(ask.many(prompts(36), model="openai:x", caller={"concurrency": 12}))
    assert provider.peak_in_flight == 12


def test_a_small_capacity_is_found_with_few_refusals(provider, ask):
    places = threading.Semaphore(5)

    def reply(request):
        if not places.acquire(blocking=False):
            return Answer(status=429, headers={"retry-after-ms": 20})
        time.sleep(0.01)
        places.release()
        return "ok"

    provider.reply = reply
    assert not errors(ask.many(prompts(200), model="openai:x"))
    assert len(provider.requests) < 250


def test_a_one_at_a_time_server_is_not_flooded(provider, ask):
    alone = threading.Lock()

    def reply(request):
        with alone:
            time.sleep(0.04)
        return "ok"

    provider.reply = reply
    config = {"models": {"m": {"backend": "openai", "model": "m", "timeout": 5}}}
    assert not errors(ask.many(prompts(60), model="m", config=config))
    assert provider.peak_in_flight < 20


@pytest.mark.parametrize("header", ["anthropic-ratelimit-requests-{}", "x-ratelimit-{}-requests"])
def test_a_spent_allowance_slows_calls_to_its_rate(provider, ask, model, header):
    headers = {header.format("limit"): 1200, header.format("remaining"): 0}
    arrivals = []
    provider.reply = lambda request: arrivals.append(time.monotonic()) or Answer(headers=headers)
    ask.many(prompts(5), model=model, caller={"concurrency": 1})
    assert arrivals[-1] - arrivals[0] >= 3 * 0.05


def test_a_pace_spaces_calls(provider, ask):
    async def work(calling):
        async def finished(prompt):
            await ask.one(calling, prompt)
            return time.monotonic()

        calling.pace(resolve_model("sonnet", Config()), 1200)
        started = time.monotonic()
        return max(await asyncio.gather(*map(finished, prompts(5)))) - started

    assert ask.run(work) >= 4 * 0.05


def test_cancelled_calls_give_their_places_back(provider, ask):
    provider.reply = lambda request: Answer("ok", delay=0 if request.prompt == "last" else 30)

    async def work(calling):
        tasks = [asyncio.create_task(ask.one(calling, prompt)) for prompt in prompts(6)]
        while len(provider.requests) < 2:
            await asyncio.sleep(0.005)
        for task in tasks:
            task.cancel()
        return await ask.one(calling, "last")

    assert ask.run(work, concurrency=2).text == "ok"


def test_replies_of_very_different_lengths_are_not_taken_for_a_queue(provider, ask):
    def reply(request):
        tokens = 5 if len(provider.requests) % 3 == 1 else 400
        return Answer("ok", usage=(10, tokens), delay=tokens / 4000)

    provider.reply = reply
    config = {"models": {"m": {"backend": "openai", "model": "m", "timeout": 15}}}
    assert not errors(ask.many(prompts(80), model="m", config=config))
    assert provider.peak_in_flight > 8
