import json
from pathlib import Path

import pytest

EVAL = ("advanced", "eval", "w")
CASES = "[{id: a, input: one, expected: ONE}, {id: b, input: two, expected: TWO!}]"
LENIENT = "[{type: regex, pattern: '^[^!]*$'}]"


@pytest.fixture
def workflow(write):
    write("agent.py", "def answer(text):\n    open('ran', 'a').write('x')\n    return text.upper()")
    write("all.yaml", "rules: [{metric: pass_rate, condition: '>= 1'}]")

    def make(checks="[{type: equals}]", cases=CASES, steps="[{id: s, python: 'agent:answer'}]"):
        extra = "model: haiku\nvariants: {other: {data: {x: 1}}}"
        write("workflows/w.yaml", f"steps: {steps}\nchecks: {checks}\ncases: {cases}\n{extra}")

    make()
    return make


@pytest.fixture
def gated(cli):
    def pipe(*arguments, stdin=""):
        rescored = cli(*EVAL, *arguments, stdin=stdin)
        gate = cli("advanced", "gate", "-", "--rules", "all.yaml", stdin=rescored.stdout)
        return rescored.code, gate.code

    return pipe


def trace():
    return max(Path("traces").glob("*.jsonl"))


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_todays_checks_reach_the_gate_and_the_original_stays_alone(cli, workflow, gated):
    cli("run", "w")
    original = trace().read_text()
    assert gated() == (0, 1)
    workflow(LENIENT)
    assert gated() == gated("-", stdin=original) == (0, 0)
    assert cli(*EVAL, "--json").json["changed"] == {"failed -> passed": 1}
    assert Path("ran").read_text() == "xx"
    assert [path.read_text() for path in Path("traces").glob("*.jsonl")] == [original]
    assert cli("advanced", "gate", trace(), "--rules", "all.yaml").code == 1


def test_a_rescored_trial_keeps_its_run_and_system(cli, workflow):
    cli("run", "w")
    before = lines(trace().read_text())[0]
    workflow(LENIENT, steps="[{id: s, role: null, system: Be new}]")
    after = lines(cli(*EVAL).stdout)[0]
    assert (after["run"], after["system"]["digest"]) == (before["run"], before["system"]["digest"])


@pytest.mark.parametrize("place", ["traces/again.jsonl", "agent.py"])
def test_nothing_is_written_among_the_traces_or_over_other_files(cli, workflow, place):
    cli("run", "w")
    assert cli(*EVAL, "--trace-jsonl", place).code == 2
    assert cli(*EVAL, "--results", trace()).code == 2
    assert len(lines(trace().read_text())) == 2


def test_one_variant_of_a_run_is_still_whole(cli, workflow, gated):
    workflow(LENIENT)
    cli("run", "w", "--variant", "all")
    assert gated("--variant", "other") == gated() == (0, 0)


def test_an_incomplete_run_never_becomes_a_pass(cli, workflow, gated):
    workflow(LENIENT)
    cli("run", "w")
    cli(*EVAL, "--trace-jsonl", "out.jsonl", "--results", "results.json")
    trace().write_text(trace().read_text().splitlines()[0] + "\n")
    assert gated() == (3, 3)
    assert cli(*EVAL, "--trace-jsonl", "out.jsonl", "--results", "results.json").code == 3
    assert not Path("out.jsonl").exists()
    assert cli("advanced", "gate", "--results", "results.json").code == 3


@pytest.mark.parametrize(
    ("status", "fault", "codes"),
    [("error", "timeout", (3, 3)), ("error", None, (3, 3)), ("failed", "crash", (0, 1))],
)
def test_errors_and_crashes_stay_what_they_were(cli, workflow, gated, status, fault, codes):
    workflow(LENIENT)
    cli("run", "w")
    first, second = lines(trace().read_text())
    second |= {"status": status, "fault": fault and {"kind": fault, "message": "down"}}
    trace().write_text(f"{json.dumps(first)}\n{json.dumps(second)}\n")
    assert gated() == codes
    cli(*EVAL, "--results", "results.json")
    assert cli("advanced", "gate", "--results", "results.json", "-r", "all.yaml").code == codes[1]


def test_a_step_that_never_ran_is_an_error(cli, workflow, gated):
    second = "{id: t, python: 'agent:answer', depends_on: [s]}"
    workflow(LENIENT, steps="[{id: s, python: 'agent:answer'}]")
    cli("run", "w")
    workflow(LENIENT, steps=f"[{{id: s, python: 'agent:answer'}}, {second}]")
    assert gated() == (3, 3)


def test_checks_on_files_that_are_gone_are_errors(cli, workflow, gated, write):
    write("look.py", "def tidy(s): return not (s.workspace and (s.workspace / 'junk').exists())")
    workflow("[{type: python, function: 'look:tidy'}]", "[{input: x, files: {junk: y}}]")
    assert cli("run", "w").code == 1
    assert gated() == (3, 3)


def test_cases_match_by_id_and_content_then_by_input(cli, workflow):
    cli("run", "w")
    workflow(cases="[{id: a, input: other, expected: x}, {id: new, input: two, expected: TWO}]")
    found = {t["case"]["id"]: t for t in lines(cli(*EVAL).stdout)}
    assert {name: (t["case"]["expected"], t["status"]) for name, t in found.items()} == {
        "a": ("ONE", "passed"),
        "new": ("TWO", "passed"),
    }


