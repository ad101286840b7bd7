"""The value, the range and the verdict of a rule, on tallies made by hand."""

from math import inf

import pytest
from tally_factory import LETTERS, check, checked, many, spending, tally

from evalgate.base.errors import UsageError
from evalgate.gate.comparison import compare
from evalgate.gate.measures import read_rule
from evalgate.gate.rules import evaluate_rules, wanted_repeats, worst
from evalgate.spec import Rule
from evalgate.trials import StepRecord

MISSING = (None, -inf, inf)


def rule(metric, condition=">= 0", **keys):
    return Rule(metric=metric, condition=condition, **keys)


def reading(old, new, metric, **keys):
    found = read_rule(rule(metric, **keys), new, compare(old, new), 0)
    return found.value, found.low, found.high


def verdicts(old, new, *rules):
    return [result.verdict for result in evaluate_rules(rules, new, old and compare(old, new))]


def turns(*values):
    return [{"metrics": {"turns": value}} for value in values]


def test_joined_verdicts_pass_only_if_all_do():
    joined = [[], ["pass"], ["pass", "inconclusive"], ["pass", "inconclusive", "fail"]]
    assert [worst(each) for each in joined] == ["inconclusive", "pass", "inconclusive", "fail"]


@pytest.mark.parametrize(
    ("value", "condition", "verdict"),
    [(1e-13, "== 0", "pass"), (1e-6, "== 0", "fail"), (0.1 + 0.2, "<= 0.3", "pass")],
)
def test_only_a_rounding_error_is_forgiven(value, condition, verdict):
    assert verdicts(None, tally(x=turns(value)), rule("turns", condition)) == [verdict]


def test_a_system_that_passes_nothing_meets_no_rule_on_speed_alone():
    quick, slow = rule("latency", "< 1"), rule("latency", "> 1")
    assert verdicts(None, tally(x="C"), quick, slow) == ["inconclusive", "fail"]
    assert verdicts(None, tally(x="C", y="P"), quick) == ["pass"]
    assert verdicts(None, tally(x="F"), quick, rule("pass_rate")) == ["pass", "pass"]


def test_trials_that_never_ran_leave_a_rule_open():
    results = evaluate_rules([rule("pass_rate", ">= 1")], tally(x="P"), unseen=1)
    assert results[0].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("old", "new", "how", "expected"),
    [
        ("PPEF", "PEFF", "change", (-0.25, -0.5, 0)),
        ("PPEF", "PEFF", "ratio", (0.5, 1 / 3, 1)),
        ("PPFF", "EFFF", "ratio", (0, 0, 0.5)),
        ("FF", "PP", "ratio", MISSING),
    ],
)
def test_unknown_results_on_either_side_widen_the_range(old, new, how, expected):
    assert reading(tally(x=old), tally(x=new), "pass_rate", compare=how) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (turns(2), turns(-3), (-1.5, -1.5, -1.5)),
        ([*turns(2), "P"], turns(3), (1.5, -inf, inf)),
        (turns(2), [*turns(3), "P"], (1.5, -inf, inf)),
        (turns(2), "P", MISSING),
        ("P", turns(2), MISSING),
    ],
)
def test_a_ratio_of_values_with_gaps_has_no_bounds(old, new, expected):
    assert reading(tally(x=old), tally(x=new), "turns", compare="ratio") == expected


@pytest.mark.parametrize(
    ("keys", "change"),
    [
        ({}, 1.5),
        ({"tag": "t"}, 1),
        ({"split": "test"}, 2),
        ({"scope": "overall"}, -2.5),
        ({"scope": "overall", "tag": "t"}, 1),
        ({"scope": "overall", "split": "test"}, 2),
        ({"tag": "absent"}, None),
    ],
)
def test_a_rule_compares_the_cases_that_it_covers(keys, change):
    labels = {"tags": {"a": ["t"]}, "test_split": ["b"]}
    old = tally(gone=turns(9), a=turns(1), b=turns(2), waiting=turns(10), **labels)
    new = tally(b=turns(4), a=turns(2), waiting="", **labels)
    assert reading(old, new, "turns", compare="change", **keys)[0] == change


def test_scores_are_compared_on_the_checks_that_both_sides_have():
    old = tally(x=[checked(check("a"), check("b", required=False))])
    scores = check("a", 0.75), check("b", 0.25, required=False), check("c")
    new = tally(x=[checked(*scores, check("d", 0, skipped=True))])
    assert reading(old, new, "score", compare="change")[0] == -0.5
    assert reading(old, new, "score_min", compare="change")[0] == -0.75
    assert reading(old, new, "score_p99", compare="change")[0] == -0.25
    assert reading(old, new, "score_min", compare="change", scope="overall")[0] == -1
    assert reading(old, new, "score_max", scope="like_for_like")[0] == 1


