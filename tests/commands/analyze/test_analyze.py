import json
import shlex
import subprocess
from collections import Counter

import pytest
from trial_factory import make_trial

from evalgate.trials import CaseRecord, Run, Score, SystemRecord

WORKFLOW = "name: demo\nmodel: haiku\nsteps: [{id: answer}]\n"


def labelled(number, expected, got, **fields):
    case = CaseRecord(f"c{number}", "d", input=f"message {number}", expected=expected)
    score = Score("equals", "equals", float(got == expected), got == expected)
    score.reason = f'expected "{expected}", got "{got}"'
    status = "passed" if score.passed else "failed"
    return make_trial(case, status, output=got, scores=[score], **fields)


def test_clusters_give_count_share_examples_and_confusions(cli, save):
    pairs = [("fraud", "freeze")] * 3 + [("freeze", "freeze")] * 2 + [("freeze", "It is freeze")]
    save(*(labelled(number, *pair) for number, pair in enumerate(pairs)))
    report = cli("analyze", "--json").json
    clusters = [(c["cause"], c["count"], c["share"], c["score_range"]) for c in report["clusters"]]
    assert clusters == [("wrong_answer", 3, 0.75, [0, 0]), ("format", 1, 0.25, [0, 0])]
    assert {e["case"] for e in report["clusters"][0]["examples"]} == {"c0", "c1", "c2"}
    assert len(report["diagnoses"]) == report["failed"] == 4
    confusions = [(c["expected"], c["got"], c["times"], c["of"]) for c in report["confusions"]]
    assert confusions == [("fraud", "freeze", 3, 3), ("freeze", None, 1, 3)]
    shown = cli("analyze")
    assert shown.code == 0
    assert shown.stdout.startswith("demo: 4 of 6 trials failed; 4 failures in 2 clusters")
    assert "fraud freeze 3 of 3" in shown.text


def test_confusions_come_from_the_field_that_equals_looked_at(cli, write):
    pairs = [("fraud", "freeze"), ("fraud", "freeze"), ("freeze", "freeze")]
    cases = ", ".join(
        f"{{input: q{n}, expected: {expected}, output: {{route: {got}}}}}"
        for n, (expected, got) in enumerate(pairs)
    )
    write("w.yaml", f"cases: [{cases}]\nchecks: [{{type: equals, field: route, message: Oops}}]")
    assert "by label" not in cli("run", "w.yaml").stdout
    confusions = cli("analyze", "--json").json["confusions"]
    assert [(c["expected"], c["got"], c["times"]) for c in confusions] == [("fraud", "freeze", 2)]


def test_repeats_of_cases_with_answers_of_their_own_are_no_label_task(cli, save):
    save(*(labelled(n, str(n), "0", repeat=r) for n in range(1, 5) for r in range(4)))
    assert cli("analyze", "--json").json["confusions"] == []


def test_a_cluster_says_when_the_newest_run_no_longer_has_it(cli, save):
    save(make_trial("a", "failed", run=Run("1", 1)), make_trial("a", run=Run("2", 1)))
    assert "none in the newest run" in cli("analyze").text


def test_the_command_to_reproduce_survives_a_shell(cli, save, write):
    write("workflows/file-name.yaml", WORKFLOW)
    nasty = 'it\'s $(touch x) `a` "b" ' + "long " * 8
    system = SystemRecord("s", backend="openai", model="small:1b")
    save(make_trial(nasty, "failed", variant="terse", system=system))
    shown = cli("analyze").stdout
    pasted = shown[shown.index("$ evalgate") + 2 :].split("\n\n")[0]
    script = f"evalgate() {{ printf '%s\\n' \"$@\"; }}\n{pasted}"
    words = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert words == [
        "run",
        "file-name",
        "--case",
        nasty,
        "--variant",
        "terse",
        "-m",
        "openai:small:1b",
    ]


def test_a_single_input_is_reproduced_as_text_even_if_it_names_a_file(cli, save, write):
    write("workflows/demo.yaml", WORKFLOW)
    case = CaseRecord("x", "d", input="notes.txt", ad_hoc=True)
    save(make_trial(case, "failed", system=SystemRecord("s", model="claude-haiku-4-5")))
    (cluster,) = cli("analyze", "--json").json["clusters"]
    assert cluster["reproduce"] == "printf %s notes.txt | evalgate run demo -i -"


