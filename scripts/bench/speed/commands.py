"""Time every command and the Python API on one project of N cases, against mock_llm.py.

One case in ten fails. Exit status is 1 if a command ended otherwise than it should.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import HERE, mock_server, sums, time_command

WORKFLOW = """
model: haiku
steps: [{{id: answer, {step}}}]
cases: cases.csv
checks: [{{type: contains}}, {{type: regex, pattern: '\\d+\\.$'}}]
variants: {{other: {{data: {{tone: other}}}}}}
"""
API = """
import asyncio
from evalgate import api

async def main():
    run = await api.run("sums", gate=False)
    print(api.gate(run, [{"metric": "pass_rate", "condition": ">= 0.8"}]).verdict)
    print((await api.compare("first.jsonl", run)).verdict)

asyncio.run(main())
"""
# The command, its exit status, and what its output must hold. Later ones read earlier ones' files.
COMMANDS = [
    ("run sums --no-gate --trace-jsonl first.jsonl", 0, "90.0%"),
    ("test snapshot sums -n 1", 0, "90.0%"),
    ("test diff sums", 0, "90.0% -> 90.0%"),
    ("run sums --no-gate --reuse first.jsonl", 0, "90.0%"),
    ("run sums --no-gate --resume first.jsonl", 0, "90.0%"),
    ("run sums --dry-run", 0, "sums"),
    ("test snapshot -d first.jsonl", 0, "90.0%"),
    ("test diff -d traces", 0, "90.0% -> 90.0%"),
    ("test diff -d traces --report r.html --report r.md --report r.xml --report r.json", 0, "PASS"),
    ("test list", 0, "sums"),
    ("analyze first.jsonl", 0, "contains"),
    ("advanced gate first.jsonl --rules rules.yaml", 0, "PASS"),
    ("advanced eval sums first.jsonl --trace-jsonl rescored.jsonl", 0, "sums"),
    ("advanced ab-test sums --variant other -n 1", 3, "90.0%"),
    ("advanced improve sums --candidate candidate.md", 1, "sums"),
    ("advanced diff-eval sums HEAD~1 HEAD --run -n 1", 0, "90.0%"),
    ("advanced version-diff", 0, "adder"),
    ("advanced calibrate labels.csv", 0, "kappa"),
    ("advanced step sums answer --case case-000001", 0, "The answer is"),
    ("advanced viz sums", 0, "answer"),
    ("advanced trace first.jsonl", 0, "case-"),
    ("advanced to-cases first.jsonl -o failed.jsonl", 0, "failed.jsonl"),
    ("advanced monitor status first.jsonl", 0, "90"),
    ("advanced monitor cost first.jsonl", 0, ""),
    ("advanced monitor quality first.jsonl", 0, "contains"),
    ("advanced rag index -d notes", 0, "passage"),
    ("advanced rag search 'what is 12 plus 30'", 0, "plus"),
    ("advanced mcp add spare -- true", 0, "spare"),
    ("advanced mcp list", 0, "spare"),
    ("advanced mcp remove spare", 0, "spare"),
    ("list workflows", 0, "sums"),
    ("list roles", 0, "adder"),
    ("doctor", 0, "sums"),
    ("init --root fresh", 0, "example"),
    ("api.py", 0, "pass\npass"),
]


def write_project(work: Path, count: int, python_step: bool) -> None:
    step = "role: adder, " + ('python: "adder:answer"' if python_step else "max_tokens: 64")
    files = {
        "workflows/sums.yaml": WORKFLOW.format(step=step),
        "candidate.md": "Add the numbers with care.",
        "rules.yaml": "rules: [{metric: pass_rate, condition: '>= 0.8'}]",
        "adder.py": (HERE / "setups/adder.py").read_text(),
        "api.py": API,
    }
    for folder in ("workflows", "prompts", "notes", "fresh"):
        (work / folder).mkdir()
    for name, text in files.items():
        (work / name).write_text(text)
    with (
        (work / "workflows/cases.csv").open("w") as cases,
        (work / "labels.csv").open("w") as labels,
    ):
        cases.write("id,input,expected,tags\n")
        labels.write("id,label,judge\n")
        for n, case in enumerate(sums(count, seed=2)):
            expected = case["expected"] if n % 10 else "none"
            csv.writer(cases).writerow([case["id"], case["input"], expected, f"group-{n % 7}"])
            labels.write(f"{case['id']},{n % 3 > 0},{n % 3 > 0 or n % 11 == 0}\n")
            with (work / f"notes/{n // 100}.md").open("a") as notes:
                notes.write(f"{case['input']} It is {case['expected']}.\n\n")


def write_history(work: Path, env: dict[str, str]) -> None:
    """Make two commits that differ in the prompt."""
    git = ["git", "-c", "user.name=bench", "-c", "user.email="]
    for prompt in ("Add them.", "Add the numbers."):
        (work / "prompts/adder.md").write_text(prompt)
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", prompt]):
            subprocess.run([*git, *words], cwd=work, env=env, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("evalgate", type=lambda s: Path(s).absolute(), help="the program, in its environment")
    add("-n", type=int, default=100, help="number of cases, a multiple of 10 (default 100)")
    add("--python-step", action="store_true", help="call a function, not the model")
    add("--first", type=int, metavar="K", help="only the first K commands")
    args = parser.parse_args()
    wrong = 0
    with tempfile.TemporaryDirectory() as folder, mock_server() as mock:
        work = Path(folder)
        write_project(work, args.n, args.python_step)
        write_history(work, mock.environment(work))
        for number, command in enumerate(COMMANDS[: args.first]):
            wrong += not time_command(args.evalgate, command, work, mock, first=not number)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
