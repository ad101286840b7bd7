#!/usr/bin/env python3
"""Measure how often `advanced blame` names the right hunks, and its calls, on real noise.

blame_search.py tau_bench_airline.csv livecodebench_*_counts.csv --each 300 --seed 1

Each file gives systems' pass counts by case. A suite is 50 cases of one system, with a snapshot
of four trials. The guilty edit breaks six cases that pass at least half the time; each then takes
the rate of a case of that system that mostly fails. No model is called: a trial is one call.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from gate_scenarios import Odds, read_odds
from numpy.random import Generator

from evalgate.gate.stats.broken_cases import broken_cases, next_trials
from evalgate.gate.stats.culprits import STEADY_TRIES, CulpritSearch, Probe
from evalgate.gate.stats.hunk_causes import OUTSIDE

CASES, BROKEN, SNAPSHOT_TRIALS, MAX_CALLS, TARGET_CALLS = 50, 6, 4, 400, 60
# Given which of two special hunks are applied: whether each of the six cases is broken, or None
# if the mix cannot run. Then which of the two should be named.
Kind = tuple[Callable[[bool, bool], list[bool] | None], tuple[int, ...]]
KINDS: dict[str, Kind] = {
    "one guilty hunk": (lambda a, b: [a] * 6, (0,)),
    "two, three cases each": (lambda a, b: [a] * 3 + [b] * 3, (0, 1)),
    "two, either is enough": (lambda a, b: [a or b] * 6, (0, 1)),
    "two, only together": (lambda a, b: [a and b] * 6, (0, 1)),
    "one that needs another": (lambda a, b: None if a and not b else [a] * 6, (0,)),
    "two that need each other": (lambda a, b: None if a != b else [a] * 6, (0, 1)),
    "none: the provider drifted": (lambda a, b: [True] * 6, ()),
    "none: nothing broke": (lambda a, b: [False] * 6, ()),
}


def blame_once(table: Odds, kind: Kind, hunks: int, rng: Generator) -> tuple[bool, bool, int]:
    """Return whether exactly the guilty were named, whether an innocent was, and the calls."""
    while True:
        system = table[rng.integers(len(table))]
        good = rng.choice(system, CASES, replace=False)
        if (good >= 0.5).sum() >= BROKEN and (system <= 0.25).any():
            break
    victims = rng.choice(np.flatnonzero(good >= 0.5), BROKEN, replace=False)
    bad = rng.choice(system[system <= 0.25], BROKEN)
    special = rng.choice(hunks, 2, replace=False).tolist()

    def rates(mix: frozenset[int]) -> Odds | None:
        if (broken := kind[0](*(hunk in mix for hunk in special))) is None:
            return None
        now = good.copy()
        now[victims] = np.where(broken, bad, good[victims])
        return now

    def run(odds: Odds | None, row: int, counts: tuple[int, int]) -> tuple[int, int]:
        assert odds is not None
        passed = bool(rng.random() < odds[row])
        return counts[0] + passed, counts[1] + (not passed)

    old = [(n, SNAPSHOT_TRIALS - n) for n in rng.binomial(SNAPSHOT_TRIALS, good).tolist()]
    new, today = [(0, 0)] * CASES, rates(frozenset(range(hunks)))
    while after := next_trials(old, new)[1]:  # stands for the red diff, which is paid for already
        for row in after:
            new[row] = run(today, row, new[row])
    rows = broken_cases(old, new)
    named, calls = set[int](), 0
    if rows:
        rest = sum(then[0] > then[1] for row, then in enumerate(old) if row not in rows)
        then, now = ([side[row] for row in rows] for side in (old, new))
        search = CulpritSearch(["file"] * hunks, then, now, rest)
        steady = [r for r in range(CASES) if not old[r][1] and new[r][0] and not new[r][1]][:2]
        for probe in search.probes():
            calls += _answer(search, probe, rates(probe.mix), rows, steady, rng)
            if calls > MAX_CALLS:
                break
        named = {hunk for breaking in search.found for hunk in breaking.hunks} - {OUTSIDE}
    guilty = {special[index] for index in kind[1]}
    return named == guilty, bool(named - guilty), calls


def _answer(
    search: CulpritSearch,
    probe: Probe,
    odds: Odds | None,
    rows: list[int],
    steady: list[int],
    rng: Generator,
) -> int:
    """Answer a probe as the command does, its check on steady cases included. Return the calls."""
    calls = len(probe.cases)
    if odds is None:  # the dearer way to find out: the code loads, and then crashes
        search.reject(probe)
        return calls
    passed = [bool(rng.random() < odds[rows[case]]) for case in probe.cases]
    if steady and not any(passed) and not search.is_known_to_run(probe.mix):
        for row in (steady * STEADY_TRIES)[:STEADY_TRIES]:
            calls += 1
            if rng.random() < odds[row]:
                break
        else:
            search.reject(probe)
            return calls
    search.record(probe, passed)
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("results", type=Path, nargs="+", help="as for gate_trial.py")
    parser.add_argument("--each", type=int, default=100, help="changes of each kind")
    parser.add_argument("--hunks", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the kinds whose name holds this")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(f"| Noise | Guilty | Right | Innocent named | Median calls | Right in {TARGET_CALLS} |")
    print("|---|---|---|---|---|---|")
    for path in options.results:
        table = read_odds(path)
        for name in (name for name in KINDS if options.only in name):
            runs = [blame_once(table, KINDS[name], options.hunks, rng) for _ in range(options.each)]
            right, wrong, calls = np.array(runs).T
            figures = f"{right.mean():.1%} | {wrong.mean():.1%} | {np.median(calls):.0f}"
            cheap = (right * (calls <= TARGET_CALLS)).mean()
            print(f"| {path.stem} | {name} | {figures} | {cheap:.1%} |", flush=True)


if __name__ == "__main__":
    main()
