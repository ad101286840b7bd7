import json
import random
from pathlib import Path

import pytest
from fake_provider import Answer

from evalgate.base.passages import passages

PROMPT = """
# Router

Be kind. Refunds go to billing.

- Outages go to ops.
- Lost cards go to fraud.
Never guess.
"""
NEEDS = {"refund": "Refunds", "outage": "Outages", "card": "Lost cards"}
MARKS = {
    "Be kind.": [],
    "Refunds go to billing.": ["refund-1", "refund-2"],
    "- Outages go to ops.": ["outage-1"],
    "- Lost cards go to fraud.": [],
    "Never guess.": [],
}
AGENT = """
import json, os, urllib.request

PROMPT = {prompt!r}

def ask(text):
    system = PROMPT + f"\\nThe ticket is {{text}}."
    turns = [{{"role": "system", "content": system}}, {{"role": "user", "content": text}}]
    body = json.dumps({{"model": "gpt-4o-mini", "messages": turns}}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, body, {{"content-type": "application/json"}})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def answer(text, *, PROMPT=PROMPT):
    import httpx2
    block = {{"type": "text", "text": PROMPT + f"\\nThe ticket is {{text}}."}}
    body = {{"model": "claude-haiku-4-5", "max_tokens": 9, "system": [block]}}
    body["messages"] = [{{"role": "user", "content": text}}]
    with httpx2.Client(verify=False) as client:
        reply = client.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=body)
    return reply.json()["content"][0]["text"]

if __name__ == "__main__":
    print(ask(input()))
"""


def route(request):
    needed = NEEDS.get(request.prompt.split()[-1].partition("-")[0], "")
    return "right" if needed in request.system + request.prompt else "wrong"


