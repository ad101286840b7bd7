#!/usr/bin/env python3
"""Measure the regression gate on real model noise: false alarms, drops caught, calls spent.

Each scenario is a suite whose cases pass with the odds that a real model showed over ten trials,
before and after a change. The odds come from LiveCodeBench's published results (Jain et al. 2024,
CC BY-SA 4.0), as CSV files with the columns system, case_id, n_trials and n_pass.

    gate_trial.py *_counts.csv --cases 50 --each 1000
    gate_trial.py *_counts.csv --cases 450 --auto --evalgate /abs/path/to/evalgate
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from gate_scenarios import Odds, Scenario, read_odds, scenarios
from gate_simulation import Gate, Outcome, in_process, print_table, repeats, score, threshold

WORKFLOW = """\
name: sim
steps:
  - {id: answer, python: "system:answer"}
cases: sim.jsonl
checks:
  - {type: equals}
"""
SYSTEM = """\
import os
import random

ODDS = {odds}
CALLS = os.open({calls!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def answer(input):
    os.write(CALLS, b".")
    return "right" if random.random() < ODDS[int(input.split()[1])] else "wrong"
"""
VERDICTS = {0: "pass", 1: "fail", 3: "inconclusive"}


def command_line(evalgate: list[str], diff_options: list[str]) -> Gate:
    """Snapshot the old system, swap in the new one, and count the calls that the diff makes."""

    def call(root: Path, odds: Odds, arguments: list[str], allowed: set[int]) -> tuple[int, int]:
        log = root / f"{arguments[0]}.calls"
        (root / "system.py").write_text(SYSTEM.format(odds=odds.tolist(), calls=str(log)))
        shutil.rmtree(root / "__pycache__", ignore_errors=True)
        done = subprocess.run(
            [*evalgate, "test", *arguments], cwd=root, capture_output=True, text=True
        )
        if done.returncode not in allowed or "Traceback" in done.stderr:
            raise SystemExit(f"{arguments} exited {done.returncode}: {done.stderr[-400:]}")
        return done.returncode, log.stat().st_size

    def gate(scenario: Scenario) -> Outcome:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            (root / "workflows").mkdir()
            (root / "workflows/sim.yaml").write_text(WORKFLOW)
            with (root / "workflows/sim.jsonl").open("w") as file:
                for i in range(scenario.cases):
                    case = {"id": f"c{i}", "input": f"case {i}", "expected": "right"}
                    print(json.dumps(case), file=file)
            _, kept = call(root, scenario.before[0], ["snapshot", "sim"], {0})
            code, calls = call(root, scenario.after[0], ["diff", "sim", *diff_options], {*VERDICTS})
            return Outcome(VERDICTS[code], calls, kept)

    return gate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("results", type=Path, nargs="+", help="system,case_id,n_trials,n_pass")
    parser.add_argument("--cases", type=int, default=50)
    parser.add_argument("--each", type=int, default=100, help="scenarios of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--auto", action="store_true", help="diff with --sample auto")
    parser.add_argument("--evalgate", help="also drive this command")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    rng = np.random.default_rng(options.seed)
    tables = [read_odds(path) for path in options.results]
    trial = list(scenarios(tables, options.cases, options.each, rng))
    gates = {
        "threshold 1 point": threshold(0.01, rng),
        "threshold 5 points": threshold(0.05, rng),
        "paired t x4": repeats(4, rng, across_cases=True),
        **{f"stratified x{count}": repeats(count, rng) for count in (1, 4, 6)},
        "evalgate in process": in_process(rng, auto_sample=options.auto),
    }
    scores = {name: score(trial, [gate(s) for s in trial]) for name, gate in gates.items()}
    if options.evalgate:
        diff_options = ["--sample", "auto"] if options.auto else []
        gate = command_line(shlex.split(options.evalgate), diff_options)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            scores["evalgate"] = score(trial, list(pool.map(gate, trial)))
    if options.json:
        print(json.dumps(scores))
    else:
        print_table(scores)


if __name__ == "__main__":
    main()
