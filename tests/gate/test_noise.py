"""What is noise and what is not: tags, rules that compare, tokens, labels and tiny suites."""

import numpy as np
import pytest
from trial_factory import make_trial

from evalgate.gate.comparison import compare
from evalgate.gate.rules import evaluate_rules, wanted_repeats
from evalgate.gate.stats import Samples, assess, growth, growth_batch, label_cases
from evalgate.gate.tally import Tally
from evalgate.spec import Rule

STEADY, FAILING, FLAKY = [1] * 4, [0] * 4, [1, 0] * 7


def assessed(old, new, **tags):
    positions = {tag: np.array(cases) for tag, cases in tags.items()}
    return assess([Samples.of(old)], [Samples.of(new)], tags=positions)


def test_breaks_fail_where_they_gather_in_a_tag_and_not_where_they_are_spread():
    old = [STEADY] * 30 + [FAILING] * 10
    new = [[0] * 3] * 5 + [[1]] * 30 + [[0]] * 5
    gathered = assessed(old, new, a=range(5), b=range(5, 10))
    assert (gathered.decision, gathered.broken_tags) == ("fail", ["a"])
    assert assessed(old, new, a=[0, 1, 10, 11, 12], b=[2, 3, 4, 13, 14, 15, 16]).decision == "pass"


def test_a_tag_that_held_all_the_passes_can_break():
    step = assessed([STEADY] * 5 + [FAILING] * 5, [[0] * 3] * 5 + [[1]] * 5, a=range(5))
    assert step.broken_tags == ["a"]


def test_a_tag_of_flaky_cases_is_run_again_and_not_blamed_for_one_bad_round():
    old, new = [FLAKY] * 6 + [STEADY] * 44, [[0]] * 4 + [[1]] * 46
    step = assessed(old, new, flaky=range(6))
    assert (step.broken_tags, step.batch[:4].all()) == ([], True)


def test_a_lone_break_in_a_flaky_suite_is_named_only_once_it_is_beyond_luck():
    def tally(cases):
        return Tally(
            make_trial(f"c{case}", "passed" if passed else "failed", repeat=repeat)
            for case, results in enumerate(cases)
            for repeat, passed in enumerate(results)
        )

    old = tally([STEADY] * 30 + [FLAKY, [1] * 13 + [0]] * 10)
    rules = [Rule(metric="cases_broken", condition="== 0")]
    found = []
    for runs in (3, 13):
        new = tally([[0] * runs] + [[1]] * 49)
        comparison = compare(old, new)
        (rule,) = evaluate_rules(rules, new, comparison)
        found.append((comparison.cases[0].label, rule.verdict, wanted_repeats(rules, comparison)))
    assert found == [("worse", "inconclusive", {0: 1}), ("broke", "fail", {})]


@pytest.mark.parametrize(("flaky", "label"), [(10, "fixed"), (60, "better")])
def test_many_single_passes_are_fixes_unless_the_suite_is_very_flaky(flaky, label):
    old = Samples.of([FAILING] * 10 + [FLAKY] * flaky)
    assert label_cases(old, Samples.of([[1]] * len(old)))[:10] == [label] * 10


def test_a_tiny_noisy_suite_stops_early_and_says_what_it_can_show():
    old = [FLAKY] * 5 + [STEADY] * 5
    step = assessed(old, [[1, 0]] * 5 + [[1, 1]] * 5)
    assert (step.decision, step.done, 0.1 < step.smallest_drop < 0.3) == ("pass", True, True)
    assert assessed(old, [[1, 0]] * 5 + [[0] * 4] * 2 + [[1, 1]] * 3).decision == "fail"
    assert assessed([STEADY] * 10, [[1, 0]] * 10).smallest_drop == 0


def measured(rng, scale, repeats):
    values = scale * rng.lognormal(0, 0.4, (20, repeats))
    return Tally(
        make_trial(f"c{case}", repeat=repeat, metrics={"words": value})
        for (case, repeat), value in np.ndenumerate(values)
    )


@pytest.mark.parametrize("metric", ["words", "words_p90"])
@pytest.mark.parametrize(("scale", "least", "most"), [(1, 0, 1), (1.6, 18, 20)])
def test_a_rule_that_compares_fails_only_beyond_noise(metric, scale, least, most):
    rng, rules = np.random.default_rng(0), [Rule(metric=metric, compare="ratio", condition="<= 1")]
    blocked = 0
    for _ in range(20):
        new = measured(rng, scale, 4)
        (result,) = evaluate_rules(rules, new, compare(measured(rng, 1, 4), new))
        blocked += result.verdict != "pass"
    assert least <= blocked <= most


def test_thin_evidence_is_not_taken_for_noise_and_a_demanded_gain_gets_no_allowance():
    old = Tally(
        make_trial("a", repeat=n, metrics={"words": v}) for n, v in enumerate([5, 15, 8, 12])
    )
    new = Tally([make_trial("a", metrics={"words": 13})])
    comparison = compare(old, new)
    limit, gain = (Rule(metric="words", compare="change", condition=c) for c in ("<= 1", "<= -1"))
    verdicts = [result.verdict for result in evaluate_rules([limit, gain], new, comparison)]
    assert (verdicts, wanted_repeats([limit], comparison)) == (["inconclusive", "fail"], {0: 1})


@pytest.mark.parametrize(("factor", "least", "most"), [(1, 0, 0), (2, 38, 40)])
def test_growth_shows_though_a_few_cases_hold_most_tokens(factor, least, most):
    rng, exceeded = np.random.default_rng(0), 0

    def run(sizes, batch):
        runs = zip(sizes, batch, strict=True)
        return Samples.of((size * rng.lognormal(0, 0.5, n)).tolist() for size, n in runs)

    for _ in range(40):
        sizes = rng.lognormal(7, 1.5, 50)
        old, new = run(sizes, [4] * 50), run(factor * sizes, [1] * 50)
        while (batch := growth_batch(old, new)).any():
            new += run(factor * sizes, batch)
        exceeded += growth(old, new).exceeded
    assert least <= exceeded <= most


def test_a_case_whose_confirming_run_passed_did_not_break():
    old = Samples.of([[1] * 16] * 20)
    new = Samples.of([[0] * 3, [0, 1], *[[1]] * 18])
    assert label_cases(old, new)[:2] == ["broke", "flaky"]
