"""The committed JSON Schemas are current, and real output fits them."""

import json
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from evalgate.report.schemas import RESULTS, schemas

REPOSITORY = Path(__file__).parents[2]
WORKFLOW = """
    steps: [{id: a, model: haiku, system: Say ok.}]
    cases: [{input: a, expected: ok}, {input: b, expected: ok}, {input: c, expected: ok}]
    checks: [{type: equals}]
    rules: [{metric: pass_rate, condition: ">= 0.5"}]
    variants: {other: {model: sonnet}}
"""


def committed(name):
    return json.loads((REPOSITORY / f"schemas/{name}.schema.json").read_text("utf-8"))


def problems(name, value):
    return [error.message for error in Draft202012Validator(committed(name)).iter_errors(value)]


def lines(*paths):
    return [json.loads(line) for path in paths for line in path.read_text("utf-8").splitlines()]


@pytest.mark.parametrize("name", schemas())
def test_the_schemas_are_current(name):
    Draft202012Validator.check_schema(committed(name))
    assert committed(name) == json.loads(json.dumps(schemas()[name])), "run scripts/schemas.py"


def test_real_output_fits(cli, write, provider):
    write("workflows/w.yaml", WORKFLOW)
    commands = [
        "run w",
        "run w --variant all",
        "advanced gate",
        "advanced eval w",
        "advanced ab-test w --variant default --variant other",
        "test snapshot w --variant all",
        "test diff w --variant all",
        "test diff missing",
    ]
    reports = [cli(*command.split(), "--json").json for command in commands]
    for words in ("init -q", "add -A", "commit -q -m Save"):
        subprocess.run(["git", *words.split()], check=True)
    provider.reply = lambda _: "wrong"
    for command in ("test diff w", "analyze", "advanced monitor status"):
        reports.append(cli(*command.split(), "--json").json)
    reports.append(cli("advanced", "blame", "w", "--against", "HEAD", "--json").json)
    reports.append(cli("advanced", "coverage", "w", "--json").json)
    provider.reply = lambda request: "ok" if request.prompt == "a" else "wrong"
    reports.append(cli("test", "snapshot", "w", "--json").json)
    finished = (report for report in reports if report.get("error") != report["headline"])
    assert {report["kind"] for report in finished} >= RESULTS.keys()
    assert reports[-1]["needs_accept"]
    for report in reports:
        assert problems("report", report) == [], report["kind"]
    for name, folder in (("trial", "traces"), ("snapshot", "snapshots")):
        records = lines(*Path(folder).glob("*.jsonl"))
        assert records
        assert [problem for record in records for problem in problems(name, record)] == []
    diff = reports[len(commands)]
    declared = {*committed("report")["$defs"]["Report"]["properties"]}
    declared |= RESULTS["diff"][0].__annotations__.keys()
    assert diff.keys() <= declared, "add the key to DiffResults in report/schemas.py"
    assert problems("report", diff | {"verdict": "fine"})
    assert problems("report", diff | {"changes": {"pass_rate": {"old": "1"}}})
    assert problems("trial", records[0] | {"status": "ok"})


def test_files_of_the_first_release_fit():
    stored = REPOSITORY / "tests/stored"
    for name, file in (("trial", "trace-format-1.jsonl"), ("snapshot", "snapshot-format-1.jsonl")):
        assert [problem for line in lines(stored / file) for problem in problems(name, line)] == []
    assert problems("report", json.loads((stored / "diff-report-format-1.json").read_text())) == []
