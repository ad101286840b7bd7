"""A command's calls come through loopback base URLs, and go where they would have gone."""

import sys

from fake_provider import Answer, Provider

PROGRAM = """
import json, os, sys, urllib.request
text = sys.stdin.read()
sent = {"model": "claude-haiku-5-5", "max_tokens": 9, "stream": text == "q1", "unknown": 1}
sent["messages"] = [{"role": "user", "content": text}]
request = urllib.request.Request(BASE + "/v1/messages", json.dumps(sent).encode(), {"X-Odd": "1"})
print(text in urllib.request.urlopen(request).read().decode())
"""
FROM_VARIABLE = "import os; BASE = os.environ['ANTHROPIC_BASE_URL']"
NO_RM = [{"type": "forbidden_tools", "tools": ["rm"]}]


def command(*variables):
    return {
        "command": [sys.executable, "-S", "agent.py"],
        "env": variables,
        "trusted": ["python*"],
    }


def test_a_command_is_recorded_retried_swapped_and_replayed(agent, run, provider, answers):
    agent(PROGRAM, 3, command("ANTHROPIC_BASE_URL"), FROM_VARIABLE, checks=NO_RM)
    answers(Answer(status=429))
    live = run("-m", "opus", trace="live.jsonl")
    assert [(trial.status, trial.output) for trial in live.trials] == [("passed", "True")] * 3
    assert [call.reply.text for call in live.calls] == ["re: q0", "re: q1", "re: q2"]
    assert {(r.model, r.body["unknown"], r.headers["x-odd"]) for r in provider.requests} == {
        ("claude-opus-5-6", 1, "1")
    }
    replayed = run("-m", "opus", "--replay", "live.jsonl")
    assert [trial.output for trial in replayed.trials] == ["True"] * 3
    assert len(provider.requests) == 4


def test_one_with_a_fixed_address_is_not_seen(agent, run, provider):
    agent(PROGRAM, 1, command(), f"BASE = {provider.url!r}", checks=NO_RM)
    ran = run()
    assert (ran.statuses, ran.attempt.capture, len(provider.requests)) == (["error"], "not_seen", 1)
    refused = run("-m", "opus").result
    assert (refused.code, "no step takes the model" in refused.text) == (2, True)


def test_one_that_falls_back_on_its_own_gateway_is_not_redirected(agent, run):
    own = "import os; print(os.environ.get('ANTHROPIC_BASE_URL', 'http://own-gateway'))"
    agent("", 1, command(), own)
    ran = run()
    assert ran.trials[0].output == "http://own-gateway"
    assert "names ANTHROPIC_BASE_URL, which is unset" in ran.result.text


def test_a_proxy_is_used_for_the_onward_call_alone(agent, run, provider, monkeypatch):
    with Provider() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        agent(PROGRAM, 1, command("ANTHROPIC_BASE_URL", "http_proxy"), FROM_VARIABLE)
        assert len(run().calls) == 1
    assert [request.path for request in proxy.requests] == [f"{provider.url}/v1/messages"]
    assert not provider.requests
