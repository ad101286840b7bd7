#!/usr/bin/env python3
"""Compare `advanced coverage` with leaving each instruction out in turn, on real noise.

coverage_search.py tau_bench_airline.csv livecodebench_*_counts.csv --each 30 --seed 1

A suite is 100 cases, whose pass rates are drawn from one system in a file. Of 30 instructions, one
is needed by half the cases, 14 by one to six cases each, and 15 by none. Needy cases pass at least
three times in four; without their instruction, each takes the rate of a case that mostly fails.
No model is called: a trial is one call.

`--prompt pairs` makes eight of the needless instructions into four pairs, of which either one will
do: half the cases need the first pair, and one to six cases each of the rest. `--prompt fragile`
lowers every pass rate once a fifth of the prompt is gone, to nothing at a half.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from gate_scenarios import Odds, read_odds
from numpy.random import Generator

from evalgate.gate.stats.case_rates import Flags, Floats
from evalgate.gate.stats.guards import GuardSearch, Omission


@dataclass
class Suite:
    good: Odds
    bad: Odds
    needs: Flags  # cases x instructions
    pairs: list[tuple[set[int], set[int]]]  # two instructions, and the cases that need either
    is_fragile: bool
    rng: Generator
    calls: int = 0
    rounds: int = 0

    def passes(self, case: int, left_out: list[int]) -> bool:
        self.calls += 1
        lacks_pair = any(case in cases and pair <= {*left_out} for pair, cases in self.pairs)
        odds = self.bad if lacks_pair or self.needs[case, left_out].any() else self.good
        gone = len(left_out) / self.needs.shape[1] * self.is_fragile
        return bool(self.rng.random() < odds[case] * min(1, (0.5 - gone) / 0.3))


def draw_suite(table: Odds, options: argparse.Namespace, number: int) -> Suite:
    rng, size = np.random.default_rng([options.seed, number]), options.instructions
    while True:
        system = table[rng.integers(len(table))]
        good = rng.choice(system[system >= min(options.least, system.max())], options.cases)
        if len(fit := np.flatnonzero(good >= 0.75)) >= options.cases / 5 and (system <= 0.25).any():
            break
    needs = np.zeros((options.cases, size), bool)
    sizes = [len(fit) // 2, *rng.integers(1, 7, size // 2 - 1)]
    columns = rng.permutation(size).tolist()
    for column, count in zip(columns, sizes, strict=False):
        needs[rng.choice(fit, count, replace=False), column] = True
    bad = rng.choice(system[system <= 0.25], options.cases)
    pairs = [
        ({columns.pop(), columns.pop()}, set(rng.choice(fit, count, replace=False).tolist()))
        for count in sizes[: 4 * (options.prompt == "pairs")]
    ]
    return Suite(good, bad, needs, pairs, options.prompt == "fragile", rng)


def searched(suite: Suite) -> list[str]:
    """Start as the command does, with one run of every case on the whole prompt."""
    cases, instructions = suite.needs.shape
    search = GuardSearch(instructions, cases)
    omissions = [Omission(case, frozenset()) for case in range(cases)]
    while omissions:
        suite.rounds += 1
        for omission in omissions:
            search.record(omission, suite.passes(omission.case, list(omission.left_out)))
        omissions = search.next_round()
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

    fit = list(filter(is_fit, range(len(suite.needs))))
    noticed = ([notices(case, each) for case in fit] for each in range(suite.needs.shape[1]))
    return ["guarded" if any(cases) else "unguarded" for cases in noticed]


def repeated(suite: Suite, repeats: int) -> list[str]:
    """Run every case equally often without each instruction, and look for a fall of over 3/4."""

    def passes(case: int, left_out: list[int]) -> int:
        return sum(suite.passes(case, left_out) for _ in range(repeats))

    cases, instructions = map(range, suite.needs.shape)
    whole = np.array([passes(case, []) for case in cases])
    without = np.array([[passes(case, [i]) for case in cases] for i in instructions])
    return [
        "guarded" if fall > 0.75 * repeats else "unguarded" for fall in (whole - without).max(1)
    ]


Method = Callable[[Suite], list[str]]
METHODS: dict[str, Method] = {
    "coverage": searched,
    "in turn, rerunning failures": partial(in_turn, passes=6, failures=8),
    "in turn, 3 repeats": partial(repeated, repeats=3),
    "in turn, 10 repeats": partial(repeated, repeats=10),
}


def measure(method: Method, table: Odds, options: argparse.Namespace) -> Floats:
    """Return the means of calls, the two errors, the undecided share, rounds and CPU seconds."""
    rows = []
    for number in range(options.each):
        suite, start = draw_suite(table, options, number), time.process_time()
        said, needed = np.array(method(suite)), suite.needs.any(axis=0)
        wrong = (said[~needed] == "guarded").mean(), (said[needed] == "unguarded").mean()
        undecided, seconds = (said == "undecided").mean(), time.process_time() - start
        rows.append([suite.calls, *wrong, undecided, suite.rounds, seconds])
    return np.asarray(np.mean(rows, axis=0))


def matched(searching: Floats, table: Odds, options: argparse.Namespace) -> dict[str, Floats]:
    """Return the cheapest tuning of `in_turn` that is wrong no more often than the search, if any.

    What the search leaves undecided counts as wrong.
    """
    tunings = {
        f"in turn, {passes} passes and {failures} failures": figures
        for passes, failures in product((2, 3, 4, 6, 9, 14), (3, 4, 6, 8, 11, 15))
        for figures in [measure(partial(in_turn, passes=passes, failures=failures), table, options)]
        if figures[1:4] @ [1, 1, 2] <= searching[1:4] @ [1, 1, 2] + 1e-9
    }
    return dict(sorted(tunings.items(), key=lambda tuning: tuning[1][0])[:1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("results", type=Path, nargs="+", help="as for gate_trial.py")
    parser.add_argument("--each", type=int, default=20, help="suites for each file")
    parser.add_argument("--least", type=float, default=0, help="the lowest pass rate of a case")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the methods whose name holds this")
    parser.add_argument("--match", action="store_true", help="tune in turn to the search's errors")
    parser.add_argument("--prompt", choices=["plain", "pairs", "fragile"], default="plain")
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--instructions", type=int, default=30)
    options = parser.parse_args()
    errors = "Wrongly guarded | Wrongly unguarded | Undecided"
    print(f"| Noise | Method | Calls | {errors} | Rounds | CPU seconds |\n{'|---' * 8}|")
    for path in options.results:
        table, names = read_odds(path), [name for name in METHODS if options.only in name]
        found = {name: measure(METHODS[name], table, options) for name in names}
        if options.match and "coverage" in found:
            found |= matched(found["coverage"], table, options)
        for name, (calls, *shares, rounds, seconds) in found.items():
            cells = [path.stem, name, f"{calls:,.0f}", *(f"{share:.1%}" for share in shares)]
            cells += [f"{rounds:.0f}" if rounds else "", f"{seconds:.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
