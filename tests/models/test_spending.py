import threading

import genai_prices
import pytest
from fake_provider import Answer
from trial_factory import make_trial

from evalgate.base.errors import UsageError
from evalgate.models import CallError, LocalBudget, Replies, RunStopped, price_usage
from evalgate.spec.config import Config
from evalgate.trials.calls import ToolSpec, Usage
from evalgate.trials.record import Fault

LONG_SYSTEM = "Follow the house style. " * 200


@pytest.mark.parametrize("full_id", ["claude-haiku-5-5", "claude-opus-5-6", "gpt-5"])
@pytest.mark.parametrize("prompt", [1000, 100_000, 100_001])
def test_prices_agree_with_the_price_list(full_id, prompt):
    counts = {"input_tokens": prompt, "output_tokens": 70, "cache_read_tokens": 300}
    counts["cache_write_tokens"] = 200
    listed = genai_prices.calc_price(genai_prices.Usage(**counts), full_id).total_price
    assert price_usage(full_id, Usage(**counts), Config()).cost_usd == pytest.approx(float(listed))


def test_both_usage_shapes_cost_the_same(provider, ask):
    price = {"input": 2, "output": 10, "cache_read": 0.1}
    config = {"prices": {"sonnet": price, "x": price}}
    claude = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10}
    other = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}
    usage = claude | other | {"completion_tokens": 10}
    provider.reply = lambda request: Answer("ok", usage=usage)
    ask(model="claude-sonnet-5-6", config=config)
    ask(model="openai:x", config=config)
    assert ask.calls[0].usage == ask.calls[1].usage == Usage(1000, 10, 900, 0, 0.00039)


def test_unknown_is_never_zero(provider, ask, model):
    ask(model="openai:unlisted")
    provider.reply = lambda request: Answer("ok", usage={})
    ask(model=model)
    assert ask.calls[0].usage.cost_usd is None
    assert ask.calls[1].usage == Usage(None, None, cost_usd=None)


def test_a_cost_that_the_server_states_is_kept(provider, ask):
    provider.reply = lambda request: Answer("ok", usage={"prompt_tokens": 1, "cost": 0.25})
    ask(model="openai:unlisted")
    assert ask.spent == 0.25


@pytest.mark.parametrize("written", [300, 8192])
def test_a_budget_holds_at_64_calls_at_once_and_is_mostly_used(provider, ask, written):
    provider.reply = lambda request: Answer("ok", usage=(10, written))
    results = ask.many(map(str, range(300)), caller={"max_budget_usd": 0.5, "concurrency": 64})
    assert 0.25 < ask.spent <= 0.5
    assert len(provider.requests) == len(ask.calls)
    assert {request.body["max_tokens"] for request in provider.requests} == {8192}
    stop = results[-1]
    assert (type(stop), stop.exit_code, stop.fault.kind) == (RunStopped, 3, "budget")


def test_a_budget_refuses_a_model_with_no_price(provider, ask):
    with pytest.raises(UsageError, match="no known price"):
        ask(model="openai:unlisted", caller={"max_budget_usd": 1})


@pytest.mark.parametrize("answer", [Answer("ok", usage={}), Answer(body="<html>")])
def test_a_call_of_unknown_cost_counts_as_its_worst_case(provider, ask, answer):
    provider.reply = lambda request: answer
    results = ask.many(map(str, range(20)), caller={"max_budget_usd": 0.2})
    assert len(provider.requests) == 2
    assert results[-1].fault.kind == "budget"


def test_a_refused_try_costs_nothing(provider, ask):
    provider.reply = lambda request: Answer(status=529) if len(provider.requests) < 4 else "ok"
    assert ask(caller={"max_budget_usd": 0.09}).text == "ok"


def test_callers_can_share_a_budget(provider, ask):
    provider.reply = lambda request: Answer("ok", usage=(0, 8000))
    budget = LocalBudget(0.1)
    ask(caller={"budget": budget})
    with pytest.raises(RunStopped, match=r"\$0.0800 is spent"):
        ask(caller={"budget": budget})


def marked(request):
    return "cache_control" in str(request.body)


def test_a_shared_prefix_is_written_by_one_call_and_then_read(provider, ask):
    together = threading.Barrier(3, timeout=20)
    beside_first = []

    def reply(request):
        if request is not provider.requests[0]:
            return str(together.wait())
        threading.Event().wait(0.1)
        beside_first.extend(provider.requests[1:])
        return "ok"

    provider.reply = reply
    ask.many("abcd", system=LONG_SYSTEM)
    assert not beside_first
    assert [marked(request) for request in provider.requests] == [True] * 4
    assert provider.requests[0].system == LONG_SYSTEM


def test_a_prefix_is_not_cached_where_that_saves_nothing(provider, ask):
    ask(system=LONG_SYSTEM)
    ask.many("ab", system="Short.")
    config = {"models": {"m": {"model": "sonnet", "prompt_caching": False}}}
    ask.many("ab", system=LONG_SYSTEM, model="m", config=config)
    assert [marked(request) for request in provider.requests] == [False] * 5


def recorded(ask, *, replay=False, **fields):
    trial = make_trial(calls=list(ask.calls), **fields)
    ask.calls.clear()
    return {"replies": Replies([trial, trial], replay=replay)}


def test_each_recorded_reply_is_used_once(provider, ask):
    provider.reply = lambda request: str(len(provider.requests))
    ask.many(["same"] * 3, caller={"concurrency": 1})
    ids = [call.id for call in ask.calls]
    replies = ask.many(["same"] * 4, caller=recorded(ask))
    assert [reply.text for reply in replies] == ["1", "2", "3", "4"]
    assert [call.id for call in ask.calls if call.reused] == ids


@pytest.mark.parametrize(
    "change",
    [
        {"tools": [ToolSpec("add", "", {})]},
        {"stop": ["END"]},
        {"effort": "low"},
        {"system": "New."},
        {"model": "haiku"},
        {"loop": {"repeat": 1}},
    ],
)
def test_any_change_means_a_fresh_call(provider, ask, change):
    ask()
    ask(caller=recorded(ask), **change)
    assert len(provider.requests) == 2


def test_another_endpoint_means_a_fresh_call(provider, ask, monkeypatch):
    ask()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{provider.url}/other")
    ask(caller=recorded(ask))
    assert len(provider.requests) == 2


def test_replay_needs_no_key_and_never_calls(provider, ask, monkeypatch):
    ask()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{provider.url}/other")
    reply, miss = ask.many(["hi", "new"], caller=recorded(ask, replay=True))
    assert (reply.text, type(miss), miss.fault.kind) == ("ok", CallError, "replay_miss")
    assert len(provider.requests) == 1


def test_an_unreadable_judge_is_asked_again_but_the_step_is_not(provider, ask):
    async def trial(calling):
        await ask.one(calling, "answer")
        await ask.one(calling, "grade", loop={"purpose": "judge"})

    ask.run(trial)
    ask.run(trial, **recorded(ask, status="error", fault=Fault("judge", "unreadable")))
    assert [request.prompt for request in provider.requests] == ["answer", "grade", "grade"]
