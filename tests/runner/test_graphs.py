import json
import threading

import pytest
from fake_provider import Answer

from evalgate.trials.reader import read_trials

GATED = """
    steps:
      - id: route
        checks: [{type: enum, values: [billing, outage]}]
        on_fail: %s
      - {id: reply, depends_on: [route]}
"""


def statuses(result):
    return [step["status"] for step in result.json["steps"]]


def only_trial():
    (trial,) = read_trials(["traces"])
    return trial


def replies(*texts):
    waiting = iter(texts)
    return lambda _: next(waiting)


@pytest.mark.parametrize(
    ("on_fail", "calls", "steps"),
    [
        ("block", 1, ["failed", "skipped"]),
        ("flag", 2, ["flagged", "passed"]),
        ("retry", 3, ["failed", "skipped"]),
    ],
)
def test_bad_output_blocks_flags_or_retries(cli, write, provider, on_fail, calls, steps):
    write("w.yaml", GATED % on_fail)
    provider.reply = lambda _: "weather"
    result = cli("run", "w", "-i", "help", "--json")
    assert (result.code, len(provider.requests), statuses(result)) == (1, calls, steps)


def test_a_repair_is_told_why_and_dependents_get_its_output(cli, write, provider):
    write("w.yaml", GATED % "retry")
    provider.reply = replies("weather", "billing", "We are on it.")
    result = cli("run", "w", "-i", "help")
    assert (result.code, result.stdout) == (0, "We are on it.\n")
    assert "billing" in provider.requests[1].prompt
    assert provider.requests[2].prompt == "help\n\n## Output of route\n\nbilling"
    assert len(only_trial().steps[0].attempts) == 2


def test_a_repair_never_learns_of_expected(cli, write, provider):
    write(
        "w.yaml",
        """
        steps: [{id: a, on_fail: retry, checks: [{type: equals}]}]
        cases: [{input: guess, expected: swordfish}]
        """,
    )
    assert (cli("run", "w").code, len(provider.requests)) == (1, 1)


def test_steps_never_see_a_column_that_holds_an_answer(cli, write, provider):
    write("c.csv", "town,expected,expected_route\nOslo,fine,north\n")
    checks = "[{type: equals}, {type: contains, column: expected_route}]"
    write("w.yaml", f"steps: [{{id: a}}]\ncases: c.csv\nchecks: {checks}")
    cli("run", "w")
    assert provider.requests[0].prompt == '{"town": "Oslo"}'


def test_a_blocked_output_is_not_printed_as_the_answer(cli, write, provider):
    write("w.yaml", "steps: [{id: a, checks: [{type: format, format: json}]}]")
    result = cli("run", "w", "-i", "go")
    assert (result.code, result.stdout) == (1, "")


def test_checks_that_were_not_reached_count_as_zero(cli, write, provider):
    write("w.yaml", GATED % "block" + "    checks: [{type: not_empty}]")
    cli("run", "w", "-i", "help")
    last = only_trial().scores[-1]
    assert (last.name, last.score, last.skipped) == ("not_empty", 0, True)


def test_independent_steps_run_together(cli, write, provider):
    write("w.yaml", "steps: [{id: a}, {id: b}, {id: c}, {id: d, depends_on: [a, b, c]}]")
    all_three = threading.Barrier(3, timeout=10)
    provider.reply = lambda request: "joined" if "##" in request.prompt else f"{all_three.wait()}"
    assert cli("run", "w", "-i", "go").stdout == "joined\n"


def test_a_pipeline_runs_one_step_at_a_time(cli, write, provider):
    write(
        "w.yaml",
        "topology: pipeline\nsteps: [{id: a, checks: [{type: format, format: json}]}, {id: b}]",
    )
    assert statuses(cli("run", "w", "-i", "go", "--json")) == ["failed", "skipped"]


def test_structured_output_is_held_to_the_users_schema(cli, write, provider):
    write(
        "w.yaml",
        """
        steps:
          - id: rate
            on_fail: retry
            output_schema: {type: object, required: [stars], properties: {stars: {maximum: 5}}}
          - {id: say, depends_on: rate, prompt: "{{ steps.rate.stars }} stars"}
        """,
    )
    provider.reply = replies('{"stars": 7}', '{"stars": 4}', "ok")
    assert cli("run", "w", "-i", "go").code == 0
    assert provider.requests[2].prompt == "4 stars"


@pytest.mark.parametrize(("stop", "kind"), [("max_tokens", "truncation"), ("refusal", "refusal")])
def test_an_unfinished_reply_never_passes(cli, write, provider, stop, kind):
    write("w.yaml", "steps: [{id: a}]\nchecks: [{type: not_empty}]")
    provider.reply = lambda _: Answer("Half a", stop_reason=stop)
    assert (cli("run", "w", "-i", "go").code, only_trial().fault.kind) == (1, kind)


def test_a_judge_runs_only_after_the_rule_checks(cli, write, provider):
    write(
        "w.yaml",
        "steps: [{id: a}]\nchecks: [{type: judge, rubric: Kind}, {type: format, format: json}]",
    )
    assert (cli("run", "w", "-i", "go").code, len(provider.requests)) == (1, 1)