@pytest.mark.parametrize(
    ("metric", "keys", "expected"),
    [
        ("cases_broken", {}, (1, 1, 3)),
        ("cases_broken", {"tag": "t"}, (0, 0, 1)),
        ("cases_broken", {"tag": "absent"}, MISSING),
        ("cases_fixed", {}, (2, 2, 3)),
        ("overlap", {}, (0.75, 0.75, 0.75)),
        ("overlap", {"tag": "t"}, (0.5, 0.5, 0.5)),
        ("overlap", {"split": "test"}, (0, 0, 0)),
        ("overlap", {"tag": "absent"}, MISSING),
    ],
)
def test_counts_of_cases_leave_room_for_those_in_doubt(metric, keys, expected):
    labels = {"tags": {"b": ["t"], "gone": ["t"]}, "test_split": ["f"]}
    old = tally(**dict.fromkeys([*"abcfg", "gone"], "PPPP"), d="FFFF", e="FFFF", **labels)
    new = tally(a="FFFF", b="F", c="E", d="PPPP", e="PPPP", f="P", g="P", edited=["f"], **labels)
    assert reading(old, new, metric, **keys) == expected


@pytest.mark.parametrize("trials", ["P", "F", "U", "C", "E"])
@pytest.mark.parametrize("keys", [{"metric": "typo"}, {"metric": "latency", "step": "typo"}])
def test_an_unknown_name_is_refused_once_a_trial_has_finished(trials, keys):
    if trials in "CE":
        assert verdicts(None, tally(x=trials), rule(**keys)) == ["inconclusive"]
    else:
        with pytest.raises(UsageError, match="typo"):
            verdicts(None, tally(x=trials), rule(**keys))


def test_totals_are_never_compared():
    side = tally(x=turns(1, 2))
    assert reading(side, side, "turns_total", scope="like_for_like")[0] == 3
    with pytest.raises(UsageError, match="Remove _total"):
        reading(side, side, "turns_total", compare="change")


@pytest.mark.parametrize("metric", ["turns", "turns_p50", "turns_max"])
@pytest.mark.parametrize(
    ("how", "condition", "sign"),
    [("change", "<= 0", 1), ("change", ">= 0", -1), ("ratio", "<= 1", 1), ("ratio", ">= 1", -1)],
)
def test_noise_excuses_only_a_move_that_it_could_explain(metric, how, condition, sign):
    old, bound = tally(**many(6, turns(20, 30) * 2)), rule(metric, condition, compare=how)
    moved = turns(20 + 15 * sign, 30 + 15 * sign) * 2
    assert verdicts(old, tally(**many(6, moved)), bound) == ["fail"]
    stray = many(6, turns(20, 30) * 2) | {"c0": turns(20, 30, 20 + sign, 30 + sign)}
    assert verdicts(old, tally(**stray), bound) == ["pass"]


@pytest.mark.parametrize(
    ("keys", "extra", "verdict"),
    [
        ({}, {"added": "P"}, "pass"),
        ({"scope": "overall"}, {}, "pass"),
        ({"scope": "overall"}, {"added": "F"}, "fail"),
        ({"tag": "t"}, {"y": "FFFF" * 4}, "pass"),
        ({"split": "test"}, {"y": "FFFF" * 4}, "pass"),
        ({}, {"y": "FFFF" * 4}, "fail"),
    ],
)
def test_noise_is_judged_on_the_rules_own_cases(keys, extra, verdict):
    labels = {"tags": {"x": ["t"]}, "test_split": ["x"]}
    old = tally(x="PPPF", y="PPPP" * 4, **labels)
    new = tally(**{"x": "PPFF", "y": "PPPP"} | extra, **labels)
    assert verdicts(old, new, rule("pass_rate", compare="change", **keys)) == [verdict]


def test_a_step_is_known_by_its_checks():
    old, new = (tally(x=[checked(check("a", v, step="reply"), check("b"))]) for v in (1, 0.75))
    assert reading(old, new, "score", step="reply")[0] == 0.75
    assert reading(old, new, "score", step="reply", compare="change")[0] == -0.25


@pytest.mark.parametrize(
    ("new", "condition", "verdict", "repeats"),
    [
        (turns(10, 21), "<= 0", "inconclusive", {1: 2}),
        (turns(10, 21) * 2, "<= 0", "pass", {1: 4}),
        (turns(10, 21) * 4, "<= 0", "pass", {}),
        (turns(10, 21) * 2, "<= -1", "fail", {}),  # it demands a gain, which noise cannot excuse
        (turns(90, 91) * 4, "<= 0", "fail", {}),
    ],
)
def test_a_move_within_noise_passes_only_after_enough_repeats(new, condition, verdict, repeats):
    old, new = tally(x=turns(10, 20) * 2), tally(added="P", x=new)
    bound = rule("turns", condition, compare="change")
    assert verdicts(old, new, bound) == [verdict]
    assert wanted_repeats([bound], compare(old, new)) == repeats


def test_a_rule_on_broken_cases_has_suspects_run_again():
    old = tally(a="PPPP", b="PPPP", c="PPPP")
    comparison = compare(old, tally(a="P", b="F", c="E"))
    assert wanted_repeats([rule("cases_broken", "== 0")], comparison) == {1: 1}
    assert wanted_repeats([rule("pass_rate")], comparison) == {}


