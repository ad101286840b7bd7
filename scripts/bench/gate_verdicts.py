#!/usr/bin/env python3
"""Measure what the gate says beyond one pass rate: tags, rules, usage, small suites and labels.

An agent's noise comes from tau-bench's airline results (Yao et al. 2024, MIT), and models' noise
from the files that gate_trial.py takes. All have the columns system, case_id, n_trials and n_pass.

    gate_verdicts.py tau_bench_airline.csv *_counts.csv --each 1000
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from gate_diffs import Diff, System, diff
from gate_scenarios import FLOOR, NOISY, Odds, change, read_odds
from numpy.random import Generator

from evalgate.gate.stats.pattern import pattern_of
from evalgate.spec import Rule

CASES = 50
NEUTRAL = 0.01  # two systems this close over all their inputs count as equal
Row = tuple[str, dict[str, float]]
RULES = [
    Rule(metric=metric, compare=compare, condition=condition, tag=tag)
    for metric, compare, condition, tag in [
        ("pass_rate", "change", ">= -0.02", None),
        ("tokens", "ratio", "<= 1.1", None),
        ("latency_p95", "ratio", "<= 1.2", None),
        ("avg_score", "ratio", ">= 0.95", None),
        *(("pass_rate", "change", ">= -0.05", f"t{n}") for n in range(8)),
    ]
]


@dataclass
class Bench:
    """One source of noise: tables of systems x cases."""

    tables: list[Odds]
    each: int
    rng: Generator

    def suite(self, cases: int = CASES) -> tuple[Odds, Odds]:
        """Return a noisy system's odds on some cases, and the other systems' on the same."""
        while True:
            table = self.tables[self.rng.integers(len(self.tables))]
            system = self.rng.integers(len(table))
            suite = table[:, self.rng.choice(table.shape[1], cases, replace=False)]
            noisy = (table[system] * (1 - table[system])).mean() > NOISY
            if noisy and suite[system].max() > 0.5:
                return suite[system], np.delete(suite, system, axis=0)

    def diffs(self, make: Callable[[], Diff | None]) -> list[Diff]:
        """Repeat a scenario, passing over the draws that it does not fit."""
        found: list[Diff] = []
        while len(found) < self.each:
            found += filter(None, [make()])
        return found

    def changed(self, kind: str, cases: int = CASES, tags: Sequence[str] = ()) -> list[Diff]:
        """Diff one of gate_trial.py's kinds of change."""

        def make() -> Diff | None:
            before, others = self.suite(cases)
            after = change(kind, before, others, self.rng)
            return None if after is None else diff(System(before), System(after), self.rng, tags)

        return self.diffs(make)


def share(diffs: list[Diff], holds: Callable[[Diff], object]) -> float:
    """Return the share of the diffs of which something holds."""
    return float(np.mean([bool(holds(each)) for each in diffs]))


def outcomes(diffs: list[Diff]) -> dict[str, float]:
    """Return what every scenario reports."""
    return {
        "failed": share(diffs, lambda d: d.verdict == "fail"),
        "blocked": share(diffs, lambda d: d.verdict != "pass"),
        "calls": float(np.mean([each.calls for each in diffs])),
    }


def tags_of(size: int) -> list[str]:
    """Put the cases, in order, into tags of one size."""
    return [f"t{row // size}" for row in range(CASES)]


def tags(bench: Bench) -> Iterator[Row]:
    """A tag's cases, which mostly passed, all break, and others improve by as much."""
    rng = bench.rng

    def swapped(size: int) -> Diff | None:
        before, _ = bench.suite()
        passing = rng.permutation(np.flatnonzero(before > 0.5))[:size]
        before = np.concatenate([before[passing], np.delete(before, passing)])
        after = np.where(np.arange(CASES) < size, FLOOR, before)
        for case in size + np.argsort(before[size:]):
            after[case] = min(1 - FLOOR, after[case] + max(0, before.sum() - after.sum()))
        if len(passing) < size or before.sum() - after.sum() > FLOOR:
            return None
        return diff(System(before), System(after), rng, tags_of(size))

    def by_flakiness() -> Diff:
        odds = bench.suite()[0]
        system = System(odds[np.argsort(odds)])
        return diff(system, system, rng, tags_of(6))

    def leads(d: Diff) -> bool:
        return d.verdict == "fail" and '"t0"' in d.comparison.failures[0].cause

    for size in (3, 4, 6, 10):
        diffs = bench.diffs(lambda size=size: swapped(size))
        yield f"a tag of {size} breaks", outcomes(diffs) | {"in headline": share(diffs, leads)}
    harmless = {"unchanged, tags by odds": bench.diffs(by_flakiness)}
    for kind in ("unchanged", "swap-equal")[: 1 + (len(bench.tables[0]) > 1)]:
        harmless |= {f"{kind}, tags of {n}": bench.changed(kind, tags=tags_of(n)) for n in (3, 6)}
    for name, diffs in harmless.items():
        states = [d.comparison.assessed.worst for d in diffs]
        blamed = np.mean([bool(state.broken_tags or state.open_tags) for state in states])
        yield name, outcomes(diffs) | {"tag blamed": blamed}


