"""Input past a limit is refused quickly, under caps on memory and processor time."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

WORKFLOW = "steps: [{id: a, command: cat, prompt: %s}]\nchecks: [{type: not_empty}]\ncases: %s\n"
LAUGHS = "data:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
DEEP = "[" * 100_000 + "]" * 100_000


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def refusal(*arguments):
    command = [sys.executable, "-m", "evalgate", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr[-2000:]
    return done.stderr


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("workflows/w.yaml", LAUGHS, "aliases"),
        ("workflows/w.yaml", f"data: {DEEP}", "nested"),
        ("workflows/w.yaml", None, "limit of 16 MB"),
        ("c.jsonl", f'{{"input": {DEEP}}}', "nested"),
        ("c.jsonl", None, "limit of"),
    ],
    ids=["aliases", "deep workflow", "huge workflow", "deep case", "huge cases"],
)
def test_a_file_past_a_limit_is_refused(write, name, text, cause):
    write("workflows/w.yaml", WORKFLOW % ("x", "c.jsonl"))
    with write(name, text or "").open("ab") as file:
        if text is None:
            file.truncate(2**32)  # sparse
    said = refusal("run", "w")
    assert (said.startswith(name), cause in said) == (True, True), said


def test_an_endless_trace_line_is_refused():
    with Path("t.jsonl").open("wb") as file:
        file.write(b'{"format":1,"output":"')
        file.truncate(2**32)
    assert refusal("analyze", "-d", "t.jsonl").startswith("t.jsonl: a line is over the limit")


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{{ 'x' * 10000000000 }}",
    ],
)
def test_a_runaway_template_ends(cli, write, template):
    write("workflows/w.yaml", WORKFLOW % (f'"{template}"', "[{input: a}]"))
    result = cli("run", "w")
    assert (result.code in (1, 2), "cannot fill in" in result.text) == (True, True)
