"""A rule on cost cannot pass on part of an agent's calls, and nothing else is held up by them."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import ModuleType, SimpleNamespace
from urllib.error import HTTPError
from urllib.request import urlopen

import httpx2
import pytest
from fake_provider import Answer

from evalgate import api
from evalgate.worker.capture import socket_clients
from evalgate.worker.capture.paid import is_paid

NO_RM = [{"type": "forbidden_tools", "tools": ["rm"]}, {"type": "max_turns", "max": 1}]
CHEAP = [{"metric": "cost_usd_total", "condition": "<= 1"}]
PAID = """
    https://api.openai.com/v1/videos https://api.openai.com/v1/vector_stores/vs_1/search
    https://api.openai.com/v1/threads/t/runs https://api.voyageai.com/v1/multimodalembeddings
    https://us-central1-aiplatform.googleapis.com/v1/projects/p/locations/l/endpoints/1:predict
    https://bedrock-agent-runtime.us-east-1.amazonaws.com/knowledgebases/K/retrieve
    wss://api.deepgram.com/v1/listen wss://gateway/openai/realtime?api-version=1&deployment=d
    http://gateway/v1/images/edits http://gateway/audio/speech?x=1 http://gateway/v2/rerank
    http://gateway/v1beta/models/m:batchEmbedContents http://gateway/v1/messages/batches
    https://api.mistral.ai/v1/conversations
"""
FREE = """
    https://api.openai.com/v1/moderations https://api.openai.com/v1/traces/ingest
    https://api.openai.com/v1/files https://api.openai.com/v1/conversations/c/items
    https://api.openai.com/v1/batches/b/cancel
    https://api.anthropic.com/v1/messages/count_tokens?beta=true https://api.cohere.com/v1/tokenize
    https://generativelanguage.googleapis.com/v1beta/models/m:countTokens
    https://generativelanguage.googleapis.com/upload/v1beta/files https://oauth2.googleapis.com/token
    https://s3.amazonaws.com/b/k https://api.openai.com.example.org/x http://shop/v1/images
    http://shop/find?like=/v1/rerank wss://shop/realtime/v1/websocket wss://shop/api/chat
"""


def test_any_use_of_a_provider_is_paid_unless_it_is_known_to_be_free():
    assert [url for url in PAID.split() if not is_paid(url)] == []
    assert [url for url in FREE.split() if is_paid(url)] == []
    assert is_paid("http://gateway/v1/videos", "AsyncOpenAI/Python 3.1")
    assert not is_paid("http://gateway/v1/videos", "python-httpx/0.28")
    assert not is_paid("http://gateway/v1/moderations", "OpenAI/Python 3.1")


@pytest.fixture
def does(provider, tmp_path, monkeypatch):
    """Return what an agent can do beside its one chat call, by name."""
    monkeypatch.setattr("evalgate.worker.capture.watch.BACKGROUND_SECONDS", 0.3)
    client, ended, pool = httpx2.Client(verify=False), threading.Event(), ThreadPoolExecutor(1)
    threads, work = [], queue.Queue()
    turns = [{"role": "user", "content": "hi"}]
    asked = {"model": "claude-haiku-5-5", "max_tokens": 9, "messages": turns}

    def post(path="/v1/messages", after=0.0):
        time.sleep(after)
        return client.post(provider.url + path, json=asked)

    def start(target, *arguments):
        threads.append(thread := threading.Thread(target=target, args=arguments, daemon=True))
        thread.start()

    def through_urllib():
        with suppress(HTTPError):
            urlopen(f"{provider.url}/v2/rerank", b"{}")

    class UnaryUnaryMultiCallable:
        def __init__(self, method):
            self._method = method

        def __call__(self):
            return None

    grpc = ModuleType("grpc._channel")
    grpc.UnaryUnaryMultiCallable = stub = UnaryUnaryMultiCallable
    socket_clients.patch(grpc)
    yield {
        "chat": post,
        "picture": lambda: post("/v1/images/generations"),
        "urllib": through_urllib,
        "grpc": stub(b"/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent"),
        "late thread": lambda: start(post, "/v1/messages", 0.03),
        "late picture": lambda: start(post, "/v1/images/generations", 0.03),
        "late pool": lambda: pool.submit(post, after=0.03),
        "late task": lambda: asyncio.ensure_future(asyncio.to_thread(post, after=0.03)),
        "still running": lambda: start(lambda: ended.wait(600)),
        "counts tokens": lambda: post("/v1/messages/count_tokens"),
        "other grpc": stub(b"/shop.Orders/Get"),
        "ends soon": lambda: start(lambda: time.sleep(0.03)),
        "waits for work": lambda: start(lambda: work.get()),
        "waits to stop": lambda: asyncio.ensure_future(asyncio.Event().wait()),
    }
    ended.set()
    for _ in threads:
        work.put(None)
    for thread in threads:
        thread.join()
    pool.shutdown()
    client.close()


HIDING = ("picture", "urllib", "grpc", "late thread", "late picture", "late pool", "late task")
SOUND = ("counts tokens", "other grpc", "ends soon", "waits for work", "waits to stop")


@pytest.mark.parametrize("what", [*HIDING, "still running", *SOUND])
def test_only_the_rule_on_cost_is_held_up(does, what):
    async def agent(text):
        does["chat"]()
        does[what]()
        return "done"

    workflow = api.workflow("w", agent, cases=[{"input": "q"}], checks=NO_RM, rules=CHEAP)
    report = asyncio.run(api.run(workflow))
    assert [trial.status for trial in api.read_trials(*report.traces)] == ["passed"]
    assert report.exit_code == (0 if what in SOUND else 3)


@pytest.mark.parametrize(
    ("what", "trusted", "code"),
    [("picture", "HOST", 0), ("picture", "*", 3), ("late thread", "*", 3)],
)
def test_only_a_whole_name_waives_a_host_or_the_wait(does, provider, what, trusted, code):
    def agent(text):
        does["chat"]()
        does[what]()
        return "done"

    names = [trusted.replace("HOST", provider.url.partition("//")[2])]
    workflow = api.workflow(
        "w", agent, cases=[{"input": "q"}], checks=NO_RM, rules=CHEAP, trusted=names
    )
    assert asyncio.run(api.run(workflow)).exit_code == code


# In this agent and the next, a needless wait would outlast the test.
HEARTBEAT = """
import threading
from evalgate.worker.capture import watch
watch.BACKGROUND_SECONDS = 600
def heartbeat():
    time.sleep(600)
