import json
import textwrap
import threading
from pathlib import Path

import pytest
from fake_provider import API_KEY, Answer

from evalgate.trials.reader import read_trials

CAPITALS = """
    model: haiku
    steps: [{id: answer, prompt: "Capital of {{ input }}?"}]
    cases:
      - {id: fr, input: France, expected: Paris}
      - {id: no, input: Norway, expected: Oslo, tags: [north]}
    checks: [{type: equals}]
"""


def knows_capitals(request):
    return "Paris" if "France" in request.prompt else "Oslo"


@pytest.fixture
def capitals(write, provider):
    provider.reply = knows_capitals
    return write("workflows/capitals.yaml", CAPITALS)


def extend(path, text):
    path.write_text(path.read_text() + text + "\n")


def saved(source="traces"):
    return list(read_trials([source]))


@pytest.mark.parametrize("model", ["haiku", "openai:gpt-4o-mini"])
def test_a_run_passes_through_either_protocol(cli, capitals, model):
    result = cli("run", "capitals", "-m", model, "--json")
    assert (result.code, result.json["verdict"], result.json["passed"]) == (0, "pass", 2)
    assert result.json["totals"]["usage"]["cost_usd"] > 0
    assert {trial.case.id: trial.output for trial in saved()} == {"fr": "Paris", "no": "Oslo"}
    assert Path("traces/.gitignore").read_text() == "*\n"


def test_a_failed_case_is_named_and_exits_1(cli, capitals, provider):
    provider.reply = lambda _: "Paris"
    result = cli("run", "capitals")
    assert result.code == 1
    assert result.stdout.startswith("FAIL")
    assert 'no expected "Oslo", got "Paris"' in result.text
    assert cli("run", "capitals", "--no-gate").code == 0


def test_rules_decide_in_place_of_single_cases(cli, capitals, provider):
    provider.reply = lambda _: "Paris"
    extend(capitals, 'rules: [{metric: pass_rate, condition: ">= 0.5"}]')
    assert cli("run", "capitals").code == 0


def test_errors_are_not_results(cli, capitals, provider):
    provider.reply = lambda r: "Paris" if "France" in r.prompt else Answer("no", status=400)
    result = cli("run", "capitals")
    assert result.code == 3
    assert "100" not in result.stdout.splitlines()[0]


def test_a_trace_pipes_into_the_gate(cli, capitals, write):
    write("rules.yaml", 'rules: [{metric: pass_rate, condition: ">= 1"}]')
    piped = cli("run", "capitals", "--trace-jsonl", "-", "--no-gate").stdout
    assert [json.loads(line)["run"]["planned"] for line in piped.splitlines()] == [2, 2]
    assert cli("advanced", "gate", "-", "--rules", "rules.yaml", stdin=piped).code == 0
    short = piped.splitlines(keepends=True)[0]
    assert cli("advanced", "gate", "-", "--rules", "rules.yaml", stdin=short).code == 3


def test_one_input_prints_only_the_answer(cli, capitals):
    result = cli("run", "capitals", "-i", "France")
    assert (result.code, result.stdout) == (0, "Paris\n")
    assert "Skipped, as a single input has no `expected`: equals" in result.text


@pytest.mark.parametrize("typo", ["inptu.txt", "docs/report.pdf", "./notes", "my notes.md"])
def test_a_mistyped_path_is_not_sent_as_text(cli, capitals, provider, typo):
    result = cli("run", "capitals", "-i", typo)
    assert (result.code, provider.requests) == (2, [])
    assert f"{typo}: no such file" in result.stderr


def test_a_case_is_never_a_template(cli, capitals, provider):
    text = '{{ 7*7 }} "quoted" \\ and\na newline'
    cli("run", "capitals", "-i", text)
    assert provider.requests[0].prompt == f"Capital of {text}?"


def test_a_list_is_one_variable_and_dashes_do_not_split_a_prompt(cli, write, provider):
    write(
        "w.yaml",
        """
        steps: [{id: a, prompt: "Sort\\n---\\n{{ parts }}"}]
        cases: [{parts: [nut, bolt], expected: x}]
        checks: [{type: equals}]
        """,
    )
    cli("run", "w")
    assert [request.prompt for request in provider.requests] == ['Sort\n---\n["nut", "bolt"]']


def test_reasoning_is_not_checked(cli, capitals, provider):
    provider.reply = lambda request: "<think>Lyon?</think>" + knows_capitals(request)
    assert cli("run", "capitals", "-m", "openai:local").code == 0