def with_usage(bench: Bench, cases: int, across: float, spread: float) -> System:
    """Give a suite tokens and seconds whose logarithms vary by `across` from case to case."""
    sizes = bench.rng.lognormal(0, across, cases)
    return System(bench.suite(cases)[0], 1000 * sizes, 2 * sizes, spread)


def rules(bench: Bench) -> Iterator[Row]:
    """Rules with `compare`, on an unchanged system and on one that really breaks them."""

    def make(chosen: list[Rule], tokens: float = 1, harder: bool = False) -> Diff:
        before = with_usage(bench, CASES, 0.7, 0.4)
        odds = (
            np.where(np.arange(CASES) < 6, before.odds / 4, before.odds) if harder else before.odds
        )
        after = replace(before, odds=odds, tokens=before.tokens * tokens)
        return diff(before, after, bench.rng, tags_of(6), chosen)

    for name, *given in (
        ("1 rule, unchanged", RULES[:1]),
        ("4 rules, unchanged", RULES[:4]),
        ("12 rules, unchanged", RULES),
        ("4 rules, tokens up 30%", RULES[:4], 1.3),
        ("1 rule, its tag loses 3 passes in 4", RULES[4:5], 1, True),
    ):
        diffs = bench.diffs(lambda given=given: make(*given))
        by_rule = share(diffs, lambda d: any(rule.verdict != "pass" for rule in d.rules))
        yield name, outcomes(diffs) | {"by a rule": by_rule}


def usage(bench: Bench) -> Iterator[Row]:
    """Tokens and latency that vary widely, from case to case and from run to run."""

    def make(cases: int, spread: float, tokens: float, seconds: float) -> Diff:
        before = with_usage(bench, cases, 1.5, spread)
        after = replace(before, tokens=before.tokens * tokens, seconds=before.seconds * seconds)
        return diff(before, after, bench.rng)

    for cases, spread in ((50, 0.5), (50, 1.0), (20, 0.5)):
        for tokens, seconds in ((2, 1), (1, 1), (1, 10))[: 2 + (spread < 1 and cases == CASES)]:
            diffs = bench.diffs(lambda given=(cases, spread, tokens, seconds): make(*given))
            told = {
                "on tokens": share(diffs, lambda d: "tokens" in d.kinds),
                "said slower": share(diffs, lambda d: d.comparison.slower),
            }
            name = f"{cases} cases, spread {spread}, tokens x{tokens}, latency x{seconds}"
            yield name, outcomes(diffs) | told


def sizes(bench: Bench) -> Iterator[Row]:
    """No change and five-point drops, on small suites and on 50 cases."""
    for cases in (5, 10, CASES):
        for kind in ("unchanged", "cases-broke", "all-harder"):
            diffs = bench.changed(kind, cases)
            named = share(diffs, lambda d: any(c.label == "broke" for c in d.comparison.cases))
            yield f"{cases} cases, {kind}", outcomes(diffs) | {"a case broke": named}


def reshuffles(bench: Bench) -> Iterator[Row]:
    """Swaps between models, or prompts, that are equal over all inputs, but not on the suite."""
    pairs = [
        (first, second)
        for table in bench.tables
        for i, first in enumerate(table)
        for j, second in enumerate(table)
        if i != j and abs(first.mean() - second.mean()) <= NEUTRAL
    ]

    def neutral() -> Diff:
        first, second = pairs[bench.rng.integers(len(pairs))]
        cases = bench.rng.choice(len(first), CASES, replace=False)
        return diff(System(first[cases]), System(second[cases]), bench.rng)

    found = {"neutral over all inputs": bench.diffs(neutral)} if pairs else {}
    if any((table * (1 - table)).mean(axis=1).max() > NOISY for table in bench.tables):
        found["cases-broke"] = bench.changed("cases-broke")
    for name, diffs in found.items():
        failed = [d.comparison.cases for d in diffs if "pass_rate" in d.kinds]
        kinds = [pattern_of(case.label for case in cases).kind for cases in failed]
        yield (
            name,
            outcomes(diffs)
            | {"failures called a reshuffle": kinds.count("reshuffle") / max(len(kinds), 1)},
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("agent", type=Path, help="an agent's results")
    parser.add_argument("models", type=Path, nargs="*", help="models' results")
    parser.add_argument("--each", type=int, default=100, help="diffs of each kind")
    parser.add_argument("--seed", type=int, default=0)
    groups = {group.__name__: group for group in (tags, rules, usage, sizes, reshuffles)}
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    options = parser.parse_args()

    sources = {"agent": [options.agent], "models": options.models}
    for group in options.only:
        for source, paths in filter(lambda item: item[1], sources.items()):
            rng = np.random.default_rng(options.seed)
            bench = Bench([read_odds(path) for path in paths], options.each, rng)
            for name, figures in groups[group](bench):
                cells = (f"{k} {v:{'.2f' if k == 'calls' else '.1%'}}" for k, v in figures.items())
                print(f"{source}: {name}".ljust(56), "  ".join(cells), flush=True)


if __name__ == "__main__":
    main()
