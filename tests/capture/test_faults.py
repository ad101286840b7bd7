"""A provider's fault is retried and never scored. An agent's own is scored and never retried."""

import pytest
from fake_provider import Answer

SWALLOWS = """
def run(text):
    try:
        with client.stream("POST", URL, json=body(text, stream=True)) as reply:
            said = reply.raise_for_status().read().decode()
        return "fine" if "message_stop" in said else "sorry"
    except Exception:
        return "sorry"
"""
FINE = [{"type": "equals", "value": "fine"}]
# Stands for a model's SDK, as loading a real one takes seconds.
SDK = """
class APIStatusError(Exception):
    __module__ = "anthropic"
    def __init__(self, status_code): self.status_code = status_code
class DatabaseError(Exception):
    status_code = 503
tries = []
"""


@pytest.mark.parametrize(
    "fault",
    [
        Answer(status=429),
        Answer("half", cut=True),
        Answer(body={"error": {"type": "overloaded_error", "message": "busy"}}),
    ],
)
def test_a_fault_that_the_agent_would_swallow_is_tried_again(agent, run, answers, fault):
    agent(SWALLOWS, checks=FINE)
    answers(fault)
    ran = run()
    assert ran.statuses == ["passed"]
    assert [call.wire.status for call in ran.calls if call.purpose == "step"] == ["whole"]


@pytest.mark.parametrize("fault", [Answer(status=503), Answer("half", cut=True)])
def test_one_that_lasts_is_an_error(agent, run, provider, fault):
    agent(SWALLOWS, checks=FINE)
    provider.reply = lambda request: fault
    ran = run()
    assert (ran.statuses, ran.trials[0].fault.kind, ran.result.code) == (["error"], "provider", 3)


def test_the_limiter_adapts_to_a_provider_that_takes_two_calls_at_once(agent, run, provider):
    agent("run = ask", cases=32)
    provider.reply = lambda _: (
        Answer(status=429) if provider.in_flight > 2 else Answer("ok", delay=0.02)
    )
    assert run().statuses == ["passed"] * 32
    assert len(provider.requests) < 32 + 32


def test_an_agents_own_bad_request_or_crash_is_a_failure(agent, run, provider):
    agent("run = lambda text: ask(text) and 1 / 0", cases=["bad", "crash"])
    refusals = [Answer(status=429)]
    provider.reply = lambda request: (
        Answer(status=400) if request.prompt == "bad" else refusals.pop() if refusals else "ok"
    )
    ran = run()
    assert [trial.fault.kind for trial in ran.trials] == ["crash", "crash"]
    assert (ran.statuses, len(provider.requests)) == (["failed", "failed"], 3)


def test_an_sdks_error_is_the_providers_though_no_call_was_seen(agent, run):
    code = """
def run(text):
    tries.append(text)
    if text == "always" or tries.count(text) == 1:
        if text == "tool":
            raise DatabaseError
        try:
            raise APIStatusError(400 if text == "own" else 429)
        except APIStatusError as error:
            raise RuntimeError("wrapped by a framework") from error
    return "ok"
"""
    agent(code, cases=["once", "always", "tool", "own"], prelude=SDK)
    ran = run()
    assert ran.statuses == ["passed", "error", "failed", "failed"]
    assert ran.trials[1].fault.kind == "rate_limit"


def test_a_wrong_key_stops_the_run_though_the_agent_hides_it(agent, run, provider):
    agent(SWALLOWS, cases=200, checks=FINE)
    provider.reply = lambda request: Answer("bad key", status=401)
    result = run().result
    assert (result.code, "denied the agent access" in result.text) == (2, True)
    assert len(provider.requests) <= 16


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"type": "tool_calls", "value": ["find"]}, "did not report its tool calls"),
        ({"type": "python", "function": "agent:grade"}, "ZeroDivisionError"),
    ],
)
def test_a_check_that_can_score_nothing_stops_the_run(agent, run, check, cause):
    agent(
        "run = lambda text: text\ngrade = lambda subject: 1 / 0",
        cases=200,
        prelude="",
        checks=[check],
    )
    ran = run()
    assert (ran.result.code, len(ran.trials) <= 21) == (3, True), ran.result.text
    assert "could score none of 5 cases" in ran.result.text and cause in ran.result.text
    assert "--resume" not in ran.result.text


def test_waiting_out_a_rate_limit_does_not_use_the_steps_time(agent, run, answers):
    agent("run = ask", step={"timeout": 0.8})
    answers(Answer(status=429, headers={"retry-after": "1"}))
    ran = run()
    assert ran.statuses == ["passed"]


def test_a_timeout_is_the_providers_only_if_it_had_not_replied(agent, run, provider):
    code = """
        def run(text):
            while text == "loop":
                ask(text)
            return ask(text)
    """
    agent(code, cases=["slow", "loop"], step={"timeout": 0.7})
    stalls = [Answer("late", delay=30)]
    provider.reply = lambda request: (
        stalls.pop() if request.prompt == "slow" and stalls else Answer("ok", delay=0.05)
    )
    ran = run()
    assert ran.statuses == ["passed", "failed"]
    assert ran.trials[1].fault.kind == "timeout"
    assert not any(call.purpose == "discarded" for call in ran.trials[1].all_calls())


def test_a_discarded_call_is_in_the_runs_cost_and_not_in_a_rule_on_the_agents(agent, run, answers):
    agent(SWALLOWS, checks=FINE, rules=[{"metric": "tokens", "condition": "<= 15"}])
    answers(Answer("half", cut=True, usage=(10, 5)), Answer("ok", usage=(10, 5)))
    ran = run("--json")
    assert (ran.result.code, ran.result.json["totals"]["calls"]) == (0, 2), ran.result.text
