"""Files that earlier releases wrote must open. Never edit a sample: add one for each new format.

The real commands wrote the samples against the loopback provider.
"""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from fake_provider import Answer

from evalgate.base.values import to_json
from evalgate.trials.reader import read_trials

STORED = Path(__file__).parents[1] / "stored"
TRACE, SNAPSHOT = Path("traces/shop.jsonl"), Path("snapshots/shop.jsonl")
SAMPLES = {TRACE: "trace-format-1.jsonl", SNAPSHOT: "snapshot-format-1.jsonl"}


def reply(request, route_of_twice="billing"):
    if request.system.startswith("Reply with billing"):
        return route_of_twice if "twice" in request.prompt else "stock"
    return "Yes." if request.system.startswith("Answer the") else '{"score": 0.9}'


@pytest.fixture(autouse=True)
def shop(scratch_project, provider):
    shutil.copytree(STORED / "project", ".", dirs_exist_ok=True)
    for path, sample in SAMPLES.items():
        path.parent.mkdir()
        shutil.copy(STORED / sample, path)
    provider.reply = reply


def lost(old, new, at=""):
    """List the keys of `old`, at any depth, that `new` lacks or holds as another kind of value."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{at}.{key}" for key in old if key not in new]
        return missing + [p for k in old if k in new for p in lost(old[k], new[k], f"{at}.{k}")]
    if isinstance(old, list) and isinstance(new, list):
        return [path for pair in zip(old, new, strict=False) for path in lost(*pair, at)]
    kinds = {float if type(value) is int else type(value) for value in (old, new)}
    return [at] if len(kinds - {type(None)}) > 1 else []


@pytest.mark.parametrize("path", SAMPLES, ids=str)
def test_every_stored_value_is_read(path):
    def in_order(trials):
        return sorted(trials, key=lambda trial: (trial["case"]["id"], trial["repeat"]))

    stored = map(json.loads, path.read_bytes().splitlines())
    assert in_order(json.loads(to_json(trial)) for trial in read_trials([path])) == in_order(stored)


def test_a_stored_trace_keeps_its_meaning(cli):
    trials = {trial.case.id: trial for trial in read_trials([TRACE])}
    statuses = {name: trial.status for name, trial in trials.items()}
    assert statuses == {"bolt": "passed", "twice": "failed", "nut": "error"}
    route, answer = trials["bolt"].steps
    assert [attempt.output for attempt in route.attempts] == ["It is about stock.", "stock"]
    assert answer.attempts[0].tool_calls[0].result == "bolt: 3 euros\n"
    assert [call.purpose for call in trials["bolt"].calls] == ["judge"]
    assert trials["nut"].fault.kind == "provider"
    assert "read_file" in cli("advanced", "trace", TRACE, "--case", "bolt").text
    assert 'expected "billing", got "stock"' in cli("analyze", "-d", TRACE).text


def test_a_stored_trace_is_replayed_with_no_call(cli, provider):
    result = cli("run", "shop", "--case", "bolt", "--replay", TRACE)
    assert (result.code, provider.requests) == (0, [])


def test_a_stored_snapshot_still_pairs_with_its_cases_and_checks(cli):
    report = cli("test", "diff", "shop", "--json").json
    assert (report["verdict"], report["labels"]["unchanged"]) == ("pass", 3)
    assert not any(report["checks"].values())


def test_a_snapshot_of_format_2_pairs_and_has_its_replies_rescored(cli):
    shutil.copy(STORED / "snapshot-format-2.jsonl", SNAPSHOT)
    shutil.copytree(STORED / "replies-format-2", ".evalgate/replies/shop")
    workflow = Path("workflows/shop.yaml")
    workflow.write_text(workflow.read_text().replace("step: route}", "step: route, exact: true}"))
    report = cli("test", "diff", "shop", "--json").json
    assert (report["verdict"], report["labels"]["unchanged"]) == ("pass", 3)
    assert report["checks"] == {"rescored": ["equals"], "added": [], "removed": [], "edited": []}


def test_an_update_converts_a_snapshot_of_format_1(cli):
    assert cli("test", "snapshot", "shop", "--update", "--json").json["totals"]["trials"] == 3
    assert json.loads(SNAPSHOT.read_text().splitlines()[0])["format"] == 2
    assert cli("test", "diff", "shop").code == 0


def test_a_diffs_report_keeps_its_keys(cli, provider):
    def as_when_stored(request):
        return Answer(status=400) if "nut" in request.prompt else reply(request, "stock")

    provider.reply = as_when_stored
    stored = json.loads((STORED / "diff-report-format-1.json").read_bytes())
    report = cli("test", "diff", "shop", "--json").json
    assert (report["format"], report["verdict"], report["labels"]) == (1, "fail", stored["labels"])
    assert lost(stored, report) == []


@pytest.fixture
def parity(write, provider):
    """A workflow whose prompt `better.md` mends."""

    def answer(request):
        return ("even", "odd")[int(request.prompt[-1]) % 2] if "odd" in request.system else "number"

    provider.reply = answer
    rows = [
        f"n{n},{'train' if n < 2 else 'test'},number {n},{('even', 'odd')[n % 2]}"
        for n in range(10)
    ]
    write("workflows/parity.csv", "\n".join(["id,split,input,expected", *rows]))
    steps = "model: haiku\nsteps: [{id: name, role: parity}]\n"
    write("workflows/parity.yaml", steps + "cases: parity.csv\nchecks: [{type: equals}]")
    write("prompts/parity.md", "Name the parity.\n")
    write("better.md", "Name the parity: odd or even.\n")


def test_an_optimization_report_keeps_its_keys(cli, parity):
    cli("advanced", "improve", "parity", "--candidate", "better.md", "--seed", "1")
    stored = json.loads((STORED / "optimization-report-format-1.json").read_bytes())
    report = json.loads(Path("outputs/optimization_report.json").read_bytes())
    assert (report["format"], report["decision"]) == (1, "accepted")
    assert lost(stored, report) == []


@pytest.mark.parametrize(
    ("path", "command"),
    [
        (TRACE, "analyze -d traces"),
        (TRACE, "advanced gate traces"),
        (TRACE, "advanced eval shop traces"),
        (TRACE, "advanced monitor status"),
        (TRACE, "advanced trace traces/shop.jsonl"),
        (TRACE, "advanced to-cases traces"),
        (TRACE, "advanced step shop answer --from traces/shop.jsonl"),
        (TRACE, "advanced improve -d traces"),
        (TRACE, "test snapshot -d traces"),
        (TRACE, "test diff -d traces"),
        (TRACE, "run shop --reuse traces"),
        (TRACE, "run shop --replay traces/shop.jsonl"),
        (TRACE, "run shop --resume traces/shop.jsonl"),
        (SNAPSHOT, "test diff shop"),
        (SNAPSHOT, "test snapshot shop"),
        (SNAPSHOT, "test list"),
    ],
    ids=str,
)
def test_a_newer_format_is_refused_and_left_alone(cli, provider, path, command):
    newer = path.read_bytes().replace(b'{"format":1,', b'{"format":2,')
    path.write_bytes(newer)
    result = cli(*command.split())
    assert result.code == (3 if command == "test list" else 2)
    assert f"{path}:1" in result.text
    assert "has format 2" in result.text and "Upgrade evalgate" in result.text
    assert "remove the line" not in result.text
    assert (path.read_bytes(), provider.requests) == (newer, [])


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("snapshots/parity.jsonl", "test snapshot parity --accept"),
        ("prompts/parity.md", "advanced improve parity --candidate better.md --apply"),
        ("evalgate.yaml", "advanced mcp add wiki -- wiki-server"),
    ],
)
def test_a_write_that_fails_leaves_the_old_file_whole(cli, parity, monkeypatch, name, command):
    path, flush = Path(name), os.fsync
    if "snapshot" in command:
        shutil.copy("better.md", "prompts/parity.md")
    if not path.exists():
        path.write_text("model: haiku\n")
    before = path.read_bytes()

    def full_disk(descriptor):
        if list(path.parent.glob(f".{path.name}.*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        flush(descriptor)

    monkeypatch.setattr(os, "fsync", full_disk)
    result = cli(*command.split())
    assert result.code in (2, 3) and "no space left" in result.text.lower()
    assert path.read_bytes() == before
    assert not list(path.parent.glob(f".{path.name}.*"))


@pytest.mark.parametrize(("answer", "code"), [("text", 0), ("'wrong'", 1)])
def test_a_stored_snapshot_with_a_python_check_still_gates(cli, write, answer, code):
    check = "def fine(subject): return subject.output == subject.input"
    write("agent.py", f"def answer(text): return {answer}\n{check}")
    workflow = """
        steps: [{id: agent, python: "agent:answer"}]
        cases: [{input: a}, {input: b}]
        checks: [{type: python, function: "agent:fine"}]
        """
    write("workflows/w.yaml", workflow)
    write("snapshots/w.jsonl", (STORED / "snapshot-of-python-format-1.jsonl").read_text())
    assert cli("test", "diff", "w").code == code
