"""Times `evalgate analyze` beside a bare JSON pass over the same traces.

usage: python scripts/bench/analyze.py [FOLDER]    With no folder, it generates 228,000 trials.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from evalgate import trials as t
from evalgate.base.values import digest, to_json

RUNS, CASES, ROUNDS = 114, 2000, 5
LABELS = ["billing", "shipping", "new_order", "cancel_order", "delete_account", "lost_login"]
BARE = """
import pathlib, sys
from pydantic_core import from_json
for path in pathlib.Path(sys.argv[1]).glob("*.jsonl"):
    for line in path.open("rb"):
        from_json(line)
"""


def trial(run: int, number: int, rng: random.Random) -> t.Trial:
    expected = rng.choice(LABELS)
    got = expected if rng.random() > 0.2 else rng.choice([*LABELS, f"It is {expected}"])
    text, passed = f"please look at my account number {rng.random()} soon", got == expected
    mark = digest(text)
    request = t.Request([t.Message("user", text)], f"Pick the right queue of {', '.join(LABELS)}")
    usage = t.Usage(120, 8, cost_usd=0.00016)
    call = t.Call(mark, "anthropic", "haiku", usage, "step", mark, mark, request, t.Reply(got), 0.4)
    reason = "" if passed else f'expected "{expected}", got "{got}"'
    return t.Trial(
        t.FORMAT,
        t.Run(f"run-{run:03}", CASES, cases=CASES),
        "desk",
        "default",
        t.CaseRecord(f"c{number}", mark, text, expected),
        0,
        "passed" if passed else "failed",
        t.SystemRecord(mark, mark, mark, "anthropic", "haiku"),
        output=got,
        scores=[t.Score("equals", "equals", float(passed), passed, reason, "route", digest=mark)],
        steps=[t.StepRecord("route", "passed", [t.Attempt(got, [call], seconds=0.4)], seconds=0.4)],
        started=1.8e9 + run * CASES + number,
        seconds=0.4,
    )


def cost(*arguments: str) -> tuple[float, float]:
    """Return a Python process's CPU seconds and peak megabytes."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def measure(folder: str) -> None:
    commands = ("-c", BARE, folder), ("-m", "evalgate", "analyze", folder)
    rounds = [[cost(*command) for command in commands] for _ in range(ROUNDS)]
    (bare, _), (ours, memory) = (min(each) for each in zip(*rounds, strict=True))
    size = sum(path.stat().st_size for path in Path(folder).glob("*.jsonl")) / 1e6
    print(f"{size:.0f} MB of traces: bare {bare:.2f} s, analyze {ours:.2f} s", end=" ")
    print(f"({ours / bare:.2f} times), {memory:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            rng = random.Random(1)
            for run in range(RUNS):
                lines = (to_json(trial(run, number, rng)) + b"\n" for number in range(CASES))
                Path(scratch, f"{run:03}.jsonl").write_bytes(b"".join(lines))
            measure(scratch)
