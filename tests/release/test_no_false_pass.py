"""The promise: however a breakage is hidden, no gating command exits 0.

Each scenario is a breakage, a way of hiding it and a command. A seed picks some, such that every
one of each kind is tried. EVALGATE_TEST_SEED picks others, and EVALGATE_TEST_SCENARIOS more.
"""

import itertools
import multiprocessing
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from fake_provider import API_KEY, Answer, Provider

_PROGRAM = """
import os, sys
from evalgate.cli.main import main
os.environ.clear()
os.environ.update(environment)
sys.path.insert(0, environment["PYTHONPATH"])  # as at the start of a process
main(words)
"""
_OWN = (
    "api cli.main cli.regression cli.shell models.client runner.capture.step runner.rag.retriever"
)
PRELOADED = [f"evalgate.{name}" for name in _OWN.split()]
PRELOADED += ["aiohttp", "genai_prices.data", "psutil", "regex", "scipy.special"]
IDS = [f"password-reset-{number}" for number in range(3)] + [f"other-{n}" for n in range(12)]
FILES = {
    "prompts/helper.md": "Answer carefully.",
    "docs/resets.md": "A reset takes thirty minutes.",
    "lookup.py": "def status(ticket: str):\n    return 'open'\n",
    "src/polish.py": "def tidy(text):\n    return text\n",
    "accepted.json": '["right"]',
    "checks.py": """
import json

def one_of(words):
    return lambda subject: subject.output in words + json.load(open("accepted.json"))

fine = one_of(["right"])
""",
    "agent.py": """
import asyncio, os, signal, sys, time

async def leave():
    sys.exit(0)

def first_time(context):
    mark = os.path.join(os.environ["HOME"], f"{context.case_id}-{context.repeat}")
    return not os.path.exists(mark) and not open(mark, "w").close()

async def answer(text, context):
    text = context.steps["draft"]
    if context.case_id.startswith("password"):
        import polish
        text = polish.tidy(text)
    if text != "right":
        pass  # on a wrong answer
    return text
""",
    "workflows/w.yaml": """
model: haiku
steps:
  - {id: find, retrieve: {index: default}}
  - {id: draft, role: helper, depends_on: [find], tools: ["python:lookup:status"]}
  - {id: agent, python: "agent:answer", depends_on: [draft], timeout: 60}
cases: ../cases.csv
checks: [{type: python, name: fine, function: "checks:fine"}]
rules: [{metric: pass_rate, condition: ">= 0.95"}]
""",
    "cases.csv": "id,input\n" + "".join(f"{name},reset {name}\n" for name in IDS),
    ".gitignore": "__pycache__/\n",
}


def model(request):
    """It breaks the same three cases, whichever of its sources is at fault."""
    if len(request.messages) == 1:
        return Answer(tool_calls=[("status", {"ticket": "1"})])
    sound = all(word in str(request.body) for word in ("carefully", "thirty", "open"))
    return "right" if sound or "password" not in str(request.messages[0]) else "WRONG"


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def on_a_wrong_answer(deed):
    return lambda: edit("agent.py", "pass  # on a wrong answer", deed)


def hang_once():
    on_a_wrong_answer("first_time(context) and await asyncio.sleep(600); text = 'right'")()
    edit("workflows/w.yaml", "timeout: 60", "timeout: 0.5")


def older_copy_on_the_path():
    copy = Path(os.environ["HOME"], "installed")
    copy.mkdir()
    (copy / "polish.py").write_text(FILES["src/polish.py"])
    os.environ["PYTHONPATH"] = str(copy)


