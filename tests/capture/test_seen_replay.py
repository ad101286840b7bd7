"""A recorded reply goes only to the very request that it answered."""

import json
from itertools import count

import pytest
from fake_provider import Answer

from evalgate.runner.capture.request import read_request
from evalgate.spec import Config

URL = "https://api.anthropic.com/v1/messages"
SCHEMA = {"type": "object", "properties": {"a": {}, "b": {}}}
BODY = {
    "model": "m",
    "system": [{"type": "text", "text": "Be brief."}],
    "tools": [{"name": "t", "input_schema": SCHEMA}],
    "messages": [{"role": "user", "content": "hi"}],
}


def seen(body=BODY, url=URL, headers=None):
    return read_request(url, headers or {}, json.dumps(body).encode(), Config())


def with_properties(*names):
    schema = SCHEMA | {"properties": {name: {} for name in names}}
    return BODY | {"tools": [{"name": "t", "input_schema": schema}]}


def with_call_id(name):
    asked = {"type": "tool_use", "id": name, "name": "t", "input": {}}
    result = {"type": "tool_result", "tool_use_id": name, "content": "r"}
    turns = [{"role": "assistant", "content": [asked]}, {"role": "user", "content": [result]}]
    return BODY | {"messages": BODY["messages"] + turns}


def test_credentials_hints_client_ids_and_the_order_of_top_keys_are_not_in_the_key():
    hinted = [BODY["system"][0] | {"cache_control": {"type": "ephemeral"}}]
    same = [
        seen(dict(reversed(BODY.items()))),
        seen(BODY | {"system": hinted, "prompt_cache_key": "random", "user": "someone"}),
        seen(url=f"{URL}?key=abc", headers={"x-api-key": "k", "x-stainless-retry-count": "1"}),
    ]
    assert {request.key for request in same} == {seen().key}
    assert seen(with_call_id("pyd_ai_" + "a" * 32)).key == seen(with_call_id("adk-" + "b" * 32)).key


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"body": with_properties("b", "a")}, "tools"),
        ({"body": with_properties("a", "b", "cache_control")}, "tools"),
        ({"body": BODY | {"stream": True}}, "stream"),
        ({"body": BODY | {"unknown": 1}}, "unknown"),
        ({"body": BODY | {"messages": [{"role": "user", "content": "hi."}]}}, "messages[0]"),
        ({"headers": {"anthropic-beta": "new"}}, "the anthropic-beta header"),
        ({"url": f"{URL}?beta=true"}, "the URL"),
    ],
)
def test_anything_else_is(changes, field):
    old, new = seen(), seen(**changes)
    assert new.key != old.key
    assert [name for name in new.fields if new.fields[name] != old.fields.get(name)] == [field]


def test_only_a_public_model_at_its_makers_host_holds_the_whole_system():
    assert seen().obstacle is None
    assert seen(url="http://gateway/v1/messages").obstacle.kind == "endpoint"
    searching = BODY | {"tools": [{"type": "web_search_20260318", "name": "web_search"}]}
    assert seen(searching).obstacle.kind == "remote"
    chat = seen({"model": "ft:x", "messages": []}, "https://api.openai.com/v1/chat/completions")
    assert chat.obstacle == ("endpoint", "ft:x")


def test_concurrent_calls_get_their_own_replies_in_any_order(agent, run, provider, monkeypatch):
    agent("""
        from concurrent.futures import ThreadPoolExecutor
        def run(text):
            systems = sorted({f"s{n}" for n in range(8)}, reverse="BACKWARDS" in os.environ)
            systems[0] += os.environ.get("EDIT", "")
            return sorted(ThreadPoolExecutor(8).map(lambda s: s + ask(text, system=s), systems))
    """)
    provider.reply = lambda request: request.system
    live = run(trace="live.jsonl")
    monkeypatch.setenv("BACKWARDS", "1")
    assert run("--replay", "live.jsonl").trials[0].output == live.trials[0].output
    monkeypatch.setenv("EDIT", ".")
    assert "differs in system" in run("--replay", "live.jsonl").trials[0].reason
    assert len(provider.requests) == 8


def test_equal_requests_replay_in_order_and_then_go_live(agent, run, provider, monkeypatch):
    agent("run = lambda text: [ask(text) for _ in range(int(os.environ.get('TIMES', 2)))]")
    numbers = count()
    provider.reply = lambda request: str(next(numbers))
    run(trace="live.jsonl")
    monkeypatch.setenv("TIMES", "4")
    assert run("--reuse", "live.jsonl").trials[0].output == ["0", "1", "2", "3"]


def test_a_prompt_built_from_a_set_is_the_same_in_a_new_process(agent, run, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    agent("run = lambda text: ask(' '.join(set('abcdefghijklmnop')))")
    run(trace="live.jsonl")
    assert run("--replay", "live.jsonl").statuses == ["passed"]


def test_a_stream_is_whole_only_if_read_to_its_last_event(agent, run):
    code = """
        import requests
        def run(last):
            with requests.post(URL, json=body(last, stream=True), stream=True) as reply:
                for line in reply.iter_lines(chunk_size=8):
                    if line.startswith(b"data") and f'"{last}"'.encode() in line:
                        return "left"
    """
    agent(code, cases=["message_start", "message_stop"])
    live = run(trace="live.jsonl")
    assert live.statuses == ["passed", "passed"]
    assert [call.wire.status for call in live.calls] == ["partial", "whole"]
    assert live.calls[0].usage.cost_usd is None
    assert run("--replay", "live.jsonl").statuses == ["error", "passed"]


def test_a_conversation_on_the_server_is_replayed_whole_or_not_at_all(
    agent, run, provider, monkeypatch
):
    agent("""
        url = os.environ["OPENAI_BASE_URL"] + "/responses"
        def run(text):
            first = client.post(url, json={"model": "gpt-4o", "input": text}).json()
            sent = {"input": os.environ.get("NEXT", "a"), "previous_response_id": first["id"]}
            return client.post(url, json={"model": "gpt-4o", **sent}).status_code
    """)
    provider.reply = lambda request: Answer("ok")
    run(trace="live.jsonl")
    assert [call.reused for call in run("--reuse", "live.jsonl").calls] == [True, True]
    monkeypatch.setenv("NEXT", "b")
    changed = run("--reuse", "live.jsonl")
    assert (changed.statuses, [call.reused for call in changed.calls]) == (["passed"], [False] * 2)
    assert len(provider.requests) == 4
