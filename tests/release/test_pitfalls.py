"""Inputs that other eval tools got wrong, where no test of one package covers the whole of it."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from fake_provider import Answer

JUDGED = """
model: opus
max_tokens: 200
steps: [{id: a, system: Answer., checks: [{type: enum, values: [good]}], on_fail: retry}]
cases: cases.csv
checks: [{type: judge, rubric: Polite, model: haiku}]
"""


def lay_out(write, workflow, cases):
    write("workflows/w.yaml", workflow)
    write("workflows/cases.csv", "input,expected\n" + "".join(f"q{n},x\n" for n in range(cases)))


def test_a_budget_holds_over_judges_and_repairs_at_64_calls_at_once(cli, write, provider):
    def reply(request):
        if request.system != "Answer.":
            return Answer('{"score": 1}', usage=(10, 1000))
        return Answer("good" if len(request.messages) > 1 else "bad", usage=(10, 200))

    provider.reply = reply
    lay_out(write, JUDGED, 70)
    stopped = cli("run", "w", "-j", "64", "--max-budget-usd", "0.5", "--trace-jsonl", "t.jsonl")
    steps = sum(request.system == "Answer." for request in provider.requests)
    judges = len(provider.requests) - steps
    billed = (steps * (10 * 4 + 200 * 20) + judges * (10 * 0.1 + 1000 * 0.5)) / 1e6
    assert stopped.code == 3
    assert 0.25 < billed <= 0.5
    assert cli("run", "w", "--resume", "t.jsonl").code == 0
    assert len(provider.requests) == 3 * 70, "nothing is paid for twice"


def test_a_day_long_wait_stops_the_run_and_it_resumes(cli, write, provider):
    lay_out(write, "steps: [{id: a}]\ncases: cases.csv\nchecks: [{type: equals}]", 20)
    provider.reply = lambda _: Answer(status=429, headers={"retry-after": 86400})
    stopped = cli("run", "w", "-j", "2", "--trace-jsonl", "t.jsonl")
    assert (stopped.code, "86,400 s" in stopped.text) == (3, True)
    assert len(provider.requests) <= 2
    provider.reply = lambda _: "x"
    assert cli("run", "w", "--resume", "t.jsonl", "--json").json["passed"] == 20


def test_a_run_is_finished_by_id_after_its_cases_moved(cli, write, provider):
    def finish(rows, option):
        write("workflows/cases.csv", "id,input,expected\n" + "\n".join(rows))
        provider.reply, provider.requests[:] = lambda request: request.prompt, []
        code = cli("run", "w", option, "t.jsonl").code
        return code, sorted(request.prompt for request in provider.requests)

    write("workflows/w.yaml", "steps: [{id: a}]\ncases: cases.csv\nchecks: [{type: equals}]")
    write("workflows/cases.csv", "id,input,expected\na,A,A\nb,B,B\n")
    provider.reply = lambda request: Answer(status=400) if request.prompt == "B" else request.prompt
    assert cli("run", "w", "--trace-jsonl", "t.jsonl").code == 3
    inserted = ["a,A,A", "new,N,N", "b,B,B"]
    assert finish(inserted, "--resume") == (2, []), "other cases make another run"
    assert finish(inserted, "--reuse") == (0, ["B", "N"])
    assert finish(["b,B,B", "a,A,A"], "--resume") == (0, ["B"])


def test_an_ascii_locale_spoils_neither_printing_nor_files(write):
    cases = "cases: [{input: a, output: Łódź 東京, expected: b}]"
    write("workflows/w.yaml", f"{cases}\nchecks: [{{type: equals}}]")
    files = ["r.html", "r.md", "r.xml", "r.json"]
    command = [sys.executable, "-m", "evalgate", "run", "w", "--trace-jsonl", "t.jsonl"]
    command += [f"--report={name}" for name in files]
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(command, capture_output=True, env=os.environ | ascii_locale, timeout=60)
    assert (done.returncode, b"FAIL" in done.stdout + done.stderr) == (1, True)
    assert b"Traceback" not in done.stderr
    for name in [*files, "t.jsonl"]:
        assert "Łódź 東京" in Path(name).read_text("utf-8"), name


def test_large_outputs_are_not_held_in_memory_or_in_reports(cli, write):
    write("agent.py", "def answer(text):\n    return text + 'x' * 100_000\n")
    workflow = (
        "steps: [{id: a, python: 'agent:answer'}]\ncases: cases.csv\nchecks: [{type: equals}]"
    )

    def peak(cases):
        lay_out(write, workflow, cases)
        tracemalloc.start()
        try:
            assert cli("run", "w", "-j", "2", "--report=r.json", "--report=r.xml").code == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    lay_out(write, workflow, 1)
    cli("run", "w")  # imports are not the run's memory
    outputs = 150 * 100_000
    assert peak(160) - peak(10) < outputs / 5
    assert max(Path(name).stat().st_size for name in ("r.json", "r.xml")) < outputs / 100


@pytest.mark.parametrize(
    ("cases", "name"),
    [
        ("data/cases.csv", "data/cases.csv"),
        ("data/letters", "data/letters/one.expected.txt"),
        ("data/cases.csv", "w.yaml"),
    ],
)
def test_a_model_cannot_read_the_answers_wherever_they_are_kept(cli, write, provider, cases, name):
    write("data/cases.csv", "input,expected\nWhich word?,swordfish\n")
    write("data/letters/one.md", "Which word?")
    write("data/letters/one.expected.txt", "swordfish")
    write("data/notes.txt", "plain notes")
    steps = "steps: [{id: a, tools: [read_file]}]"
    write("w.yaml", f"{steps}\ncases: {cases}\nchecks: [{{type: contains, value: swordfish}}]")
    calls = [("read_file", {"path": path}) for path in (name, "data/notes.txt")]
    provider.reply = lambda r: r.prompt if len(r.messages) > 1 else Answer(tool_calls=calls)
    assert cli("run", "w.yaml", "--trace-jsonl", "t.jsonl").code == 1
    output = json.loads(Path("t.jsonl").read_text())["output"]
    assert "hidden from tools" in output and "plain notes" in output
