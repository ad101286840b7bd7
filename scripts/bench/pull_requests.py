#!/usr/bin/env python3
"""Simulate pull requests on real models' noise: verdicts, and calls with the updates included.

It runs the shipped statistics in the order in which the commands do, with no files or processes.
Replay is taken to find exactly the cases whose requests or results changed.

    scripts/bench/pull_requests.py months RESULTS.csv... --cases 60 --suites 100 --seed 1
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gate_scenarios import DROP, FLOOR, HARMLESS, Odds, change, read_odds, scenarios
from numpy.random import Generator

from evalgate.commands.diff.variant_diff import ROUNDS_OF_BOTH_SIDES
from evalgate.gate import stats
from evalgate.gate.stats import Samples, sides, thin
from evalgate.gate.stats.samples import Ints, Mask
from evalgate.gate.stats.touched import assess_touched

Results = list[list[float]]  # each case's, oldest first
TOPICS = 4
# Each kind's assumed share of pull requests, the topics whose prompt it edits, and its harm.
KINDS = {
    "no request changes": (0.55, 0, ""),
    "one prompt, harmless": (0.15, 1, ""),
    "all prompts, harmless": (0.10, TOPICS, ""),
    "a bug in the code": (0.05, 0, "cases-broke"),
    "one prompt, worse": (0.075, 1, "cases-broke"),
    "all prompts, worse": (0.075, TOPICS, "all-harder"),
}
MERGES = 50
SMALL_DROP = 0.005


class Main:
    """A main branch: its system's odds of passing, its snapshot, and the calls made so far."""

    def __init__(self, odds: Odds, rng: Generator) -> None:
        self.odds, self.rng, self.calls = odds, rng, 0
        self.snapshot: Results = []
        self.best = 0.0

    def run(self, results: Results, odds: Odds, batch: Ints) -> bool:
        """Add a batch of runs to some results. Tell whether it had any."""
        for case in np.flatnonzero(batch):
            results[case] += (self.rng.random(batch[case]) < odds[case]).astype(float).tolist()
        self.calls += int(batch.sum())
        return bool(batch.any())

    def take_snapshot(self) -> None:
        """Do as `test snapshot --accept` does."""
        self.snapshot = [[] for _ in self.odds]
        while self.run(self.snapshot, self.odds, stats.snapshot_batch([Samples.of(self.snapshot)])):
            pass
        self.best = stats.best_score(None, Samples.of(self.snapshot))

    def gate_with_no_snapshot(self, after: Odds) -> str:
        """Return the verdict of a diff in which both sides run."""
        old: Results = [[] for _ in after]
        new: Results = [[] for _ in after]
        while self.run(old, self.odds, sides.first_runs(Samples.of(old))):
            pass
        while True:
            self.run(old, self.odds, sides.matching_runs(Samples.of(old), Samples.of(new)))
            every = np.ones(len(after), bool)
            found = assess_touched([Samples.of(old)], [Samples.of(new)], every, closer_look=True)
            if not self.run(new, after, found.batch):
                return found.decision

    def gate(self, after: Odds, touched: Mask) -> str:
        """Return the verdict of `test diff --against`."""
        kept, again = Samples.of(self.snapshot), list[list[float]]([] for _ in after)
        new = [[] if ran else list(old) for ran, old in zip(touched, self.snapshot, strict=True)]

        def settle() -> str:
            old = kept + Samples.of(again)
            best = self.best if self.best > stats.expected_score(old)[0] else None
            while True:
                found = assess_touched(
                    [old], [Samples.of(new)], touched, best=best, closer_look=True
                )
                if not self.run(new, after, found.batch):
                    return found.decision

        def both_fell() -> bool:
            today = (Samples.of(new) + Samples.of(again))[touched]
            return sides.fell_beyond_luck(kept[touched], today, stats.MAX_DROP / touched.mean())

        verdict, log_odds = settle(), 0.0
        for _ in range(ROUNDS_OF_BOTH_SIDES):
            if verdict == "pass" or (verdict == "fail" and log_odds <= -sides.CLEAR):
                break
            drop = sides.ExpectedDrop.of(kept[touched], Samples.of(new)[touched])
            batch = np.zeros(len(after), np.int64)
            batch[touched] = drop.batch(Samples.of(again).count[touched])
            self.run(again, self.odds, batch)
            log_odds = drop.shared(Samples.of(again)[touched])
            if log_odds >= sides.CLEAR and both_fell():
                return "inconclusive"
            verdict = settle()
        shared = log_odds >= sides.CLEAR if verdict == "fail" else log_odds > 0 and both_fell()
        return "inconclusive" if shared else verdict

    def merge(self, after: Odds, touched: Mask) -> bool:
        """Update the snapshot. If that is refused, take a whole new one and return False."""
        self.odds, cases = after, np.flatnonzero(touched)
        if not len(cases):
            return True
        history = Samples.of(self.snapshot[case] for case in cases)
        fresh: Results = [[] for _ in cases]
        while self.run(fresh, after[cases], thin.thin_batch([history], [Samples.of(fresh)])):
            pass
        kept = thin.trials_to_keep([history], [Samples.of(fresh)])
        for case, count, results in zip(cases, kept, fresh, strict=True):
            self.snapshot[case] = self.snapshot[case][len(self.snapshot[case]) - count :] + results
        whole, limit = Samples.of(self.snapshot), stats.MAX_DROP
        fell = sides.fell_beyond_luck(history, Samples.of(fresh), limit / touched.mean())
        if fell or stats.fell_from_best(self.best, whole, limit):
            self.take_snapshot()
            return False
        self.best = stats.best_score(self.best, whole)
        return True


