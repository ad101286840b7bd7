"""An ordinary agent on a provider's SDK, with no change made for the gate."""

from contextlib import closing

import pytest
from forked_workers import Forks

AGENT = """
import anthropic

client = anthropic.Anthropic()


def answer(case):
    message = {{"role": "user", "content": "{guide} | " + case}}
    reply = client.messages.create(model="claude-haiku-5-5", max_tokens=9, messages=[message])
    return "mangled" if case in {mangled} else reply.content[0].text
"""


@pytest.fixture(scope="module")
def forks():
    with closing(Forks("anthropic")) as server:  # it takes over a second to import
        yield server


def test_an_agents_pull_requests(team, monkeypatch):
    def agent(guide="plain", mangled=()):
        team.write("agent.py", AGENT.format(guide=guide, mangled=list(mangled)))

    agent()
    team.cases(range(6))
    team.workflow(model=None, steps=[{"id": "agent", "python": "agent:answer"}])
    team.start()

    agent(mangled=["c1", "c2"])
    report = team.gate(code=1)
    assert (team.broken(report), report["replay"]["untouched"]) == ({"c1", "c2"}, 4)
    assert {request.prompt[-2:] for request in team.provider.requests[24:]} == {"c1", "c2"}

    monkeypatch.delenv("ANTHROPIC_API_KEY")  # a fork, where the SDK would refuse every call
    report = team.gate(code=1)
    assert (team.broken(report), report["calls"]) == ({"c1", "c2"}, 0)
    agent("reworded")
    report = team.gate(code=3)
    assert (report["reason_kinds"], report["calls"]) == (["no_key"], 0)


def test_an_agent_whose_calls_are_not_seen_is_never_replayed(team):
    team.write("agent.py", "def answer(case):\n    return 'right'")
    team.workflow(model=None, steps=[{"id": "agent", "python": "agent:answer"}])
    team.start()
    assert team.gate()["replay"]["not_replayed"] == {'no model call of step "agent" was seen': 12}
    assert team.update()["totals"]["trials"] == 0


def test_a_main_that_cannot_run_does_not_jam_its_repair(team):
    team.write("agent.py", "def answer(case):\n    return 'right'")
    team.workflow(model=None, steps=[{"id": "agent", "python": "agent:answer"}])
    team.start()
    team.write("agent.py", "import a_package_that_is_gone")
    team.merge()
    team.branch()
    team.write("agent.py", "def answer(case):\n    return 'right'  # repaired")
    report = team.gate(code=3)
    assert report["reason_kinds"] == ["old_side"]
    team.paste(team.paste(report, "accept"), "diff")
