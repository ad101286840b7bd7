"""Verdicts, labels and batches on suites whose right answer is plain."""

import numpy as np
import pytest

from evalgate.gate.stats import MAX_REPEATS, Samples, assess, label_cases, snapshot_batch


def steady(scores, repeats):
    count = np.broadcast_to(repeats, len(scores)).astype(np.int64)
    scores = np.asarray(scores, dtype=float)
    return Samples(count, count * scores, count * scores**2)


def suite(cases, broken=0):
    return [0] * broken + [1] * (cases - broken)


def diff(before, after, kept=4, **options):
    """Run a diff of a system that never varies, to its end."""
    old, new = steady(before, kept), steady(after, 0)
    while not (step := assess([old], [new], **options)).done:
        new += steady(after, step.batch)
    return step, new.count


@pytest.mark.parametrize(
    ("cases", "broken", "decision"),
    [(1, 1, "fail"), (20, 1, "fail"), (100, 1, "pass"), (100, 2, "fail"), (1000, 12, "fail")],
)
def test_a_steady_suite_fails_on_more_than_one_point(cases, broken, decision):
    step, count = diff(suite(cases), suite(cases, broken))
    change = step.changes[0]
    assert step.decision == decision
    assert change.change == pytest.approx(-broken / cases)
    assert change.low <= change.change <= change.high
    assert step.labels == ["broke"] * broken + ["unchanged"] * (cases - broken)
    assert count[:broken].min() >= 3


@pytest.mark.parametrize("cases", [1, 20])
def test_a_snapshot_of_single_runs_still_catches_a_broken_case(cases):
    assert diff(suite(cases), suite(cases, 1), kept=1)[0].decision == "fail"


@pytest.mark.parametrize("repeats", [3, 4, 10, 24, 100])
def test_more_repeats_never_hide_one_broken_case_in_twenty(repeats):
    assert assess([steady(suite(20), 4)], [steady(suite(20, 1), repeats)]).decision == "fail"


@pytest.mark.parametrize("cases", [20, 200])
def test_identical_results_pass_at_one_call_a_case_and_say_what_could_be_unseen(cases):
    step, count = diff(suite(cases, 5), suite(cases, 5))
    assert (step.decision, step.changes[0].change) == ("pass", 0)
    assert count.sum() == cases
    assert 1 / cases < step.changes[0].unseen_drop < 4 / cases


@pytest.mark.parametrize(("max_drop", "decision"), [(0, "fail"), (0.01, "pass")])
def test_max_drop_sets_the_bar(max_drop, decision):
    assert diff(suite(200), suite(200, 1), max_drop=max_drop)[0].decision == decision


def test_a_drop_within_a_wide_max_drop_passes():
    assert diff(suite(20), suite(20, 1), max_drop=0.1)[0].decision == "pass"


def test_thin_traces_are_inconclusive_until_the_repeats_that_they_ask_for():
    old = steady(suite(20), 4)
    thin = assess([old], [steady(suite(20, 1), 1)])
    assert (thin.decision, thin.remedy) == ("inconclusive", "repeats")
    assert assess([old], [steady(suite(20, 1), 1 + thin.repeats_needed)]).decision == "fail"


@pytest.mark.parametrize("scores", [[1], [1, 0, 1], [0.3, 0.9]])
def test_identical_single_runs_pass(scores):
    assert assess([steady(scores, 1)], [steady(scores, 1)]).decision == "pass"


def test_no_new_results_is_no_pass():
    step = assess([steady(suite(3), 4)], [steady(suite(3), 0)])
    assert (step.decision, step.changes, step.batch.tolist()) == ("inconclusive", [None], [1, 1, 1])


@pytest.mark.parametrize("kept", [1, 4])
def test_a_protected_case_fails_the_gate_whatever_the_mean_did(kept):
    step, _ = diff([1] + [0] * 9, [0] + [1] * 9, kept, protected=np.arange(10) == 0)
    assert (step.decision, step.broken_protected) == ("fail", [0])


