"""Where one decision turns into another. Simulations are too coarse to hold these in place."""

import numpy as np
import pytest

from evalgate.gate.stats import Samples, assess, change
from evalgate.gate.stats.posterior import Estimate, Posterior

STEADY, FLAKY = [1, 1, 1, 1], [1, 0, 1, 1]
USUAL = {"max_drop": 0.01, "detect_drop": 0.05, "unlisted": 0, "error_share": 1.0}


@pytest.fixture
def read(monkeypatch):
    """Judge a drop, given the chances of no drop at all, of a negligible one and of a large one."""

    def judge(drop, none=0.0, tiny=0.0, large=0.0, *, cases=40, flaky=1, waiting=0, **question):
        chances = np.array([none, tiny, 1 - none - tiny - large, large])
        edge = question.pop("large_from", 0.04)
        moves = np.array([0.01, -0.005, 0.001 - edge, -0.001 - edge])
        posterior = Posterior(chances, moves, np.zeros(4))
        old = Samples.of([STEADY] * (cases - flaky) + [FLAKY] * flaky)
        count = old.count * (np.arange(cases) >= waiting)
        new = Samples(count, count * (old.means - drop), count * old.means)
        found = Estimate(posterior, -2.0, 2.0, old.means, new.means, np.ones(cases))
        monkeypatch.setattr(change, "estimate", lambda *_: found)
        asked = change.Question(chosen=np.zeros(cases, bool), **USUAL | question)
        return change.read_change(old, new, asked)

    return judge


@pytest.fixture
def without_model(monkeypatch):
    """Judge each case's results where the model cannot tell whether they fell."""

    def judge(old, new, **question):
        old, new = Samples.of(old), Samples.of(new)
        undecided = Posterior(np.ones(1), np.zeros(1), np.ones(1))
        found = Estimate(undecided, -1.0, 1.0, old.means, new.means, None)
        monkeypatch.setattr(change, "estimate", lambda *_: found)
        asked = change.Question(chosen=np.zeros(len(old), bool), **USUAL | question)
        return change.read_change(old, new, asked).change.decision

    return judge


@pytest.mark.parametrize(
    ("doubt", "limit", "suite"),
    [
        ("tiny", 0.08, {}),
        ("none", 0.05, {}),
        ("tiny", 0.02, {"waiting": 1}),
        ("tiny", 0.032, {"cases": 39}),
        ("none", 0.02, {"cases": 39}),
        ("tiny", 0.032, {"cases": 50, "flaky": 16}),
        ("tiny", 0.08, {"cases": 50, "flaky": 15}),
        ("tiny", 0.04, {"error_share": 0.5}),
    ],
)
def test_how_much_doubt_a_failure_may_leave(read, doubt, limit, suite):
    sure, unsure = (read(0.03, **{doubt: limit * k}, **suite) for k in (0.99, 1.01))
    assert (sure.change.decision, sure.settled, sure.change.high) == ("fail", True, 0)
    assert (unsure.change.decision, unsure.settled) == ("pass", False)
    assert (unsure.change.low, unsure.change.high, unsure.change.unseen_drop) == (-1, 1, 1)


@pytest.mark.parametrize(
    ("drop", "none", "question", "decision"),
    [
        (0.01, 0, {}, "pass"),
        (0.011, 0, {}, "fail"),
        (0.049, 0.5, {}, "pass"),
        (0.05, 0.5, {}, "inconclusive"),
        (0.2, 0.5, {"showable_drop": 0.2}, "inconclusive"),
        (0.19, 0.061, {"showable_drop": 0.2}, "pass"),
        (0.05, 0.059, {"showable_drop": 0.2}, "inconclusive"),
        (0.049, 0.059, {"showable_drop": 0.2}, "pass"),
    ],
)
def test_a_drop_that_is_not_shown_passes_only_if_it_is_small(read, drop, none, question, decision):
    assert read(drop, none, **question).change.decision == decision


@pytest.mark.parametrize(
    ("none", "large", "waiting", "settled"),
    [
        (0.9, 0.029, 0, True),
        (0.9, 0.031, 0, False),
        (0.9, 0.014, 1, True),
        (0.9, 0.016, 1, False),
        (0.31, 0, 0, True),
        (0.29, 0, 0, False),
    ],
)
def test_a_pass_is_settled_once_a_large_drop_is_ruled_out(read, none, large, waiting, settled):
    reading = read(0, none, large=large, waiting=waiting)
    assert (reading.settled, reading.sampled) == (settled, bool(waiting))


@pytest.mark.parametrize(("cases", "edge"), [(2, 0.04), (5, 0.0555), (10, 0.1525), (15, 0.1525)])
def test_a_tiny_noisy_suite_rules_out_a_larger_drop_unless_runs_are_cheap(read, cases, edge):
    suite = {"cases": cases, "showable_drop": 0.2, "large_from": edge}
    assert [read(0, 0.9, large=p, **suite).settled for p in (0.029, 0.031)] == [True, False]


def test_an_open_verdict_is_never_settled(read):
    assert not read(0.05, none=0.9).settled


def test_the_other_metrics_share_less_doubt_than_the_first(monkeypatch):
    shares = []

    def noting(old, new, question):
        shares.append(question.error_share)
        return change.read_change(old, new, question)

    monkeypatch.setattr("evalgate.gate.stats.diff.read_change", noting)
    metrics = [Samples.of([[score] * 4] * 5) for score in (1, 0.5, 1, 0.25)]
    assert assess(metrics, metrics).decision == "pass"
    assert shares == [1, 0.2, 0.2]


