"""`--max-budget-usd` and `-m` hold for an agent's own calls."""

import pytest
from fake_provider import Answer

FOR_EVER = """
def run(text):
    while True:
        ask(text)
"""


@pytest.mark.parametrize("prefix", ["", "async "])
def test_the_budget_stops_an_agent_that_never_would(agent, run, provider, prefix):
    agent(prefix + FOR_EVER.lstrip(), cases=20)
    provider.reply = lambda request: Answer("ok", usage=(50, 100))  # $0.000055
    ran = run("--max-budget-usd", 0.002)
    assert (ran.result.code, "budget of $0.002" in ran.result.text) == (3, True)
    assert 0.0015 < len(provider.requests) * 0.000055 <= 0.002
    assert set(ran.statuses) == {"error"}


def test_a_stream_without_usage_has_no_known_cost_and_the_budget_still_binds(agent, run, provider):
    code = """
        chat = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        run = lambda text: client.post(chat, json=body(text, model="gpt-4o", stream=True)).text
    """
    agent(code, cases=50)
    ran = run("--max-budget-usd", 0.01)
    assert ran.result.code == 3
    assert 1 < len(provider.requests) <= 10
    assert {call.usage.cost_usd for call in ran.calls} == {None}


def test_a_model_with_no_price_cannot_be_budgeted(agent, run, provider):
    agent("run = lambda text: ask(text, model='home-made')")
    result = run("--max-budget-usd", 1).result
    assert (result.code, "no known price" in result.text, provider.requests) == (2, True, [])


def test_reported_cost_stops_at_the_cap(agent, run):
    agent("run = lambda text: {'output': text, 'usage': {'cost_usd': 1.0}}", 240, prelude="")
    ran = run("--max-budget-usd", 5)
    assert (ran.result.code, sum(call.usage.cost_usd for call in ran.calls)) == (3, 5)


def test_the_model_is_swapped_only_when_asked_and_nothing_else_changes(agent, run, provider):
    agent("run = lambda text: ask(text, unknown={'model': 'kept'})", model="sonnet")
    run()
    assert run("-m", "opus").calls[0].model == "claude-opus-5-6"
    own, swapped = (request.body for request in provider.requests)
    assert own["model"] == "claude-haiku-5-5"
    assert swapped == own | {"model": "claude-opus-5-6"}


def test_an_agent_that_reads_the_model_keeps_its_other_models(agent, run, provider):
    agent("run = lambda text, context: ask(text, model=context.model) + ask(text)")
    run("-m", "claude-opus-5-6")
    assert [request.model for request in provider.requests] == [
        "claude-opus-5-6",
        "claude-haiku-5-5",
    ]


def test_another_providers_model_is_refused(agent, run, provider):
    agent("run = ask")
    result = run("-m", "gpt-4o").result
    assert (result.code, "another provider's API" in result.text) == (2, True)
    assert not provider.requests
