"""What pairs with what, and which reasons a comparison gives, on tallies made by hand."""

import pytest
from tally_factory import check, checked, many, spending, tally

from evalgate.gate.assessment import MAX_CHECKS
from evalgate.gate.comparison import Settings, compare
from evalgate.gate.pairing import Results, pair

A, B, BAD_A, BAD_B = check("a"), check("b"), check("a", 0), check("b", 0)
TRACKED_B = check("b", required=False)
GOOD = many(4, "PPPP")


def outcome(old, new, **settings):
    result = compare(old, new, Settings(**settings))
    return result.verdict, *(reason.kind for reason in (*result.failures, *result.doubts))


def counts(results):
    """Passes, known results and unknown ones of the first pair."""
    return results.known.total[0], results.known.count[0], results.unknown[0]


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        (B, B, {"required"}),
        (TRACKED_B, TRACKED_B, {"tracked"}),
        (None, B, {"added"}),
        (None, TRACKED_B, {"added"}),
        (B, None, {"removed"}),
        (TRACKED_B, None, {"dropped"}),
        (B, TRACKED_B, {"removed", "tracked"}),
        (TRACKED_B, B, {"added", "tracked"}),
        (B, check("b", digest="x"), {"edited"}),
        (B, check("b", digest="x", required=False), {"removed"}),
        (TRACKED_B, check("b", digest="x", required=False), {"dropped"}),
        (check("b", type="python"), check("b", type="python", digest="py-x"), {"required"}),
        (check("b", type="python"), check("b", type="python", digest="x"), {"edited"}),
        (check("b", type="python", digest="py-d"), check("b", digest="py-x"), {"edited"}),
        (B, check("b", type="python", digest="py-x"), {"edited"}),
    ],
)
def test_how_a_check_changed(old, new, fields):
    pairing = pair(*(tally(x=[checked(A, *filter(None, [b]))]) for b in (old, new)))
    every = ("required", "tracked", "added", "removed", "dropped", "edited")
    assert {field for field in every if "b" in pairing.check_names(field)} == fields


def test_cases_pair_by_id_and_content_in_any_order():
    old = tally(gone="P", edited_one="P", other_check="P", blind="U", x="PF", y="P")
    cases = {"added": "P", "edited_one": "P", "other_check": [checked(A)], "blind": "U"}
    pairing = pair(old, tally(**cases, y="F", x="PPP", edited=["edited_one"]))
    assert (pairing.ids, pairing.added, pairing.removed) == (["y", "x"], ["added"], ["gone"])
    assert pairing.edited == ["edited_one", "other_check", "blind"]
    assert [side.known.total.tolist() for side in pairing.passes()] == [[1, 1], [0, 3]]


@pytest.mark.parametrize(("old", "new"), ["PE", "PC", "EP", "CP", "CC"])
def test_a_crash_or_an_error_is_no_change_of_checks(old, new):
    pairing = pair(tally(x=old), tally(x=new))
    assert pairing.ids == ["x"]
    assert pairing.check_names("added") == pairing.check_names("removed") == []


def test_only_checks_that_both_sides_require_decide_a_pass():
    only_new, shared = checked(A, BAD_B), checked(BAD_A, B)
    stopped = checked(check("a", 0, skipped=True), BAD_B)
    new = tally(x=["C", shared, only_new, only_new, stopped, stopped, checked(A, B), "E"])
    pairing = pair(tally(x=[checked(A)]), new)
    assert counts(pairing.passes()[1]) == (3, 5, 3)
    assert counts(pairing.scores("a")[1]) == (3, 4, 1)


