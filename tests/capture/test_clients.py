"""Each HTTP client is watched, live and replayed, and the agent cannot tell."""

import gzip
import json
from importlib.util import find_spec

import pytest
from fake_provider import Answer, anthropic_message

pytestmark = pytest.mark.fresh_workers

CLIENTS = """
import aiohttp, importlib, requests

def sync_httpx(package, sent):
    with importlib.import_module(package).Client(verify=False) as http:
        with http.stream("POST", URL, json=sent) as reply:
            return "".join(reply.raise_for_status().iter_lines())

async def async_httpx(package, sent):
    async with importlib.import_module(package).AsyncClient(verify=False) as http:
        async with http.stream("POST", URL, json=sent) as reply:
            return "".join([line async for line in reply.raise_for_status().aiter_lines()])

def by_requests(_, sent):
    reply = requests.post(URL, json=sent, stream=sent["stream"])
    reply.raise_for_status()
    return b"".join(reply.iter_lines()).decode() if sent["stream"] else reply.text

async def by_aiohttp(_, sent):
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        async with session.post(URL, json=sent) as reply:
            if not sent["stream"]:
                return json.dumps(await reply.json())
            text = ""
            while line := await reply.content.readline():
                text += line.decode().strip()
            return text

class OnAiohttp(httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request):
        async with aiohttp.request("POST", str(request.url), data=request.content) as reply:
            return httpx2.Response(reply.status, content=await reply.read())

async def layered(_, sent):
    return (await httpx2.AsyncClient(transport=OnAiohttp()).post(URL, json=sent)).text

async def run(case):
    name, package, stream = case.split()
    call, sent = globals()[name], body(case, stream=stream == "streamed")
    if asyncio.iscoroutinefunction(call):
        return await call(package, sent)
    return await asyncio.to_thread(call, package, sent)
"""
PACKAGES = [name for name in ("httpx", "httpx2") if find_spec(name)]
WAYS = [f"{kind}_httpx {package}" for kind in ("sync", "async") for package in PACKAGES]
WAYS += ["by_requests -", "by_aiohttp -", "layered -"]
CASES = [f"{way} {how}" for way in WAYS for how in ("whole", "streamed")]


def test_every_client_is_retried_swapped_recorded_once_and_replayed(agent, run, provider):
    refused = set()

    def reply(request):
        if request.prompt not in refused:
            refused.add(request.prompt)
            return Answer(status=503)
        answer = Answer(f"re: {request.prompt}", usage=(100, 10))
        if request.body["stream"]:
            return answer
        packed = gzip.compress(json.dumps(anthropic_message(request, answer)).encode())
        return Answer(body=packed, headers={"content-encoding": "gzip"})

    agent(CLIENTS, CASES)
    provider.reply = reply
    live = run("-m", "opus", trace="live.jsonl")
    assert live.statuses == ["passed"] * len(CASES), live.result.text
    assert len(provider.requests) == 2 * len(CASES)
    assert {request.model for request in provider.requests} == {"claude-opus-5-6"}
    for trial, case in zip(live.trials, CASES, strict=True):
        [call] = trial.all_calls()
        assert (call.reply.text, call.usage.tokens) == (f"re: {case}", 110)
        assert call.usage.cost_usd == pytest.approx(0.0006)
        assert f"re: {case}" in trial.output
        assert trial.steps[0].attempts[0].capture == "seen"

    replayed = run("-m", "opus", "--replay", "live.jsonl")
    assert [trial.output for trial in replayed.trials] == [trial.output for trial in live.trials]
    assert all(call.reused for call in replayed.calls)
    assert len(provider.requests) == 2 * len(CASES)


def test_requests_are_the_same_with_capture_on_and_off(agent, run, provider):
    code = "run = lambda text: ask(text, {'x-unknown': 'kept'}, unknown={'b': 1, 'a': 'é'})"
    agent(code)
    assert run().attempt.capture == "seen"
    agent(code, step={"capture": False})
    off = run()
    assert (off.attempt.capture, off.calls) == ("not_seen", [])
    watched, unwatched = provider.requests
    assert watched == unwatched
    assert list(watched.body["unknown"]) == ["b", "a"]


TOOL_LOOP = """
def run(text):
    turns = [{"role": "user", "content": text}]
    while True:
        sent = body(turns, system="Be brief.")
        said = client.post(URL, json=sent).json()["content"]
        if not (asked := [part for part in said if part["type"] == "tool_use"]):
            return said[0]["text"]
        results = [
            {"type": "tool_result", "tool_use_id": use["id"], "content": use["input"]["q"].upper()}
            for use in asked
        ]
        turns += [{"role": "assistant", "content": said}, {"role": "user", "content": results}]
"""


