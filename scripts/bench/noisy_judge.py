"""What sharing a judge's verdicts does to calls, false alarms and regressions caught.

    python scripts/bench/noisy_judge.py --each 200 --seed 1

Each scenario is a real `test snapshot` and `test diff` of 50 cases with 50 distinct outputs, which
do not vary between repeats. Half of the diffs reword every output. A regression breaks three
cases. Only the judge's model is simulated. "Unshared" asks it about every trial.
"""

import argparse
import asyncio
import json
import random
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

from evalgate.commands.diff.command import diff_workflow
from evalgate.commands.snapshot.command import snapshot_workflow
from evalgate.models import Caller
from evalgate.project.folder import Project
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.trials import Call, Reply, Usage

CASES, BROKEN = 50, 3


def by_chance(chances):
    """A judge that passes case n with chances[n], or 1 beyond the list."""
    return lambda case, rng: int(rng.random() < (chances[case] if case < len(chances) else 1))


JUDGES = {
    "steady": by_chance([]),
    "steady, fails 5 outputs": by_chance([0] * 5),
    "slips on 2% of calls": by_chance([0.98] * CASES),
    "slips on 10% of calls": by_chance([0.9] * CASES),
    "tosses a coin on 1 output": by_chance([0.5]),
    "tosses a coin on 3 outputs": by_chance([0.5] * 3),
    "tosses a coin on 10 outputs": by_chance([0.5] * 10),
    "scores 0.8 to 1 at random": lambda case, rng: rng.choice([0.8, 0.9, 1]),
}


async def scenario(judge, rng, folder):
    """Return the snapshot's judge calls, a false alarm, and whether a regression was caught."""
    asked = []

    async def converse(caller, model, request, *, calls, **_):
        wrong, case = re.search(r"(wrong )?answer (\d+)", request.messages[0].content).groups()
        asked.append(case)
        calls.append(Call(str(len(asked)), "openai", "judge", Usage(), "judge"))
        return Reply(json.dumps({"score": 0 if wrong else judge(int(case), rng)}))

    def write_cases(wording, broken=0):
        outputs = [wording] * (CASES - broken) + ["wrong answer"] * broken
        cases = [{"id": n, "input": n, "output": f"{text} {n}"} for n, text in enumerate(outputs)]
        (folder / "cases.json").write_text(json.dumps(cases))

    write_cases("answer")
    (folder / "evalgate.yaml").write_text(
        "models: {judge: {backend: openai, model: judge, base_url: 'http://127.0.0.1:9/v1'}}"
    )
    workflow = folder / "w.yaml"
    workflow.write_text("cases: cases.json\nchecks: [{type: relevance, model: judge}]")
    arguments = Project(folder), str(workflow), RunOptions(), Observer()
    with patch.object(Caller, "converse", converse):
        await snapshot_workflow(*arguments)
        calls = len(asked)
        write_cases(rng.choice(["answer", "the answer"]))
        unchanged = await diff_workflow(*arguments)
        write_cases("answer", BROKEN)
        worse = await diff_workflow(*arguments)
    return calls, unchanged.exit_code != 0, worse.exit_code == 1


def measure(judge, each, seed):
    rng, results = random.Random(seed), []
    for _ in range(each):
        with tempfile.TemporaryDirectory() as folder:
            results.append(asyncio.run(scenario(judge, rng, Path(folder))))
    return [sum(column) / each for column in zip(*results, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a part of the judges' names")
    options = parser.parse_args()
    print("| Judge | Snapshot's calls | False alarms | Caught |\n|---|---|---|---|")
    for name, judge in JUDGES.items():
        if options.only in name:
            each = 1 if name.startswith("steady") else options.each
            shared = measure(judge, each, options.seed)
            with patch("evalgate.runner.shared_verdicts._MOST_KEPT", 0):
                unshared = measure(judge, each, options.seed)
            forms = ("{:.0f} ({:.0f})", "{:.1%} ({:.1%})", "{:.0%} ({:.0%})")
            cells = [
                form.format(*pair) for form, *pair in zip(forms, shared, unshared, strict=True)
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