def harmed(odds: Odds, among: Mask, harm: str, rng: Generator) -> Odds:
    """Take five points off the suite, or all that the cases `among` have."""
    if harm == "all-harder":
        after = change(harm, odds, odds, rng)
        assert after is not None
        return after
    order = rng.permutation(np.flatnonzero(among & (odds > 0.5)))
    enough = np.searchsorted((odds[order] - FLOOR).cumsum(), 0.9 * DROP * len(odds)) + 1
    return np.where(np.isin(np.arange(len(odds)), order[:enough]), FLOOR, odds)


def mains(tables: list[Odds], options: argparse.Namespace) -> Iterator[Main]:
    """Yield main branches with a snapshot, each on a real system that passes 40% or more."""
    for number in range(options.suites):
        rng, table = np.random.default_rng([options.seed, number]), tables[number % len(tables)]
        system = table[rng.choice(np.flatnonzero(table.mean(axis=1) > 0.4))]
        main = Main(rng.choice(system, options.cases, replace=False), rng)
        main.take_snapshot()
        yield main


def months(tables: list[Odds], options: argparse.Namespace) -> None:
    """Three pull requests of each kind on every suite; the harmless ones are merged."""
    rows = defaultdict(list)
    for main in mains(tables, options):
        for kind in main.rng.permutation([*KINDS] * 3):
            (_, topics, harm), main.calls = KINDS[kind], 0
            edited = main.rng.choice(TOPICS, topics, replace=False)
            touched = np.isin(np.arange(options.cases) % TOPICS, edited)
            if harm:
                after = harmed(main.odds, touched if topics else ~touched, harm, main.rng)
                wrong = main.gate(after, touched | (after < main.odds)) != "fail"
            else:
                wrong = main.gate(main.odds, touched) != "pass"
                wrong |= not main.merge(main.odds, touched)
            rows[kind].append((wrong, main.calls / options.cases))
    wrong_shares, calls = np.array([np.mean(rows[kind], axis=0) for kind in KINDS]).T
    for kind, share, spent in zip(KINDS, wrong_shares, calls, strict=True):
        print(f"{kind:22} wrong {share:6.1%}, {spent:.2f} calls a case")
    weights = np.array([weight for weight, _, _ in KINDS.values()])
    harmful = np.array([bool(harm) for _, _, harm in KINDS.values()])
    blocked, missed = (np.average(wrong_shares, weights=weights * w) for w in (~harmful, harmful))
    print(f"blocked {blocked:.1%}, caught {1 - missed:.1%}, {weights @ calls:.2f} calls a case")


def merges(tables: list[Odds], options: argparse.Namespace) -> None:
    """Fifty merges that touch every case. Each third swaps the odds of two cases in seven."""
    every, rows, lost = np.ones(options.cases, bool), [], []

    def probe(main: Main) -> list[float]:
        drops = [harmed(main.odds, every, h, main.rng) for h in ("cases-broke", "all-harder") * 2]
        caught = np.mean([main.gate(after, every) == "fail" for after in drops])
        return [caught, np.mean([main.gate(main.odds, every) != "pass" for _ in range(2)])]

    for main in mains(tables, options):
        before, refused = probe(main), 0
        for number in range(MERGES):
            after = main.odds.copy()
            swapped = main.rng.choice(len(after), 2 * len(after) // 7 * (number % 3 == 0), False)
            after[swapped] = after[main.rng.permutation(swapped)]
            refused += not main.merge(after, every)
        rows.append([*before, *probe(main), refused / MERGES])
        start = merged = main.odds.mean()
        for _ in range(MERGES):
            lower = 1 / (1 + (1 / main.odds - 1) * np.exp(np.linspace(0, 3, 600))[:, None])
            after = lower[np.abs(merged - lower.mean(axis=1) - SMALL_DROP).argmin()]
            if main.gate(after, every) != "pass" or not main.merge(after, every):
                break
            merged = after.mean()
        lost.append(100 * (start - merged))
    shares = (f"{share:.1%}" for share in np.mean(rows, axis=0))
    print("before: caught {}, blocked {}; after: caught {}, blocked {}; refused {}".format(*shares))
    print(f"points lost to half-point drops: median {np.median(lost):.1f}, most {max(lost):.1f}")


def no_snapshot(tables: list[Odds], options: argparse.Namespace) -> None:
    """The scenarios of the gate's own benchmark, with both sides run."""
    rng, rows = np.random.default_rng(options.seed), defaultdict(list)
    for scenario in scenarios(tables, options.cases, options.suites, rng):
        main, harmless = Main(scenario.before[0], rng), scenario.kind in HARMLESS
        verdict = main.gate_with_no_snapshot(scenario.after[0])
        stopped = verdict != "pass" if harmless else verdict == "fail"
        for group in (scenario.kind, "harmless" if harmless else "harmful", "all"):
            rows[group].append((stopped, main.calls / options.cases))
    for group, found in rows.items():
        print("{:12} stopped {:6.1%}, {:.2f} calls a case".format(group, *np.mean(found, axis=0)))


if __name__ == "__main__":
    studies = {"months": months, "merges": merges, "no-snapshot": no_snapshot}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("results", type=Path, nargs="+", help="system,case_id,n_trials,n_pass")
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--suites", type=int, default=24, help="for no-snapshot, of each kind")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    studies[given.study]([read_odds(path) for path in given.results], given)
