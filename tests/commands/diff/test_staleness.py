"""A saved run stands for today's system only if that can be built again with the run's options."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from evalgate.commands.diff.staleness import mismatches, unproven
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.trials.reader import read_trials
from evalgate.trials.runs import Part

GATE = ("advanced", "gate")


@pytest.fixture
def model(suite, provider):
    provider.reply = lambda request: "right"
    suite.use_model()
    suite.cases(1)
    return suite


@pytest.fixture
def run(cli):
    def saved(*options, code=0):
        earlier = set(Path("traces").rglob("*.jsonl"))
        assert cli("run", "demo", *options).code == code
        (trace,) = set(Path("traces").rglob("*.jsonl")) - earlier
        return list(read_trials([trace]))

    return saved


def stands(trials, against=None):
    """Whether saved trials stand for the system of the last one, as the files are now."""
    return not unproven(Project(Path()), Part.of(trials[-1]), Tally(trials), against)


@pytest.mark.parametrize(
    "options",
    [("-m", "haiku", "-m", "sonnet"), ("--thinking", "disabled"), ("--variant", "terse")],
)
def test_a_run_stands_with_its_options_until_the_prompt_changes(model, cli, options):
    variants = {"variants": {"terse": {"effort": "low"}}}
    model.use_model(**variants)
    assert cli("run", "demo", *options).code == 0
    assert cli(*GATE).code == 0
    model.use_model("Be wrong.", **variants)
    assert cli(*GATE).code == 3


def test_a_workflow_without_cases_stands_on_the_file_that_it_was_given(model, cli):
    model.use_model(cases=None)
    model.write("own.csv", "question,expected\nask,right\n")
    assert cli("run", "demo", "--cases", "own.csv", "--column", "input=question").code == 0
    assert cli(*GATE).code == 0
    model.write("own.csv", "question,expected\nask,other\n")
    assert cli(*GATE).code == 3


def test_a_workflow_without_cases_stands_on_a_single_input(model, cli):
    model.use_model(cases=None, checks=[{"type": "contains", "value": "right"}])
    assert cli("run", "demo", "-i", "ask", "--no-memory").code == 0
    assert cli(*GATE).code == 0


def test_a_copy_run_by_its_path_does_not_stand_for_the_workflow(model, cli):
    model.write("copy/demo.yaml", Path("workflows/demo.yaml").read_text())
    model.write("copy/demo.jsonl", Path("workflows/demo.jsonl").read_text())
    model.use_model(model="sonnet")
    assert cli("run", "copy/demo.yaml").code == 0
    assert cli(*GATE).code == 3
    Path("workflows/demo.yaml").unlink()
    model.write("rules.yaml", "rules: [{metric: pass_rate, condition: '> 0'}]")
    assert cli(*GATE, "--rules", "rules.yaml").code == 0


def test_a_run_of_a_variant_that_is_gone_stands_for_nothing(model, cli):
    model.use_model(variants={"terse": {"effort": "low"}})
    assert cli("run", "demo", "--variant", "terse").code == 0
    model.use_model()
    assert cli(*GATE).code == 3


def test_saved_trials_are_compared_with_a_snapshot_rescored_by_an_edited_check(model, cli):
    model.use_model(checks=[{"type": "contains", "value": "right"}])
    model.snapshot("-n", "2")
    model.use_model(checks=[{"type": "contains", "value": "rig"}])
    cli("run", "demo", "-n", "2")
    assert cli("test", "diff", "-d", "traces").code == 0


def test_a_run_of_other_cases_stands_only_against_a_snapshot_of_them(model, cli):
    model.write("own.jsonl", '{"id": "own", "input": "ask", "expected": "right"}')
    model.snapshot("-n", "2", "--cases", "own.jsonl")
    cli("run", "demo", "-n", "2", "--cases", "own.jsonl")
    assert (cli("test", "diff", "-d", "traces").code, cli(*GATE).code) == (0, 3)


def test_a_file_that_now_has_another_name_is_another_workflow(model, cli):
    text = Path("workflows/demo.yaml").read_text()
    model.write("workflows/demo.yaml", f"name: first\n{text}")
    cli("run", "workflows/demo.yaml")
    model.write("workflows/demo.yaml", f"name: second\n{text}")
    model.write("rules.yaml", "rules: [{metric: pass_rate, condition: '> 0'}]")
    assert cli(*GATE, "--rules", "rules.yaml").code == 3


def test_a_run_does_not_stand_once_a_cases_own_checks_have_changed(model, run):
    def own(*values):
        model.cases(1, c0={"checks": [{"type": "contains", "value": value} for value in values]})

    own("r")
    trials = run()
    assert stands(trials)
    own("r", "t")
    assert not stands(trials)
    own("t")
    assert not stands(trials)


def test_a_single_input_stands_with_the_memory_that_it_was_given(model, run):
    model.use_model(cases=None, checks=[{"type": "contains", "value": "right"}])
    run("-i", "ask")
    trials = run("-i", "ask")
    assert trials[0].memory
    assert stands(trials)
    assert not unproven(Project(Path()), Part.of(trials[0]), None)


def test_a_single_input_does_not_spoil_the_run_of_the_suite_before_it(model, run):
    model.use_model(checks=[{"type": "contains", "value": "right"}])
    whole = run()
    assert stands(whole + run("-i", "ask", "--no-memory"), against=Tally(whole))


def test_named_columns_are_those_of_the_file_that_the_run_was_given(model, run):
    model.write("own.csv", "id,a,b\nc0,ask c0,right\n")
    trials = run("--cases", "own.csv", "--column", "input=a", "--column", "expected=b")
    assert stands(trials)  # for the workflow's own cases, which are the same
    model.use_model(cases=None)
    assert stands(trials)


def test_a_variant_called_all_is_not_every_variant(model, run):
    model.use_model(variants={"all": {"effort": "low"}})
    trials = run("--variant", "all")
    assert stands(trials)
    model.use_model()
    assert not stands(trials)


@pytest.mark.parametrize(
    ("variant", "models"),
    [("v@haiku", ["haiku"]), ("v@2", ["haiku", "claude-haiku-4-5@20251001"])],
)
def test_the_name_of_a_variant_or_a_model_may_hold_an_at_sign(model, run, variant, models):
    model.use_model(variants={variant: {"effort": "low"}})
    trials = run("--variant", variant, *(f"--model={name}" for name in models))
    assert [stands([trial]) for trial in trials] == [True] * len(models)


def test_a_run_stands_for_its_commit_whatever_has_been_edited_since(suite, run):
    suite.workflow(steps=[{"id": "answer", "command": ["echo", "right"]}])
    suite.cases(1)
    suite.commit()
    (trial,) = run()
    suite.write("scripted.py", "edited = True")
    project = Project(Path())
    plan, part = make_plan(project, "demo", RunOptions()), Part.of(trial)
    assert any(mismatches(plan, part, None))
    assert not any(mismatches(plan, part, None, at=(project, trial.run.commit)))


def test_a_run_stands_with_the_effort_that_it_was_given(model, run):
    assert stands(run("-m", "sonnet", "--effort", "low"))


def test_a_run_that_failed_stands_whether_or_not_it_lists_its_checks(model, provider, run):
    provider.reply = lambda request: "wrong"
    (trial,) = run(code=1)
    assert stands([trial])
    assert stands([replace(trial, scores=[])])
