"""What the worker costs, beside a release that ran users' code in its own process.

python scripts/bench/speed/worker.py PATH_TO_THAT_RELEASE/src
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import measure, print_row, sums, write_jsonl

AGENT = """
import asyncio, time
open("imports.log", "a").write(".")

def add(question):
    words = question.rstrip("?").split()
    return str(int(words[2]) + int(words[4]))

def wait(question):
    time.sleep(0.05)
    return add(question)

async def wait_async(question):
    await asyncio.sleep(0.05)
    return add(question)
"""
# The function, the number of trials, how many run at once, and the measure that matters
SETUPS = (
    ("add", 10_000, 16, "cpu_s"),
    ("wait", 6_400, 64, "wall_s"),
    ("wait_async", 6_400, 64, "wall_s"),
    ("wait", 1_280, 64, "wall_s"),
    ("add", 1, 1, "wall_s"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    given = parser.parse_args()
    for number, (function, count, at_once, unit) in enumerate(SETUPS):
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            (work / "agent.py").write_text(AGENT)
            (work / "w.yaml").write_text(
                f"steps: [{{id: a, python: 'agent:{function}'}}]\n"
                "cases: cases.jsonl\nchecks: [{type: equals}]\n"
            )
            write_jsonl(work / "cases.jsonl", sums(count))
            command = [sys.executable, "-m", "evalgate", "run", "w.yaml", "-j", str(at_once)]
            found: dict[str, list[float]] = {"release": [], "today": []}
            for side in [*found] * given.runs:
                env = {"PATH": "/usr/bin:/bin", "HOME": folder}
                env |= {"PYTHONPATH": str(given.release.resolve())} if side == "release" else {}
                (work / "imports.log").write_text("")
                row = measure(command, work, env, 600)
                assert row["exit"] == 0, (work / "output.log").read_text()
                found[side].append(row[unit])
            old, new = (sorted(values)[len(values) // 2] for values in found.values())
            line = {"function": function, "trials": count, "at once": at_once, "measure": unit}
            line |= {"release": old, "today": new, "ratio": round(new / old, 2)}
            line |= {"imports": len((work / "imports.log").read_text()), "load": row["load"]}
            print_row(line, first=not number)


if __name__ == "__main__":
    main()
