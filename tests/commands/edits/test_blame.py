import json
import random
import subprocess
from pathlib import Path

import pytest

SIX = [f"c{n}" for n in range(6)]
RULES = [f"Rule {n} holds." for n in range(16)]


def git(*words):
    return subprocess.run(["git", *words], check=True, capture_output=True, text=True).stdout


def tree():
    ours = (".git", "traces", ".evalgate")
    files = {p: p.read_bytes() for p in Path().rglob("*") if p.is_file() and p.parts[0] not in ours}
    return files, Path(".git/index").read_bytes(), git("worktree", "list"), git("stash", "list")


@pytest.fixture
def repo(cli, write):
    def commit(step, snapshot=True):
        rows = ({"id": f"c{n}", "input": f"c{n}", "expected": "right"} for n in range(12))
        write("workflows/demo.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        write(
            "workflows/demo.yaml",
            f"model: haiku\nsteps:\n  - {step}\ncases: demo.jsonl\nchecks: [{{type: equals}}]\n",
        )
        if snapshot:
            assert cli("test", "snapshot", "demo").code == 0
        git("init", "-q", "-b", "main")
        git("add", "-A")
        git("commit", "-q", "-m", "Save")

    return commit


@pytest.fixture
def edited(repo, write, provider):
    """Eight edits of a prompt. The function that it takes says which cases a prompt breaks."""

    def edit(breaks, **how):
        provider.reply = lambda r: "wrong" if r.prompt in breaks(r.system) else "right"
        write("prompts/helper.md", "\n".join(RULES) + "\n")
        repo("{id: answer, role: helper}", **how)
        lines = [f"Edit {n} is in." if n % 2 == 0 else rule for n, rule in enumerate(RULES)]
        write("prompts/helper.md", "\n".join(lines) + "\n")
        provider.requests.clear()

    return edit


def blame(cli, *options):
    return cli("advanced", "blame", "demo", "--against", "main", *options)


def named(result):
    return {(c["file"], c["line"]): c["cases"] for c in result.json["culprits"]}


def test_a_red_diff_leads_to_the_guilty_line_in_under_60_calls(cli, edited, provider):
    edited(lambda prompt: SIX * ("Edit 10" in prompt))
    diff = cli("test", "diff", "demo", "--against", "main", "--json")
    offered = [step["command"] for step in diff.json["next_steps"]]
    assert offered[0] == "evalgate advanced blame demo --against main"
    before = tree()
    provider.requests.clear()

    assert blame(cli, "--dry-run", "--json").json["broken"] == SIX
    assert not provider.requests
    result = blame(cli, "--json")

    assert result.code == 0
    text = "-Rule 10 holds.\n+Edit 10 is in."
    assert result.json["culprits"] == [
        {"file": "prompts/helper.md", "line": 11, "text": text, "cases": SIX, "relation": "alone"}
    ]
    assert len(provider.requests) == result.json["totals"]["calls"] <= 60
    assert len({request.prompt for request in provider.requests} - {*SIX}) <= 1  # a steady one
    assert tree() == before
    assert cli("test", "diff", "demo", "-d", "traces").code == 1  # its trials are no evidence
    assert "c6" not in cli("analyze", "traces").stdout


@pytest.mark.parametrize(
    ("breaks", "culprits", "relation"),
    [
        (lambda p: SIX * ("Edit 2" in p or "Edit 12" in p), {3: SIX, 13: SIX}, "either"),
        (lambda p: SIX * ("Edit 2" in p and "Edit 12" in p), {3: SIX, 13: SIX}, "together"),
        (
            lambda p: SIX[:3] * ("Edit 2" in p) + SIX[3:] * ("Edit 12" in p),
            {3: SIX[:3], 13: SIX[3:]},
            "alone",
        ),
        (
            lambda p: SIX * any(f"Edit {n} " in p for n in (0, 6, 14)),
            {1: SIX, 7: SIX, 15: SIX},
            "either",
        ),
    ],
)
def test_several_guilty_hunks_are_all_named(cli, edited, breaks, culprits, relation):
    edited(breaks, snapshot=False)
    result = blame(cli, "--json")
    assert {line: cases for (_, line), cases in named(result).items()} == culprits
    assert {culprit["relation"] for culprit in result.json["culprits"]} == {relation}


