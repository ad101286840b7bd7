"""Gates to run on scenarios (evalgate's own statistics, and fixed designs), and their scores."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from gate_scenarios import HARMFUL, HARMLESS, Draw, Odds, Scenario
from numpy.random import Generator

from evalgate.gate.stats import Samples, assess, snapshot_batch

BASELINE_TRIALS = 4


@dataclass(frozen=True)
class Outcome:
    """A gate's verdict on one scenario, and what it cost."""

    verdict: str
    calls: int
    snapshot_calls: int = 0
    batches: float = np.nan
    covered: float = np.nan
    """The share of the 95% intervals that held the true change."""


Gate = Callable[[Scenario], Outcome]


def run(odds: Odds, batch: np.ndarray, draw: Draw, rng: Generator) -> list[Samples]:
    """Run each case as often as `batch` says, and summarise every metric."""
    cases = np.repeat(np.arange(len(batch)), batch)
    return [
        Samples(batch, *(np.bincount(cases, x, len(batch)) * 1.0 for x in (scores, scores**2)))
        for scores in draw(odds[:, cases], rng)
    ]


def pooled(first: list[Samples], second: list[Samples]) -> list[Samples]:
    """Add two sets of repeats, metric by metric."""
    return [a + b for a, b in zip(first, second, strict=True)]


def snapshot(odds: Odds, draw: Draw, rng: Generator) -> list[Samples]:
    """Run the cases as often as `test snapshot` would."""
    kept = run(odds, np.zeros(odds.shape[1], dtype=np.int64), draw, rng)
    while (batch := snapshot_batch(kept)).any():
        kept = pooled(kept, run(odds, batch, draw, rng))
    return kept


def in_process(rng: Generator, *, auto_sample: bool = False, protect: bool = False) -> Gate:
    """The loops of `test snapshot` and `test diff`, around the statistics that they use."""

    def gate(s: Scenario) -> Outcome:
        old = snapshot(s.before, s.draw, rng)
        new = run(s.after, np.zeros(s.cases, dtype=np.int64), s.draw, rng)
        protected = np.full(s.cases, protect)
        batches = 0
        while not (step := assess(old, new, auto_sample=auto_sample, protected=protected)).done:
            new = pooled(new, run(s.after, step.batch, s.draw, rng))
            batches += 1
        truths = (s.after - s.before).mean(axis=1)
        held = [c.low <= truth <= c.high for c, truth in zip(step.changes, truths, strict=True)]
        calls = (int(side[0].count.sum()) for side in (new, old))
        return Outcome(step.decision, *calls, batches, float(np.mean(held)))

    return gate


def threshold(limit: float, rng: Generator) -> Gate:
    """One run a side; fail when the score falls by more than `limit`."""

    def gate(s: Scenario) -> Outcome:
        delta = (s.draw(s.after, rng) - s.draw(s.before, rng)).mean(axis=1).min()
        return Outcome("fail" if delta < -limit - 1e-9 else "pass", s.cases)

    return gate


def repeats(trials: int, rng: Generator, *, across_cases: bool = False) -> Gate:
    """Run every case `trials` times, then test one-sided at 5%, split between the metrics."""

    def fell(old: Samples, new: Samples, level: float) -> bool:
        deltas, kept = new.means - old.means, old.count[0]
        if across_cases:
            error = deltas.std(ddof=1) / np.sqrt(len(old))
        else:
            noise = (
                old.variances.sum() / kept + (new if trials > 1 else old).variances.sum() / trials
            )
            error = np.sqrt(noise + (0.25 / trials if old.binary else 0)) / len(old)
        return bool(deltas.mean() < NormalDist().inv_cdf(level) * error)

    def gate(s: Scenario) -> Outcome:
        old = run(s.before, np.full(s.cases, max(trials, BASELINE_TRIALS)), s.draw, rng)
        new = run(s.after, np.full(s.cases, trials), s.draw, rng)
        failed = any(fell(a, b, 0.05 / len(old)) for a, b in zip(old, new, strict=True))
        return Outcome("fail" if failed else "pass", s.cases * trials, int(old[0].count.sum()))

    return gate


def score(trial: list[Scenario], outcomes: list[Outcome]) -> dict[str, float]:
    """An inconclusive verdict counts against the gate on both kinds of change."""
    by_kind = {
        kind: [o for s, o in zip(trial, outcomes, strict=True) if s.kind == kind]
        for kind in HARMLESS + HARMFUL
    }
    rates = {
        kind: np.mean(
            [o.verdict != "pass" if kind in HARMLESS else o.verdict == "fail" for o in of]
        )
        for kind, of in by_kind.items()
    }
    coverage = [np.mean([o.covered for o in of]) for of in by_kind.values()]
    figures = rates | {
        "caught": np.mean([rates[kind] for kind in HARMFUL]),
        "covered": np.mean(coverage),
        "least_covered": np.min(coverage),
        "calls": np.mean([o.calls for o in outcomes]) / trial[0].cases,
        "snapshot": np.mean([o.snapshot_calls for o in outcomes]) / trial[0].cases,
        "batches": np.mean([o.batches for o in outcomes]),
    }
    return {name: float(value) for name, value in figures.items() if not np.isnan(value)}


def print_table(scores: dict[str, dict[str, float]]) -> None:
    """Calls and snapshot calls are for one case; `least_covered` is the worst kind's coverage."""
    shares = [*HARMLESS, *HARMFUL, "caught", "covered", "least_covered"]
    formats = dict.fromkeys(shares, ".1%") | dict.fromkeys(["calls", "snapshot", "batches"], ".2f")
    width = max(map(len, scores))
    print(" " * width, *formats)
    for name, row in scores.items():
        cells = [(f"{row[c]:{f}}" if c in row else "").rjust(len(c)) for c, f in formats.items()]
        print(name.ljust(width), *cells)