def test_one_failure_of_a_protected_case_is_neither_pass_nor_fail():
    protected = np.arange(200) == 0
    step = assess([steady(suite(200), 4)], [steady(suite(200, 1), 1)], protected=protected)
    assert (step.decision, step.open_protected) == ("inconclusive", [0])
    assert step.batch[0] > 0


def test_auto_sampling_takes_cases_from_the_front_and_all_protected_ones():
    step, count = diff(suite(450), suite(450), auto_sample=True, protected=np.arange(450) == 449)
    taken = np.flatnonzero(count[:-1])
    assert step.decision == "pass"
    assert count[-1] == 1
    assert taken.tolist() == list(range(len(taken)))
    assert step.changes[0].cases == len(taken) + 1 < 150


def test_auto_sampling_shows_a_drop_without_running_everything():
    step, count = diff(suite(460), (suite(20, 1)[::-1]) * 23, auto_sample=True)
    assert step.decision == "fail"
    assert count.sum() < 230


def test_a_fixed_sample_speaks_for_the_cases_that_it_left_out():
    whole, _ = diff(suite(20), suite(20, 1))
    sample, count = diff(suite(20), suite(20, 1), population=1000)
    assert (whole.decision, sample.decision, sample.remedy) == ("fail", "inconclusive", "cases")
    assert count.sum() < 60


def test_copies_of_the_pass_rate_change_nothing():
    old, new = steady(suite(20), 4), steady(suite(20, 2), 1)
    alone, copied = assess([old], [new]), assess([old] * 10, [new] * 10)
    assert copied.changes == alone.changes * 10
    assert copied.changes[9] is copied.changes[0]
    assert copied.batch.tolist() == alone.batch.tolist()


def test_a_graded_score_fails_the_gate_though_some_cases_lack_it():
    passes, has = steady(suite(30), 4), 4 * (np.arange(30) < 20)
    old, new = [passes, steady([0.9] * 30, has)], [passes, steady([0.8] * 30, has)]
    step = assess(old, new)
    assert (step.decision, step.changes[0].decision) == ("fail", "pass")
    assert (step.changes[1].cases, step.changes[1].change) == (20, pytest.approx(-0.1))


def test_an_open_verdict_stops_at_the_cap():
    step, count = diff(suite(20), suite(20, 1), max_drop=0.05)
    assert step.decision == "pass"
    assert count.max() <= MAX_REPEATS
    assert count.sum() <= 160


def test_a_hundred_thousand_cases_are_judged():
    step, count = diff(suite(100_000), suite(100_000, 2000))
    assert (step.decision, step.labels.count("broke")) == ("fail", 2000)
    assert count.sum() < 110_000


@pytest.mark.parametrize(
    ("old", "new", "label"),
    [
        ([1] * 4, [0] * 3, "broke"),
        ([1] * 12 + [0] * 2, [0] * 4, "broke"),
        ([0] * 4, [1], "fixed"),
        ([1] * 4, [0, 1], "flaky"),
        ([1, 0] * 7, [0, 0], "flaky"),
        ([0] * 4, [0], "unchanged"),
        ([0.80, 0.82], [0.79], "unchanged"),
        ([1] * 4, [], "unchanged"),
    ],
)
def test_labels(old, new, label):
    assert label_cases(Samples.of([old]), Samples.of([new])) == [label]


def test_one_pass_in_a_flaky_suite_is_not_called_a_fix():
    old, new = Samples.of([[0] * 4] + [[0, 1] * 7] * 10), Samples.of([[1]] * 11)
    assert label_cases(old, new)[0] == "better"


@pytest.mark.parametrize(
    ("results", "batch"),
    [
        ([[], []], [4, 4]),
        ([[1] * 4, [0] * 4], [0, 0]),
        ([[1] * 4, [0, 1] * 2], [0, 10]),
        ([[1] * 4, [0, 1] * 7], [0, 0]),
        ([[0.7] * 4, [0.3] * 4], [0, 0]),
        ([[0.7] * 4, [0.6, 0.7] * 2], [4, 4]),
    ],
)
def test_a_snapshot_repeats_only_where_there_is_noise(results, batch):
    assert snapshot_batch([Samples.of(results)]).tolist() == batch
