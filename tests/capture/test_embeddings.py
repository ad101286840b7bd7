"""An agent's calls for embeddings count in its tokens and cost."""

import pytest
from fake_provider import Answer

EMBEDS = """
def run(text):
    url = URL.replace("messages", "embeddings")
    client.post(url, json={"model": "text-embedding-3-small", "input": text}).raise_for_status()
    return ask(text) if text == "ask" else "found"
"""
VECTORS = {"data": [{"embedding": [0.4242]}], "usage": {"total_tokens": 500_000}}


def test_they_are_priced_and_never_swapped_or_kept(agent, run, provider):
    agent(EMBEDS, ["ask", "search"], checks=[{"type": "forbidden_tools", "tools": ["rm"]}])
    provider.reply = lambda request: Answer(body=VECTORS) if "input" in request.body else "ok"
    live = run("-m", "sonnet", "--max-budget-usd", "1", trace="live.jsonl")
    assert live.statuses == ["passed", "error"]  # embeddings alone say nothing of tool calls
    _, embedding = live.attempt.calls
    assert (embedding.model, embedding.purpose) == ("text-embedding-3-small", "step")
    assert embedding.usage.cost_usd == pytest.approx(0.01)
    assert (embedding.wire, live.attempt.turns, live.attempt.capture) == (None, 1, "partly_seen")
    replayed = run("-m", "sonnet", "--replay", "live.jsonl")
    assert [call.reused for call in replayed.attempt.calls] == [True, False]
    assert replayed.trials[0].sample == live.trials[0].sample