def test_repeats_are_distinct_calls_and_reuse_makes_none(cli, capitals, provider):
    cli("run", "capitals", "--case", "fr", "--trials", "3", "--reuse", "traces")
    assert len(provider.requests) == 3
    again = cli("run", "capitals", "--case", "fr", "--trials", "3", "--reuse", "traces", "--json")
    assert (len(provider.requests), again.json["totals"]["reused"]) == (3, 3)


@pytest.mark.parametrize("change", ["effort: high", "stop: [END]", "max_tokens: 99"])
def test_another_request_is_not_reused(cli, capitals, provider, change):
    cli("run", "capitals")
    extend(capitals, change)
    cli("run", "capitals", "--reuse", "traces")
    assert len(provider.requests) == 4


def test_reuse_calls_only_the_edited_last_step(cli, write, provider):
    steps = "[{id: a}, {id: b, depends_on: a}, {id: c, depends_on: b}, {id: d, depends_on: c%s}]"
    provider.reply = lambda _: "fine"
    write("w.yaml", "steps: " + steps % "")
    cli("run", "w", "-i", "go", "--no-memory")
    write("w.yaml", "steps: " + steps % ", prompt: Other")
    cli("run", "w", "-i", "go", "--reuse", "traces")
    assert [request.prompt for request in provider.requests[4:]] == ["Other"]


def test_replay_needs_no_key_and_never_calls(cli, capitals, provider, monkeypatch):
    cli("run", "capitals", "--trace-jsonl", "kept.jsonl")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert cli("run", "capitals", "--replay", "kept.jsonl").code == 0
    assert cli("run", "capitals", "--replay", "kept.jsonl", "--trials", "2").code == 3
    assert len(provider.requests) == 2


def test_resume_redoes_errors_and_survives_a_torn_line(cli, capitals, provider):
    provider.reply = lambda r: "Paris" if "France" in r.prompt else Answer("no", status=400)
    assert "--resume t.jsonl" in cli("run", "capitals", "--trace-jsonl", "t.jsonl").text
    with Path("t.jsonl").open("a") as file:
        file.write('{"format":1,"run":{"id":')
    provider.reply = knows_capitals
    first, second = "      - {id: fr, input: France, expected: Paris}\n", "    checks"
    capitals.write_text(
        textwrap.dedent(CAPITALS.replace(first, "").replace(second, first + second))
    )
    assert cli("run", "capitals", "--resume", "t.jsonl").code == 0
    assert len(provider.requests) == 3
    lines = [json.loads(line) for line in Path("t.jsonl").read_text().splitlines()]
    assert [(line["case"]["id"], line["status"]) for line in lines] == [
        ("fr", "passed"),
        ("no", "passed"),
    ]


@pytest.mark.parametrize(
    ("old", "new"), [("Capital", "Seat"), ("Oslo", "Bergen"), ("equals", "contains")]
)
def test_resume_refuses_a_changed_workflow(cli, capitals, old, new):
    cli("run", "capitals", "--trace-jsonl", "t.jsonl")
    before = Path("t.jsonl").read_bytes()
    capitals.write_text(capitals.read_text().replace(old, new))
    result = cli("run", "capitals", "--resume", "t.jsonl")
    assert (result.code, Path("t.jsonl").read_bytes()) == (2, before)
    assert "has changed since this run" in result.text


def test_naming_a_trace_twice_keeps_the_first_run(cli, capitals):
    for _ in range(2):
        cli("run", "capitals", "--trace-jsonl", "t.jsonl")
    assert len(saved("t.jsonl")) == len(saved("traces")) == 2
    assert cli("run", "capitals", "--trace-jsonl", capitals).code == 2
    assert "Capital of" in capitals.read_text()


def test_an_aborted_run_keeps_the_gate_from_passing_on_an_older_one(cli, capitals, monkeypatch):
    cli("run", "capitals")
    assert cli("advanced", "gate", "traces").code == 0
    with monkeypatch.context() as without_key:
        without_key.delenv("ANTHROPIC_API_KEY")
        aborted = cli("run", "capitals")
    assert (aborted.code, "ANTHROPIC_API_KEY" in aborted.stderr) == (2, True)
    assert cli("advanced", "gate", "traces").code == 3
    cli("run", "capitals")
    assert cli("advanced", "gate", "traces").code == 0


def test_an_echoed_key_reaches_no_file_or_message(cli, capitals, provider):
    provider.reply = lambda _: Answer(f"bad key {API_KEY}", status=401)
    refused = cli("run", "capitals", "--json")
    provider.reply = lambda _: f"it is {API_KEY}"
    leaked = cli("run", "capitals", "--report", "r.json")
    files = "".join(path.read_text() for path in Path().rglob("*.json*"))
    assert (refused.code, leaked.code) == (2, 1)
    assert API_KEY not in refused.text + leaked.text + files


