import subprocess
from pathlib import Path

import pytest

from evalgate.base.files.yaml import read_yaml

AGENT = """
import os
import httpx2

PROMPT = "Name the team."

def answer(question):
    body = {"model": "claude-haiku-5-5", "max_tokens": 9, "system": PROMPT}
    body["messages"] = [{"role": "user", "content": question}]
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    return httpx2.post(url, json=body, verify=False).json()["content"][0]["text"]
"""
INIT = ("init", "--agent", "support:answer", "--cases", "cases.csv")


def test_three_commands_lead_from_an_agent_to_a_red_gate(cli, write, provider):
    provider.reply = lambda r: f"Team: {r.prompt.split()[0]}" if "team" in r.system else "billing"
    rows = (f"{team} {n};{team}\n" for team in ("billing", "outage") for n in range(4))
    write("cases.csv", "Question;Expected\n" + "".join(rows))
    write("requirements.txt", "httpx2")
    agent = write("support.py", AGENT)
    subprocess.run(["git", "init", "-qb", "master"], check=True)
    subprocess.run(["git", "commit", "-qm", "start", "--allow-empty"], check=True)
    started = cli(*INIT)
    assert (started.code, len(provider.requests)) == (0, 1)
    assert "1 to claude-haiku-5-5" in started.text and "Name the team." in started.text
    recipe = Path(".github/workflows/evalgate.yml").read_text()
    assert all(part in recipe for part in ("secrets.ANTHROPIC_API_KEY", "requirements", "master"))
    assert "through httpx2 will be seen" in cli("doctor", "--ci").text
    assert cli("test", "snapshot", "support").code == 0
    agent.write_text(AGENT.replace("Name the team.", "Be brief."))
    assert cli("test", "diff", "support").code == 1
    assert cli(*INIT).code == 2


@pytest.mark.parametrize(
    ("expected", "answer", "check"),
    [
        (["Oslo", "Bern"], "Oslo", "equals"),
        (["Oslo", "Bern"], "It is Oslo.", "contains"),
        (["4", "1.5"], "That makes 4.", "number"),
        (["yes", "no", "no", "Yes"], "yes", "choice"),
        (["[1]", "[2]"], "[1]", "json_match"),
        (["It will arrive on one of the next three working days."], "Soon.", "reference"),
    ],
)
def test_the_check_fits_the_cases(cli, write, expected, answer, check):
    write("cases.csv", "input,expected\n" + "".join(f"q{n},{e}\n" for n, e in enumerate(expected)))
    write("support.py", f"def answer(_): return {answer!r}")
    assert "None was seen" in cli(*INIT).text
    assert read_yaml(Path("workflows/support.yaml"))["checks"][0]["type"] == check


def test_cases_that_expect_nothing_get_no_check_that_always_passes(cli, write):
    write("cases.csv", "input\nhello\n")
    write("support.py", "def answer(text): return text")
    assert (cli(*INIT).code, cli("test", "snapshot", "support").code) == (0, 2)


@pytest.mark.parametrize("source", ["def answer(_): 1 / 0", "def other(_): pass"])
def test_an_agent_that_does_not_run_leaves_no_workflow(cli, write, source):
    write("cases.csv", "input,expected\na,a\n")
    write("support.py", source)
    assert (cli(*INIT).code, Path("workflows").exists()) == (2, False)


@pytest.mark.parametrize(("answer", "fails"), [("It is Oslo.", False), ("Bern", True)])
def test_it_says_when_the_answer_fails_the_check_that_it_picked(cli, write, answer, fails):
    write("cases.csv", "input,expected\nq,Oslo\n")
    write("support.py", f"def answer(_): return {answer!r}")
    assert ("does not pass" in cli(*INIT).text) == fails


def test_unknown_columns_are_named_before_the_agent_sees_an_answer(cli, write):
    write("support.py", "def answer(question): return f'You said {question}'")
    write("cases.csv", "Ref,Visitor asks,Good reply\na,Open today?,Until six\n")
    refused = cli(*INIT)
    assert refused.code == 2
    assert "ref, visitor_asks, good_reply" in refused.text
    named = cli(*INIT, "--column", "input=visitor_asks", "--column", "expected=Good reply")
    assert (named.code, "You said Open today?" in named.text) == (0, True)