def test_a_skipped_check_scores_nothing_and_counts_only_where_it_is_shared():
    old = tally(x=[checked(A, B)], y=[checked(A)])
    new = tally(x=[checked(BAD_A, check("b", 0, skipped=True)), "E"], y=[checked(A, B), "E"])
    before, after = pair(old, new).scores("b")
    assert (before.known.total.tolist(), after.known.total.tolist()) == ([1, 0], [0, 0])
    assert (after.known.count.tolist(), after.unknown.tolist()) == ([1, 0], [1, 0])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("PPPP", "PPPP", ("pass",)),
        ("PPPP", "FFFF", ("fail", "pass_rate")),
        ("PPPP", "CCCC", ("fail", "pass_rate")),
        ("PPPP", "EEEE", ("inconclusive", "errors")),
        ("FFFF", "EEEE", ("pass",)),
        ("PPPP", "F", ("inconclusive", "needs_repeats")),
    ],
)
def test_unknown_results_settle_nothing_that_hangs_on_them(old, new, expected):
    assert outcome(tally(**GOOD, x=old), tally(**GOOD, x=new)) == expected


def test_a_new_check_that_stops_the_others_hides_their_results():
    old = tally(**many(4, [checked(A)] * 4))
    new = tally(**many(4, [checked(check("a", 0, skipped=True), BAD_B)] * 4))
    assert outcome(old, new) == ("inconclusive", "changed_checks")


def test_unknown_old_results_may_have_been_passes():
    result = compare(tally(**GOOD, x="EEEE"), tally(**GOOD, x="FFFF"))
    assert (result.verdict, result.changes["pass_rate"].old) == ("inconclusive", 1)


def test_a_thin_snapshot_is_named_as_what_is_short():
    old, new = tally(**many(16, "PF")), tally(**many(16, "P" * 9 + "F" * 11))
    assert outcome(old, new) == ("inconclusive", "needs_snapshot")


def test_a_change_that_hangs_on_errors_is_reported_as_unsettled():
    result = compare(tally(**GOOD, x="PPFF", y="F"), tally(**many(4, "EEEE"), x="PPFF", y=""))
    change = result.changes["pass_rate"]
    assert (change.decision, change.old, change.new) == ("inconclusive", 0.9, 0.1)
    assert result.left_out == 1


def test_a_comparison_with_no_new_trial_is_no_pass():
    assert outcome(tally(**GOOD), tally(**many(4, ""))) == ("inconclusive", "incomplete")
    assert outcome(tally(), tally(**GOOD)) == ("inconclusive", "changed_cases")


@pytest.mark.parametrize(("kept", "verdict"), [(4, "pass"), (3, "inconclusive")])
def test_four_fifths_of_the_snapshot_must_be_left(kept, verdict):
    result = compare(tally(**many(5, "PPPP")), tally(**many(kept, "PPPP")))
    assert (result.verdict, result.overlap) == (verdict, kept / 5)


def test_a_snapshot_of_one_case_can_pass():
    assert outcome(tally(x="PPPP"), tally(x="PPPP")) == ("pass",)


@pytest.mark.parametrize("new", [{}, {"x": "PPPP", "edited": ["x"]}])
def test_a_protected_case_cannot_be_removed_or_edited(new):
    old = tally(**GOOD, x="PPPP", tags={"x": ["protected"]})
    assert outcome(old, tally(**GOOD, **new)) == ("inconclusive", "changed_cases")


@pytest.mark.parametrize("side", [0, 1])
def test_either_side_may_protect_a_case(side):
    tags = [{"x": ["protected"]} if n == side else {} for n in (0, 1)]
    old = tally(x="PPPP", **many(4, "FFFF"), tags=tags[0])
    assert outcome(old, tally(**GOOD, x="FFFF", tags=tags[1])) == ("fail", "protected")


def test_a_tag_that_broke_fails_though_other_cases_were_fixed():
    tags = {name: ["billing"] for name in GOOD}
    others = [f"other{n}" for n in range(8)]
    old = tally(**GOOD, **dict.fromkeys(others, "FFFF"), tags=tags)
    new = tally(**many(4, "FFFF"), **dict.fromkeys(others, "PPPP"), tags=tags)
    assert outcome(old, new) == ("fail", "tag")


