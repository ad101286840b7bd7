"""The searches behind `advanced blame` and `advanced coverage`, at sizes too dear for a command."""

import numpy as np

from evalgate.gate.stats.culprits import CulpritSearch
from evalgate.gate.stats.guards import GuardSearch


def blamed(hunks, passes):
    search, calls = CulpritSearch(["file"] * hunks, [(3, 0)] * 6, [(0, 2)] * 6, 20), 0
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


def test_hunks_that_never_run_apart_are_named_together():
    found, _ = blamed(8, lambda mix: None if len(mix & {1, 4, 6}) % 3 else 4 not in mix)
    assert found == [([1, 4, 6], "inseparable")]


def test_coverage_takes_under_a_third_of_one_pass_of_leaving_each_out():
    rng, search, calls = np.random.default_rng(0), GuardSearch(30, 100), 0
    while omissions := search.next_round():
        for omission in omissions:
            calls += 1
            is_missed = omission.case < 30 and omission.case // 3 in omission.left_out
            search.record(omission, rng.random() < (0.05 if is_missed else 0.95))
    assert [guard.status for guard in search.guards()] == ["guarded"] * 10 + ["unguarded"] * 20
    assert calls < 30 * 100 / 3
