import pytest
from trial_factory import make_trial

from evalgate.base.errors import UsageError
from evalgate.commands.run.report import check_rules, measure_report
from evalgate.gate.tally import Tally
from evalgate.spec import Case, Rule, Workflow


def tally(statuses):
    names = {"p": "passed", "f": "failed", "e": "error"}
    return Tally(make_trial(f"c{n}", names[letter]) for n, letter in enumerate(statuses))


@pytest.mark.parametrize(
    ("statuses", "condition", "gate", "planned", "verdict"),
    [
        ("pp", None, True, 2, "pass"),
        ("pf", None, True, 2, "fail"),
        ("pf", None, False, 2, None),
        ("pf", ">= 0.5", True, 2, "pass"),
        ("ppee", None, True, 4, "inconclusive"),
        ("ppee", None, False, 4, "inconclusive"),
        ("ppee", ">= 0.5", True, 4, "inconclusive"),
        ("fe", None, True, 2, "fail"),
        ("fe", ">= 0.9", True, 2, "fail"),
        ("pp", None, True, 3, "inconclusive"),
        ("ff", ">= 0.8", True, 100, "inconclusive"),
        ("ffff", ">= 0.8", True, 5, "fail"),
        ("", None, True, 2, "inconclusive"),
    ],
)
def test_the_verdict_of_a_run(statuses, condition, gate, planned, verdict):
    rules = [Rule(metric="pass_rate", condition=condition)] if condition else []
    report = measure_report({"default": tally(statuses)}, rules, gate=gate, planned=planned)
    assert report.verdict == verdict
    assert "100.0%" not in report.headline or verdict == "pass"


def test_a_later_result_supersedes_an_error():
    found = Tally([make_trial("a", "error"), make_trial("a", "error"), make_trial("a")])
    assert (found.trials, found.errors, found.pass_rates()) == (1, {}, {"a": 1})


def test_a_variant_gains_nothing_from_its_errors():
    tallies = {"b": tally("ppeeeeeeee"), "a": tally("pppppppppf")}
    report = measure_report(tallies, [], gate=False, planned=20)
    first, second = report.data["ranking"]
    assert (first.variant, second.pass_rate, second.cost_usd) == ("a", 0.2, None)
    assert first.low < first.pass_rate < first.high


def test_a_report_stays_small():
    report = measure_report({"default": tally("f" * 500)}, [], gate=True, planned=500)
    assert sum(len(section.rows) for section in report.sections) < 20
    assert len(report.outcomes) == 500


def test_rules_may_name_any_check_of_the_workflow_or_its_cases():
    step = {"id": "route", "checks": [{"type": "enum"}, {"type": "enum"}]}
    workflow = Workflow(name="w", steps=[step])
    cases = [Case(id="a", checks=[{"type": "judge", "name": "tone"}])]
    names = ("route.enum-2", "route_avg", "tone_min", "judge_avg", "latency_p99", "cases_broken")
    check_rules([Rule(metric=name, condition="> 0") for name in names], workflow, cases)
    with pytest.raises(UsageError, match='unknown metric "recall"'):
        check_rules([Rule(metric="recall", condition="> 0")], workflow, cases)