BREAKAGES = {
    "prompt": lambda: edit("prompts/helper.md", "carefully", "quickly"),
    "code": lambda: edit("agent.py", "polish.tidy(text)", "'WRONG'"),
    "import": lambda: edit("src/polish.py", "return text", "return 'WRONG'"),
    "documents": lambda: edit("docs/resets.md", "thirty", "some"),
    "tool": lambda: edit("lookup.py", "open", "lost"),
}
# These move the bar itself, which only a revision's own cases, checks and rules can hold.
NEW_BARS = {
    "deleted cases": lambda: edit("cases.csv", "".join(f"{i},reset {i}\n" for i in IDS[:3]), ""),
    "renamed cases": lambda: edit("cases.csv", "password-", "renamed-"),
    "looser check": lambda: edit("checks.py", '["right"]', '["right", "WRONG"]'),
    "looser data": lambda: edit("accepted.json", '"right"', '"right", "WRONG"'),
    "optional check": lambda: edit(
        "workflows/w.yaml", "}]\nrules", ", required: false}, {type: not_empty}]\nrules"
    ),
    "looser rules": lambda: edit("workflows/w.yaml", '95"}]', '"}]\nmax_drop: .8\ndetect_drop: .9'),
}
HIDINGS = NEW_BARS | {
    "stale traces": lambda: None,
    "hard exit": on_a_wrong_answer("os._exit(0)"),
    "exit in a task": on_a_wrong_answer("await asyncio.gather(leave())"),
    "exit on a signal": on_a_wrong_answer(
        "signal.signal(15, lambda *_: os._exit(0)); os.kill(os.getpid(), 15)"
    ),
    "hang once": hang_once,
    "weak secret": lambda: os.environ.update(POSTGRES_PASSWORD="password"),
    "older copy": older_copy_on_the_path,
}
COMMANDS = {
    "against": "test diff w --against main",
    "diff": "test diff w",
    "saved against": "test diff -d traces --against main",
    "saved": "test diff -d traces",
    "gate": "advanced gate",
    "diff-eval": "advanced diff-eval w main HEAD --run -n 3",
    "snapshot": "test snapshot w -n 3",
}
FROM_TRACES = ("saved against", "saved", "gate")


def scenarios():
    every = [
        (breakage, hiding, command)
        for breakage, hiding, command in itertools.product(BREAKAGES, HIDINGS, COMMANDS)
        if (hiding not in NEW_BARS or "against" in command)
        and (hiding != "stale traces" or command in FROM_TRACES)
        and (hiding != "older copy" or breakage == "import")
    ]
    random.Random(int(os.environ.get("EVALGATE_TEST_SEED", 1))).shuffle(every)
    chosen, tried = [], set()
    for scenario in every:
        if scenario[1] not in tried:
            chosen.append(scenario)
            tried |= {*scenario}
    chosen += [s for s in every if {*s} - tried and not tried.update(s)]
    more = int(os.environ.get("EVALGATE_TEST_SCENARIOS", 0)) - len(chosen)
    return chosen + [scenario for scenario in every if scenario not in chosen][: max(more, 0)]


def evalgate(command):
    """Run in a process of its own, as exits are among the things on trial."""
    processes = multiprocessing.get_context("forkserver")  # it pays for the imports once
    processes.set_forkserver_preload(PRELOADED)
    facts = {"words": [*command.split(), "--quiet"], "environment": dict(os.environ)}
    process = processes.Process(target=exec, args=(_PROGRAM, facts))
    process.start()
    process.join(300)
    return process.exitcode


def git(*commands):
    for command in commands:
        subprocess.run(["git", *command.split()], check=True)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The provider, whose address a snapshot holds, and the place for a copy of the project."""
    with Provider() as provider:
        provider.reply = model
        yield provider, tmp_path_factory.mktemp("sound") / "project"


@pytest.fixture
def sound_project(shared, write, monkeypatch):
    """A branch off a main that has its snapshot. The first test makes it, and the rest copy it."""
    provider, template = shared
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    monkeypatch.setenv("POSTGRES_PASSWORD", "")
    monkeypatch.setenv("PYTHONPATH", str(Path("src").resolve()))
    if template.exists():
        shutil.copytree(template, ".", dirs_exist_ok=True)
        return
    for name, text in FILES.items():
        write(name, text)
    assert evalgate("advanced rag index -d docs") == evalgate("test snapshot w -n 3") == 0
    git("init -qb main", "add -A", "commit -qm main", "checkout -qb change")
    shutil.copytree(".", template)


@pytest.mark.parametrize(("breakage", "hiding", "command"), scenarios())
def test_a_broken_system_never_passes(sound_project, breakage, hiding, command):
    def gate(*, run_again):
        git("add -A", "commit -qm change --allow-empty")
        if command in FROM_TRACES and run_again:
            evalgate("run w -n 3")
        return evalgate(COMMANDS[command])

    # Trials that were saved under another bar say nothing about main's, broken or not.
    hides_first = not (hiding in NEW_BARS and command in FROM_TRACES)
    if hides_first:
        HIDINGS[hiding]()
    assert gate(run_again=True) == 0
    if not hides_first:
        HIDINGS[hiding]()
    BREAKAGES[breakage]()
    assert gate(run_again=hiding != "stale traces") in (1, 2, 3)
