"""Time the commands around a team's own agent, on N cases, against mock_llm.py.

The agent calls the model once a case. A harmless change is gated, then one that breaks a tenth of
the cases, which is blamed, accepted and merged. Exit status is 1 if a command ended otherwise than
it should.
"""

import argparse
import csv
import json
import shlex
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from measuring import mock_server, sums, time_command, write_jsonl

AGENT = """\
import os

import httpx2

PROMPT = "\\n".join(f"Keep to rule {number} of the house style." for number in range(10))
client = httpx2.Client(base_url=os.environ["ANTHROPIC_BASE_URL"])


def answer(question):
    body = {"model": "claude-haiku-4-5", "max_tokens": 20, "system": PROMPT}
    body["messages"] = [{"role": "user", "content": question}]
    reply = client.post("/v1/messages", json=body, timeout=60).json()
    return reply["content"][0]["text"]
"""
HARMLESS = AGENT.replace('["text"]', '["text"].strip()')
HARMFUL = HARMLESS.replace('"content": question', '"content": question.replace("7 plus", "7 and")')
WORKFLOW = """\
steps: [{id: agent, python: "agent:answer"}]
cases: ../cases.csv
checks: [{type: number}]
replay: true
"""
API = """\
import asyncio, sys
from evalgate import api

verbs = {
    "diff": lambda: api.diff("agent", against="main"),
    "accept": lambda: api.accept("agent", "Meant", against="main"),
    "update": lambda: api.snapshot("agent", update=True),
    "rescore": lambda: api.rescore("agent", "first.jsonl"),
}
if sys.argv[1] == "read":
    print(api.analyze("first.jsonl").headline, sum(1 for _ in api.read_trials("first.jsonl")))
else:
    print(asyncio.run(verbs[sys.argv[1]]()).headline)
"""
# A command with its exit status and what its output must hold; git's arguments; or a new agent.
STORY = [
    ("init --agent agent:answer --cases cases.csv", 0, "model calls"),
    {"workflows/agent.yaml": WORKFLOW},
    ("run agent --trace-jsonl first.jsonl", 0, "100.0%"),
    ("test snapshot agent", 0, "100.0%"),
    "add .",
    "commit -m Snapshot",
    "switch -c change",
    {"agent.py": HARMLESS},
    ("test diff agent --against main", 0, "untouched"),
    ("api.py diff", 0, "0 of"),
    {"agent.py": HARMFUL},
    ("test diff agent --against main", 1, "broke"),
    ("advanced blame agent --against main", 0, "agent.py:11"),
    ("test accept agent --against main --reason Meant", 0, "Accepted"),
    "clean -f snapshots/accepted",
    ("api.py accept", 0, "accepted"),
    "add .",
    "commit -m Change",
    "switch main",
    "merge change",
    ("test snapshot agent --update", 0, "saved"),
    ("api.py update", 0, "agent"),
    ("api.py rescore", 0, "100.0%"),
    ("api.py read", 0, "trials"),
    ("advanced coverage agent --max-calls 100000", 0, "unguarded"),
    ("advanced to-cases chats.jsonl --sample 50 -o real.yaml", 0, "50 new cases"),
    ("run pictures", 0, "100.0%"),
    ("init --from promptfooconfig.json --root moved", 0, "cases"),
]


def picture(number: int) -> bytes:
    """Return a PNG of one pixel, with 10 kB of comment."""
    chunks = [
        b"IHDR" + struct.pack(">2I5B", 1, 1, 8, 0, 0, 0, 0),
        b"tEXt" + b"Comment\0" + b"%10d" % number * 1000,
        b"IDAT" + zlib.compress(b"\0\0"),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write_project(work: Path, count: int) -> None:
    cases = list(sums(count, seed=3))
    for folder in ("workflows", "pictures", "moved"):
        (work / folder).mkdir()
    with (work / "cases.csv").open("w") as file:
        csv.writer(file).writerows([cases[0].keys(), *(case.values() for case in cases)])
    for number, case in enumerate(cases):
        (work / f"pictures/{case['id']}.png").write_bytes(picture(number))
    pictured = (case | {"image": f"pictures/{case['id']}.png"} for case in cases)
    write_jsonl(work / "pictures.jsonl", pictured)
    turns = (zip(("user", "assistant"), (c["input"], c["expected"]), strict=True) for c in cases)
    chats = ({"messages": [{"role": r, "content": text} for r, text in turn]} for turn in turns)
    write_jsonl(work / "chats.jsonl", chats)
    tests = [
        {"vars": {"q": case["input"]}, "assert": [{"type": "contains", "value": case["expected"]}]}
        for case in cases
    ]
    providers = ["anthropic:messages:claude-haiku-4-5"]
    files = {
        "agent.py": AGENT,
        "api.py": API,
        "promptfooconfig.json": json.dumps(
            {"prompts": ["{{q}}"], "providers": providers, "tests": tests}
        ),
        "workflows/pictures.yaml": "model: haiku\nsteps: [{id: read}]\n"
        "cases: ../pictures.jsonl\nchecks: [{type: number}]\n",
        ".gitignore": "__pycache__\nhome\noutput.log\nfirst.jsonl\npictures\n",
    }
    for name, text in files.items():
        (work / name).write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("evalgate", type=lambda s: Path(s).absolute(), help="the program, in its environment")
    add("-n", type=int, default=100, help="number of cases, 50 or more (default 100)")
    args = parser.parse_args()
    git = ["git", "-c", "user.name=bench", "-c", "user.email="]
    results: list[bool] = []
    with tempfile.TemporaryDirectory() as folder, mock_server() as mock:
        work = Path(folder)
        env = mock.environment(work)
        write_project(work, args.n)
        for event in ("init -b main", *STORY):
            if isinstance(event, str):
                words = [*git, *shlex.split(event)]
                subprocess.run(words, cwd=work, env=env, check=True, capture_output=True)
            elif isinstance(event, dict):
                for name, text in event.items():
                    (work / name).write_text(text)
            else:
                results.append(time_command(args.evalgate, event, work, mock, first=not results))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
