#!/usr/bin/env python3
"""Compare `advanced coverage` with leaving each instruction out in turn, on real noise.

coverage_search.py tau_bench_airline.csv livecodebench_*_counts.csv --each 30 --seed 1

A suite is 100 cases, whose pass rates are drawn from one system in a file. Of 30 instructions, one
is needed by half the cases, 14 by one to six cases each, and 15 by none. Needy cases pass at least
three times in four; without their instruction, each takes the rate of a case that mostly fails.
No model is called: a trial is one call.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from gate_scenarios import Odds, read_odds
from numpy.random import Generator

from evalgate.gate.stats.case_rates import Flags
from evalgate.gate.stats.guards import GuardSearch

CASES, INSTRUCTIONS, GUARDED = 100, 30, 15


@dataclass
class Suite:
    good: Odds
    bad: Odds
    needs: Flags  # cases x instructions
    rng: Generator
    calls: int = 0

    def passes(self, case: int, left_out: list[int]) -> bool:
        self.calls += 1
        odds = self.bad if self.needs[case, left_out].any() else self.good
        return bool(self.rng.random() < odds[case])


def draw_suite(table: Odds, least: float, rng: Generator) -> Suite:
    while True:
        system = table[rng.integers(len(table))]
        good = rng.choice(system[system >= min(least, system.max())], CASES)
        if len(fit := np.flatnonzero(good >= 0.75)) >= 20 and (system <= 0.25).any():
            break
    needs = np.zeros((CASES, INSTRUCTIONS), bool)
    sizes = [len(fit) // 2, *rng.integers(1, 7, GUARDED - 1)]
    for column, size in zip(rng.permutation(INSTRUCTIONS), sizes, strict=False):
        needs[rng.choice(fit, size, replace=False), column] = True
    return Suite(good, rng.choice(system[system <= 0.25], CASES), needs, rng)


def searched(suite: Suite) -> list[str]:
    search = GuardSearch(INSTRUCTIONS, CASES)
    while omissions := search.next_round():
        for omission in omissions:
            search.record(omission, suite.passes(omission.case, list(omission.left_out)))
    return [guard.status for guard in search.guards()]


def in_turn(suite: Suite, passes: int, failures: int) -> list[str]:
    """Keep the cases that pass all but one of some runs, and rerun one only while it fails.

    An instruction is guarded if a case fails so many times more than it passes without it.
    """

    def is_fit(case: int) -> bool:
        results: list[bool] = []
        while results.count(False) < 2 and results.count(True) < passes:
            results.append(suite.passes(case, []))
        return results.count(True) == passes

    def notices(case: int, instruction: int) -> bool:
        lead = 0
        while -1 < lead < failures:
            lead += -2 if suite.passes(case, [instruction]) else 1
        return lead == failures

    fit = list(filter(is_fit, range(CASES)))
    noticed = ([notices(case, each) for case in fit] for each in range(INSTRUCTIONS))
    return ["guarded" if any(cases) else "unguarded" for cases in noticed]


def repeated(suite: Suite, repeats: int) -> list[str]:
    """Run every case equally often without each instruction, and look for a fall of over 3/4."""

    def passes(case: int, left_out: list[int]) -> int:
        return sum(suite.passes(case, left_out) for _ in range(repeats))

    whole = np.array([passes(case, []) for case in range(CASES)])
    without = np.array([[passes(case, [i]) for case in range(CASES)] for i in range(INSTRUCTIONS)])
    return [
        "guarded" if fall > 0.75 * repeats else "unguarded" for fall in (whole - without).max(1)
    ]


METHODS: dict[str, Callable[[Suite], list[str]]] = {
    "coverage": searched,
    "in turn, rerunning failures": partial(in_turn, passes=6, failures=8),
    "in turn, 3 repeats": partial(repeated, repeats=3),
    "in turn, 10 repeats": partial(repeated, repeats=10),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("results", type=Path, nargs="+", help="as for gate_trial.py")
    parser.add_argument("--each", type=int, default=20, help="suites for each file")
    parser.add_argument("--least", type=float, default=0, help="the lowest pass rate of a case")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the methods whose name holds this")
    options = parser.parse_args()
    print("| Noise | Method | Calls | Wrongly guarded | Wrongly unguarded | Undecided |")
    print("|---|---|---|---|---|---|")
    for path in options.results:
        table = read_odds(path)
        for name in (name for name in METHODS if options.only in name):
            rows = []
            for number in range(options.each):
                suite = draw_suite(
                    table, options.least, np.random.default_rng([options.seed, number])
                )
                said, needed = np.array(METHODS[name](suite)), suite.needs.any(axis=0)
                wrong = (said[~needed] == "guarded").mean(), (said[needed] == "unguarded").mean()
                rows.append([suite.calls, *wrong, (said == "undecided").mean()])
            calls, *shares = np.mean(rows, axis=0)
            figures = " | ".join(f"{share:.1%}" for share in shares)
            print(f"| {path.stem} | {name} | {calls:,.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