@pytest.mark.parametrize(("condition", "verdict"), [("== 0.5", "inconclusive"), ("== 2", "fail")])
def test_a_bound_inside_the_range_may_yet_be_met(condition, verdict):
    assert verdicts(None, tally(x="E"), rule("pass_rate", condition)) == [verdict]


def test_a_step_that_only_the_snapshot_has_is_unknown_and_no_mistake():
    old = tally(x=[checked(check("a", step="reply", required=False), check("b"))])
    new = tally(x=[checked(check("b"))])
    assert reading(old, old, "a", step="reply")[0] == 1
    assert reading(old, new, "a", step="reply", compare="change") == MISSING
    with pytest.raises(UsageError, match="no step"):
        reading(old, new, "a", step="typo", compare="change")


def test_a_step_is_known_though_no_check_looked_at_it():
    side = tally(x=[LETTERS["U"] | {"steps": [StepRecord("route", "passed", seconds=2)]}])
    assert verdicts(None, side, rule("latency", "== 2", step="route")) == ["pass"]


def test_a_rule_that_covers_no_paired_case_is_open():
    bound = rule("pass_rate", compare="change", tag="absent")
    assert verdicts(tally(x="P"), tally(x="P"), bound) == ["inconclusive"]


@pytest.mark.parametrize(("how", "condition"), [("change", ">= 0"), ("ratio", ">= 1")])
def test_noise_does_not_excuse_a_move_while_results_are_unknown(how, condition):
    bound = rule("pass_rate", condition, compare=how)
    assert verdicts(tally(x="PPPF"), tally(x="PPFFE"), bound) == ["inconclusive"]
    assert verdicts(tally(x="PPPF"), tally(x="PPFFP"), bound) == ["pass"]


def test_a_count_has_no_noise():
    old, new = tally(x="PPPP"), tally(x="PPPE")
    assert verdicts(old, new, rule("error_rate", "<= 0", compare="change")) == ["fail"]


def test_a_move_that_looks_real_gets_more_repeats_than_others():
    old, new = tally(x=turns(10, 20) * 2), tally(x=turns(20, 30) * 4)
    assert wanted_repeats([rule("turns", "<= 0", compare="change")], compare(old, new)) == {0: 8}


def test_a_case_that_did_better_may_have_been_fixed():
    old, new = tally(x="FFFF", **many(10, "PF" * 7)), tally(x="P", **many(10, "P"))
    assert reading(old, new, "cases_fixed") == (0, 0, 1)


def test_overall_has_no_allowance_once_a_case_is_gone():
    bound = rule("pass_rate", compare="change", scope="overall")
    assert verdicts(tally(x="PPPF", gone="P"), tally(x="PPFF"), bound) == ["fail"]


def test_rules_share_their_chance_of_a_false_alarm():
    old, new = tally(x=turns(10, 20) * 2), tally(x=turns(90, 91) * 4)
    bound = rule("turns", "<= 0", compare="change")
    assert verdicts(old, new, bound) == ["fail"]
    assert verdicts(old, new, *[bound] * 4) == ["pass"] * 4


def test_repeats_for_usage_are_kept_beside_those_for_rules():
    old, new = (tally(x=[spending(100), spending(most)]) for most in (120, 400))
    assert wanted_repeats([rule("pass_rate", compare="change")], compare(old, new)) == {0: 2}


def test_a_steps_pass_rate_is_compared_and_not_that_of_the_whole_trial():
    old, new = (tally(x=[checked(check("a", step="route"), check("b", v))]) for v in (1, 0))
    assert reading(old, new, "pass_rate", step="route", compare="change")[0] == 0


def test_a_rule_on_a_steps_score_speaks_for_a_system_that_passes_nothing():
    side = tally(x=[checked(check("a", step="route"), check("b", 0)) | {"metrics": {"a": 7}}])
    assert verdicts(None, side, rule("a", step="route"), rule("latency", "< 1")) == ["pass"] * 2


def test_a_rule_says_what_is_not_known():
    old, new = tally(x="PPPP", y=turns(2)), tally(x="F", y=turns(3))
    rules = rule("cases_broken"), rule("cases_fixed"), rule("turns", compare="ratio")
    results = evaluate_rules(rules, new, compare(old, new))
    assert [bool(result.gap) for result in results] == [True, False, True]


def test_a_step_that_was_always_skipped_is_known_and_a_check_is_no_step():
    side = tally(x=[{"steps": [StepRecord("route", "skipped")]}])
    assert verdicts(None, side, rule("latency", step="route")) == ["inconclusive"]
    with pytest.raises(UsageError, match="no step"):
        verdicts(None, side, rule("latency", step="equals"))


def test_a_result_gives_its_rule_and_value():
    rules = rule("pass_rate", "> 0", message="Keep it up."), rule("cases")
    results = evaluate_rules(rules, tally(x="PF"))
    assert [(r.rule, r.metric, r.condition, r.value, r.message) for r in results] == [
        (rules[0].label, "pass_rate", "> 0", 0.5, "Keep it up."),
        (rules[1].label, "cases", ">= 0", 1, ""),
    ]
