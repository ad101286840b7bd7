"""When noise excuses a rule that compares, and which runs it asks for."""

import numpy as np
import pytest
from tally_factory import check, checked, many, spending, tally

from evalgate.gate.comparison import compare
from evalgate.gate.rule_noise import chance_of_no_move
from evalgate.gate.rules import evaluate_rules, wanted_repeats
from evalgate.gate.stats import MAX_REPEATS, Samples
from evalgate.spec import Rule
from evalgate.trials import StepRecord


def outcome(old, new, metric="turns", condition="== 0", **keys):
    """The verdict of a rule on a change, and the repeats that it wants, by case."""
    rules = [Rule(metric=metric, condition=condition, compare="change", **keys)]
    comparison = compare(old, new)
    (result,) = evaluate_rules(rules, new, comparison)
    wanted = wanted_repeats(rules, comparison)
    return result.verdict, {new.cases[row].id: more for row, more in wanted.items()}


def turns(*values):
    return [{"metrics": {"turns": value}} for value in values]


@pytest.mark.parametrize(("before", "after"), [(5, 5.25), (5, 4.75), (0, 1)])
@pytest.mark.parametrize(
    ("kept", "runs", "expected"),
    [
        (2, 1, ("fail", {})),
        (1, 1, ("inconclusive", {"x": 1, "same": 1})),
        (1, 2, ("inconclusive", {"same": 1})),
        (1, 3, ("fail", {})),
    ],
)
def test_a_value_that_never_varies_is_believed_once_either_side_has_repeated_it(
    before, after, kept, runs, expected
):
    old = tally(x=turns(before) * kept, same=turns(before) * kept)
    new = tally(x=turns(after) * runs, same=turns(before))
    assert outcome(old, new) == expected


def test_one_failure_may_be_a_slip_but_one_lower_grade_of_a_steady_check_is_not():
    old, new = (tally(x=trials, **many(9, "PPPP")) for trials in ("PPPP", "F"))
    assert outcome(old, new, "pass_rate") == ("inconclusive", {"x": 1})
    old, new = (
        tally(x=[checked(check("a"), check("b", score, required=False))] * runs)
        for score, runs in ((0.75, 4), (0.5, 1))
    )
    assert outcome(old, new, "b") == ("fail", {})


def test_cases_that_did_not_run_are_neither_a_move_nor_run_again():
    old = tally(x=turns(5) * 4, waiting=turns(1) * 4)
    new = tally(x=turns(5) * 4, waiting="")
    assert outcome(old, new, scope="overall") == ("pass", {"x": 4})


@pytest.mark.parametrize(("old", "new"), [([[1], []], [[0], [1]]), ([[1], [1]], [[1], []])])
def test_a_case_with_a_value_on_one_side_only_is_no_move(old, new):
    sides = (Samples.of([case * 4 for case in side]) for side in (old, new))
    assert chance_of_no_move(*sides, np.array([False, True]), up=not old[1], scores=False) == 1


def test_only_the_cases_that_a_rule_covers_run_again():
    tags = {"x": ["t"], "y": ["t"]}
    old = tally(x=turns(10, 20) * 2, y=turns(10, 20) * 2, other=turns(10), tags=tags)
    new = tally(x=turns(10, 21), y=turns(10, 20) * 2, other=turns(10), tags=tags)
    assert outcome(old, new, tag="t") == ("inconclusive", {"x": 2})


@pytest.mark.parametrize("unit", [1e-10, 1, 1e6])
def test_the_unit_of_a_value_does_not_matter(unit):
    old, near, far = (
        tally(**many(6, turns(low * unit, (low + 10) * unit) * 2)) for low in (20, 21, 35)
    )
    assert (outcome(old, near)[0], outcome(old, far)[0]) == ("pass", "fail")


def test_an_extreme_that_leaves_zero_has_moved():
    old, new = (tally(x=turns(value) * 4) for value in (0, 0.5))
    assert outcome(old, new, "turns_max") == ("fail", {})


def test_a_steps_pass_rate_can_move_while_the_whole_trial_fails_as_before():
    def side(routed):
        trial = checked(check("a", routed, step="route"), check("b", 0))
        return tally(x=[trial | {"steps": [StepRecord("route", "passed")]}] * 4)

    assert outcome(side(1), side(0), "pass_rate", step="route") == ("fail", {})


def test_a_pass_rate_moves_only_by_the_checks_that_both_sides_have():
    a, bad = check("a"), check("a", 0)
    old = tally(x=[checked(a)] * 7 + [checked(bad)])
    new = tally(x=[checked(a, check("b", 0))] * 12 + [checked(bad, check("b", 0))] * 4)
    assert outcome(old, new, "pass_rate") == ("pass", {})


def test_a_value_is_not_taken_for_a_pass_or_a_failure_because_it_is_0_or_1():
    def verdicts(low):
        old = tally(**many(6, turns(low, low, low, low + 1)))
        moved = (turns(*[low] * (4 - n), *[low + 1] * n) for n in range(2, 5))
        return [outcome(old, tally(**many(6, trials))) for trials in moved]

    assert verdicts(0) == verdicts(10)


def test_a_rule_says_when_noise_excused_it():
    old, new = tally(x=turns(10, 20) * 2), tally(x=turns(10, 21) * 2)
    rules = [Rule(metric="turns", condition=c, compare="change") for c in ("<= 0", "<= 1")]
    results = evaluate_rules(rules, new, compare(old, new))
    assert [(r.verdict, r.within_noise) for r in results] == [("pass", True), ("pass", False)]


def test_nothing_more_is_run_for_a_rule_once_the_verdict_is_a_failure():
    unsure = Rule(metric="turns", condition="<= 0", compare="change")
    broken = Rule(metric="turns", condition="<= -1", compare="change")
    old, new = tally(x=turns(10, 20) * 2), tally(x=turns(10, 21))
    assert wanted_repeats([unsure, broken], compare(old, new)) == {}
    failing = [fields | {"status": "failed"} for fields in turns(10, 21) * 2]
    assert wanted_repeats([unsure], compare(old, tally(x=failing))) == {}


@pytest.mark.parametrize(("runs", "repeats"), [(MAX_REPEATS - 1, {0: 1}), (MAX_REPEATS, {})])
def test_a_suspect_that_keeps_erring_is_not_run_without_end(runs, repeats):
    comparison = compare(tally(x="PPPP"), tally(x="F" + "E" * (runs - 1)))
    assert wanted_repeats([Rule(metric="cases_broken", condition="== 0")], comparison) == repeats


def test_repeats_for_usage_are_kept_beside_those_for_suspects():
    old, new = (
        tally(x=[spending(100), spending(most)], y=trials)
        for most, trials in ((120, "PPPP"), (400, "F"))
    )
    rules = [Rule(metric="cases_broken", condition="== 0")]
    assert wanted_repeats(rules, compare(old, new)) == {0: 2, 1: 1}


def test_a_rise_is_as_likely_to_be_noise_as_the_same_fall():
    def chance(low, high):
        steady = [[low] * 4] * 10
        old, new = steady + [[high, low] * 7] * 10, steady + [[high] * 3 + [low]] * 10
        sides = Samples.of(old), Samples.of(new)
        return chance_of_no_move(*sides, np.ones(20, bool), up=high > low, scores=True)

    assert chance(0, 1) == pytest.approx(chance(1, 0))
