import io
import sys
import tempfile

import pytest
from trial_factory import make_trial

from evalgate.base.errors import InconclusiveError, UsageError
from evalgate.trials import Attempt, Call, CaseRecord, Run, StepRecord, SystemRecord, Usage
from evalgate.trials.selection import select_runs


@pytest.fixture
def run(save):
    """Save a run as traces/ID.jsonl. Each case is an id, or (id, status)."""

    def save_run(run_id, *cases, system="s", opaque=False, fields=None, **details):
        record = Run(run_id, **{"planned": len(cases), **details})
        shared = {"run": record, "system": SystemRecord(system, opaque=opaque), **(fields or {})}
        pairs = (case if isinstance(case, tuple) else (case,) for case in cases)
        return save(f"traces/{run_id}.jsonl", *(make_trial(*pair, **shared) for pair in pairs))

    return save_run


def chosen(sources=("traces",), **options):
    return sorted(f"{t.run.id}{t.case.id}" for t in select_runs(sources, **options).trials())


def test_the_newest_run_is_taken_with_others_of_the_same_system(run):
    run("1", "a")
    run("2", "a", system="edited")
    run("3", "a")
    run("4", "a", kind="ab-test")
    run("5", "a", kind="improve")
    assert chosen() == ["1a", "3a"]
    assert chosen(leave_out={"3"}) == ["2a"]
    assert select_runs(["traces"]).chosen == [
        "demo: 1 trial in traces/3.jsonl, and of the same system, 1 trial in traces/1.jsonl; "
        "1 older run left out"
    ]


def test_runs_of_code_that_no_digest_sees_are_not_pooled(run):
    run("1", "a", opaque=True)
    run("2", "a", opaque=True)
    assert chosen() == ["2a"]


def test_each_workflow_and_variant_has_its_own_newest(run):
    run("1", "a", fields={"workflow": "other"})
    run("2", "a", fields={"variant": "terse"})
    run("3", "a")
    assert chosen() == ["1a", "2a", "3a"]
    assert chosen(workflow="demo", variant="terse") == ["2a"]


def test_older_trials_of_cases_since_edited_removed_or_answered_are_dropped(run):
    edited = CaseRecord("edited", "as it was")
    run("1", "kept", "removed", edited, ("redone", "error"), ("stuck", "error"))
    run("2", "kept", "edited", "redone", ("stuck", "error"), cases=4)
    assert [name for name in chosen() if name[0] == "1"] == ["1kept", "1stuck"]


def test_a_run_of_some_cases_does_not_hide_the_others(run):
    run("1", "a", ("b", "failed"), cases=2)
    run("2", "a", cases=2)
    assert chosen() == ["1a", "1b", "2a"]


def test_reused_replies_are_one_sample(run):
    attempt = Attempt(calls=[Call("reply", "anthropic", "m", Usage())])
    for run_id in "12":
        run(run_id, "a", fields={"steps": [StepRecord("s", "passed", [attempt])]})
    assert chosen() == ["2a"]


def test_a_short_run_is_a_gap_even_beside_an_older_whole_one(run):
    run("1", "a", "b")
    run("2", "a", planned=2)
    (gap,) = select_runs(["traces"]).gaps
    assert "traces/2.jsonl is 1 trial short" in gap


def test_a_run_plans_for_all_its_variants(save):
    record = Run("1", planned=2)
    save("t.jsonl", make_trial(run=record), make_trial(run=record, variant="terse"))
    assert select_runs(["t.jsonl"], variant="terse").gaps == []


@pytest.mark.parametrize(
    ("name", "is_gap"),
    [("demo-20270102-153000", True), ("new", True), ("other-20270102-153000-2", False)],
)
def test_a_newer_empty_trace_of_the_workflow_is_a_gap(run, save, name, is_gap):
    run("1", "a")
    save(f"traces/{name}.jsonl")
    assert bool(select_runs(["traces"], workflow="demo").gaps) == is_gap
    run("2", "a")
    assert select_runs(["traces"], workflow="demo").gaps == []


def test_shards_are_one_run(run):
    for run_id, case, index in ("1a1", "2b2", "3a1", "4b2"):
        run(run_id, case, shard=(int(index), 2), opaque=True)
    assert chosen() == ["3a", "4b"]


@pytest.mark.parametrize("other", [{"commit": "old"}, {"system": "old"}, {"selection": "old"}])
def test_a_missing_shard_is_not_made_up_from_another_run(run, other):
    run("1", "a", shard=(1, 2), **other)
    run("2", "b", shard=(2, 2))
    with pytest.raises(InconclusiveError, match=r"shard 1/2 .* is missing"):
        chosen()


def test_a_doubled_shard_is_refused(run):
    for run_id, index in ("11", "22", "32"):
        run(run_id, "a", shard=(int(index), 2))
    with pytest.raises(UsageError, match=r"shard 2/2 .* doubled: traces/3.jsonl, traces/2.jsonl"):
        chosen()


def test_stdin_can_be_read_twice(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(run("1", "a").read_bytes())))
    selection = select_runs(["-"])
    assert [len(list(selection.trials())) for _ in range(2)] == [1, 1]


def test_piped_trials_lie_in_no_file_that_a_kill_would_leave(run, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path_factory.mktemp("scratch")))
    piped = run("1", *(f"c{number}" for number in range(600))).read_bytes()  # several blocks
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    selection = select_runs(["-"])
    side_by_side = zip(selection.trials(), selection.trials(), strict=True)
    assert [one == other for one, other in side_by_side] == [True] * 600
    assert list(scratch.iterdir()) == []


def test_a_snapshots_run_counts_only_when_named_alone(run):
    path = run("1", "a", kind="snapshot")
    assert (chosen(), chosen([path])) == ([], ["1a"])
