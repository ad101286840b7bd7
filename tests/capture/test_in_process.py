"""A function that is handed to the API is watched in the program's own process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fake_provider import Answer

from evalgate import api


def body(text):
    turns = [{"role": "user", "content": text}]
    return {"model": "claude-haiku-5-5", "max_tokens": 9, "messages": turns}


@pytest.mark.parametrize("way", ["thread", "async", "blocking", "pool"])
def test_its_calls_are_recorded_and_the_programs_own_are_not(provider, way):
    url, refusals = f"{provider.url}/v1/messages", [Answer(status=429)]
    provider.reply = lambda request: refusals.pop() if refusals else request.prompt
    client = httpx2.Client(verify=False)

    def thread(text):
        return client.post(url, json=body(text)).json()["content"][0]["text"]

    async def in_loop(text):
        async with httpx2.AsyncClient(verify=False) as http:
            return (await http.post(url, json=body(text))).json()["content"][0]["text"]

    async def blocking(text):
        return thread(text)

    with client, ThreadPoolExecutor(2) as pool:
        agents = {"thread": thread, "async": in_loop, "blocking": blocking}
        agent = agents.get(way, lambda text: pool.submit(thread, text).result())
        cases = [{"id": text, "input": text, "expected": text} for text in "abcd"]
        workflow = api.workflow("w", agent, cases=cases, checks=[{"type": "equals"}])
        report = asyncio.run(api.run(workflow, max_budget_usd=1))
        assert thread("outside") == "outside"
    assert (report.verdict, report.totals.calls, len(provider.requests)) == ("pass", 4, 6)
    for trial in api.read_trials(*report.traces):
        assert [call.reply.text for call in trial.all_calls()] == [trial.case.id]
