"""Count how often `advanced improve` accepts a prompt when every score is a coin flip.

    python scripts/bench/improve_noise.py [RUNS [FIRST_SEED]]

Each run is the whole loop on 100 cases with 400 calls. A Python step answers right or wrong by a
seeded coin, whatever the prompt; a loopback server plays a proposer that never repeats itself.
"""

import asyncio
import itertools
import os
import random
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from evalgate.commands.improve import ImproveOptions
from evalgate.commands.improve.command import improve_workflow
from evalgate.project.folder import Project
from evalgate.project.workflows import load_workflow
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from fake_provider import Provider

WORKFLOW = """
steps: [{id: answer, role: answer, python: "builtins:str"}]
cases: cases.csv
checks: [{type: equals}]
improve: {proposer: haiku, max_calls: 400}
"""


def one_run(seed, root):
    async def flip(question, context):
        coin = random.Random(f"{seed} {question} {context.repeat} {context.prompts['answer']}")
        return coin.choice(["heads", "tails"])

    rows = "".join(f"question {seed}-{n},{('heads', 'tails')[n % 2]}\n" for n in range(100))
    (root / "cases.csv").write_text(f"input,expected\n{rows}")
    (root / "coin.yaml").write_text(WORKFLOW.lstrip())
    (root / "prompts").mkdir()
    (root / "prompts/answer.md").write_text("Call the coin.\n")
    project = Project(root)
    loaded = replace(load_workflow(project, "coin"), functions={"answer": flip})
    verb = improve_workflow(project, loaded, RunOptions(seed=seed), ImproveOptions(), Observer())
    return asyncio.run(verb)


def main(runs="100", first="0"):
    serial = itertools.count()
    counts = Counter(runs=0, accepted=0, reached_the_gate=0, calls=0)
    with Provider() as provider:
        provider.reply = lambda _request: f"```\nCall the coin, way {next(serial)}.\n```"
        os.environ.update(ANTHROPIC_BASE_URL=provider.url, ANTHROPIC_API_KEY="unused")
        for seed in range(int(first), int(first) + int(runs)):
            with tempfile.TemporaryDirectory() as folder:
                report = one_run(seed, Path(folder))
            counts.update(
                runs=1,
                accepted=report.verdict == "pass",
                reached_the_gate="gain" in report.data,
                calls=report.data["calls"],
            )
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
