"""Checks that agents on real SDKs and frameworks are recorded and replayed, 16 trials at once.

    python scripts/frameworks/check.py [--environment FOLDER] [LIBRARY ...]

The libraries go into an environment of their own, and talk to the tests' provider on loopback.
The Node agent needs node and npm. Exits 1 if anything is amiss.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from evalgate.trials.reader import read_trials

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from fake_provider import Answer, Provider  # noqa: E402

AT_ONCE = 16
WAYS = ["sync", "async", "streamed", "async-streamed"]
VARIABLES = ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"]
LIBRARIES = {
    "anthropic": ({"python": "on_anthropic:answer"}, [*WAYS, "raw"]),
    "openai-chat": ({"python": "on_openai:chat"}, WAYS),
    "openai-responses": ({"python": "on_openai:responses"}, WAYS),
    "gemini": ({"python": "on_gemini:answer"}, WAYS),
    "langgraph": (
        {"python": "on_langgraph:answer"},
        ["anthropic-sync", "anthropic-async", "anthropic-streamed", "openai-sync", "openai-async"],
    ),
    "openai-agents": ({"python": "on_openai_agents:answer"}, ["async", "streamed"]),
    "pydantic-ai": (
        {"python": "on_pydantic_ai:answer"},
        ["anthropic", "anthropic-streamed", "openai", "google", "google-streamed"],
    ),
    "smolagents": ({"python": "on_smolagents:answer"}, ["sync"]),
    "node": ({"command": "node on_node.mjs", "env": VARIABLES}, ["whole", "streamed"]),
    "node-fixed-address": (
        {"command": "node on_node.mjs fixed", "env": ["ANTHROPIC_API_KEY", "PROVIDER_URL"]},
        ["whole", "streamed"],
    ),
}


def reply(request, together):
    """Ask for the tool, and then repeat what it said. The first calls wait for each other."""
    sent = json.dumps(request.body)
    order = re.search(r"A\d+", sent)[0]
    if f"{order} has shipped" not in sent:
        with suppress(threading.BrokenBarrierError):
            together.wait()
        return Answer(tool_calls=[("look_up", {"order": order})], usage=(100, 10))
    if "final_answer" in sent:
        last = ("final_answer", {"answer": f"{order} has shipped"})
        return Answer(tool_calls=[last], usage=(100, 10))
    return Answer(f"{order} has shipped", usage=(100, 10))


def run(project, provider, trace, *options):
    """Run the workflow with none of the caller's keys, and return its trials."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(project), "HF_HUB_OFFLINE": "1"}
    environment |= {f"{name}_API_KEY": "dummy" for name in ("ANTHROPIC", "OPENAI", "GOOGLE")}
    environment |= dict.fromkeys(
        ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "PROVIDER_URL"), provider.url
    )
    environment |= {"OPENAI_BASE_URL": f"{provider.url}/v1", "LANGSMITH_TRACING": "false"}
    command = [sys.executable, "-m", "evalgate", "run", "w", "--trace-jsonl", trace, *options]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    if done.returncode or "process of its own" in done.stderr:
        print(done.stdout[-2000:], done.stderr[-3000:], file=sys.stderr)
    return list(read_trials([project / trace])) if (project / trace).exists() else []


def is_whole(trial):
    """Whether a trial passed, and holds its own two calls, its tool's result and its cost."""
    attempt, order = trial.steps[0].attempts[0], trial.case.id
    # smolagents gives a model its tools' results as the user's words.
    as_words = attempt.tool_calls and attempt.tool_calls[-1].name == "final_answer"
    results = [attempt.messages[-2].content] if as_words else [c.result for c in attempt.tool_calls]
    return (
        trial.status == "passed"
        and (attempt.capture, attempt.turns, trial.usage.tokens) == ("seen", 2, 220)
        and trial.usage.cost_usd > 0
        and all(order in str(call.request.messages) for call in attempt.calls)
        and "about orders" in attempt.messages[0].content
        and attempt.tool_calls[0].arguments == {"order": order}
        and f"{order} has shipped" in str(results)
    )


def check(name, project, environment):
    """Print one library's row, and return whether all of it is right."""
    step, ways = LIBRARIES[name]
    orders = ((f"A{1000 + n}", ways[n // AT_ONCE]) for n in range(AT_ONCE * len(ways)))
    cases = [
        {"id": order, "input": f"{way} {order}", "expected": f"{order} has shipped"}
        for order, way in orders
    ]
    workflow = {"steps": [{"id": "agent", **step}], "cases": cases, "checks": [{"type": "equals"}]}
    (project / "workflows/w.yaml").write_text(json.dumps(workflow))
    (project / "evalgate.yaml").write_text(json.dumps({"python": str(environment)}))
    together = threading.Barrier(AT_ONCE, timeout=20)
    with Provider() as provider:
        provider.reply = lambda request: reply(request, together)
        live = run(project, provider, f"{name}.jsonl", "--concurrency", str(AT_ONCE))
        served = len(provider.requests)
        replayed = run(project, provider, f"{name}-again.jsonl", "--replay", f"{name}.jsonl")
        again = len(provider.requests) - served
    recorded = sum(len(list(trial.all_calls())) for trial in live)
    whole = [sum(map(is_whole, trials)) for trials in (live, replayed)]
    row = (len(cases), provider.peak_in_flight, served, recorded, *whole, again)
    print(f"| {name} | {' | '.join(map(str, row))} |", flush=True)
    return row == (len(cases), AT_ONCE, recorded, served, len(cases), len(cases), 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help=f"of {', '.join(LIBRARIES)}; by default all")
    parser.add_argument("--environment", type=Path, help="one that has requirements.txt already")
    given = parser.parse_args()
    names = given.libraries or list(LIBRARIES)
    with tempfile.TemporaryDirectory() as folder:
        project = Path(shutil.copytree(HERE / "agents", Path(folder, "project")))
        (project / "workflows").mkdir()
        environment = (given.environment or Path(folder, "libraries")).absolute()
        if not given.environment:
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            pip = [environment / "bin/pip", "install", "-qr", HERE / "requirements.txt"]
            subprocess.run(pip, check=True)
        if any(name.startswith("node") for name in names):
            npm = ["npm", "install", "--silent", "--no-audit", "--prefix", folder]
            subprocess.run([*npm, "@anthropic-ai/sdk"], check=True)
        print(
            "| Library | Trials | At once | Served | Recorded | Whole | Replayed | Called again |"
        )
        print("|---" * 8 + "|")
        results = [check(name, project, environment) for name in names]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
