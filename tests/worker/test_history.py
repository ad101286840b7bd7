"""What a function's parameters get of a conversation, and what is said when it gets nothing."""

import asyncio
import json
from pathlib import Path

import pytest

from evalgate import api
from evalgate.trials.reader import read_trials

TURNS = [{"id": "chat", "turns": ["first", "second"]}]
FIRST, SECOND = ({"role": "user", "content": text} for text in ("first", "second"))
EARLIER = [FIRST, {"role": "assistant", "content": "ok"}]
ANY = [{"type": "not_empty"}]
SEPARATE = "as a separate question"
ASKS = """
import httpx2, os
kept = []
def ask(*texts):
    messages = [{"role": "user", "content": text} for text in texts]
    body = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": messages}
    httpx2.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=body)
    return "fine"
"""


@pytest.mark.parametrize(
    ("parameters", "shown", "wanted"),
    [
        ("q, history=None", "q, history", [["first", None], ["second", EARLIER]]),
        ("q, history, /", "history", [[], EARLIER]),
        ("q, *, chat_history: list[dict[str, str]]", "chat_history", [[], EARLIER]),
        ("q, k=3, messages=[]", "k, messages", [[3, []], [3, EARLIER]]),
        ("q, conversation, ctx", "conversation == ctx.history", [True, True]),
        ("q, history: 'Context'", "history.history", [[], EARLIER]),
        ("q, history=False, context=None", "history, context", [[False, None]] * 2),
        ("messages", "messages", [[FIRST], [*EARLIER, SECOND]]),
        ("messages: str", "messages", ["first", "second"]),
        ("messages, context", "messages", ["first", "second"]),
    ],
)
def test_what_each_parameter_gets(cli, project, parameters, shown, wanted):
    record = f"print(json.dumps(({shown})), file=open('got', 'a'), flush=True)"
    project(
        f"import json\ndef answer({parameters}): {record}; return 'ok'", cases=TURNS, checks=ANY
    )
    assert cli("run", "w").code == 0
    assert [*map(json.loads, Path("got").read_text().splitlines())] == wanted


def test_each_call_has_a_list_of_its_own_and_a_chat_is_split():
    def answer(question, history=[]):  # noqa: B006
        history.append(question)
        return json.dumps(history)

    cases = [{"input": "a"}, {"input": "b"}, {"input": [*EARLIER, SECOND]}]
    asyncio.run(api.run(api.workflow("w", answer, cases=cases, checks=ANY)))
    got = {trial.output for trial in read_trials(["traces"])}
    assert got == {'["a"]', '["b"]', json.dumps([*EARLIER, "second"])}


def test_a_change_that_drops_the_history_fails(cli, project, write, commit):
    cases = [{"id": name, "turns": [name, "Who?"], "expected": name} for name in "abcdef"]
    agent = "def answer(q, history=None): return history[0]['content'] if history else q"
    project(agent, cases=cases)
    commit()
    write("agent.py", "def answer(q, history=None): return q")
    assert cli("test", "diff", "w", "--against", "main").code == 1


@pytest.mark.parametrize(
    "parameter", ["history: str = ''", "history: list[tuple[str, str]]", "history, user"]
)
def test_a_history_of_another_shape_is_refused(cli, project, parameter):
    project(f"def answer(q, {parameter}): return q", cases=TURNS, checks=ANY)
    result = cli("run", "w")
    assert (result.code, "Call it from a function that takes" in result.text) == (2, True)


@pytest.mark.parametrize(
    ("agent", "is_told"),
    [
        ("def answer(q): return q", True),
        ("def answer(q, session=None): return ask(q)", True),
        ("def answer(q, context): return ask(q)", True),
        ("def answer(q): kept.append(q); return ask(*kept)", False),
        ("def answer(q, context): return ask(q, str(len(context.history)))", False),
    ],
)
def test_a_step_that_loses_earlier_turns_is_named(cli, project, provider, agent, is_told):
    project(ASKS + agent, cases=TURNS, checks=ANY)
    result = cli("run", "w")
    assert (result.code, SEPARATE in result.text) == (0, is_told)


@pytest.mark.parametrize(("parameters", "is_told"), [("q", True), ("q, history", False)])
def test_init_tries_a_conversation_that_is_not_the_first_case(cli, write, parameters, is_told):
    write("agent.py", f"def answer({parameters}): return q")
    write("cases.yaml", json.dumps([{"input": "a", "expected": "a"}, *TURNS]))
    result = cli("init", "--agent", "agent:answer", "--cases", "cases.yaml")
    assert (result.code, SEPARATE in result.text) == (0, is_told)