@pytest.mark.parametrize(
    ("old", "new", "forbid", "verdict"),
    [
        (B, [], False, "inconclusive"),
        (B, [check("b", digest="x")], False, "inconclusive"),
        (TRACKED_B, [], False, "pass"),
        (TRACKED_B, [], True, "inconclusive"),
        (TRACKED_B, [TRACKED_B], True, "pass"),
    ],
)
def test_a_lost_check_is_a_blind_spot(old, new, forbid, verdict):
    sides = tally(x=[checked(A, old)] * 4), tally(x=[checked(A, *new)] * 4)
    kinds = ["changed_checks"] * (verdict != "pass")
    assert outcome(*sides, forbid_check_edits=forbid) == (verdict, *kinds)


def test_a_rescored_snapshot_in_which_nothing_passes_shows_nothing():
    bad, good = tally(**many(4, "FFFF")), tally(**GOOD)
    assert outcome(bad, bad, rescored=["equals"]) == ("inconclusive", "nothing_passes")
    assert outcome(bad, bad) == outcome(good, good, rescored=["equals"]) == ("pass",)


@pytest.mark.parametrize("required", [True, False])
def test_a_falling_score_fails_only_if_its_check_is_required(required):
    old, new = (
        tally(**many(4, [checked(A, check("b", score, required=required))] * 4))
        for score in (0.875, 0.625)
    )
    assert outcome(old, new) == (("fail", "score") if required else ("pass",))
    assert compare(old, new).tracked == ({} if required else {"b": (0.875, 0.625)})


def test_settings_reach_the_statistics():
    old, new = tally(**GOOD, x="PPPP"), tally(**GOOD, x="FFFF")
    assert outcome(old, new, max_drop=0.25) == outcome(old, new, chosen=list(GOOD)) == ("pass",)
    assert outcome(old, new, chosen=["x"]) == ("fail", "pass_rate")
    assert outcome(old, new, population=1000) == ("inconclusive", "needs_cases")
    assert outcome(new, new, drop_from_best=0.02) == ("fail", "below_best")
    assert outcome(new, new, drop_from_best=0.005) == ("pass",)
    assert outcome(old, tally(**GOOD, x="F"), detect_drop=0.9) == ("pass",)


def test_cases_that_always_run_do_not_speak_for_those_left_out():
    old, new = tally(**many(20, "PPPP")), tally(**many(20, "PPPP") | many(8, "FFFF"))
    assert outcome(old, new, population=2000) == ("fail", "pass_rate")
    assert outcome(old, new, population=2000, always=list(many(8, "")))[0] != "fail"


def test_each_case_has_its_label_and_counts():
    old = tally(a="PPPP", b="PPPP", c="PE", d="FF", e="FFFF", f="P", g="P", waiting="P")
    new = tally(a="FFFF", b="F", c="EE", d="E", e="PPPP", f="P", h="PF", waiting="", edited=["f"])
    assert [(c.id, c.label, c.old, c.new, c.suspect) for c in compare(old, new).cases] == [
        ("a", "broke", (4, 4), (0, 4), False),
        ("b", "broke", (4, 4), (0, 1), True),
        ("c", "error", (1, 2), (0, 2), True),
        ("d", "error", (0, 2), (0, 1), False),
        ("e", "fixed", (0, 4), (4, 4), False),
        ("f", "edited", None, None, False),
        ("g", "removed", None, None, False),
        ("h", "added", None, (1, 2), False),
    ]


@pytest.mark.parametrize(
    ("old", "new", "unbounded", "expected"),
    [
        ((100, 1), (150, 1.5), [], ("pass",)),
        ((100, 1), (151, 1), [], ("fail", "tokens")),
        ((100, 1), (200, 2), ["tokens"], ("fail", "cost")),
        ((None, 1), (None, 2), [], ("fail", "cost")),
        ((100, 0), (100, 2), [], ("pass",)),
    ],
)
def test_tokens_and_cost_each_have_a_limit(old, new, unbounded, expected):
    sides = (tally(**many(4, [spending(*usage)] * 4)) for usage in (old, new))
    assert outcome(*sides, unbounded=unbounded) == expected