def run(text):
    threading.Thread(target=heartbeat, daemon=True).start()
    return ask(text)
"""


def test_a_trusted_function_is_not_waited_for(agent, run):
    agent(HEARTBEAT, 2, {"trusted": ["heartbeat"]}, rules=CHEAP)
    assert run().result.code == 0


REPEATING = """
import threading
from evalgate.worker.capture import watch
watch.BACKGROUND_SECONDS = 0.05
due, is_set = threading.Lock(), threading.Event()
def flush():
    due.acquire()
    timer = threading.Timer(0, flush)
    timer.daemon = True
    timer.start()
    is_set.set()
flush()
def run(text):
    if text == "q1":
        watch.BACKGROUND_SECONDS = 600
        is_set.clear()
        due.release()
        is_set.wait()
    return ask(text)
"""


def test_a_timer_that_sets_itself_again_is_waited_for_once(agent, run):
    agent(REPEATING, 2, rules=CHEAP)
    assert run("--concurrency", 1).result.code == 0


def test_a_tracer_that_asks_git_for_the_commit_leaves_a_trial_fit_to_replay(agent, run):
    code = """
    import subprocess
    def run(text):
        subprocess.run(["git", text], capture_output=True)
        return ask(text)
    """
    agent(code, ["describe", "status"])
    found = [trial.steps[0].attempts[0].capture for trial in run().trials]
    assert found == ["seen", "partly_seen"]


def test_a_websocket_counts_for_every_trial_that_ends_while_it_is_open(does):
    class WebSocket:
        sock = None

        def connect(self, url):
            self.sock = SimpleNamespace()

    library = ModuleType("websocket")
    library.WebSocket = WebSocket
    socket_clients.patch(library)
    shared = WebSocket()

    def agent(text):
        if text == "opens":
            shared.connect("wss://gateway/v1/realtime?model=m")
        if text == "closed":
            shared.sock = None
        return does["chat"]().text

    cases = [{"input": text} for text in ("before", "opens", "uses", "closed")]
    report = asyncio.run(
        api.run(api.workflow("w", agent, cases=cases, checks=NO_RM), concurrency=1)
    )
    trials = api.read_trials(*report.traces)
    assert [trial.case.input for trial in trials if trial.usage.cost_usd is None] == [
        "opens",
        "uses",
    ]


CONSUMER = """
import queue, threading
later = queue.Queue()
def consume():
    while text := later.get():
        time.sleep(0.05)
        ask(text)
