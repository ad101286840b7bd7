import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from fake_provider import Answer

from evalgate.trials.reader import read_trials

# An agent that knows nothing of evalgate. `ask` makes one call through Anthropic's protocol.
PRELUDE = """
import asyncio, json, os, time
import httpx2
URL = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
client = httpx2.Client(verify=False)

def body(text, **more):
    turns = [{"role": "user", "content": text}] if isinstance(text, str) else text
    return {"model": "claude-haiku-5-5", "max_tokens": 100, "messages": turns, **more}

def ask(text, headers=None, **more):
    reply = client.post(URL, json=body(text, **more), headers=headers)
    return reply.raise_for_status().json()["content"][0]["text"]
"""


@dataclass
class Ran:
    result: object
    trials: list

    @property
    def calls(self):
        return [call for trial in self.trials for call in trial.all_calls()]

    @property
    def statuses(self):
        return [trial.status for trial in self.trials]

    @property
    def attempt(self):
        return self.trials[0].steps[0].attempts[-1]


@pytest.fixture
def agent(write, provider):
    """Write agent.py and a workflow around its `run`. The provider echoes the prompt."""
    provider.reply = lambda request: f"re: {request.prompt}"

    def make(code, cases=1, step=None, prelude=PRELUDE, **workflow):
        write("agent.py", prelude + textwrap.dedent(code))
        if isinstance(cases, int):
            cases = [f"q{number}" for number in range(cases)]
        rows = [{"id": f"c{at:02}", "input": text} for at, text in enumerate(cases)]
        step = {"id": "agent", "python": "agent:run", **(step or {})}
        workflow.setdefault("checks", [{"type": "regex", "pattern": "."}])
        if "command" in step:
            del step["python"]
        write(
            "workflows/w.yaml", json.dumps({"name": "w", "steps": [step], "cases": rows} | workflow)
        )

    return make


@pytest.fixture
def run(cli):
    def run_once(*options, trace="out.jsonl"):
        Path(trace).unlink(missing_ok=True)
        result = cli("run", "w", "--trace-jsonl", trace, *options)
        has_trials = Path(trace).exists() and Path(trace).stat().st_size
        trials = list(read_trials([Path(trace)])) if has_trials else []
        return Ran(result, sorted(trials, key=lambda trial: (trial.case.id, trial.repeat)))

    return run_once


@pytest.fixture
def answers(provider):
    """Have the provider give these answers first, and then echo."""

    def give(*first):
        waiting = list(first)
        provider.reply = lambda request: (
            waiting.pop(0) if waiting else Answer(f"re: {request.prompt}")
        )

    return give