def test_growth_that_could_be_noise_asks_for_repeats():
    old = tally(x=[spending(100), spending(120)])
    new = tally(added="P", x=[spending(100), spending(400)])
    assert outcome(old, new) == ("inconclusive", "needs_repeats")
    assert compare(old, new).repeats == {1: 2}
    assert compare(old, tally(x=[spending(100), spending(400), *"E" * 22])).repeats == {}


def test_a_check_skipped_among_changed_checks_is_not_scored():
    new = tally(x=[checked(check("a", 0, skipped=True), BAD_B), checked(A, B)])
    assert counts(pair(tally(x=[checked(A)]), new).scores("a")[1]) == (1, 1, 0)


def test_failures_of_other_cases_do_not_stop_a_case_being_judged_again():
    old = tally(first="P", x=[checked(A)])
    new = pair(old, tally(first="FC", x=[checked(A, BAD_B)])).passes()[1]
    assert new.known.total.tolist() == [0, 1]


def test_an_unknown_result_is_at_best_one_pass():
    old, new = tally(**many(4, "PPPP")), tally(**many(4, "FFFFFFFEEEEEEE"))
    assert outcome(old, new) == ("fail", "pass_rate")


def test_a_closer_look_runs_more_before_a_pass():
    def extra_runs(look):
        sides = ((many(n, "PPPP"), many(n, "P")) for n in (10, 20, 30))
        pairs = ((tally(**old, x="PF" * 7), tally(**new, x="P")) for old, new in sides)
        return sum(compare(*p, Settings(closer_look=look)).assessed.batch.sum() for p in pairs)

    assert extra_runs(True) > extra_runs(False)


def test_past_the_limit_on_checks_the_commonest_are_still_judged():
    def side(score):
        rare = checked(*(check(f"a{n}") for n in range(MAX_CHECKS)))
        return tally(x=[rare] * 4, **many(4, [checked(check("z", score))] * 4))

    assert outcome(side(0.875), side(0.625)) == ("fail", "score")


def test_a_plain_drop_is_not_also_called_a_sum_of_small_ones():
    old, new = tally(**GOOD, x="FFFF"), tally(**many(4, "FFFF"), x="FFFF")
    assert outcome(old, new, drop_from_best=0.1) == ("fail", "pass_rate")


def test_choosing_cases_keeps_what_did_not_pair():
    old, new = tally(**GOOD, gone="P"), tally(**GOOD, added="P")
    pairing = compare(old, new, Settings(chosen=["c0"])).pairing
    assert (pairing.ids, pairing.added, pairing.removed) == (["c0"], ["added"], ["gone"])
    assert pairing.check_names("required") == ["equals"]


def test_a_score_that_never_varied_is_steady():
    old = tally(x=[checked(check("a", 0.75))] * 2, y=[checked(B)])
    assert pair(old, old).scores("a")[0].known.squares.tolist() == [1.125, 0]


def test_a_case_that_nothing_checked_before_has_nothing_to_be_compared_with():
    pairing = pair(tally(x="U"), tally(x="P"))
    assert (pairing.ids, pairing.edited) == ([], ["x"])


def test_a_case_that_nothing_checks_any_more_has_lost_its_checks():
    old, new = tally(**GOOD, x="PPPP"), tally(**GOOD, x="UUUU")
    assert outcome(old, new) == ("inconclusive", "changed_checks")


def test_a_check_that_rescoring_left_unreached_is_unknown_and_no_failure():
    old = tally(**many(4, [checked(A, check("b", 0, skipped=True))] * 4), x=[checked(A, B)] * 4)
    new = tally(**many(4, [checked(A, BAD_B)] * 4), x=[checked(A, B)] * 4)
    assert outcome(old, new, rescored=["a"]) == ("inconclusive", "changed_checks")


