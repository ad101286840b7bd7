"""What acceptances, and the cases that a snapshot lacks, add to a comparison."""

import asyncio
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from tally_factory import check, checked, many, spending, tally
from trial_factory import make_trial

from evalgate.base.errors import UsageError
from evalgate.commands.accept.acceptance import (
    Acceptance,
    Accepted,
    read_acceptances,
    read_accepted,
)
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.verdict import OF_SCORES, below_best, compare_finished, judge, leave_out
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.files import Snapshot
from evalgate.gate.comparison import Settings
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.workflows import load_workflow
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.spec import Rule
from evalgate.trials import CaseRecord, Fault, Score

GOOD = many(4, "PPPP")


def accepting(*files):
    named = {f"accepted/{n}.yaml": keys for n, keys in enumerate(files)}
    return Accepted({p: Acceptance(id=p, reason="meant", **keys) for p, keys in named.items()})


def empty_baseline():
    return Baseline(Snapshot.empty("demo", "default", "main"))


def outcome(
    old, new, accepted=None, *, path=None, drop_from_best=0.0, former=(), revision=None, **options
):
    baseline = empty_baseline()
    baseline.tally, baseline.drop_from_best = old, drop_from_best
    baseline.snapshot = replace(baseline.snapshot, path=path)
    criteria = GateCriteria(None, [], revision)
    known = {"digest": "first", "tags": (), "split": None}
    criteria.former_cases = [SimpleNamespace(id=name, **known) for name in former]
    result = asyncio.run(compare_finished(criteria, baseline, new, accepted, **options))
    return result.verdict, *(reason.kind for reason in (*result.failures, *result.doubts))


def test_an_old_system_that_passes_nothing_shows_nothing():
    bad = tally(**many(4, "FFFF"))
    assert outcome(bad, bad) == ("inconclusive", "nothing_passes")
    assert outcome(bad, tally(**GOOD)) == ("pass",)
    assert outcome(bad, bad, path=Path("saved.jsonl")) == ("pass",)
    assert outcome(tally(**GOOD), bad) == ("fail", "pass_rate")


@pytest.mark.parametrize("trials", ["F", "PF", "E", ""])
def test_a_snapshot_may_lack_a_fifth_of_the_cases_that_did_not_pass(trials):
    old, outgrown = tally(**GOOD), tally(**GOOD, x=trials, y=trials)
    assert outcome(old, tally(**GOOD, x=trials)) == ("pass",)
    assert outcome(old, outgrown) == ("inconclusive", "needs_snapshot")
    assert outcome(old, outgrown, ratchet=False) == ("pass",)
    assert outcome(old, tally(**GOOD, x="P", y="P")) == ("pass",)


def test_the_best_pass_rate_counts_unless_it_is_reset_or_replaced():
    sides = [tally(**GOOD, x="FFFF")] * 2
    assert outcome(*sides, drop_from_best=0.1) == ("fail", "below_best")
    assert outcome(*sides, drop_from_best=0.1, ratchet=False) == ("pass",)
    assert outcome(*sides, accepting({}, {"reset_best": True}), drop_from_best=0.1) == ("pass",)


def test_an_acceptance_excuses_only_its_own_cases():
    old, new = tally(**GOOD, x="PPPP"), tally(**GOOD, x="FFFF")
    assert outcome(old, new, accepting({"cases": ["x"]})) == ("pass",)
    assert outcome(old, new, accepting({"cases": ["c0"]})) == ("fail", "pass_rate")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [(100, 300, ("pass",)), (100, 301, ("fail", "tokens")), (400, 400, ("pass",))],
)
def test_the_highest_accepted_ceiling_is_the_limit(old, new, expected):
    accepted = accepting(*({"ceilings": {"tokens": limit}} for limit in (200, 300, 250)))
    sides = (tally(**many(4, [spending(tokens)] * 4)) for tokens in (old, new))
    assert outcome(*sides, accepted) == expected


def test_an_accepted_check_counts_as_met_and_hides_no_other_failure():
    accepted, met = accepting({"checks": ["b"]}), Score("b", "accepted", 1.0, True)
    fields = checked(check("a"), check("turn2.b", 0))
    seen = accepted.view(make_trial(**fields))
    assert (seen.status, seen.scores) == ("passed", [check("a"), met])
    assert accepted.declared(tally(x=[fields]).cases[0].checks) == (
        tally(x=[checked(*seen.scores)]).cases[0].checks
    )
    assert accepted.view(make_trial(**checked(check("a", 0)))).status == "failed"
    assert accepted.view(make_trial(**fields, fault=Fault("crash", "no"))).status == "failed"
    error = make_trial(status="error")
    assert accepted.view(error) == error


def test_an_acceptance_is_spent_by_its_id():
    accepted = accepting({"cases": ["x"]}, {"cases": ["y"]})
    assert accepted.without(accepting({}).ids).names("cases") == {"y"}
    assert not accepted.without(accepted.ids)
    assert accepting({}).ids == ["21bff688"]  # as snapshots have stored it


def test_acceptances_are_read_from_the_snapshots_own_folder(write, tmp_path):
    for folder, name in (("demo", "a.yaml"), ("demo", "b.yml"), ("other", "c.yaml")):
        write(f"snapshots/accepted/{folder}/{name}", f"{{id: {name}, reason: r, cases: [{name}]}}")
    found = read_accepted(Project(tmp_path), "demo", "default")
    assert found.names("cases") == {"a.yaml", "b.yml"}