@pytest.mark.parametrize("verb", ["analyze", "analyze --context", "advanced monitor status"])
def test_no_traces_is_an_error_and_not_a_clean_bill(cli, save, verb):
    missing = cli(*verb.split())
    save()
    empty = cli(*verb.split())
    assert (missing.code, empty.code) == (2, 2)
    assert "no traces yet" in missing.stderr
    assert "no trials here" in empty.stderr


def test_short_and_aborted_runs_are_named(cli, save):
    save(make_trial(run=Run("1", planned=5)))
    save(name="traces/aborted.jsonl")
    text = cli("analyze").text
    assert "1 run ended early, so the traces lack 4 trials" in text
    assert "aborted run: traces/aborted.jsonl" in text


def test_an_optimisers_candidates_are_read_only_from_a_trace_named_itself(cli, save):
    save(make_trial())
    path = save(make_trial("b", "failed", run=Run("2", 1, "improve")), name="traces/i.jsonl")
    assert cli("analyze", "--json").json["failed"] == 0
    assert cli("analyze", path, "--json").json["failed"] == 1


def test_traces_come_from_stdin_and_can_be_narrowed(cli, save):
    text = save(make_trial("a", "failed"), make_trial("b", workflow="other")).read_text()
    assert cli("analyze", "-d", "-", "--workflow", "demo", "--json", stdin=text).json["trials"] == 1
    assert 'Did you mean "other"?' in cli("analyze", "--workflow", "othre").stderr


def event(trace, second, step, kind, **data):
    stamp = f"2026-02-03T09:00:{second:02}.000Z"
    return {"timestamp": stamp, "traceId": trace, "stepId": step, "type": kind, "data": data}


def test_eddgate_traces_count_every_failure_at_every_step(cli, write):
    broken = {"passed": False, "failures": [{"rule": {"type": "length", "message": "too short"}}]}
    weak = {"score": 0.4, "passed": False, "action": "flag", "reasoning": "vague"}
    events = [
        event("r1", 0, "__workflow__", "workflow_start", output="Desk"),
        event("r1", 1, "sort", "error", error="HTTP 429 rate_limit"),
        event("r1", 2, "sort", "llm_call", model="sonnet"),
        event("r1", 3, "sort", "validation", validationResult=broken),
        event("r1", 4, "draft", "evaluation", evaluationResult=weak),
        event("r1", 5, "send", "error", error="skipped: a dependency failed"),
        event("r1", 6, "__workflow__", "workflow_end", output="success"),
        event("r2", 7, "__workflow__", "workflow_start", output="Desk"),
        event("r2", 8, "sort", "error", error="connect ETIMEDOUT"),
        event("r2", 9, "sort", "llm_call", model="sonnet"),
        event("r2", 10, "__workflow__", "workflow_end", output="success"),
        event("r3", 11, "__workflow__", "workflow_start", output="Desk"),
    ]
    write("traces/e.jsonl", "".join(json.dumps(each) + "\n" for each in events))
    report = cli("analyze", "--json").json
    found = Counter({(c["step"], c["kind"], c["cause"]): c["count"] for c in report["clusters"]})
    assert found == {
        ("sort", "error", "rate_limit"): 1,
        ("sort", "error", "timeout"): 1,
        ("sort", "validation", "format"): 1,
        ("draft", "evaluation", "low_quality"): 1,
        ("", "error", "incomplete"): 1,
    }
    assert report["causes"] == {"format": 1, "incomplete": 1}
    draft = next(cluster for cluster in report["clusters"] if cluster["step"] == "draft")
    assert "draft.evaluation 0.40: vague" in cli(*shlex.split(draft["reproduce"])[1:]).text


@pytest.mark.parametrize(
    "verb",
    ["analyze", "analyze --context", "advanced trace traces"]
    + [f"advanced monitor {view}" for view in ("status", "cost", "quality")],
)
def test_hostile_text_stays_text_within_eighty_columns(cli, save, verb):
    text = "\x1b[2J[/bold]\n::error::{step} 東京" + "w" * 300
    case = CaseRecord("id", "d", input=text, expected=text)
    score = Score(text, "equals", 0.0, False, text, text)
    save(make_trial(case, "failed", workflow=text, output=text, scores=[score], started=1e30))
    shown = cli(*verb.split())
    assert shown.code == 0
    assert "\x1b" not in shown.stdout
    assert not any(line.lstrip().startswith("::") for line in shown.stdout.splitlines())
    assert max(map(len, shown.stdout.splitlines())) <= 80
