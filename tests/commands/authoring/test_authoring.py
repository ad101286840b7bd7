import json
import subprocess
from pathlib import Path

import jsonschema
import pytest

from evalgate.base.files.yaml import read_yaml
from evalgate.project.folder import BUILTIN

TWO_STEPS = """
    steps:
      - {id: route, name: 'Say "where"', checks: [{type: enum, values: [billing]}]}
      - {id: end, depends_on: route, prompt: "Reply as {{ steps.route }} to {{ input }}"}
"""


def test_the_example_catches_the_bad_edit_with_no_key(cli):
    assert cli("init").code == cli("doctor").code == 0
    assert cli("test", "snapshot", "example").code == 0
    unchanged = cli("test", "diff", "example")
    assert (unchanged.code, "a recording" in unchanged.text) == (0, True)
    Path("prompts/example-router.edited.md").replace("prompts/example-router.md")
    edited = cli("test", "diff", "example")
    assert (edited.code, "broke" in edited.stdout) == (1, True)


def test_the_example_serves_the_whole_life_of_a_pull_request(cli):
    def commit():
        for words in ("init -q -b main", "add -A", "commit -q -m change"):
            subprocess.run(["git", *words.split()], check=True)

    cli("init")
    cli("test", "snapshot", "example")
    commit()
    Path("prompts/example-router.edited.md").replace("prompts/example-router.md")
    workflow = Path("workflows/example.yaml")
    workflow.write_text(workflow.read_text().replace(">= 0.7", ">= 0.6"))
    gate = "test", "diff", "example", "--against", "main"
    assert cli(*gate).code == 1
    assert cli("test", "accept", "example", "--reason", "Meant.").code == cli(*gate).code == 0
    commit()
    assert cli("test", "snapshot", "example", "--update", "--json").json["changed"]
    assert cli("test", "diff", "example").code == 0


def test_the_example_works_through_saved_traces(cli):
    cli("init")
    assert cli("run", "example", "-i", "input.txt").stdout.strip() == "billing"
    assert cli("test", "snapshot", "-d", "traces").code == 0
    assert cli("run", "example", "-i", "input.txt", "--trace-jsonl", "traces/new.jsonl").code == 0
    assert cli("test", "diff", "-d", "traces").code == 0


def test_one_flag_makes_the_example_live(cli, provider):
    provider.reply = lambda _: "outage"
    result = cli("run", "example", "-i", "It is down", "-m", "haiku")
    assert (result.stdout, len(provider.requests)) == ("outage\n", 1)
    assert "recording" not in result.text


def test_init_keeps_the_users_files(cli, write):
    mine = write("workflows/example.yaml", "steps: [{id: mine}]")
    assert cli("init", "--json").json["kept"] == ["workflows/example.yaml"]
    assert mine.read_text() == "steps: [{id: mine}]"


def test_the_editor_schema_takes_the_built_ins_and_refuses_typos(cli):
    cli("init")
    assert "$schema=workflow.schema.json" in Path("workflows/example.yaml").read_text()
    schema = json.loads(Path("workflows/workflow.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    for entry in cli("list", "workflows", "--json").json["workflows"]:
        validator.validate(read_yaml(BUILTIN / "workflows" / f"{entry['name']}.yaml"))
    for typo in ({"cheks": []}, {"checks": [{"type": "regex", "patern": "x"}]}):
        assert not validator.is_valid({"steps": [{"id": "a"}], **typo})


def test_lists_show_own_and_built_in_files(cli, write):
    write("workflows/mine.yaml", TWO_STEPS)
    write("workflows/mine.cases.yaml", "- {input: a}")
    write("prompts/helper.md", "Be brief.")
    names = [entry["name"] for entry in cli("list", "workflows", "--json").json["workflows"]]
    assert (names[0], "translation" in names, "mine.cases" in names) == ("mine", True, False)
    assert "helper project Be brief." in cli("list", "roles").text


def test_doctor_reports_every_problem_at_once(cli, write, provider):
    write("workflows/a.yaml", "steps: [{id: a, depends_on: b}]")
    write(
        "workflows/b.yaml", "steps: [{id: a, role: nobody}, {id: b, tools: [shell]}]\ncases: no.csv"
    )
    write("workflows/c.yaml", "steps: [{id: a, prompt: '{{ town }}'}]\ncases: [{input: x}]")
    write("workflows/d.yaml", "steps: [{id: a, model: claude-opus-4-5}]")
    write("gate-rules/r.yaml", "rules: []")
    result = cli("doctor", "--ci", "--json")
    said = " ".join(finding["message"] for finding in result.json["findings"])
    assert (result.code, provider.requests) == (2, [])
    for word in ("does not exist", "nobody", "shell", "no.csv", "town", "2027-01-22", "no rules"):
        assert word in said


@pytest.mark.parametrize(("flags", "code"), [([], 2), (["--ci"], 0)])
def test_a_missing_key_or_dead_server_matters_only_outside_ci(cli, write, flags, code):
    write("workflows/w.yaml", "steps: [{id: a}]")
    write("evalgate.yaml", "mcp_servers: {docs: {command: [sh, -c, 'touch started']}}")
    result = cli("doctor", *flags)
    assert (result.code, Path("started").exists()) == (code, not flags)
    assert "ANTHROPIC_API_KEY" in result.text


def test_viz_draws_text_and_mermaid(cli, write):
    write("w.yaml", TWO_STEPS)
    assert "after: route" in cli("advanced", "viz", "w").stdout
    mermaid = cli("advanced", "viz", "w", "--format", "mermaid").stdout
    assert 's1["Say #34;where#34;<br>model<br>checks: enum"]' in mermaid
    assert "s1 --> s2" in mermaid


def test_one_step_takes_upstream_outputs_by_hand_or_from_a_trace(cli, write, provider):
    write("w.yaml", TWO_STEPS)
    provider.reply = lambda request: request.prompt
    assert "--upstream route=" in cli("advanced", "step", "w", "end", "-i", "Ann").stderr
    by_hand = cli("advanced", "step", "w", "end", "-i", "Ann", "-u", "route=sales")
    assert (by_hand.stdout, len(provider.requests)) == ("Reply as sales to Ann\n", 1)
    cli("run", "w", "-i", "billing")
    from_trace = cli("advanced", "step", "w", "end", "--from", "traces")
    assert from_trace.stdout == "Reply as billing to billing\n"
    assert cli("advanced", "step", "w", "route", "-i", "weather").code == 1