def test_a_snapshot_may_not_lack_more_than_a_fifth_by_rounding():
    assert outcome(tally(**many(3, "PPPP")), tally(**many(3, "PPPP"), x="F"))[0] == "inconclusive"


def test_under_a_revision_only_its_own_cases_are_missed():
    old, new = tally(**GOOD), tally(**GOOD, x="F", y="F")
    assert outcome(old, new, former=["c0"]) == ("pass",)
    assert outcome(old, new, former=["x", "y"]) == ("inconclusive", "needs_snapshot")


@pytest.mark.parametrize(("former", "kind"), [(["x"], "incomplete"), ([], "changed_cases")])
def test_a_revisions_cases_must_all_run(former, kind):
    old = tally(**GOOD, x="PPPP")
    assert outcome(old, tally(**GOOD)) == ("pass",)
    assert outcome(old, tally(**GOOD), revision="main", former=former) == ("inconclusive", kind)


def test_a_change_cannot_escape_a_revisions_rule_by_dropping_a_tag():
    old, new = tally(**GOOD, tags={"c0": ["billing"]}), tally(**GOOD)
    outcome(old, new, revision="main")
    assert new.cases[0].tags == ("billing",)


@pytest.mark.parametrize(
    ("partial", "lacking", "chosen", "verdict"),
    [
        (True, "x", None, "inconclusive"),
        (False, "xy", None, "inconclusive"),
        (False, "xy", [*GOOD, "x"], "pass"),
        (False, "xy", ["c0", "x", "y"], "inconclusive"),
    ],
)
def test_a_snapshot_must_hold_the_cases_that_were_chosen(partial, lacking, chosen, verdict):
    baseline, new = empty_baseline(), tally(**GOOD, **dict.fromkeys(lacking, "F"))
    baseline.tally, baseline.is_partial = tally(**GOOD), partial
    criteria = GateCriteria(None, [], None)
    assert judge(criteria, baseline, new, Settings(chosen=chosen), Accepted()).verdict == verdict


def test_saved_trials_are_compared_without_what_was_accepted():
    def trials(*passed):
        cases = zip("xyz", passed, strict=True)
        return [make_trial(c, **checked(check("a", a), check("b", b))) for c, (a, b) in cases] * 4

    baseline = empty_baseline()
    for trial in trials((1, 1), (1, 1), (1, 0)):
        baseline.history.add(trial)
    accepted = accepting({"cases": ["x"], "checks": ["b"]})
    new = leave_out(accepted, baseline, trials((0, 1), (1, 0), (0, 1)))
    assert baseline.tally.pass_rates() == {"x": 0, "y": 1, "z": 1}
    result = asyncio.run(compare_finished(GateCriteria(None, [], None), baseline, new, accepted))
    assert {case.id: case.label for case in result.cases} == {"y": "unchanged", "z": "broke"}


@pytest.mark.parametrize(
    ("revision", "tried", "cases", "verdict"),
    [
        (None, False, "demo.jsonl", "pass"),
        ("main", False, "demo.jsonl", "inconclusive"),  # its own checks count, not today's
        (None, True, "demo.jsonl", "inconclusive"),
        (None, False, "gone.jsonl", "inconclusive"),
    ],
)
def test_a_snapshot_is_rescored_once_and_only_by_todays_workflow(
    write, tmp_path, revision, tried, cases, verdict
):
    def load(cases):
        write("workflows/demo.yaml", f"{{cases: {cases}, checks: [{{type: equals}}]}}")
        return load_workflow(Project(tmp_path), "demo")

    write(
        "workflows/demo.jsonl", '{"id": "x", "input": "a", "output": "right", "expected": "right"}'
    )
    plan = make_plan(Project(tmp_path), load("demo.jsonl"), RunOptions())
    case = CaseRecord("x", plan.cases[0].digest)
    (today,) = plan.systems[0].checkers(plan.cases[0])
    baseline = empty_baseline()
    baseline.history.add(make_trial(case))
    baseline.recount()
    baseline.rescoring_tried = tried
    new = Tally([make_trial(case, **checked(check("equals", digest=today.digest)))])
    criteria = GateCriteria(load(cases), [], revision)
    assert asyncio.run(compare_finished(criteria, baseline, new)).verdict == verdict


def test_a_fall_below_the_best_is_a_failure_of_scores():
    assert below_best(0.9).kind in OF_SCORES


def test_only_the_accepted_rules_are_not_applied():
    kept, excused = (Rule(metric=metric, condition="> 0") for metric in ("pass_rate", "score"))
    assert accepting({"rules": [excused.label]}).applied([kept, excused]) == [kept]


def test_a_damaged_acceptance_is_refused_today_and_accepts_nothing_at_a_revision(write, tmp_path):
    write("snapshots/accepted/demo/a.yaml", "{cases: [x]}")
    write("snapshots/accepted/demo/b.yaml", "{id: b, reason: r, cases: [y]}")
    project = Project(tmp_path)
    with pytest.raises(UsageError, match=r"a\.yaml"):
        read_accepted(project, "demo", "default")
    project.today = Project(tmp_path)
    assert read_accepted(project, "demo", "default").names("cases") == {"y"}


def test_an_acceptance_is_listed_with_only_the_keys_that_say_something(write):
    path = write("a.yaml", "{id: a, reason: r, cases: [x], rules: []}")
    assert read_acceptances([path], skip_damaged=False).listed == [
        {"path": "a.yaml", "id": "a", "reason": "r", "cases": ["x"]}
    ]