def test_hostile_output_stays_text_in_the_terminal(cli, capitals, provider):
    provider.reply = lambda _: "\x1b[2J[/bold] ##[error]"
    shown = cli("run", "capitals").stdout
    assert "\x1b" not in shown
    assert "##[" not in shown
    assert "[/bold]" in shown


def test_variants_and_models_make_a_matrix(cli, capitals, provider):
    extend(capitals, "variants: {brief: {steps: {answer: {prompt: '{{ input }}'}}}}")
    result = cli("run", "capitals", "--variant", "all", "-m", "haiku", "-m", "opus", "--json")
    assert sorted(each["variant"] for each in result.json["variants"]) == [
        "brief@haiku",
        "brief@opus",
        "default@haiku",
        "default@opus",
    ]
    assert len({(request.model, request.prompt) for request in provider.requests}) == 8


def test_another_model_leaves_the_judge_alone(cli, write, provider):
    write("w.yaml", "model: haiku\nsteps: [{id: a, checks: [{type: judge, rubric: Kind}]}]")
    provider.reply = lambda r: "Hi" if r.prompt == "hello" else '{"score": 0.9}'
    assert cli("run", "w", "-i", "hello", "-m", "opus").code == 0
    assert [request.model.split("-")[1] for request in provider.requests] == ["opus", "haiku"]


def test_a_sample_keeps_the_cases_that_always_run(cli, capitals):
    extend(capitals, "always_run: north")
    for seed in range(3):
        cli("run", "capitals", "--sample", "50%", "--seed", seed)
    assert [trial.case.id for trial in saved()] == ["no"] * 3


def test_shards_merge_and_a_missing_one_is_refused(cli, capitals):
    cli("run", "capitals", "--shard", "1/2")
    assert cli("advanced", "gate", "traces").code in (2, 3)
    cli("run", "capitals", "--shard", "2/2")
    assert cli("advanced", "gate", "traces").code == 0
    assert sorted(trial.case.id for trial in saved()) == ["fr", "no"]


def test_a_dry_run_prices_the_plan_and_calls_nothing(cli, capitals, provider):
    plan = cli("run", "capitals", "--dry-run", "--trials", "3", "--json").json
    assert (plan["calls"], provider.requests, Path("traces").exists()) == (6, [], False)
    assert plan["cost_usd"] > 0


def test_a_spent_budget_is_inconclusive_and_resumable(cli, capitals, provider):
    extend(capitals, "max_tokens: 1000")
    provider.reply = lambda request: Answer(knows_capitals(request), usage=(10, 1000))
    options = ["capitals", "-m", "opus", "--trials", "10"]
    stopped = cli("run", *options, "--max-budget-usd", "0.2", "--trace-jsonl", "t.jsonl", "--json")
    assert stopped.code == 3
    assert 0.1 < stopped.json["totals"]["usage"]["cost_usd"] <= 0.2
    assert cli("run", *options, "--resume", "t.jsonl").code == 0
    assert len(provider.requests) == 20


def test_cases_run_at_once(cli, capitals, provider):
    both = threading.Barrier(2, timeout=10)
    provider.reply = lambda request: (both.wait(), knows_capitals(request))[1]
    assert cli("run", "capitals").code == 0


def test_a_cache_discount_in_the_snapshot_is_no_cost_regression(cli, capitals, provider):
    def billed(fresh, cached):
        usage = {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": 2}
        return lambda request: Answer(knows_capitals(request), usage=usage)

    provider.reply = billed(100, 9900)
    cli("test", "snapshot", "capitals")
    provider.reply = billed(10_000, 0)
    assert cli("test", "diff", "capitals").code == 0
    assert cli("test", "diff", "capitals", "-m", "opus").code == 1


def test_claude_is_not_sent_another_providers_parameters(cli, write, provider):
    write("w.yaml", "model: openai:local\nparams: {temperature: 0.3}\nsteps: [{id: a}]")
    for model in ("openai:other", "haiku"):
        cli("run", "w", "-i", "hi", "-m", model)
    assert [request.body.get("temperature") for request in provider.requests] == [0.3, None]


@pytest.mark.parametrize("padding", [40, 120])
def test_a_secret_that_a_reason_cuts_short_is_still_masked(cli, capitals, provider, padding):
    provider.reply = lambda _: "x" * padding + API_KEY + " and more"
    result = cli("run", "capitals")
    assert API_KEY[:12] not in result.text + next(Path("traces").glob("*.jsonl")).read_text()


def test_analyze_counts_a_reused_reply_once(cli, capitals, provider):
    provider.reply = lambda _: "Paris"
    for _ in range(2):
        cli("run", "capitals", "--reuse", "traces")
    assert "1 of 2 trials failed" in cli("analyze").text