def test_an_unreadable_judge_is_an_error_and_resume_keeps_the_answer(cli, write, provider):
    write("w.yaml", "steps: [{id: a}]\ncases: [{input: go}]\nchecks: [{type: judge, rubric: Kind}]")
    provider.reply = replies(
        "Hello", "Seems fine.", "Seems fine.", '{"explanation": "", "score": 1}'
    )
    assert cli("run", "w", "--trace-jsonl", "t.jsonl").code == 3
    assert (cli("run", "w", "--resume", "t.jsonl").code, len(provider.requests)) == (0, 4)


def test_approval_is_refused_when_no_one_is_there(cli, write, provider):
    write("w.yaml", "steps: [{id: ok, approval: true}, {id: act, depends_on: ok}]")
    result = cli("run", "w", "-i", "go")
    assert (result.code, provider.requests) == (1, [])
    assert "no one is at a terminal" in result.text


def test_a_decision_is_recorded_and_the_answer_stays(cli, write, provider):
    write("w.yaml", "steps: [{id: a}, {id: log, decision: true, depends_on: a}]")
    provider.reply = lambda _: "ship it"
    assert cli("run", "w", "-i", "go").stdout == "ship it\n"
    decision = only_trial().steps[1].output
    assert (decision["decided"], decision["after"]) == ("ship it", {"a": "passed"})


def test_an_endless_tool_loop_ends(cli, write, provider):
    write("tools.py", "def ping() -> str:\n    'Ping.'\n    return 'pong'")
    write("w.yaml", "steps: [{id: a, tools: ['python:tools:ping'], max_turns: 3}]")
    provider.reply = lambda _: Answer(tool_calls=[("ping", {})])
    result = cli("run", "w", "-i", "go")
    assert (result.code, len(provider.requests)) == (1, 3)
    assert "max_turns" in result.text


def test_conversations_stay_apart_and_each_turn_is_checked(cli, write, provider):
    write(
        "w.yaml",
        """
        steps: [{id: chat}]
        checks: [{type: equals}]
        cases:
          - id: a
            turns: [{input: I am Ada}, {input: "Who am I?", expected: Ada}]
          - id: b
            turns:
              - {input: Hello, checks: [{type: contains, value: Ada}]}
              - {input: "Who am I?", expected: unknown}
        """,
    )
    provider.reply = lambda r: "Ada" if "Ada" in json.dumps(r.messages) else "unknown"
    cli("run", "w")
    found = {t.case.id: {s.name: s.passed for s in t.scores} for t in read_trials(["traces"])}
    assert found == {
        "a": {"turn2.equals": True},
        "b": {"turn1.contains": False, "turn2.equals": True},
    }


def test_a_workflow_without_steps_scores_outputs_made_elsewhere(cli, write):
    write("c.csv", "input,expected,reply\na,1,1\nb,2,3\n")
    write("workflows/w.yaml", "cases: {path: ../c.csv, output: reply}\nchecks: [{type: equals}]")
    result = cli("run", "w", "--json")
    assert (result.code, result.json["passed"], result.json["failed"]) == (1, 1, 1)
    assert "nothing ran" in result.json["notes"][0]


def test_memory_joins_single_runs_only(cli, write, provider):
    write("w.yaml", "steps: [{id: a, checks: [{type: format, format: json, message: Give JSON}]}]")
    for extra in ([], [], ["--no-memory"], ["--trials", "1"], ["--trace-jsonl", "t.jsonl"]):
        cli("run", "w", "-i", "my secret", *extra)
    assert ["Give JSON" in r.system for r in provider.requests] == [
        False,
        True,
        False,
        False,
        False,
    ]
    assert "secret" not in provider.requests[1].system


def test_reused_steps_still_add_up_to_their_latency(cli, write, provider):
    write("w.yaml", "steps: [{id: a}, {id: b, depends_on: a}]")
    provider.reply = lambda _: Answer("ok", delay=0.05)
    cli("run", "w", "-i", "go", "--trace-jsonl", "first.jsonl")
    cli("run", "w", "-i", "go", "--replay", "first.jsonl")
    trial = only_trial()
    assert trial.seconds == pytest.approx(sum(call.seconds for call in trial.all_calls()), abs=1e-3)


def test_effort_and_thinking_reach_the_provider(cli, write, provider):
    write("w.yaml", "steps: [{id: a}]")
    cli("run", "w", "-i", "go", "-e", "low", "--thinking", "adaptive")
    body = provider.requests[0].body
    assert (body["output_config"]["effort"], body["thinking"]) == ("low", {"type": "adaptive"})


def test_analyze_shows_what_a_tool_gave_in_a_failed_case(cli, write, provider):
    write("tools.py", "def find() -> str:\n    'Find it.'\n    return 'unknown'")
    steps = "steps: [{id: a, tools: ['python:tools:find']}]"
    write("w.yaml", steps + "\ncases: [{input: x, expected: here}]\nchecks: [{type: equals}]")
    provider.reply = replies(Answer(tool_calls=[("find", {})]), "lost")
    cli("run", "w")
    said = cli("analyze").text
    assert ("find gave unknown" in said, "next: evalgate advanced improve" in said) == (True, False)
