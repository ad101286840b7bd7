#!/usr/bin/env python3
"""Check that the gate holds on data unlike gate_trial.py's, beside four repeats of every case.

gate_other_data.py *_counts.csv --each 500
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from gate_scenarios import (
    FLOOR,
    HARMFUL,
    HARMLESS,
    Draw,
    Odds,
    Scenario,
    change,
    pass_or_fail,
    read_odds,
    scenarios,
)
from gate_simulation import in_process, print_table, repeats, score
from numpy.random import Generator

CASES = 50
Suite = Callable[[Generator, tuple[int, ...]], Odds]


def agent_like(rng: Generator, shape: tuple[int, ...]) -> Odds:
    """Half the cases are flaky."""
    steady = np.where(rng.random(shape) < 0.7, 1 - FLOOR, FLOOR)
    return np.where(rng.random(shape) < 0.5, rng.uniform(0.15, 0.85, shape), steady)


def nearly_always_passing(rng: Generator, shape: tuple[int, ...]) -> Odds:
    """Most cases never fail."""
    return np.clip(rng.beta(6, 0.2, shape), FLOOR, 1 - FLOOR)


def all_slightly_flaky(rng: Generator, shape: tuple[int, ...]) -> Odds:
    """Every case fails now and then."""
    return rng.uniform(0.9, 0.99, shape)


def middling(rng: Generator, shape: tuple[int, ...]) -> Odds:
    """Expected scores spread around 0.7."""
    return np.clip(rng.beta(5, 2, shape), FLOOR, 1 - FLOOR)


def smooth_score(mean: Odds, rng: Generator) -> Odds:
    """Any score from 0 to 1."""
    return rng.beta(6 * mean, 6 * (1 - mean))


def five_grades(mean: Odds, rng: Generator) -> Odds:
    """A score in steps of a quarter."""
    return rng.binomial(4, mean) / 4


def rare_zeros(mean: Odds, rng: Generator) -> Odds:
    """A steady grade, except for an outright failure one time in twenty."""
    grade = np.minimum(mean / 0.95, 1)
    return grade * (rng.random(mean.shape) < mean / grade)


def invented(suite: Suite, draw: Draw, each: int, rng: Generator) -> Iterator[Scenario]:
    """A swap gives up to six cases in ten fresh odds, some of them from a worse system."""
    for kind in HARMLESS + HARMFUL:
        made = 0
        while made < each:
            before, shape = suite(rng, (CASES,)), (20, CASES)
            fresh = suite(rng, shape) ** rng.choice([1, 2, 5], (20, 1))
            others = np.where(rng.random(shape) < rng.uniform(0.1, 0.6), fresh, before)
            after = change(kind, before, np.maximum(others, FLOOR), rng)
            if after is not None:
                made += 1
                yield Scenario(kind, before[None], after[None], draw)


def ten_metrics(tables: list[Odds], each: int, rng: Generator) -> Iterator[Scenario]:
    """Ten independent metrics. A harmless change touches all; a harmful one any one of them."""
    pool = list(scenarios(tables, CASES, 10 * each, rng))
    for start in range(0, len(pool), 10):
        ten = pool[start : start + 10]
        before, after = (np.vstack([getattr(s, side) for s in ten]) for side in ("before", "after"))
        if ten[0].kind in HARMFUL:
            after = np.where(np.arange(10)[:, None] == rng.integers(10), after, before)
        yield replace(ten[0], before=before, after=after)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("results", type=Path, nargs="+", help="as for gate_trial.py")
    parser.add_argument("--each", type=int, default=100, help="scenarios of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the data whose name holds this")
    options = parser.parse_args()

    rng, each = np.random.default_rng(options.seed), options.each
    tables = [read_odds(path) for path in options.results]
    data = {
        "agent-like": invented(agent_like, pass_or_fail, each, rng),
        "agent-like, all protected": invented(agent_like, pass_or_fail, each, rng),
        "5 cases": scenarios(tables, 5, each, rng),
        "20 cases": scenarios(tables, 20, each, rng),
        "nearly always passing": invented(nearly_always_passing, pass_or_fail, each, rng),
        "all slightly flaky": invented(all_slightly_flaky, pass_or_fail, each, rng),
        "graded, smooth": invented(middling, smooth_score, each, rng),
        "graded, five grades": invented(middling, five_grades, each, rng),
        "graded, rare zeros": invented(middling, rare_zeros, each, rng),
        "ten metrics": ten_metrics(tables, each, rng),
    }
    scores = {}
    for name in filter(lambda name: options.only in name, data):
        trial = list(data[name])
        ours = in_process(rng, protect="protected" in name)
        scores[name] = score(trial, [ours(s) for s in trial])
        scores[f"{name}: stratified x4"] = score(trial, [repeats(4, rng)(s) for s in trial])
    print_table(scores)


if __name__ == "__main__":
    main()
