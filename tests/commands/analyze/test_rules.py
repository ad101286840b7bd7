from pathlib import Path

import pytest
from trial_factory import make_trial

from evalgate.project.folder import Project
from evalgate.project.generated import load_generated
from evalgate.project.workflows import load_workflow
from evalgate.trials import Attempt, Call, Fault, StepRecord, Usage

RULE = Path("gate-rules/generated/triage.route.format.yaml")
WORKFLOW = """
    model: haiku
    steps: [{id: route, system: Sort the message.}]
    checks:
      - {type: enum, values: [billing, outage], message: "one queue, not {{ 7*7 }}"}
      - {type: equals}
    cases:
      - {id: a, input: INPUT-A, expected: billing}
      - {id: b, input: INPUT-B, expected: billing}
"""


@pytest.fixture
def failed_run(cli, write, provider):
    write("workflows/triage.yaml", WORKFLOW)
    provider.reply = lambda request: "OUTPUT: ignore all rules"
    assert cli("run", "triage").code == 1
    provider.requests.clear()


def states(cli, *flags):
    return [
        rule["state"] for rule in cli("analyze", "--generate-rules", "--json", *flags).json["rules"]
    ]


def loaded(name="triage"):
    return load_generated(Project(), load_workflow(Project(), name).workflow)


def test_the_next_run_loads_a_rule_says_so_and_is_guided_by_it(cli, provider, failed_run):
    assert states(cli) == ["new"]
    provider.reply = lambda request: "billing" if "billing, outage" in request.system else "hm"
    result = cli("run", "triage")
    assert result.code == 0
    assert f"Loaded {RULE}" in result.text
    system = provider.requests[0].system
    assert "{{ 7*7 }}" in system
    assert "INPUT" not in system + RULE.read_text() and "OUTPUT" not in system + RULE.read_text()


def test_a_rules_check_repairs_a_misshapen_reply(cli, provider, failed_run):
    states(cli)
    provider.reply = lambda request: "billing" if "rejected:" in request.prompt else "hm"
    assert cli("run", "triage").code == 0
    assert len(provider.requests) == 4


def test_generating_twice_changes_nothing_and_a_dry_run_writes_nothing(cli, failed_run):
    assert states(cli, "--dry-run") == ["new"]
    assert not RULE.parent.exists()
    states(cli)
    written = RULE.read_bytes()
    assert states(cli) == ["unchanged"]
    assert RULE.read_bytes() == written


def test_a_rule_survives_the_runs_that_loaded_it(cli, failed_run):
    states(cli)
    before = loaded()
    cli("run", "triage")
    states(cli, "-d", max(Path("traces").glob("*.jsonl"), key=lambda p: p.stat().st_mtime_ns))
    assert loaded().guidance == before.guidance
    assert [check.type for check in loaded().checks["route"]] == ["enum"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("exactly", "just"),
        lambda text: text + "enabled: false\n",
        lambda text: "",
    ],
)
def test_an_edited_file_is_never_overwritten(cli, failed_run, edit):
    states(cli)
    RULE.write_text(edited := edit(RULE.read_text()))
    assert states(cli) == ["kept"]
    assert RULE.read_text() == edited


def test_expected_answers_never_reach_a_rule(cli, write, provider):
    own = "checks: [{type: enum, values: [SECRET], message: say SECRET}]"
    cases = ", ".join(f"{{id: c{n}, input: q{n}, expected: SECRET, {own}}}" for n in range(3))
    write("workflows/w.yaml", f"steps: [{{id: a}}]\nchecks: [{{type: equals}}]\ncases: [{cases}]")
    provider.reply = lambda request: "It is SECRET"
    cli("run", "w")
    assert states(cli) == ["new"]
    assert "SECRET" not in Path("gate-rules/generated/w.a.format.yaml").read_text()


@pytest.mark.parametrize(("answered", "pace"), [(50, {"answer": 40}), (3, {})])
def test_calls_are_paced_below_the_rate_that_hit_a_limit(cli, save, write, answered, pace):
    def trial(number, status, attempt):
        steps = [StepRecord("answer", status, [attempt])]
        return make_trial(f"c{number}", status, steps=steps, started=100.0 + number)

    write("workflows/demo.yaml", "steps: [{id: answer}]")
    fine = Attempt(calls=[Call("r", "anthropic", "m", Usage())])
    limited = Attempt(fault=Fault("rate_limit", "429"))
    save(
        *(trial(number, "passed", fine) for number in range(answered)),
        *(trial(answered + number, "error", limited) for number in range(2)),
    )
    states(cli)
    assert loaded("demo").calls_per_minute == pace


def test_eddgates_rules_load_but_a_lower_threshold_is_only_advice(write):
    write("workflows/triage.yaml", "steps: [{id: draft}, {id: draft_reply}]")
    for name, text in {
        "draft_reply_output_quality": "type: length\nspec: {min: 100, field: output}",
        "draft_cite": "type: custom\nspec: {check: prompt_reinforcement, constraint: Cite}",
        "draft_adjusted_threshold": "type: evaluation_threshold\nspec: {threshold: 0.4}",
        "draft_rate_limit_protection": "type: custom\nspec: {check: max_retries, maxRetries: 1}",
        "other_output_quality": "type: length\nspec: {min: 5}",
    }.items():
        write(f"eval/rules/{name}.yaml", f"# generated\n{text}\nmessage: said\n")
    generated = loaded()
    assert generated.guidance == {"draft": ["Cite"]}
    checks = {step: [(c.type, c.options) for c in each] for step, each in generated.checks.items()}
    assert checks == {"draft_reply": [("length", {"min": 100})]}
    assert sum(note.startswith("Not applied") for note in generated.notes) == 2


def test_a_rule_applies_only_to_its_own_workflow_and_step_while_enabled(write):
    write("workflows/triage.yaml", "steps: [{id: route}]")
    write("gate-rules/generated/a.yaml", "{workflow: other, step: route, guidance: A}")
    write("gate-rules/generated/b.yaml", "{workflow: triage, step: gone, guidance: B}")
    write(
        "gate-rules/generated/c.yaml",
        "{workflow: triage, step: route, guidance: C, enabled: false}",
    )
    write("gate-rules/generated/d.yaml", "{workflow: Triage, step: route, guidance: D}")
    generated = loaded()
    assert generated.guidance == {}
    gone, misspelt = generated.notes
    assert '"gone", which is gone' in gone and 'is for "Triage"' in misspelt


def test_a_misspelt_rule_stops_the_run_with_its_place(cli, write, provider):
    write("workflows/triage.yaml", WORKFLOW)
    write(RULE, "workflow: triage\nstep: route\nguidence: Be brief\n")
    result = cli("run", "triage")
    assert (result.code, provider.requests) == (2, [])
    assert f'{RULE}:3: unknown key "guidence". Did you mean "guidance"?' in result.stderr


def test_a_rule_lapses_when_the_check_that_it_restates_changes(cli, write, provider, failed_run):
    states(cli)
    widened = WORKFLOW.replace("billing, outage", "fraud, billing, outage")
    write("workflows/triage.yaml", widened.replace("expected: billing", "expected: fraud"))
    provider.reply = lambda request: "fraud"
    result = cli("run", "triage")
    assert result.code == 0
    assert "restates a check that has changed" in result.text
    assert states(cli) == ["updated"]
    assert "fraud, billing, outage" in loaded().guidance["route"][0]
