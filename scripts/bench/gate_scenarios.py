"""Suites before and after a change, for measuring the gate."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Odds = NDArray[np.float64]
Draw = Callable[[Odds, Generator], Odds]

DROP = 0.05
FLOOR = 0.005  # ten trials cannot show that a case never flips
NOISY = 0.04  # mean within-case variance above which a system counts as noisy
HARMLESS = ("unchanged", "swap-equal")
HARMFUL = ("swap-worse", "cases-broke", "all-harder")


def pass_or_fail(odds: Odds, rng: Generator) -> Odds:
    """Draw a 1 or a 0 for each of the odds."""
    return (rng.random(odds.shape) < odds).astype(np.float64)


@dataclass(frozen=True)
class Scenario:
    """One suite, before and after one kind of change."""

    kind: str
    before: Odds
    after: Odds
    """Expected scores, as metrics x cases."""
    draw: Draw = pass_or_fail
    """Gives one score for each expected score."""

    @property
    def cases(self) -> int:
        """How many the suite has."""
        return self.before.shape[1]


def read_odds(path: Path) -> Odds:
    """Return a systems x cases table of pass odds."""
    systems: dict[str, dict[str, float]] = defaultdict(dict)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            systems[row["system"]][row["case_id"]] = int(row["n_pass"]) / int(row["n_trials"])
    table = [[odds[case] for case in sorted(odds)] for odds in systems.values()]
    return np.clip(table, FLOOR, 1 - FLOOR)


def change(kind: str, before: Odds, others: Odds, rng: Generator) -> Odds | None:
    """Return the odds after a change of this kind, or None if no other system fits it."""
    if kind == "unchanged":
        return before
    if kind == "cases-broke":
        after = before.copy()
        for case in rng.permutation(np.flatnonzero(before > 0.5)):
            after[case] = FLOOR
            if (before - after).mean() >= 0.9 * DROP:
                return after
        return None
    if kind == "all-harder":
        shifted = 1 / (1 + (1 - before) / before * np.exp(np.linspace(0, 8, 400))[:, None])
        return shifted[np.abs(before.mean() - shifted.mean(axis=1) - DROP).argmin()]
    low, high = (0.0, 0.02) if kind == "swap-equal" else (-1.2 * DROP, -0.9 * DROP)
    delta = others.mean(axis=1) - before.mean()
    fitting = np.flatnonzero((delta >= low) & (delta <= high))
    return others[rng.choice(fitting)] if len(fitting) else None


def scenarios(tables: list[Odds], cases: int, each: int, rng: Generator) -> Iterator[Scenario]:
    """Yield `each` scenarios of every kind from real systems, half of them noisy ones."""
    for kind in HARMLESS + HARMFUL:
        made = 0
        while made < each:
            table = tables[rng.integers(len(tables))]
            system = rng.integers(len(table))
            if ((table[system] * (1 - table[system])).mean() > NOISY) != bool(made % 2):
                continue
            suite = table[:, rng.choice(table.shape[1], cases, replace=False)]
            after = change(kind, suite[system], np.delete(suite, system, axis=0), rng)
            if after is not None:
                made += 1
                yield Scenario(kind, suite[system][None], after[None])