def test_an_automatic_sample_starts_with_part_of_the_suite():
    old, new = tally(**many(120, "PP")), tally(**many(120, "") | {"c0": "P"})
    batches = (compare(old, new, Settings(auto_sample=auto)).assessed.batch for auto in (0, 1))
    assert [batch.sum() for batch in batches] == [119, 89]


def test_the_best_pass_rate_is_not_measured_from_a_checks_score():
    side = tally(**many(4, [checked(check("a", 0.75))] * 4))
    assert outcome(side, side, drop_from_best=0.1) == ("fail", "below_best")


def test_a_case_shows_its_error_only_if_it_has_no_result():
    cases = compare(tally(x="P", y="P"), tally(x="E", y="FE", added="F", waiting="")).cases
    wrong = 'expected "right", got "wrong"'
    assert [case.reason for case in cases] == ["no reply in time", wrong, wrong, ""]
    assert cases[-1].new is None


def test_a_tracked_score_is_averaged_over_the_cases_that_have_it_on_both_sides():
    def run(score):
        return [checked(A, check("b", score, required=False))] if score else "E"

    old, new = tally(x=run(0.5), y=run(1), z=run(None)), tally(x=run(0.25), y="E", z=run(1))
    assert compare(old, new).tracked == {"b": (0.5, 0.25)}


@pytest.mark.parametrize(
    ("old", "new", "slower"), [(1, 2, True), (1, 1.4, False), (0.02, 0.04, False), (0, 1, False)]
)
def test_a_much_slower_system_is_reported_and_passes(old, new, slower):
    result = compare(*(tally(**many(4, [{"seconds": seconds}] * 4)) for seconds in (old, new)))
    assert (result.verdict, bool(result.slower)) == ("pass", slower)


def test_totals_leave_room_for_unknown_results():
    results = Results.of_totals([1, 0.5], [2, 1], [0, 1])
    assert [results.filled(value).means.tolist() for value in (0, 1)] == [[0.5, 0.25], [0.5, 0.75]]
    assert results.known.binary


def test_a_case_gets_the_repeats_that_either_tokens_or_cost_need():
    def repeats(tokens, cost):
        old = tally(x=[spending(100, 1), spending(120, 1.2)] * 2)
        new = tally(x=[spending(100, 1), spending(tokens, cost), spending(100), spending(tokens)])
        return compare(old, new).repeats[0]

    alone = repeats(400, 1.2), repeats(120, 4)
    assert alone[0] > alone[1]
    assert repeats(400, 4) == alone[0]


def test_the_reported_change_is_in_plain_pass_rates_with_its_decision_and_limit():
    old, new = tally(x="PF" * 7, y="PPPP"), tally(x="P", y="PPPP")
    result = compare(old, new, Settings(max_drop=0.02))
    change = result.changes["pass_rate"]
    assert (change.old, change.decision, result.max_drop) == (0.75, "pass", 0.02)
    assert compare(old, tally(x="PPPF", y="P")).changes["pass_rate"].new == 0.875


def test_a_case_that_has_not_run_hides_none_after_it():
    old = tally(waiting="P", x="PPPP")
    assert [case.id for case in compare(old, tally(waiting="", x="FFFF")).cases] == ["x"]


def test_growth_is_given_as_a_multiple():
    sides = (tally(x=[spending(tokens)] * 4) for tokens in (100, 250))
    assert "2.5 times" in compare(*sides).failures[0].cause


def test_a_protected_case_in_doubt_is_named():
    old, new = tally(**GOOD, x="PPPP", tags={"x": ["protected"]}), tally(**GOOD, x="F")
    (doubt,) = compare(old, new).doubts
    assert (doubt.kind, ": x." in doubt.text) == ("needs_repeats", True)


def test_a_lucky_run_shows_no_rise_past_the_whole_suite():
    old = tally(**many(20, "PPPP"), flaky="FPPPPPPP")
    change = compare(old, tally(**many(20, "P"), flaky="P")).changes["pass_rate"]
    assert change.old + change.change == pytest.approx(1)
