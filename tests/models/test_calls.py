import json
import pickle
import subprocess
import sys
from datetime import date

import pytest
from fake_provider import API_KEY, Answer
from trial_factory import make_trial

from evalgate.base.errors import UsageError
from evalgate.models import (
    CallError,
    Lifecycle,
    RunStopped,
    describe_model,
    resolve_model,
    retirement,
)
from evalgate.spec.base import parse
from evalgate.spec.config import Config
from evalgate.trials.calls import Message, ToolSpec

TOOLS = [ToolSpec("add", "Adds.", {"type": "object"})]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.mark.parametrize(
    ("name", "backend", "full_id"),
    [
        ("haiku", "anthropic", "claude-haiku-5-5"),
        ("claude-opus-4-8", "anthropic", "claude-opus-4-8"),
        ("anthropic/claude-opus-4-8", "anthropic", "claude-opus-4-8"),
        ("openai:smollm2:1.7b", "openai", "smollm2:1.7b"),
        ("openai:meta/llama", "openai", "meta/llama"),
        ("gpt-5.6", "openai", "gpt-5.6"),
        ("openai:responses:gpt-5.6", "openai-responses", "gpt-5.6"),
        ("gemini-3.5-flash", "gemini", "gemini-3.5-flash"),
        ("google:gemini-3.5-flash", "gemini", "gemini-3.5-flash"),
        ("azure/haiku", "azure", "haiku"),
        ("bedrock:haiku", "bedrock", "global.anthropic.claude-haiku-5-5"),
        ("bedrock:eu.anthropic.claude-x-v1:0", "bedrock", "eu.anthropic.claude-x-v1:0"),
        ("vertex_ai/haiku", "vertex", "claude-haiku-5-5"),
        ("fast", "anthropic", "claude-haiku-5-5"),
    ],
)
def test_names_resolve_without_a_key(name, backend, full_id):
    model = resolve_model(name, Config.model_validate({"models": {"fast": {"model": "haiku"}}}))
    assert (model.backend, model.id) == (backend, full_id)
    assert pickle.loads(pickle.dumps(model)) == model


def test_a_mistyped_model_gets_the_nearest_name():
    with pytest.raises(UsageError, match=r'w.yaml:2: unknown model "sonet". Did you mean "sonnet"'):
        resolve_model("sonet", Config(), "w.yaml:2")


def test_an_address_without_a_scheme_is_refused(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:8000/v1")
    with pytest.raises(UsageError, match="OPENAI_BASE_URL is not a web address"):
        resolve_model("openai:x", Config())


def test_a_missing_key_names_its_variable(ask, model):
    with pytest.raises(UsageError, match=r"Set (ANTHROPIC|OPENAI)_API_KEY"):
        ask(model=model)


@pytest.mark.parametrize(
    ("name", "fields", "problem"),
    [
        ("openai:x", {"tools": [ToolSpec("web_search")]}, "has no web search"),
        ("openai:x", {"thinking": "adaptive"}, 'no "thinking" setting'),
        ("claude-haiku-4-5", {"thinking": 2000, "max_tokens": 1500}, "below max_tokens"),
        ("claude-haiku-4-5-20251001", {"thinking": "adaptive"}, "no adaptive thinking"),
        ("haiku", {"thinking": 2000}, "takes no number"),
        ("claude-opus-4-7", {"thinking": 2000}, "takes no number"),
        ("sonnet", {"thinking": "disabled"}, "always thinks"),
        ("claude-fable-5", {"thinking": "disabled"}, "always thinks"),
        ("sonnet", {"effort": "none"}, 'no effort "none"'),
        ("openai-responses:x", {"stop": ["END"]}, 'no "stop" setting'),
        ("sonnet", {"params": {"max_tokens": 9}}, 'cannot take "max_tokens"'),
    ],
)
def test_a_setting_that_a_back_end_lacks_is_refused(provider, ask, name, fields, problem):
    with pytest.raises(UsageError, match=problem):
        ask(model=name, **fields)
    assert not provider.requests


def test_a_call_is_recorded_and_text_arrives_unchanged(provider, ask, model):
    prompt = '{{ 7*7 }} "q" \\ \nŁódź 東京'
    provider.reply = lambda request: Answer(request.prompt, usage=(12, 3))
    assert ask(prompt, model=model, system="Echo.").text == prompt
    (call,) = ask.calls
    assert provider.requests[0].system == call.request.system == "Echo."
    assert (call.usage.input_tokens, call.usage.output_tokens, call.reused) == (12, 3, False)


def test_settings_reach_each_protocol_in_its_own_words(provider, ask):
    shared = {"effort": "low", "stop": ["END"], "schema": CITY, "params": {"top_k": 3}}
    ask(model="claude-sonnet-4-6", thinking=2000, **shared)
    ask(model="openai:x", max_tokens=9, **shared)
    claude, other = (request.body for request in provider.requests)
    assert claude["thinking"] == {"type": "enabled", "budget_tokens": 2000}
    assert claude["output_config"]["effort"] == other["reasoning_effort"] == "low"
    assert claude["output_config"]["format"]["schema"] == CITY | {"additionalProperties": False}
    assert claude["stop_sequences"] == other["stop"] == ["END"]
    assert other["response_format"]["json_schema"]["schema"] == CITY
    assert (claude["top_k"], other["top_k"], other["max_tokens"]) == (3, 3, 9)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {"type": "object", "required": ["a"], "properties": {"b": {"type": "string"}}},
        {"type": "array", "items": {"type": "object", "additionalProperties": {"type": "number"}}},
        {"type": "object", "properties": {"child": {"$ref": "#"}}},
    ],
)
def test_a_schema_that_the_api_would_narrow_is_put_in_words(provider, ask, schema):
    ask(schema=schema)
    assert "output_config" not in provider.requests[0].body
    assert json.dumps(schema) in provider.requests[0].system