def test_an_agent_that_returns_bare_text_gets_a_full_trial(agent, run, answers, cli):
    checks = [
        {"type": "tool_calls", "value": ["find", "find"]},
        {"type": "forbidden_tools", "tools": ["find"]},
    ]
    agent(TOOL_LOOP, checks=checks)
    asks = [("find", {"q": "a"}), ("find", {"q": "b"})]
    answers(Answer(tool_calls=asks, usage=(10, 1)), Answer("done", usage=(20, 2)))
    ran = run()
    attempt = ran.attempt
    assert [score.passed for score in ran.trials[0].scores] == [True, False]
    assert [(call.arguments["q"], call.result) for call in attempt.tool_calls] == [
        ("a", "A"),
        ("b", "B"),
    ]
    assert [(message.role, message.content) for message in attempt.messages] == [
        ("system", "Be brief."),
        ("user", "q0"),
        ("assistant", ""),
        ("tool", "A"),
        ("tool", "B"),
        ("assistant", "done"),
    ]
    assert (attempt.turns, ran.trials[0].usage.tokens) == (2, 33)


def test_what_a_step_reports_wins_and_nothing_counts_twice(agent, run, answers):
    agent("""
        def run(text):
            usage = {"input_tokens": 7, "output_tokens": 3, "cost_usd": 0.5}
            return {"output": ask(text) + ask(text), "usage": usage, "tool_calls": ["mine"]}
    """)
    ran = run()
    usage = ran.trials[0].usage
    assert (len(ran.calls), usage.tokens, usage.cost_usd) == (2, 10, 0.5)
    assert [call.name for call in ran.attempt.tool_calls] == ["mine"]


def test_a_checks_own_model_call_is_not_the_agents(agent, run, provider):
    agent(
        "run = ask\ndef grade(subject): return bool(ask('grade'))",
        cases=4,
        checks=[{"type": "python", "function": "agent:grade"}],
    )
    ran = run()
    assert (len(ran.calls), len(provider.requests), ran.statuses) == (4, 8, ["passed"] * 4)


def test_a_call_that_passes_the_hooks_makes_cost_and_tools_unknown(agent, run):
    code = """
        import urllib.request
        def run(text):
            urllib.request.urlopen(URL, json.dumps(body(text)).encode()).read()
            return ask(text)
    """
    agent(code, checks=[{"type": "forbidden_tools", "tools": ["rm"]}])
    ran = run()
    assert (ran.statuses, ran.attempt.capture) == (["error"], "partly_seen")
    assert ran.trials[0].usage.cost_usd is None
    assert "model calls that cannot be read" in ran.result.text


def test_a_tools_request_is_left_alone_and_noted(agent, run, provider):
    agent("run = lambda text: ask(text) + str(client.get(URL + '/x').status_code)")
    ran = run()
    assert (ran.trials[0].output, ran.attempt.capture) == ("re: q0404", "partly_seen")
    assert ran.attempt.unseen == [provider.url.removeprefix("http://")]
    assert ran.trials[0].usage.cost_usd > 0


def test_keys_in_headers_and_addresses_reach_no_file(agent, run, provider, tmp_path):
    agent("""
        def run(text):
            one, two = "plain" + "-word-one", "plain" + "-word-two"
            client.post(f"{URL}?key={two}", json=body(one, stream=True), headers={"x-api-key": one})
            return f"{one} {two}"
    """)
    ran = run(trace="live.jsonl")
    assert "plain-word" not in (tmp_path / "live.jsonl").read_text() + ran.result.text
    assert ran.calls[0].wire.status == "masked"
    assert run("--replay", "live.jsonl").trials[0].fault.kind == "replay_miss"


def test_an_api_that_is_not_read_is_neither_replayed_nor_given_a_model(agent, run):
    agent("run = lambda text: client.post(URL[:-11] + 'api/chat', json=body(text)).status_code")
    assert run(trace="live.jsonl").trials[0].output == 404
    assert run("--replay", "live.jsonl").trials[0].fault.kind == "replay_miss"
    assert "an API that evalgate does not read" in run("-m", "opus").result.text


@pytest.mark.parametrize("options", [[], ["--max-budget-usd", "1"]])
def test_a_request_that_cannot_be_read_is_sent_and_leaves_the_cost_unknown(
    agent, run, provider, options
):
    agent("run = lambda text: client.post(URL, json=body([7])) and ask(text)")
    provider.reply = lambda request: Answer("ok", usage=(1, 1))
    ran = run(*options)
    assert (ran.attempt.capture, ran.trials[0].usage.cost_usd) == ("partly_seen", None)
    assert provider.requests[0].body["messages"] == [7]
