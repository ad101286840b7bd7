"""Small seeded simulations. The full ones are scripts/bench/gate_*.py."""

import numpy as np
import pytest

from evalgate.gate.stats import (
    Samples,
    assess,
    best_score,
    expected_score,
    fell_from_best,
    growth,
    snapshot_batch,
)

TYPICAL = np.concatenate([np.full(28, 0.995), np.full(12, 0.005), np.linspace(0.1, 0.9, 10)])
AGENT = np.concatenate([np.full(25, 0.995), np.linspace(0.15, 0.85, 25)])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run(odds, repeats, rng):
    count = np.broadcast_to(repeats, len(odds)).astype(np.int64)
    passes = rng.binomial(count, odds).astype(float)
    return Samples(count, passes, passes)


def snapshot(odds, rng):
    kept = run(odds, 0, rng)
    while (batch := snapshot_batch([kept])).any():
        kept += run(odds, batch, rng)
    return kept


def diff(before, after, rng, **options):
    old, new = snapshot(before, rng), run(after, 0, rng)
    while not (step := assess([old], [new], **options)).done:
        new += run(after, step.batch, rng)
    return step


@pytest.mark.parametrize("options", [{}, {"protected": np.full(50, True)}])
def test_an_unchanged_system_rarely_raises_an_alarm(rng, options):
    steps = [diff(TYPICAL, TYPICAL, rng, **options) for _ in range(100)]
    assert sum(step.decision != "pass" for step in steps) <= 6


def test_a_five_point_drop_is_caught_and_lies_in_the_interval(rng):
    after = np.where(np.arange(50) < 3, TYPICAL - 2.5 / 3, TYPICAL)
    changes = [diff(TYPICAL, after, rng).changes[0] for _ in range(100)]
    assert sum(change.decision == "fail" for change in changes) >= 88
    assert sum(change.low <= -0.05 <= change.high for change in changes) >= 93


@pytest.mark.parametrize(("kept", "runs"), [(1, 1), (1, 4), (4, 1)])
def test_thin_traces_of_coin_tosses_rarely_fail(rng, kept, runs):
    odds = np.full(50, 0.5)
    steps = [assess([run(odds, kept, rng)], [run(odds, runs, rng)]) for _ in range(80)]
    assert sum(step.decision == "fail" for step in steps) <= 5


def test_repeating_only_mixed_cases_does_not_flatter_the_score(rng):
    snapshots = [snapshot(np.full(200, 0.9), rng) for _ in range(20)]
    assert np.mean([kept.means.mean() for kept in snapshots]) > 0.93
    assert np.mean([expected_score(kept)[0] for kept in snapshots]) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("odds", [TYPICAL, AGENT, np.full(50, 0.95)])
def test_the_luckiest_of_many_snapshots_raises_no_alarm(rng, odds):
    best, alarms = None, 0
    for _ in range(100):
        kept = snapshot(odds, rng)
        best = best_score(best, kept)
        alarms += fell_from_best(best, kept, 0.01)
    assert alarms <= 2


def test_small_drops_add_up_against_the_best(rng):
    def with_broken(cases):
        return (np.arange(100) >= cases) * 1.0

    best = best_score(
        best_score(None, snapshot(with_broken(0), rng)), snapshot(with_broken(1), rng)
    )
    assert best == 1
    assert not fell_from_best(best, snapshot(with_broken(1), rng), 0.01)
    assert fell_from_best(best, snapshot(with_broken(2), rng), 0.01)
    assert diff(with_broken(1), with_broken(2), rng).decision == "pass"
    assert diff(with_broken(1), with_broken(1), rng, best=best).decision == "pass"
    step = diff(with_broken(1), with_broken(2), rng, best=best)
    assert (step.decision, step.below_best) == ("fail", True)


def test_a_noisy_suite_is_held_to_its_best_too(rng):
    best = best_score(None, snapshot(TYPICAL, rng))
    worse = np.where(np.arange(50) < 8, 0, TYPICAL)
    assert sum(diff(worse, worse, rng, best=best).below_best for _ in range(10)) >= 9


@pytest.mark.parametrize(("factor", "least", "most"), [(1.5, 0, 3), (2.5, 95, 100)])
def test_growth_is_told_from_noise(rng, factor, least, most):
    def tokens(scale, repeats):
        sizes = np.linspace(50, 500, 30)[:, None] * rng.lognormal(0, 0.4, (30, repeats))
        return Samples.of((scale * sizes).tolist())

    exceeded = sum(growth(tokens(1, 4), tokens(factor, 1)).exceeded for _ in range(100))
    assert least <= exceeded <= most


@pytest.mark.parametrize(
    ("old", "new", "exceeded"),
    [
        ([[100] * 4], [[200]], True),
        ([[1e-6] * 4] * 3, [[2e-6]] * 3, True),
        ([[0.1] * 4] * 3, [[0.15]] * 3, False),
        ([[100] * 4] * 20, [[100]] * 19 + [[9000]], False),
        ([[100]], [[200]], False),
        ([[0] * 4] * 3, [[0]] * 3, False),
    ],
)
def test_growth_of_steady_quantities(old, new, exceeded):
    assert growth(Samples.of(old), Samples.of(new)).exceeded is exceeded


def test_growth_needs_values_on_both_sides():
    assert growth(Samples.of([[1], []]), Samples.of([[], [5]])) is None


def counted(passes, trials):
    passes = np.array(passes, float)
    return Samples(np.array(trials), passes, passes)


@pytest.mark.parametrize(
    ("first", "second", "options", "decision"),
    [
        ((0, 16), (4, 14), {}, "fail"),
        ((0, 3), (4, 14), {}, "pass"),  # too few runs to be sure of it
        ((0, 16), (14, 14), {}, "pass"),  # another case won
        ((0, 16), (4, 14), {"max_drop": 0.06, "detect_drop": 0.1}, "pass"),
    ],
)
def test_the_luck_of_other_cases_hides_no_case_that_stopped_passing(
    first, second, options, decision
):
    old = counted([11, 4, *[12] * 14], [14] * 16)
    rest = [9] * 13 + [8 - 6 * (second[0] == 14)]
    new = counted([first[0], second[0], *rest], [first[1], second[1], *[10] * 14])
    step = assess([old], [new], **options)
    assert step.changes[0].change < -0.01
    assert step.decision == decision