@pytest.mark.parametrize(
    ("answer", "text", "reasoning"),
    [
        (Answer("Paris", reasoning="Lyon?"), "Paris", "Lyon?"),
        (Answer("<think>Lyon?</think>Paris"), "Paris", "Lyon?"),
        (Answer("Lyon?\n</think>\n\nParis"), "Paris", "Lyon?\n"),
        (Answer("<think>Lyon? Or"), "", "Lyon? Or"),
        (Answer("Use <think>a</think> tags"), "Use <think>a</think> tags", ""),
    ],
)
def test_reasoning_is_kept_out_of_the_text(provider, ask, model, answer, text, reasoning):
    provider.reply = lambda request: answer
    reply = ask(model=model)
    assert (reply.text, reply.reasoning) == (text, reasoning)


@pytest.mark.parametrize("stop_reason", ["max_tokens", "refusal"])
def test_an_unfinished_reply_says_so_and_runs_no_tool(provider, ask, model, stop_reason):
    provider.reply = lambda request: Answer(tool_calls=[("add", {})], stop_reason=stop_reason)
    assert ask(model=model, tools=TOOLS, loop={"run_tool": pytest.fail}).stop_reason == stop_reason


def test_only_long_replies_are_streamed(provider, ask):
    provider.reply = lambda request: Answer("long", reasoning="hm", usage=(5, 7))
    assert ask(max_tokens=21_000) == ask(max_tokens=22_000, system="s", effort="low")
    assert [request.body.get("stream") for request in provider.requests] == [None, True]
    assert provider.requests[1].system == "s"
    assert ask.calls[0].usage == ask.calls[1].usage


def test_a_blank_earlier_reply_is_not_sent_back_to_claude(provider, ask):
    ask([Message("user", "a"), Message("assistant", " "), Message("user", "again")])
    assert [message["role"] for message in provider.requests[0].messages] == ["user", "user"]


@pytest.mark.parametrize("max_tokens", [None, 30_000])
def test_tools_run_until_the_model_answers(provider, ask, model, max_tokens):
    asked = Answer(tool_calls=[("add", {"a": 1}), ("add", {"a": 2})], reasoning="hm")
    provider.reply = lambda request: asked if len(request.messages) == 1 else "done"

    async def run_tool(call):
        call.result = f"got {call.arguments['a']}"

    reply = ask(model=model, tools=TOOLS, max_tokens=max_tokens, loop={"run_tool": run_tool})
    assert (reply.text, len(ask.calls)) == ("done", 2)
    assert [call.result for call in ask.calls[0].reply.tool_calls] == [None, None]
    sent = provider.requests[1].messages
    if model == "sonnet":
        thinking, *uses = sent[1]["content"]
        assert uses[0].keys() == {"type", "id", "name", "input"}
        assert thinking == {"type": "thinking", "thinking": "hm", "signature": "signed"}
        results = [(block["tool_use_id"], block["content"]) for block in sent[2]["content"]]
    else:
        uses = sent[1]["tool_calls"]
        results = [(message["tool_call_id"], message["content"]) for message in sent[2:]]
    assert results == [(uses[0]["id"], "got 1"), (uses[1]["id"], "got 2")]


