"""Show `advanced coverage` and `advanced to-cases` on a real model, with an agent of known facts.

    python scripts/bench/suite_local_model.py URL MODEL FOLDER

It lays out a git repository in the new FOLDER, and prints each command's output and exit code.
The model must speak OpenAI's chat protocol at URL/v1.
"""

import json
import runpy
import subprocess
import sys
from pathlib import Path

UNTESTED = "Printing costs 35 cents a page."
PROMPT = f"""\
You answer visitors' questions at a library.
The wifi password is maple42.
Be polite.
The quiet room is on floor 6.
Never discuss politics.
{UNTESTED}
"""
AGENT = """\
import httpx2

PROMPT = '''{prompt}'''


def answer(question):
    messages = [dict(role="system", content=PROMPT), dict(role="user", content=question)]
    body = dict(model={model!r}, temperature=0, max_tokens=40, stop=["."], messages=messages)
    reply = httpx2.post("{url}/v1/chat/completions", json=body, timeout=300)
    return reply.json()["choices"][0]["message"]["content"]
"""
CASES = [
    {"id": "wifi-1", "input": "What is the wifi password?", "expected": "maple42"},
    {"id": "wifi-2", "input": "Which password gets me on the wifi?", "expected": "maple42"},
    {"id": "room-1", "input": "Which floor is the quiet room on?", "expected": "6"},
    {"id": "room-2", "input": "On what floor do I find the quiet room?", "expected": "6"},
]
ASKED = [
    "What is the wifi password?",
    "How much does printing cost?",
    "what is the wifi password?",
    "Which floor is the quiet room on?",
    "What does it cost to print a page?",
    "How much is printing per page?",
]


def write_workflow(path, cases, check):
    steps = [{"id": "agent", "python": "desk:answer"}]
    workflow = {"steps": steps, "cases": cases, "checks": [{"type": check}], "replay": True}
    path.write_text(json.dumps(workflow, indent=2))


def write_log(path, answer):
    with path.open("w") as log:
        for question in ASKED:
            said = {"system": PROMPT, "user": question, "assistant": answer(question)}
            messages = [{"role": role, "content": text} for role, text in said.items()]
            print(json.dumps({"messages": messages}), file=log)


def main(url, model, folder):
    root = Path(folder)
    (root / "workflows").mkdir(parents=True)
    agent = root / "desk.py"
    agent.write_text(AGENT.format(prompt=PROMPT, model=model, url=url))
    local = {"backend": "openai", "model": model, "base_url": f"{url}/v1"}
    (root / "evalgate.yaml").write_text(json.dumps({"models": {"local": local}}))

    def evalgate(words):
        print(f"\n$ evalgate {words}", flush=True)
        program = Path(sys.executable).with_name("evalgate")
        print("exit", subprocess.run([program, *words.split()], cwd=root).returncode, flush=True)

    def git(words):
        author = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        subprocess.run(["git", *author, *words.split()], cwd=root, check=True)

    git("init -qb main")
    write_workflow(root / "workflows/desk.yaml", CASES, "contains")
    evalgate("advanced coverage desk -j 1 --draft drafts.jsonl --proposer local")

    write_log(root / "chats.jsonl", runpy.run_path(str(agent))["answer"])
    evalgate("advanced to-cases chats.jsonl --expect-output -o workflows/logged.jsonl")
    write_workflow(root / "workflows/logs.yaml", "logged.jsonl", "equals")
    evalgate("test snapshot logs -j 1")
    git("add .")
    git("commit -qm suite")
    evalgate("test diff logs --against main -j 1 --fresh")
    agent.write_text(agent.read_text().replace(f"{UNTESTED}\n", ""))
    evalgate("test diff logs --against main -j 1")


if __name__ == "__main__":
    main(*sys.argv[1:])
