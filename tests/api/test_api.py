import asyncio
import runpy
import subprocess
import sys
from dataclasses import fields

import pytest

from evalgate import api, pytest_plugin
from evalgate.runner.options import ProjectOptions, RunOptions

WORDS = [{"input": f"word {n}", "expected": f"WORD {n}"} for n in range(20)]
EXACT = {"type": "equals", "exact": True}


def shouting(broken=()):
    def agent(text):
        return text if text in broken else text.upper()

    return api.workflow("shout", agent, cases=WORDS, checks=[EXACT])


def test_snapshot_and_diff_inside_a_running_loop():
    async def main():
        await api.snapshot(shouting())
        return await api.diff(shouting()), await api.diff(shouting(broken=["word 3"]))

    assert [report.verdict for report in asyncio.run(main())] == ["pass", "fail"]


def test_two_runs_are_compared_and_gated():
    old, new = (asyncio.run(api.run(s, trials=4)) for s in (shouting(), shouting(["word 3"])))
    assert asyncio.run(api.compare(old, new)).verdict == "fail"
    assert asyncio.run(api.compare(new, old)).verdict == "pass"
    for bound, verdict in (">= 0.95", "pass"), ("> 0.95", "fail"):
        assert api.gate(new, [{"metric": "pass_rate", "condition": bound}]).verdict == verdict
    with pytest.raises(api.UsageError, match="no rules"):
        api.gate(new, [])


def test_a_report_has_typed_cases_and_changes():
    old, new = (asyncio.run(api.run(s, trials=4)) for s in (shouting(), shouting(["word 3"])))
    (failed,) = (case for case in new.cases if case.label != "passed")
    assert (len(new.cases), failed.label, failed.new, new.changes) == (20, "failed", (0, 4), {})
    compared = asyncio.run(api.compare(old, new))
    broke = compared.cases[0]
    assert broke == api.CaseResult(failed.id, "broke", "default", (0, 4), (4, 4), failed.reason)
    assert (compared.changes["pass_rate"].old, compared.changes["pass_rate"].new) == (1, 0.95)
    assert compared.data["labels"]["broke"] == 1


def test_a_run_is_read_rescored_and_analysed():
    asyncio.run(api.run(shouting(["word 1", "word 2"])))  # an earlier run, which must not count
    ran = asyncio.run(api.run(shouting(["word 3"])))
    for source in (ran, ran.traces[0]):
        failed = [trial for trial in api.read_trials(source) if trial.status == "failed"]
        assert [(type(trial), trial.output) for trial in failed] == [(api.Trial, "word 3")]
    assert api.analyze(ran).data["failures"] == 1
    lenient = api.workflow(
        "shout", lambda _: "never called", cases=WORDS, checks=[{"type": "equals"}]
    )
    rescored = asyncio.run(api.rescore(lenient, ran))
    assert [case.label for case in rescored.cases] == ["passed"] * 20
    rule = [{"metric": "pass_rate", "condition": ">= 1"}]
    assert (api.gate(ran, rule).verdict, api.gate(rescored, rule).verdict) == ("fail", "pass")
    with pytest.raises(api.UsageError, match="no trials"):
        api.analyze(asyncio.run(api.run(shouting(), dry_run=True)))


def test_the_api_has_every_option_of_a_run():
    declared = {each.name for bundle in (ProjectOptions, RunOptions) for each in fields(bundle)}
    assert set(api.Options.__annotations__) == declared


def test_options_are_converted_or_refused(tmp_path):
    ran = asyncio.run(api.run(shouting(), sample=5, trace=tmp_path / "t.jsonl", seed=None))
    assert asyncio.run(api.run(shouting(), case_ids=ran.cases[0].id)).cases == ran.cases[:1]
    assert len(list(api.read_trials(tmp_path / "t.jsonl"))) == 5
    for wrong, message in ({"trails": 2}, 'mean "trials"'), ({"trials": 0}, "at least 1"):
        with pytest.raises(api.UsageError, match=message):
            asyncio.run(api.run(shouting(), **wrong))


def test_windows_is_refused_in_one_line(cli, monkeypatch):
    script = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; import evalgate.api"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith("inside WSL.\n")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        result = cli("run", "w")
    assert (result.code, result.stderr.count("\n"), "WSL" in result.stderr) == (2, 1, True)


def test_the_plugin_loads_under_a_pytest_that_exports_no_types(monkeypatch):
    for name in ("Parser", "Config"):  # as in pytest 6.2
        monkeypatch.delattr(pytest, name)
    assert "pytest_addoption" in runpy.run_path(pytest_plugin.__file__)


def test_a_gate_evaluator_decides_and_a_metric_does_not():
    @api.case(tags=["smoke"], town="Oslo")
    def greeting():
        return "hello"

    @api.evaluator(role="metric")
    def brevity(subject):
        return 0.25

    @api.evaluator
    def names_the_town(subject):
        return subject.variables["town"] in subject.output

    def verdict(agent):
        suite = api.workflow("w", agent, cases=[greeting], checks=[brevity, names_the_town])
        return asyncio.run(api.run(suite))

    good = verdict(lambda text, context: context.variables["town"])
    assert (good.verdict, verdict(lambda text: text).verdict) == ("pass", "fail")
    assert api.gate(good, [{"metric": "brevity", "condition": "== 0.25"}]).verdict == "pass"


def test_a_workflow_file_can_name_cases_and_evaluators_of_a_module(cli, write):
    write(
        "evals.py",
        """
        from evalgate.api import case, evaluator

        @case(expected="a")
        def first():
            return "a"

        @evaluator(role="metric")
        def never(subject):
            return False

        def echo(text):
            return text
        """,
    )
    write(
        "w.yaml",
        """
        steps: [{id: a, python: "evals:echo"}]
        cases: evals.py
        checks: [{type: equals}, {type: python, function: "evals:never"}]
        """,
    )
    assert cli("run", "w", "--case", "first").code == 0


def run_pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_pytest_shows_the_verdict_and_each_case(cli, write):
    write("agent.py", "def answer(text): return text")
    cases = ", ".join(f"{{id: c{n}, input: x{n}, expected: x{n}}}" for n in range(3))
    write(
        "w.yaml",
        f"steps: [{{id: a, python: 'agent:answer'}}]\ncases: [{cases}]\nchecks: [{{type: equals}}]",
    )
    cli("test", "snapshot", "w")
    write("agent.py", "def answer(text): return text.replace('1', '?')")
    done = run_pytest("--evalgate", "w")
    assert (done.returncode, "2 failed, 2 passed" in done.stdout) == (1, True), done.stdout
    assert "FAILED evalgate-diff::w::case[c1]" in done.stdout


def test_the_plugin_costs_other_projects_nothing(write):
    write(
        "test_other.py",
        """
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.startswith("evalgate")}
            assert ours == {"evalgate", "evalgate.pytest_plugin"}
        """,
    )
    assert run_pytest().returncode == 0
