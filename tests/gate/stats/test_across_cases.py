"""The tests across cases, checked against scipy."""

import math

import numpy as np
import pytest
from scipy import stats

from evalgate.gate.stats import mean_interval, paired_test, welch_test

ALTERNATIVES = pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])


def graded(cases):
    rng = np.random.default_rng(cases)
    a = rng.uniform(0.2, 0.7, cases)
    return a.tolist(), (a + rng.normal(0.15 / math.sqrt(cases), 0.1, cases)).tolist()


@ALTERNATIVES
@pytest.mark.parametrize(("up", "down"), [(5, 0), (8, 2), (3, 3), (520, 470)])
def test_passes_and_failures_get_mcnemars_exact_test(up, down, alternative):
    a, b = [0] * up + [1] * down + [1] * 7, [1] * up + [0] * down + [1] * 7
    expected = stats.binomtest(up, up + down, alternative=alternative).pvalue
    assert paired_test(a, b, alternative).p_value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cases", "within", "alternative"),
    [(10, 1e-9, "two-sided"), (10, 1e-9, "less"), (40, 0.02, "greater"), (500, 0.02, "greater")],
)
def test_graded_scores_get_the_sign_flip_test(cases, within, alternative):
    a, b = graded(cases)
    expected = stats.permutation_test(
        (np.subtract(b, a),), np.mean, permutation_type="samples", alternative=alternative, rng=0
    )
    assert paired_test(a, b, alternative).p_value == pytest.approx(expected.pvalue, abs=within)


def test_graded_scores_get_students_interval():
    a, b = graded(12)
    found = paired_test(a, b)
    assert (found.low, found.high) == pytest.approx(stats.ttest_rel(b, a).confidence_interval())


def test_the_interval_for_passes_and_failures_covers():
    rng = np.random.default_rng(0)
    pairs = np.array([(0, 1), (1, 0), (1, 1)])
    draws = (pairs[rng.choice(3, 15, p=[0.15, 0.05, 0.8])].T for _ in range(300))
    assert sum(d.low <= 0.1 <= d.high for d in (paired_test(a, b) for a, b in draws)) >= 280


def test_identical_scores_show_no_difference():
    found = paired_test([0.3, 0.1 + 0.2], [0.3, 0.3])
    assert (found.p_value, found.significant, found.size_needed) == (1, False, None)


def test_the_size_needed_settles_a_difference():
    a, b = [0] * 3 + [1] * 17, [1] * 19 + [0]
    found = paired_test(a, b)
    times = math.ceil(found.size_needed / 20)
    assert not found.significant
    assert paired_test(a * times, b * times).significant
    assert times < 10


@ALTERNATIVES
def test_welchs_test(alternative):
    a, b = [3.1, 2.4, 2.9], [3.3, 4.8, 4.1, 5.0]
    found = welch_test(a, b, alternative)
    expected = stats.ttest_ind(b, a, equal_var=False, alternative=alternative)
    interval = stats.ttest_ind(b, a, equal_var=False).confidence_interval()
    assert (found.p_value, found.low, found.high) == pytest.approx((expected.pvalue, *interval))


@pytest.mark.parametrize(("repeats", "p_value"), [(1, 1), (3, 0.1), (4, 2 / 70)])
def test_repeats_that_never_vary_are_not_certainty(repeats, p_value):
    assert welch_test([0] * repeats, [1] * repeats).p_value == pytest.approx(p_value)


@pytest.mark.parametrize("passes", [0, 7, 10])
def test_a_pass_rate_gets_wilsons_interval(passes):
    found = mean_interval([1] * passes + [0] * (10 - passes))
    expected = stats.binomtest(passes, 10).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(expected)


def test_a_graded_mean_gets_students_interval():
    values, _ = graded(9)
    found = mean_interval(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize(("a", "b"), [([], []), ([1], [1, 0]), ([math.nan], [1])])
def test_missing_values_are_refused(a, b):
    with pytest.raises(ValueError, match="need"):
        paired_test(a, b)