def test_a_metric_that_is_a_copy_on_one_side_only_is_judged_apart():
    good, bad = (Samples.of([[score] * 4] * 5) for score in (1, 0.5))
    assert assess([good, good], [good, bad]).decision == "fail"


@pytest.mark.parametrize(("failures", "excused"), [(7, True), (8, False)])
def test_a_tiny_noisy_suite_does_not_excuse_a_case_that_never_passes(failures, excused):
    old = Samples.of([[1] * 4] + [[1, 0] * 2] * 7)
    step = assess([old], [Samples.of([[0] * failures] + [[1, 0] * 2] * 7)])
    assert (step.smallest_drop > 0) == excused


def test_a_sample_of_a_large_suite_is_not_a_tiny_suite():
    side = [Samples.of([[1, 0] * 2] * 8)]
    assert assess(side, side).smallest_drop > 0
    assert assess(side, side, population=100).smallest_drop == 0


def test_a_case_that_may_have_broken_runs_on_once_the_gate_has_failed():
    flaky, scores = [[1, 0] * 7] * 30, Samples.of([[0.9] * 4] * 31)
    old, new = Samples.of([[1] * 4, *flaky]), Samples.of([[0] * 3, *flaky])
    step = assess([old, scores], [new, Samples.of([[0.5] * 4] * 31)])
    assert (step.decision, step.batch.tolist()) == ("fail", [1] + [0] * 30)


@pytest.mark.parametrize(
    ("old", "new", "decision"),
    [([1] * 4, [0] * 3, "fail"), ([1] * 9, [0] * 2, "pass"), ([1] * 5 + [0], [0] * 4, "pass")],
)
def test_repeats_that_never_disagree_need_no_model(without_model, old, new, decision):
    sides = ([case] + [STEADY] * 29 for case in (old, new))
    assert without_model(*sides) == decision


@pytest.mark.parametrize(
    ("cases", "old", "new", "question", "fails"),
    [
        (20, [STEADY], [[0] * 8], {}, True),
        (20, [STEADY], [[0] * 7], {}, False),  # luck could still explain it
        (20, [STEADY], [[0] * 8], {"error_share": 0.5}, False),
        (20, [STEADY], [[0] * 8], {"unlisted": 1}, False),
        (20, [STEADY], [[0] * 23 + [1]], {}, False),
        (33, [STEADY], [[0] * 12], {}, True),
        (34, [STEADY], [[0] * 12], {}, False),  # under halfway to `detect_drop`
        (20, [STEADY], [[0] * 8], {"max_drop": 0, "detect_drop": 0.1}, False),  # just halfway
        (20, [STEADY, [0, 1]], [[0] * 8, [1]], {}, True),
        (20, [STEADY, [0, 0, 1]], [[0] * 8, [1]], {}, False),  # another case may have won
    ],
)
def test_a_case_that_surely_stopped_passing_fails_a_small_noisy_suite(
    without_model, cases, old, new, question, fails
):
    sides = (side + [FLAKY] * (cases - len(side)) for side in (old, new))
    assert (without_model(*sides, **question) == "fail") == fails


@pytest.mark.parametrize(("cases", "repeats"), [(1, 4), (3, 4), (10, 2)])
def test_identical_results_are_enough_only_after_some_runs(cases, repeats):
    old = [Samples.of([[1] * 4] * cases)]
    done = [assess(old, [Samples.of([[1] * n] * cases)]).done for n in (1, repeats)]
    assert done == [False, True]


@pytest.mark.parametrize(("after", "decision"), [(0.85, "pass"), (0.4, "inconclusive")])
def test_a_check_that_few_cases_have_is_asked_for_a_larger_drop(after, decision):
    passes = Samples.of([[1] * 4] * 100)
    old, new = (Samples.of([case] + [[]] * 99) for case in ([1, 0.9] * 2, [after]))
    assert assess([passes, old], [passes, new]).decision == decision


def test_a_score_is_compared_only_where_both_sides_have_it():
    passes = Samples.of([[1] * 4] * 6)
    old = Samples.of([[0.9] * 4] * 5 + [[]])
    new = Samples.of([[]] + [[0.9] * 4] * 5)
    step = assess([passes, old], [passes, new], max_drop=0)
    assert (step.decision, step.done, step.changes[1].cases) == ("pass", True, 4)
    assert step.changes[1].change == pytest.approx(0)


def test_a_settled_metric_does_not_stop_repeats_for_an_open_one():
    passes = Samples.of([[1] * 4] * 20)
    old, new = (Samples.of([scores * 2] * 20) for scores in ([0.7, 0.9], [0.68, 0.88]))
    assert assess([passes], [passes]).done
    assert assess([passes, old], [passes, new]).batch.tolist() == [2] * 20


@pytest.mark.parametrize(("best", "decision"), [(0.8, "pass"), (0.85, "fail")])
def test_a_noisy_suite_is_below_its_best_only_beyond_noise(best, decision):
    side = [Samples.of([STEADY] * 20 + [[1, 0] * 7] * 20)]
    assert assess(side, side, best=best).decision == decision
