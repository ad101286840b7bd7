"""Each measure of an A/B test on both arms, and who wins by them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evalgate.gate import stats
from evalgate.gate.pairing import Results
from evalgate.gate.readings import observations, samples_of
from evalgate.gate.stats.across_cases import ALPHA
from evalgate.gate.stats.samples import ROUNDING, Floats, Mask
from evalgate.gate.tally import Key, Tally

Test = Callable[[Sequence[float], Sequence[float]], stats.Difference]
Bounds = tuple[Floats, Floats]  # a value a case: with all that is unknown as 0, and as 1
PASS_RATE, SCORE, PREFERRED = "pass_rate", "score", "preferred"
_USAGE: dict[str, Key] = {
    "tokens": ("own_tokens", ""),
    "cost_usd": ("own_cost", ""),
    "seconds": ("seconds", ""),
}


@dataclass(frozen=True)
class Contrast:
    """One measure's mean on each arm, over `n` pairs, with the test of B less A."""

    a: float
    b: float
    n: int
    difference: stats.Difference  # an unknown result counts as 0 on either side
    against: tuple[stats.Difference, stats.Difference]  # with each unknown against A; against B

    def winner(self, alpha: float) -> str | None:
        """Name the arm that wins however the unknown results would have gone."""
        against_a, against_b = self.against
        if against_a.change < 0 and against_a.p_value <= alpha:
            return "a"
        return "b" if against_b.change > 0 and against_b.p_value <= alpha else None


def contrast(a: Bounds, b: Bounds, test: Test) -> Contrast:
    """Test B against A, and again with the unknown results counted against each."""

    def tested(first: Floats, second: Floats) -> stats.Difference:
        return test(first.tolist(), second.tolist())

    plain = tested(a[0], b[0])
    known = all(np.array_equal(*side) for side in (a, b))
    against = (plain, plain) if known else (tested(a[0], b[1]), tested(a[1], b[0]))
    return Contrast(float(a[0].mean()), float(b[0].mean()), len(a[0]), plain, against)


def quality_contrasts(arms: Sequence[Tally], test: Test) -> Iterator[tuple[str, Contrast]]:
    """Both tallies list the same cases in the same order. The score comes only if it is graded."""
    ran = _ran_in_both(arms)
    if not ran.any():
        return

    def of(keys: list[Key]) -> Contrast:
        a, b = (_bounds(tally, keys, ran) for tally in arms)
        return contrast(a, b, test)

    yield PASS_RATE, of([("pass", "")])
    names = sorted({check.name for tally in arms for check in tally.checks if check.required})
    keys: list[Key] = [key for name in names for key in (("score", name), ("skipped", name))]
    # This looks at both arms alike, so choosing the measure by it favours neither.
    scores = np.concatenate([observations(tally, keys)[1] for tally in arms])
    if ((scores > 0) & (scores < 1)).any():
        yield SCORE, of(keys)


def usage_contrasts(arms: Sequence[Tally], test: Test) -> Iterator[tuple[str, Contrast]]:
    """A crash is quick and cheap, so cases with one, or with an error, are left out."""
    whole = _ran_in_both(arms)
    for tally in arms:
        whole[[row for row, failure in tally.failures if failure.crashed]] = False
        whole[[row for _, row, _ in tally.errors]] = False
    for name, key in _USAGE.items():
        first, second = (samples_of(tally, key)[whole] for tally in arms)
        unknown = any(np.isnan(observations(tally, [key])[1]).any() for tally in arms)
        if (both := (first.count > 0) & (second.count > 0)).any() and not unknown:
            a, b = first.means[both], second.means[both]
            yield name, contrast((a, a), (b, b), test)


def _ran_in_both(arms: Sequence[Tally]) -> Mask:
    pairs = zip(*(tally.cases for tally in arms), strict=True)
    return np.array([bool(a.trials and b.trials) for a, b in pairs])


def _bounds(tally: Tally, keys: list[Key], chosen: Mask) -> Bounds:
    errors, trials = np.array([(case.errors, case.trials) for case in tally.cases])[chosen].T
    known = trials - errors  # a trial has a score from each check, and still counts once
    results = Results.of_totals(samples_of(tally, *keys).means[chosen] * known, known, errors)
    return results.filled(0.0).means, results.filled(1.0).means


@dataclass(frozen=True)
class Winner:
    """Which arm won, if any, and at what significance level."""

    winner: str | None  # "a" or "b"
    metric: str  # the one that decided, or came nearest
    alpha: float
    split: bool = False  # the measures name different arms


def decide(contrasts: dict[str, Contrast]) -> Winner:
    """The checks and the pairwise judge may each name a winner, so they share the 5%."""
    checked = SCORE if SCORE in contrasts else PASS_RATE
    deciding = {name: contrasts[name] for name in (checked, PREFERRED) if name in contrasts}
    alpha = ALPHA / len(deciding)
    named = {name: arm for name, found in deciding.items() if (arm := found.winner(alpha))}
    if not named:
        return Winner(None, min(deciding, key=lambda n: deciding[n].difference.p_value), alpha)
    metric, winner = next(iter(named.items()))
    passes = contrasts.get(PASS_RATE)
    lead = (passes.b - passes.a) * (1 if winner == "b" else -1) if passes else 0.0
    if lead < -ROUNDING or len(set(named.values())) > 1:
        return Winner(None, metric, alpha, split=True)
    return Winner(winner, metric, alpha)
