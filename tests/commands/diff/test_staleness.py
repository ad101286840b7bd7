"""A saved run stands for today's system only if that can be built again with the run's options."""

from pathlib import Path

import pytest

GATE = ("advanced", "gate")


@pytest.fixture
def model(suite, provider):
    provider.reply = lambda request: "right"
    suite.use_model()
    suite.cases(1)
    return suite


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