@pytest.fixture
def suite(write, provider):
    def make(step="role: router", names=("refund-1", "refund-2", "outage-1", "hello-1")):
        provider.reply = route
        write("prompts/router.md", PROMPT)
        rows = ({"id": name, "input": name, "expected": "right"} for name in names)
        write("workflows/demo.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        steps = f"steps: [{{id: answer, {step}}}]"
        write(
            "workflows/demo.yaml",
            f"model: haiku\n{steps}\ncases: demo.jsonl\nchecks: [{{type: equals}}]",
        )

    make()
    return make


def cover(cli, *options):
    return cli("advanced", "coverage", "demo", *options)


def marks(result):
    assert result.code == 0, result.text
    assert all(e["status"] != "undecided" for e in result.json["instructions"])
    return {each["text"]: each["cases"] for each in result.json["instructions"]}


def test_each_instruction_is_marked_with_its_cases(cli, suite, provider):
    assert cover(cli, "--dry-run", "--json").json["instructions"] == 5
    assert not provider.requests
    result = cover(cli, "--json")
    assert (result.code, marks(result)) == (0, MARKS)
    uncovered = result.json["uncovered"]
    assert [(each["prompt"], each["line"]) for each in uncovered] == [
        ("prompts/router.md", line) for line in (3, 6, 7)
    ]
    assert all(each["tokens"] and each["usd_per_1000_calls"] for each in uncovered)
    assert Path("prompts/router.md").read_text() == PROMPT.lstrip()

    provider.requests.clear()
    again = cover(cli, "--reuse", *result.json["traces"])
    assert "either untested or needless" in again.text
    assert not provider.requests


def test_inline_prompts_constraints_and_templates_are_covered(cli, suite):
    suite(
        'system: "Be kind. Refunds go to billing.", constraints: ["Never guess."], '
        'prompt: "Outages go to ops.\\nTicket: {{ input }}"'
    )
    assert marks(cover(cli, "--json")) == {
        "Be kind.": [],
        "Refunds go to billing.": ["refund-1", "refund-2"],
        "Never guess.": [],
        "Outages go to ops.": ["outage-1"],
    }


@pytest.mark.parametrize(
    "step",
    [
        'python: "agent:answer"',
        'python: "agent:answer", role: router',
        "command: python -S agent.py, env: [OPENAI_BASE_URL]",
    ],
)
def test_an_unchanged_agents_prompt_is_covered(cli, suite, write, step):
    suite(step, ["refund-1", "refund-2", "outage-1"])
    write("agent.py", AGENT.format(prompt=PROMPT))
    assert marks(cover(cli, "--json")) == MARKS
    if step == 'python: "agent:answer"':
        cli("test", "snapshot", "demo")
        write("agent.py", AGENT.format(prompt=PROMPT.replace("to fraud", "to sales")))
        diff = cli("test", "diff", "demo", "--json")
        assert diff.json["unguarded_edits"] == ["- Lost cards go to fraud."]


def test_a_prompt_that_unseen_code_reads_by_itself_is_not_called_unguarded(cli, suite, write):
    suite('python: "agent:answer", role: router', ["refund-1"])
    reply = "'right' * ('Refunds' in open('prompts/router.md').read())"
    write("agent.py", f"def answer(text):\n    return {reply}")
    result = cover(cli, "--json")
    assert {each["status"] for each in result.json["instructions"]} == {"undecided"}


@pytest.mark.parametrize(
    ("step", "answer"),
    [
        ("", "answer = cache(ask)"),
        (", role: router", "answer = cache(ask)"),
        (
            "",
            "kept = cache(ask)\ndef answer(text): return ask(text, PROMPT='Hi.') and kept(text)",
        ),
    ],
)
def test_an_answer_from_the_agents_cache_clears_no_instruction(cli, suite, write, step, answer):
    suite(f'python: "agent:answer"{step}', ["refund-1", "outage-1"])
    source = AGENT.format(prompt=PROMPT) + "ask = answer\n"
    write("agent.py", f"{source}from functools import cache\n{answer}")
    result = cover(cli, "--json")
    assert result.code == 3
    assert {each["text"] for each in result.json["uncovered"]} <= {"Hi."}
    assert "Switch off any cache" in result.json["reasons"][0]


def test_a_prompt_that_only_some_cases_are_sent_is_covered(cli, suite, write):
    suite('python: "agent:answer"', ["refund-1", "refund-2", "hello-1", "hello-2"])
    source = AGENT.format(prompt=PROMPT) + "ask = answer\n"
    prompt = "PROMPT if 'refund' in text else 'Be brief.'"
    write("agent.py", f"{source}def answer(text): return ask(text, PROMPT={prompt})")
    assert marks(cover(cli, "--json")) == MARKS | {"- Outages go to ops.": [], "Be brief.": []}


def test_cases_that_do_not_pass_are_named(cli, suite, write):
    write("prompts/router.md", PROMPT.replace("Outages", "Faults"))
    assert "too seldom to guard anything: outage-1." in " ".join(cover(cli).text.split())


def test_a_diff_does_not_call_untested_what_it_sees_break(cli, suite, write):
    write("prompts/router.md", PROMPT + "Refunds, again.")
    assert "Refunds go to billing." in [e["text"] for e in cover(cli, "--json").json["uncovered"]]
    write("prompts/router.md", PROMPT)
    cli("test", "snapshot", "demo")
    write("prompts/router.md", PROMPT.replace("Refunds", "Returns"))
    result = cli("test", "diff", "demo")
    assert (result.code, "unguarded" in result.text) == (1, False)


def test_noise_marks_nothing_as_guarded(cli, suite, provider):
    suite(names=[f"{kind}-{n}" for kind in ("refund", "hello") for n in range(5)])
    rng = random.Random(0)
    provider.reply = lambda request: "slip" if rng.random() < 0.1 else route(request)
    result = cover(cli, "--json", "-j", 1)
    guarded = [each["text"] for each in result.json["instructions"] if each["cases"]]
    assert guarded == ["Refunds go to billing."]


def test_a_repeated_instruction_is_not_guarded_twice(cli, suite, write):
    write("prompts/router.md", "Refunds go to billing.\nRefunds, again.\nOutages go to ops.\nHi.")
    found = cover(cli, "--json").json["instructions"]
    assert [each["text"] for each in found if each["cases"]] == ["Outages go to ops."]


@pytest.mark.parametrize("trouble", ["nothing passes", "budget", "one case errs"])
def test_without_evidence_nothing_is_called_unguarded(cli, suite, provider, trouble):
    if trouble == "nothing passes":
        provider.reply = lambda request: "wrong"
    elif trouble == "one case errs":
        provider.reply = lambda r: Answer(status=400) if r.prompt == "outage-1" else route(r)
    result = cover(cli, "--json", *["--max-calls", 7] * (trouble == "budget"))
    assert (result.code, result.json["uncovered"]) == (3, [])
    assert trouble != "budget" or len(provider.requests) == 7


def test_a_diff_says_when_it_touches_an_unguarded_instruction(cli, suite, write):
    cli("test", "snapshot", "demo")
    cover(cli)
    write("prompts/router.md", PROMPT.replace("to billing", "to accounts"))
    assert "unguarded" not in cli("test", "diff", "demo").text
    write("prompts/router.md", PROMPT.replace("to fraud", "to sales"))
    result = cli("test", "diff", "demo")
    assert result.code == 0
    assert 'unguarded instruction, which no case tests: "- Lost cards go to fraud."' in result.text


def test_a_new_case_guards_nothing_until_the_snapshot_has_it(cli, suite, write):
    cli("test", "snapshot", "demo")
    cover(cli)
    with Path("workflows/demo.jsonl").open("a") as cases:
        cases.write('{"id": "card-1", "input": "card-1", "expected": "right"}\n')
    write("prompts/router.md", PROMPT.replace("Lost cards", "Thefts"))
    found = cli("test", "diff", "demo", "--json").json
    assert found["unguarded_edits"] == ["- Lost cards go to fraud."]
    assert found["headline"].endswith("; 1 of 1 new case did not pass")

    write("prompts/router.md", PROMPT)
    cli("test", "snapshot", "demo")
    write("prompts/router.md", PROMPT.replace("to fraud", "to sales"))
    assert "unguarded" not in cli("test", "diff", "demo").text


def test_the_next_command_raises_the_cap_that_stopped_the_search(cli, suite):
    found = cover(cli, "--json", "--max-budget-usd", 0.001, "--max-calls", 500).json
    assert "--max-budget-usd 0.002" in found["next"]
    assert found["next"].endswith("--max-calls 500")


def test_only_drafts_that_need_their_instruction_are_kept(cli, suite, provider):
    proposals = [
        {"input": "card-1", "expected": "right", "checks": [{"type": "python", "function": "a:b"}]},
        {"input": "hello-2", "expected": "right"},
        {"input": "card-2", "expected": "never"},
        {"input": "card-3"},
        {"input": "card-4", "must_contain": "righ"},
    ]
    text = "Sure!\n" + "\n".join(map(json.dumps, proposals))
    provider.reply = lambda request: text if "<untested>" in request.prompt else route(request)
    before = Path("workflows/demo.jsonl").read_text()

    result = cover(cli, "--draft", "drafts.jsonl", "--json")

    rows = [json.loads(line) for line in Path("drafts.jsonl").read_text().splitlines()]
    assert [{key: row[key] for key in row if key != "id"} for row in rows] == [
        {"input": "card-1", "expected": "right", "tags": ["model-labelled"]},
        {
            "input": "card-4",
            "checks": [{"type": "contains", "value": "righ"}],
            "tags": ["model-labelled"],
        },
    ]
    assert {each["instruction"] for each in result.json["drafted"]} == {"- Lost cards go to fraud."}
    assert Path("workflows/demo.jsonl").read_text() == before
    assert cli("run", "demo", "--cases", "drafts.jsonl").code == 0


def test_a_proposer_that_proposes_nothing_is_no_success(cli, suite, provider):
    provider.reply = lambda request: (
        "No idea." if "<untested>" in request.prompt else route(request)
    )
    assert cover(cli, "--draft", "drafts.jsonl").code == 3


@pytest.mark.parametrize("unfit", ["", " ", "no number"])
def test_a_draft_that_cannot_be_scored_does_not_end_the_drafting(cli, write, provider, unfit):
    def reply(request):
        if "<untested>\nBe kind" in request.prompt:
            return json.dumps({"input": "hello-2", "expected": unfit})
        if "<untested>" in request.prompt:
            return json.dumps({"input": "card-1", "expected": 7})
        return "7" if route(request) == "right" else "0"

    provider.reply = reply
    step = {"id": "answer", "system": "Be kind.\nLost cards go to fraud."}
    cases, checks = [{"input": "hello-1", "expected": 7}], [{"type": "number"}]
    workflow = {"model": "haiku", "steps": [step], "cases": cases, "checks": checks}
    write("workflows/demo.yaml", json.dumps(workflow))

    result = cover(cli, "--draft", "drafts.jsonl", "--json")

    assert result.code == 0
    assert [each["instruction"] for each in result.json["drafted"]] == ["Lost cards go to fraud."]


@pytest.mark.parametrize(
    "layout",
    ["Here:\n```json\n[{0}, {1}]\n```", "1. {0}\n2. {1}", '{{"cases": [{0}, {1}, {{"input": "ca'],
)
def test_drafts_are_read_however_they_are_laid_out(cli, suite, provider, layout):
    rows = (json.dumps({"input": f"card-{n}", "expected": "right"}, indent=2) for n in (1, 2))
    text = layout.format(*rows)
    provider.reply = lambda request: text if "<untested>" in request.prompt else route(request)
    assert len(cover(cli, "--draft", "drafts.jsonl", "--json").json["drafted"]) == 2


def test_a_proposer_that_is_refused_is_kept_in_the_next_command(cli, suite, provider):
    refused = Answer(status=400)
    provider.reply = lambda request: refused if "<untested>" in request.prompt else route(request)
    options = "--draft", "drafts.jsonl", "--proposer", "sonnet", "--max-calls", 500

    result = cover(cli, *options, "--json")

    assert result.code == 3
    assert "sonnet gave no reply" in result.json["reasons"][0]
    assert "--proposer sonnet" in result.json["next"]
    assert result.json["next"].endswith("--max-calls 500")


def test_drafts_never_go_into_the_suite(cli, suite, provider):
    result = cover(cli, "--draft", "workflows/demo.jsonl")
    assert (result.code, provider.requests) == (2, [])
    assert "the suite reads this file" in result.text


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        (
            "Use tools, e.g. Search. Pay 3.50 at most.",
            ["Use tools, e.g. Search.", "Pay 3.50 at most."],
        ),
        ("<rules>\r\n1. One. Two.\r\n---\r\n</rules>", ["1. One. Two."]),
        ("Reply so:\n```\na.\n\nB.\n```\nDone", ["Reply so:", "```\na.\n\nB.\n```", "Done"]),
        (
            "If it is late,\nsay so.\nbe brief\nbe kind",
            ["If it is late,\nsay so.", "be brief", "be kind"],
        ),
        ("请简短。不要猜。", ["请简短。", "不要猜。"]),
    ],
)
def test_prompts_are_split_as_people_write_them(prompt, expected):
    assert [passage.text for passage in passages(prompt)] == expected