threading.Thread(target=consume, daemon=True).start()
def run(text):
    said = ask(text)
    if text == "more":
        later.put("late")
    return said
"""


def test_a_late_call_by_a_consumer_stays_out_of_the_transcript_and_a_replay(agent, run, provider):
    agent(CONSUMER, ["plain", "more"], checks=NO_RM)
    provider.reply = lambda r: Answer(tool_calls=[("rm", {})]) if r.prompt == "late" else "ok"
    live = run("--concurrency", 1, trace="live.jsonl")
    provider.reply = lambda request: pytest.fail("a replay sends nothing")
    replayed = run("--concurrency", 1, "--replay", "live.jsonl")
    for ran in (live, replayed):
        assert (ran.result.code, ran.statuses) == (0, ["passed"] * 2)
        assert [trial.usage.cost_usd is None for trial in ran.trials] == [False, True]
    assert len(provider.requests) <= 3
    assert [trial.sample for trial in replayed.trials] == [trial.sample for trial in live.trials]


def test_a_step_with_no_chat_call_is_part_of_another_steps_cost(agent, run, provider):
    code = """
    import subprocess, sys
    def run(text):
        if text == "program":
            subprocess.run([sys.executable, "-I", "-S", "-c", ""])
        else:
            url = URL.replace("messages", "embeddings")
            client.post(url, json={"model": "text-embedding-3-small", "input": text})
        return "found"
    """
    steps = [{"id": "find", "python": "agent:run"}, {"id": "say", "depends_on": ["find"]}]
    agent(code, ["embeds", "program"], steps=steps, model="haiku")
    vectors = Answer(body={"usage": {"total_tokens": 50_000_000}})
    provider.reply = lambda request: vectors if "input" in request.body else "ok"
    embeds, program = run("--concurrency", 1).trials
    own = [call.usage.cost_usd for call in embeds.all_calls() if call.purpose == "step"]
    assert (sum(own), program.usage.cost_usd) == (pytest.approx(1, abs=0.01), None)


def test_tokens_that_were_seen_to_grow_still_fail_a_diff(does, provider):
    def agent(text):
        does["picture"]()
        return str(does["chat"]().status_code)

    workflow = api.workflow("w", agent, cases=[{"input": "q"}, {"input": "r"}], checks=NO_RM)
    asyncio.run(api.snapshot(workflow))
    assert asyncio.run(api.diff(workflow)).exit_code == 0
    provider.reply = lambda request: Answer("ok", usage=(900, 900))
    assert asyncio.run(api.diff(workflow)).data["reason_kinds"] == ["tokens"]


def gemini_reply(**details):
    said = {"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}
    used = {"promptTokenCount": 5, "candidatesTokenCount": 5, "totalTokenCount": 10}
    return {"candidates": [said], "usageMetadata": used | details}


def openai_reply(*items, **details):
    used = {"input_tokens": 5, "output_tokens": 5, "output_tokens_details": details}
    return {"object": "response", "status": "completed", "output": items, "usage": used}


@pytest.mark.parametrize(
    ("reply", "is_known"),
    [
        (gemini_reply(promptTokensDetails=[{"modality": "IMAGE", "tokenCount": 5}]), True),
        (gemini_reply(promptTokensDetails=[{"modality": "AUDIO", "tokenCount": 5}]), False),
        (gemini_reply(candidatesTokensDetails=[{"modality": "IMAGE", "tokenCount": 5}]), False),
        (openai_reply(audio_tokens=0), True),
        (openai_reply(audio_tokens=5), False),
        (openai_reply({"type": "image_generation_call", "id": "ig_1"}), False),
    ],
)
def test_sound_and_pictures_in_a_chat_are_not_priced_as_text(provider, reply, is_known):
    path, asked = "/v1/responses", {"model": "gpt-4o-mini", "input": "hi"}
    if "candidates" in reply:
        path = "/v1beta/models/gemini-2.5-flash:generateContent"
        asked = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
    provider.reply = lambda request: Answer(body=reply)

    def agent(text):
        return httpx2.post(provider.url + path, json=asked, verify=False).text

    report = asyncio.run(api.run(api.workflow("w", agent, cases=[{"input": "q"}], checks=NO_RM)))
    usage = report.totals.usage
    assert (report.exit_code, usage.tokens, usage.cost_usd is not None) == (0, 10, is_known)
