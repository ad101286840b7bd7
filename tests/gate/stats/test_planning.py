"""Which runs a diff pays for next, and what it says would settle an open verdict."""

import numpy as np
import pytest

from evalgate.gate.stats import Samples, assess

STEADY, COIN, FLAKY = [1] * 4, [1, 0] * 2, [1, 0] * 7


def step(old, new, **options):
    return assess([Samples.of(old)], [Samples.of(new)], **options)


def first(count, cases):
    return np.arange(cases) < count


@pytest.mark.parametrize(("runs", "done"), [(59, False), (60, True)])
def test_a_tiny_noisy_suite_stops_at_sixty_calls(runs, done):
    new = [[0, 0, 0, 0, 1]] * 11 + [[1, 0, 1, 0, 1][: runs - 55]]
    found = step([COIN] * 12, new, max_drop=0.25)
    assert (found.decision, found.done) == ("pass", done)


def test_a_tiny_noisy_suite_follows_up_a_case_that_stopped_passing():
    found = step([STEADY] + [COIN] * 7, [[0] * 3] + [[1, 0, 1, 0, 1]] * 7)
    assert (found.decision, found.batch.tolist()) == ("pass", [1] + [0] * 7)


@pytest.mark.parametrize(("old", "new"), [([0] * 4, [0] * 8), (STEADY, [1] + [0] * 7)])
def test_only_a_case_that_stopped_passing_brings_back_the_usual_limits(old, new):
    assert step([old] + [COIN] * 7, [new] + [COIN] * 7).smallest_drop > 0


def test_nothing_is_run_to_settle_the_mean_once_the_gate_has_failed():
    old, new = [STEADY] + [FLAKY] * 40, [[0] * 24] + [[1], [0]] * 20
    assert not step(old, new).done
    failed = step(old, new, protected=first(1, 41))
    assert (failed.decision, failed.done, failed.repeats_needed) == ("fail", True, 0)


def test_a_protected_case_in_doubt_gets_its_repeats_at_once():
    found = step([STEADY] * 200, [[0]] + [[1]] * 199, protected=first(1, 200))
    assert found.batch.tolist() == [3] + [0] * 199


def test_cases_that_have_yet_to_run_leave_a_drop_in_the_others_open():
    old, ran = [STEADY] * 1000, [[0] * 4] + [[1] * 4] * 19
    assert step(old[:20], ran).decision == "fail"
    found = step(old, ran + [[]] * 980)
    assert (found.decision, found.remedy) == ("inconclusive", "cases")


def test_a_tag_in_doubt_is_named_with_the_repeats_that_would_confirm_it():
    old, new = [[1]] * 3 + [[0]] * 3 + [[1]] * 40, [[0]] * 3 + [[1]] * 43
    found = step(old, new, tags={"a": np.arange(3)})
    assert (found.decision, found.open_tags, found.repeats_needed) == ("inconclusive", ["a"], 3)


def test_the_repeats_that_a_noisy_score_asks_for_are_enough():
    old, pair = [[0.6, 0.9] * 8] * 3, [0.5, 0.8]
    needed = step(old, [pair] * 3).repeats_needed
    assert step(old, [pair * (1 + needed // 2)] * 3).decision == "fail"


def test_where_no_repeats_would_do_the_most_that_were_tried_are_named():
    found = step([[1, 0]] * 16, [[1] * 9 + [0] * 11] * 16)
    assert (found.remedy, found.repeats_needed) == ("snapshot", 20)


def graded(having, fallen, **options):
    """The verdict on 20 cases that pass, of which some have a score, and some of those fell."""
    passes, rest = Samples.of([STEADY] * 20), [[]] * (20 - having)
    old = Samples.of([[0.9] * 4] * having + rest)
    new = Samples.of([[0.3] * 4] * fallen + [[0.9] * 4] * (having - fallen) + rest)
    return assess([passes, old], [passes, new], **options).decision


def test_a_score_that_only_chosen_cases_have_is_not_a_sample():
    assert graded(4, 3, population=1000) == "inconclusive"
    assert graded(4, 3, population=1000, always=first(4, 20)) == "fail"


def test_a_score_that_few_cases_have_is_taken_to_be_as_rare_among_those_left_out():
    assert graded(4, 3, population=22) == "fail"
    assert graded(4, 3, population=40) == "inconclusive"


def test_a_fixed_sample_is_not_repeated_for_the_sake_of_cases_that_it_left_out():
    old, new = [STEADY] * 6 + [[0] * 4] * 2, [[0] * 8] + [[1]] * 7
    assert step(old, new, population=1000, always=first(1, 8)).done


def test_a_fixed_sample_is_not_repeated_for_a_drop_that_the_whole_suite_would_not_feel():
    old, new = [FLAKY] * 40 + [STEADY] * 100, [[0]] * 24 + [[1]] * 116
    assert not step(old, new).done
    assert step(old, new, population=100_000, always=first(40, 140)).done
