"""The searches behind `advanced blame` and `advanced coverage`, at sizes too dear for a command."""

import numpy as np
import pytest

from evalgate.gate.stats.culprits import CulpritSearch
from evalgate.gate.stats.guards import GuardSearch, Omission


def blamed(hunks, passes, broken=6, rest=20):
    search, calls = CulpritSearch(["file"] * hunks, [(3, 0)] * broken, [(0, 2)] * broken, rest), 0
    for probe in search.probes():
        calls += len(probe.cases)
        if (results := [passes(probe.mix) for _ in probe.cases])[0] is None:
            search.reject(probe)
        else:
            search.record(probe, results)
    return [(breaking.hunks, breaking.relation) for breaking in search.found], calls


def test_one_hunk_of_many_takes_few_calls():
    found, calls = blamed(40, lambda mix: 29 not in mix)
    assert found == [([29], "alone")]
    assert calls <= 40


@pytest.mark.parametrize("hunks", [2, 8])
@pytest.mark.parametrize(("broken", "rest"), [(6, 9000), (20, 0), (40, 0), (40, 100), (40, 9000)])
def test_a_hunk_is_named_however_much_of_the_suite_it_broke(hunks, broken, rest):
    found, calls = blamed(hunks, lambda mix: 1 not in mix, broken, rest)
    assert found == [([1], "alone")]
    assert calls <= 20 + 3 * broken


def test_hunks_that_never_run_apart_are_named_together():
    found, _ = blamed(8, lambda mix: None if len(mix & {1, 4, 6}) % 3 else 4 not in mix)
    assert found == [([1, 4, 6], "inseparable")]


def covered(instructions, cases, passes):
    search, calls = GuardSearch(instructions, cases), 0
    omissions = [Omission(case, frozenset()) for case in range(cases)]
    while omissions:
        for omission in omissions:
            calls += 1
            search.record(omission, passes(*omission, calls))
        omissions = search.next_round()
    return search, [guard.status for guard in search.guards()], calls


@pytest.mark.parametrize(
    ("breaks", "most_calls"),
    [
        (lambda case, gone: False, 500),
        (lambda case, gone: case % 2 and {20, 21} <= gone, 1000),  # either of the two will do
        (lambda case, gone: len(gone) > 8, 1000),
    ],
)
def test_coverage_takes_under_a_third_of_one_pass_of_leaving_each_out(breaks, most_calls):
    rng = np.random.default_rng(0)

    def passes(case, gone, _):
        is_missed = (case < 30 and case // 3 in gone) or breaks(case, gone)
        return rng.random() < (0.02 if is_missed else 0.97)

    _, said, calls = covered(30, 100, passes)
    assert said == ["guarded"] * 10 + ["unguarded"] * 20
    assert calls < most_calls


@pytest.mark.parametrize("last_pass", [8, 12, 16, 20, 24, 28])
def test_a_system_that_breaks_part_way_gets_no_wrong_mark(last_pass):
    search, said, _ = covered(6, 8, lambda case, gone, n: n <= last_pass and case - 4 not in gone)
    assert search.stopped_passing
    assert "unguarded" not in said[:4]
    assert "guarded" not in said[4:]


def test_one_case_may_guard_every_instruction():
    assert covered(12, 1, lambda case, gone, _: not gone)[1] == ["guarded"] * 12


def test_a_cheap_search_forgives_one_unlucky_failure():
    _, said, _ = covered(3, 10, lambda case, gone, n: n > 1 and (case > 0 or 0 not in gone))
    assert said == ["guarded", "unguarded", "unguarded"]