def test_two_edits_that_break_everything_apart_are_not_blamed(cli, edited):
    every = [f"c{n}" for n in range(12)]
    edited(lambda p: every if ("Edit 2" in p) != ("Edit 12" in p) else SIX * ("Edit 8" in p))
    assert named(blame(cli, "--json")) == {("prompts/helper.md", 9): SIX}


def test_noise_does_not_move_the_blame(cli, edited):
    rng = random.Random(1)

    def breaks(prompt):
        odds = [0.85 if "Edit 4" in prompt else 0.1] * 6 + [0.1] * 6
        return [f"c{n}" for n in range(12) if rng.random() < odds[n]]

    edited(breaks)
    assert list(named(blame(cli, "--json"))) == [("prompts/helper.md", 5)]


def test_a_drift_is_blamed_on_no_edit(cli, edited, provider):
    edited(lambda prompt: [])
    provider.reply = lambda request: "wrong" if request.prompt in SIX else "right"
    result = blame(cli, "--json")
    assert (result.code, result.json["culprits"], result.json["reason"]) == (3, [], "outside")
    assert "cannot tell" in result.json["headline"]


def test_a_diff_of_older_files_is_not_believed(cli, edited, write):
    edited(lambda prompt: SIX[:3] * ("Edit 2" in prompt) + SIX[3:] * ("Oops" in prompt))
    cli("test", "diff", "demo", "--against", "main")
    write("prompts/helper.md", "\n".join([*RULES, "Harmless.", "Oops."]))
    assert named(blame(cli, "--json")) == {("prompts/helper.md", 18): SIX[3:]}


def test_the_budget_holds_and_names_nobody(cli, edited, provider):
    edited(lambda prompt: SIX * ("Edit 10" in prompt))
    result = blame(cli, "--json", "--max-calls", 20)
    assert (result.code, result.json["culprits"], result.json["reason"]) == (3, [], "stopped")
    assert len(provider.requests) <= 20
    assert result.json["next"].endswith("--max-calls 40")


def test_files_that_the_system_cannot_read_cost_nothing(cli, edited, write, provider):
    edited(lambda prompt: [])
    git("checkout", "prompts")
    write("README.md", "News.")
    assert blame(cli, "--json").json["reason"] == "no_change"
    assert not provider.requests


def test_a_loosened_check_hides_nothing_and_a_workflow_is_blamed(cli, edited, provider):
    edited(lambda prompt: [])
    provider.reply = lambda r: "right?" if "sonnet" in r.model and r.prompt in SIX else "right"
    path = Path("workflows/demo.yaml")
    path.write_text(path.read_text().replace("haiku", "sonnet").replace("equals", "contains"))
    assert named(blame(cli, "--json")) == {("workflows/demo.yaml", 1): SIX}


AGENT = """
from pathlib import Path

def tidy(text):
    return text

def answer(text):
    known = (Path(__file__).parent / "known.txt").exists() or text > "c5" or len(text) > 2
    reply = "right" if known else "lost"
    return tidy(reply)
"""


def test_a_hunk_that_needs_a_new_file_is_told_from_it(cli, repo, write):
    write("agent.py", AGENT)
    write("known.txt", "")
    repo('{id: answer, python: "agent:answer"}', snapshot=False)
    write("extra/short.py", "def cut(text, case):\n    return text[:2] if case < 'c1' else text\n")
    code = AGENT.replace("import Path\n", "import Path\nfrom extra.short import cut\n")
    write("agent.py", code.replace("tidy(reply)", "cut(tidy(reply), text)"))
    before = tree()
    result = blame(cli, "--json")
    assert named(result) == {("agent.py", 10): ["c0"]}
    assert tree() == before


def test_a_deleted_file_is_blamed(cli, repo, write):
    write("agent.py", AGENT)
    write("known.txt", "all of them\n")
    repo('{id: answer, python: "agent:answer"}', snapshot=False)
    Path("known.txt").unlink()
    write("notes.bin", "\0")
    result = blame(cli)
    assert "known.txt:1 broke 6 cases" in result.text
    assert "-all of them" in result.stdout


@pytest.mark.parametrize("options", [["-i", "text"], ["--reuse", "traces"], ["-n", 3]])
def test_options_that_it_would_ignore_are_refused(cli, options):
    result = blame(cli, *options)
    assert result.code == 2
    assert "blame chooses its own trials" in result.text