def test_a_spreadsheet_of_outputs_is_scored_and_a_gap_in_it_is_an_error(
    cli, workflow, gated, write
):
    write("out.csv", "input,reply\none,ONE\ntwo,TWO!\n")
    assert gated("out.csv", "--column", "output=reply") == (0, 0)
    assert "--column output=NAME" in cli(*EVAL, "out.csv").text
    write("out.jsonl", '{"input": "x", "expected": "X", "output": "X"}\n{"input": "y"}')
    workflow(LENIENT)
    assert gated("--cases", "out.jsonl") == (3, 3)
    assert not Path("ran").exists()


def test_an_edited_case_does_not_shed_the_check_that_it_failed(cli, workflow, gated):
    workflow(LENIENT, "[{id: a, input: one, checks: [{type: contains, value: zero}]}]")
    cli("run", "w")
    workflow(LENIENT, "[{id: a, input: two, checks: [{type: contains, value: zero}]}]")
    assert gated() == (3, 3)


def test_a_bare_output_does_not_show_that_no_tool_was_called(workflow, gated, write):
    workflow("[{type: forbidden_tools, tools: [delete]}]")
    write("out.csv", "input,output\none,ONE\n")
    assert gated("out.csv") == (3, 3)


def otlp(asked, answer):
    values = {"openinference.span.kind": "AGENT", "input.value": asked, "output.value": answer}
    attributes = [{"key": k, "value": {"stringValue": v}} for k, v in values.items() if v]
    times = {"startTimeUnixNano": str(17 * 10**17), "endTimeUnixNano": str(17 * 10**17 + 1)}
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "bot", "attributes": attributes}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span | times]}]}]})


@pytest.mark.parametrize(("answer", "codes"), [("ONE", (0, 0)), ("1", (0, 1)), (None, (3, 3))])
def test_otlp_traces_take_the_expected_of_the_case_with_their_input(workflow, gated, answer, codes):
    workflow(steps=f"[{{id: s, checks: {LENIENT}}}]")
    assert gated("-", stdin=otlp("one", answer)) == codes


def test_a_trial_that_no_check_can_look_at_is_inconclusive(cli, workflow):
    assert cli(*EVAL, "-", stdin=otlp("unheard of", "x")).code == 3


@pytest.mark.parametrize(("output", "codes"), [("fine", (0, 0)), (None, (3, 3))])
def test_eddgates_events_are_scored_where_they_hold_outputs(workflow, gated, output, codes):
    workflow(LENIENT)
    steps = [
        ("__workflow__", "workflow_start", {"output": "Helpdesk"}),
        ("s", "llm_call", {"model": "sonnet"}),
        ("s", "step_end", {"output": output}),
        ("__workflow__", "workflow_end", {"output": "success"}),
    ]
    shared = {"timestamp": "2026-02-03T09:00:00Z", "traceId": "r"}
    events = [shared | {"stepId": step, "type": kind, "data": data} for step, kind, data in steps]
    assert gated("-", stdin="".join(json.dumps(event) + "\n" for event in events)) == codes


def test_only_judges_are_called_and_a_spent_budget_leaves_errors(cli, workflow, gated, provider):
    workflow(steps="[{id: s}]")
    cli("run", "w")
    workflow("[{type: judge, rubric: Kind}]", steps="[{id: s}]")
    provider.reply = lambda request: '{"reason": "kind", "score": 0.9}'
    found = cli(*EVAL, "--json", "--results", "results.json").json
    assert (found["passed"], found["totals"]["calls"], len(provider.requests)) == (2, 2, 4)
    results = json.loads(Path("results.json").read_text())
    assert [(r["stepId"], r["evalType"], r["score"]) for r in results] == [("s", "judge", 0.9)] * 2
    assert cli(*EVAL, "--json", "--reuse", found["traces"][0]).json["totals"]["calls"] == 0
    assert gated("--max-budget-usd", "0.0000001") == (3, 3)


def test_a_snapshot_and_another_workflows_trace_are_refused(cli, workflow, write):
    workflow(LENIENT)
    cli("test", "snapshot", "w")
    assert cli(*EVAL, "snapshots/w.jsonl").code == 2
    write("workflows/v.yaml", Path("workflows/w.yaml").read_text())
    assert 'not of "v"' in cli("advanced", "eval", "v", trace()).text


def test_a_scratchpad_that_was_not_saved_is_not_taken_for_empty(cli, write, workflow, gated):
    code = """
        def answer(text, context):
            context.scratchpad["faults"] = ["slow"]
            return text

        def no_faults(subject):
            return not subject.scratchpad.get("faults")

        def answered(subject):
            return bool(subject.output)
    """
    write("agent.py", code)
    workflow("[{type: python, function: 'agent:answered'}]")
    assert cli("run", "w").code == 0
    assert gated() == (0, 0)
    workflow("[{type: python, function: 'agent:no_faults'}]")
    trials = lines(cli(*EVAL).stdout)
    assert {trial["status"] for trial in trials} == {"error"}
    assert "run the case again" in trials[0]["fault"]["message"]