def test_an_endless_tool_loop_fails_and_keeps_its_calls(provider, ask, model):
    provider.reply = lambda request: Answer(tool_calls=[("add", {})])

    async def run_tool(call):
        call.result = "again"

    with pytest.raises(CallError, match="after 3 turns") as error:
        ask(model=model, tools=TOOLS, loop={"run_tool": run_tool, "max_turns": 3})
    assert (error.value.status, error.value.fault.kind, len(ask.calls)) == (
        "failed",
        "tool_loop",
        3,
    )


def test_broken_tool_arguments_stay_text(provider, ask):
    provider.reply = lambda request: Answer(tool_calls=[("add", '{"a": ')])
    assert ask(model="openai:x", tools=TOOLS).tool_calls[0].arguments == '{"a": '


def test_a_paused_web_search_goes_on_and_is_billed(provider, ask):
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}}
    usage = {"input_tokens": 0, "output_tokens": 0, "server_tool_use": {"web_search_requests": 2}}
    paused = Answer("It is ", blocks=[search], stop_reason="pause_turn", usage=usage)
    provider.reply = lambda request: paused if len(request.messages) == 1 else "sunny."
    assert ask(tools=[ToolSpec("web_search")]).text == "It is sunny."
    assert provider.requests[0].body["tools"][0]["type"].startswith("web_search_")
    assert provider.requests[1].messages[1]["content"][0] == search
    assert ask.calls[0].usage.cost_usd == 0.02


@pytest.mark.parametrize("backend", ["anthropic", "openai"])
def test_a_server_named_in_a_file_gets_only_the_key_that_it_names(
    provider, ask, monkeypatch, backend
):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, API_KEY)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"x-gateway: {API_KEY}")
    monkeypatch.setenv("MINE", "my-own")
    named = {"backend": backend, "model": "m", "base_url": provider.url}
    config = {"models": {"open": named, "keyed": named | {"api_key_env": "MINE"}}}
    ask(model="open", config=config)
    ask(model="keyed", config=config)
    assert API_KEY not in str([request.headers for request in provider.requests])
    assert provider.requests[1].headers["authorization"] == "Bearer my-own"


def test_a_key_typed_in_place_of_its_variable_is_not_repeated():
    with pytest.raises(UsageError, match="name of an environment variable") as error:
        parse(Config, {"models": {"m": {"model": "m", "api_key_env": API_KEY}}})
    assert API_KEY not in str(error.value)


def test_the_provider_says_when_a_model_retires(provider, ask, monkeypatch):
    provider.models["claude-opus-4-5"] = {
        "lifecycle": "deprecated",
        "retires_at": "2027-01-22T00:00:00Z",
    }
    provider.models["claude-local"] = None

    def describe(name):
        return ask.run(lambda _: describe_model(resolve_model(name, Config())))

    assert describe("claude-opus-4-5") == Lifecycle("deprecated", date(2027, 1, 22))
    assert describe("sonnet") == Lifecycle("active")
    assert describe("claude-local") is describe("openai:x") is None


def test_the_sdks_table_gives_retirements_offline(monkeypatch):
    from anthropic.resources.messages import DEPRECATED_MODELS

    monkeypatch.setitem(DEPRECATED_MODELS, "claude-old", "August 1st, 2027")
    assert retirement(resolve_model("claude-old", Config())) == date(2027, 8, 1)
    assert retirement(resolve_model("claude-new", Config())) is None


def test_errors_survive_a_trip_between_processes(provider, ask):
    provider.reply = lambda request: Answer(status=401)
    (stop,) = pickle.loads(pickle.dumps(ask.many(["hi"])))
    assert (type(stop), stop.exit_code, stop.fault.kind) == (RunStopped, 2, "auth")


def test_reused_replies_need_no_heavy_import(provider, ask, tmp_path):
    ask()
    (tmp_path / "trial").write_bytes(pickle.dumps(make_trial(calls=ask.calls)))
    script = """
import asyncio, pickle, sys
from evalgate.models import *
from evalgate.spec.config import Config
trial = pickle.load(open("trial", "rb"))
caller, model = Caller(replies=Replies([trial], replay=False)), resolve_model("sonnet", Config())
caller.check(model)
print(asyncio.run(caller.converse(model, trial.calls[0].request, repeat=0, calls=[])).text)
print({"anthropic", "aiohttp", "genai_prices"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "ok\nset()\n"
