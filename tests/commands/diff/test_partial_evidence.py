"""Verdicts on partial, stale or loosened evidence, through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

AGENT = """
import json
from pathlib import Path

def answer(text, context):
    script = json.loads(Path("script.json").read_text())
    given = script.get(context.case_id, script.get("*", context.model and "right"))
    return given[context.repeat % len(given)] if isinstance(given, list) else given
"""
STEP = {"id": "answer", "python": "agent:answer"}
PERFECT = [{"metric": "pass_rate", "condition": "== 1"}]


class Demo:
    """Cases c0, c1... expect "right", and get it unless `answers` says otherwise."""

    def __init__(self, cli, write):
        self.cli, self.write = cli, write
        write("agent.py", AGENT)
        self.workflow()
        self.cases(10)
        self.answers()

    def workflow(self, file="workflows/demo.yaml", **keys):
        data = {"steps": [STEP], "cases": "../cases.jsonl", "checks": [{"type": "equals"}]} | keys
        self.write(file, "".join(f"{key}: {json.dumps(value)}\n" for key, value in data.items()))

    def cases(self, count, **changes):
        ids = [f"c{number}" for number in range(count)]
        rows = ({"id": i, "input": f"ask {i}", "expected": "right"} for i in ids)
        lines = (json.dumps(row | changes.get(row["id"], {})) + "\n" for row in rows)
        self.write("cases.jsonl", "".join(lines))

    def answers(self, otherwise="right", **by_case):
        self.write("script.json", json.dumps({"*": otherwise} | by_case))

    def exits(self, codes, command):
        result = self.cli(*command.split())
        allowed = codes if isinstance(codes, tuple) else (codes,)
        assert result.code in allowed, result.text
        return result

    def commit_snapshot(self):
        self.exits(0, "test snapshot demo")
        for command in ("init -q -b main", "add -A", "commit -q -m Save"):
            subprocess.run(["git", *command.split()], check=True)


@pytest.fixture
def demo(cli, write):
    return Demo(cli, write)


@pytest.mark.parametrize("narrow", ["--case c0", "--sample 1", "-i hello"])
def test_a_run_of_one_case_does_not_stand_in_for_a_failing_suite(demo, narrow):
    demo.workflow(checks=[{"type": "contains", "value": "right"}])
    demo.answers(c1="wrong", c2="wrong", c3="wrong", c4="wrong", c5="wrong")
    demo.exits(1, "run demo")
    demo.exits(1, "advanced gate")
    demo.answers(c1="wrong", c2="wrong", c3="wrong", c4="wrong")
    demo.exits(0, f"run demo {narrow} --no-gate")
    demo.exits((1, 3), "advanced gate")


def test_cases_that_a_saved_run_skipped_are_not_taken_for_removed(demo):
    demo.cases(10, **{f"c{n}": {"tags": ["quick"]} for n in range(8)})
    demo.exits(0, "test snapshot demo")
    demo.answers(c8="wrong", c9="wrong")
    demo.exits(1, "run demo --trials 4")
    demo.exits(1, "test diff -d traces")
    demo.exits(0, "run demo --tag quick")
    demo.exits((1, 3), "test diff -d traces")


def test_a_snapshot_of_some_cases_does_not_replace_a_whole_one(demo):
    demo.cases(10, **{f"c{n}": {"tags": ["quick"]} for n in range(8)})
    demo.exits(0, "test snapshot demo")
    demo.answers(c8="wrong", c9="wrong")
    demo.cli("test", "snapshot", "demo", "--tag", "quick")
    demo.exits(1, "test diff demo")


def test_a_check_that_nothing_passes_any_more_is_no_pass(demo):
    demo.workflow(checks=[{"type": "contains", "value": "right"}])
    demo.exits(0, "test snapshot demo")
    demo.workflow(checks=[{"type": "contains", "value": "rihgt"}])
    demo.answers("wrong")
    demo.exits((1, 3), "test diff demo")


def test_tokens_that_always_balloon_on_a_few_cases_fail_the_diff(demo):
    def using(tokens):
        return {"output": "right", "usage": {"input_tokens": tokens, "output_tokens": 0}}

    demo.cases(20)
    demo.answers(using(100))
    demo.exits(0, "test snapshot demo")
    demo.answers(using(100), c0=using(10_000), c1=using(10_000), c2=using(10_000))
    demo.exits(1, "test diff demo")


@pytest.mark.parametrize("command", ["advanced gate", "test diff -d traces"])
def test_a_workflow_file_that_cannot_be_read_does_not_lose_its_rules(demo, command):
    demo.workflow(name="Support desk", rules=PERFECT)
    demo.answers(c0="wrong")
    demo.exits(0, "test snapshot demo")
    demo.exits(1, "run demo --trials 4")
    demo.exits(1, command)
    demo.workflow(name="Support desk", rules=[{"metric": "pass_rate", "condition": "=> 1"}])
    demo.exits(2, command)


def test_a_gate_does_not_swap_the_rules_of_a_workflow_run_by_path_for_milder_ones(demo):
    demo.workflow("evals/other.yaml", rules=PERFECT)
    demo.answers(c0="wrong")
    demo.exits(1, "run evals/other.yaml")
    demo.exits((1, 2), "advanced gate")


@pytest.mark.parametrize("command", ["test diff demo -d traces", "advanced gate --workflow desk"])
def test_a_refused_run_counts_when_the_workflow_is_not_named_after_its_file(demo, command):
    demo.workflow(name="desk")
    demo.exits(0, "test snapshot demo")
    demo.exits(0, "run demo")
    demo.write("agent.py", "def answer(:\n")
    demo.exits(2, "run demo")
    demo.exits(3, command)


@pytest.mark.parametrize("command", ["test diff -d traces", "advanced gate"])
def test_one_workflow_passing_does_not_cover_for_another_that_was_refused(demo, command):
    demo.workflow("workflows/other.yaml")
    demo.exits(0, "test snapshot demo")
    demo.exits(0, "test snapshot other")
    for trace in Path("traces").glob("*.jsonl"):  # as in a fresh clone
        trace.unlink()
    demo.workflow("workflows/other.yaml", steps=[{"id": "answer", "python": "agent:gone"}])
    demo.exits(2, "run other")
    demo.exits(0, "run demo")
    demo.exits(3, command)


def test_a_refused_diff_leaves_no_older_run_to_pass_in_its_place(demo):
    demo.exits(0, "test snapshot demo")
    demo.exits(0, "test diff demo")
    demo.write("agent.py", "def answer(:\n")
    demo.exits(2, "test diff demo")
    demo.exits(3, "advanced gate")


def test_rules_that_compare_do_not_pass_on_a_run_from_before_the_snapshot(demo):
    demo.exits(0, "run demo")
    demo.exits(0, "test snapshot demo")
    demo.exits(3, "test diff -d traces")
    demo.exits(3, "advanced gate --rules no-regressions")


def test_older_runs_scored_by_a_cases_former_check_do_not_join_the_newest(demo, provider):
    def own_checks(value):
        check = {"checks": [{"type": "contains", "value": value}]}
        demo.cases(2, c0=check, c1=check)

    demo.workflow(model="haiku", steps=[{"id": "answer"}], checks=[])
    own_checks("ok")
    demo.exits(0, "run demo --trials 4")
    own_checks("right")
    demo.exits(1, "run demo")
    demo.exits(1, "advanced gate")


def test_runs_on_another_server_do_not_join_the_newest(demo, provider):
    def serve_from(folder):
        model = {"backend": "openai", "model": "local", "base_url": f"{provider.url}/{folder}"}
        demo.write("evalgate.yaml", f"models: {json.dumps({'mine': model})}\n")

    provider.reply = lambda request: "right" if request.path.startswith("/old") else "wrong"
    demo.workflow(model="mine", steps=[{"id": "answer"}])
    demo.cases(2)
    serve_from("old")
    demo.exits(0, "run demo --trials 4")
    serve_from("new")
    demo.exits(1, "run demo")
    demo.exits(1, "advanced gate")


@pytest.mark.parametrize(
    "evaluator",
    [
        "from policy import ALLOWED\ndef allowed(subject):\n    return subject.output in ALLOWED\n",
        "def allowed(subject):\n    import policy\n    return subject.output in policy.ALLOWED\n",
    ],
    ids=["an imported list", "an import in the function"],
)
def test_a_change_cannot_loosen_an_evaluator_through_what_it_imports(demo, evaluator):
    demo.write("policy.py", 'ALLOWED = ["right"]\n')
    demo.write("graders.py", evaluator)
    demo.workflow(checks=[{"type": "python", "function": "graders:allowed"}])
    demo.commit_snapshot()
    demo.answers("wrong")
    demo.exits(1, "test diff demo --against main")
    demo.write("policy.py", 'ALLOWED = ["right", "wrong"]\n')
    demo.exits((1, 3), "test diff demo --against main")


def test_a_change_cannot_loosen_a_tracked_check_that_a_rule_bounds(demo):
    def polite_means(value):
        check = {"type": "contains", "name": "polite", "value": value, "required": False}
        demo.workflow(
            steps=[STEP | {"checks": [check]}],
            checks=[{"type": "contains", "value": "right"}],
            rules=[{"metric": "answer.polite", "condition": ">= 0.9"}],
        )

    polite_means("please")
    demo.answers("right, please")
    demo.commit_snapshot()
    demo.answers("right")
    demo.exits(1, "test diff demo --against main")
    polite_means("r")
    demo.exits((1, 3), "test diff demo --against main")


def test_a_change_cannot_excuse_the_cases_it_broke_by_deleting_them(demo):
    demo.commit_snapshot()
    demo.answers(c8="wrong", c9="wrong")
    demo.exits(1, "test diff demo --against main")
    demo.cases(8)
    demo.exits((1, 3), "test diff demo --against main")


def test_a_change_cannot_swap_a_named_judge_in_the_settings(demo, provider):
    def judge_is(model):
        demo.write("evalgate.yaml", f"models: {{grader: {{backend: openai, model: {model}}}}}\n")

    def grade(request):
        fooled = request.model == "lenient" or "wrong" not in request.prompt
        return json.dumps({"reason": "Read it.", "score": int(fooled)})

    provider.reply = grade
    judge_is("strict")
    demo.cases(3)
    demo.workflow(checks=[{"type": "judge", "rubric": "Correct", "model": "grader"}])
    demo.commit_snapshot()
    demo.answers("wrong")
    demo.exits(1, "test diff demo --against main")
    judge_is("lenient")
    demo.exits((1, 3), "test diff demo --against main")


def test_a_change_cannot_meet_the_cost_limit_by_editing_prices(demo, provider):
    def priced(dear):
        prices = {"cheap": {"input": 1, "output": 1}, "dear": {"input": dear, "output": dear}}
        models = {name: {"backend": "openai", "model": name} for name in prices}
        demo.write("evalgate.yaml", f"models: {json.dumps(models)}\nprices: {json.dumps(prices)}\n")

    provider.reply = lambda request: "right"
    priced(10)
    demo.cases(3)
    demo.workflow(model="cheap", steps=[{"id": "answer"}])
    demo.commit_snapshot()
    demo.workflow(model="dear", steps=[{"id": "answer"}])
    demo.exits(1, "test diff demo --against main")
    priced(1)
    demo.exits((1, 3), "test diff demo --against main")


def test_a_change_cannot_bring_a_recording_to_stand_in_for_the_model(demo, provider):
    provider.reply = lambda request: "right"
    live = {"model": "haiku", "steps": [{"id": "answer"}]}
    demo.cases(3)
    demo.workflow(**live)
    demo.commit_snapshot()
    demo.exits(0, "run demo --trials 8 --trace-jsonl workflows/good.jsonl")
    provider.reply = lambda request: "wrong"
    demo.exits(3, "test diff demo --against main")
    demo.workflow(**live, recording="good.jsonl")
    demo.exits((1, 2, 3), "test diff demo --against main")


def test_a_new_check_ahead_of_one_of_its_type_is_only_new(demo):
    demo.write("graders.py", "def one(s):\n    return True\ndef two(s):\n    return s != 0\n")
    one, two = ({"type": "python", "function": f"graders:{name}"} for name in ("one", "two"))
    demo.workflow(checks=[one])
    demo.exits(0, "test snapshot demo")
    demo.workflow(checks=[two, one])
    demo.exits(0, "test diff demo")


def test_resuming_a_finished_diff_does_not_pass_code_that_has_changed(demo):
    demo.write("agent.py", "import inner\ndef answer(text):\n    return inner.ANSWER\n")
    demo.write("inner.py", 'ANSWER = "right"\n')
    demo.exits(0, "test snapshot demo")
    demo.exits(0, "test diff demo --trace-jsonl diff.jsonl")
    demo.write("inner.py", 'ANSWER = "broken"\n')
    demo.exits((1, 2, 3), "test diff demo --resume diff.jsonl")


def test_one_pass_rate_is_one_figure_wherever_it_is_shown(demo):
    flaky = ["right", "right", "wrong", "right", "wrong"]
    demo.cases(30)
    demo.workflow(rules=[{"metric": "pass_rate", "condition": ">= 0.5"}])
    demo.answers(**{f"c{n}": flaky[n % 5 :] + flaky[: n % 5] for n in range(10)})
    saved = demo.exits(0, "test snapshot demo --json").json["pass_rate"]
    report = demo.exits(0, "test diff demo --json").json
    change = report["changes"]["pass_rate"]
    assert (change["old"], change["new"]) == pytest.approx((saved, report["rules"][0]["value"]))


def test_a_rule_on_a_check_covers_the_turns_of_a_conversation(demo):
    turns = [{"input": "hello", "expected": "other"}, {"input": "again", "expected": "other"}]
    rows = [{"id": "plain", "input": "hi", "expected": "right"}, {"id": "talk", "turns": turns}]
    demo.write("cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    demo.workflow(rules=[{"metric": "equals", "condition": "== 1"}])
    demo.exits(1, "run demo")


def test_a_later_turn_does_not_erase_an_earlier_turns_metric(demo):
    demo.write(
        "agent.py",
        """
        def answer(text):
            return {"output": "right", "metrics": {"leaks": 5 if text == "first" else 0}}
        """,
    )
    turns = [{"input": text, "expected": "right"} for text in ("first", "second")]
    demo.write("cases.jsonl", json.dumps({"id": "talk", "turns": turns}) + "\n")
    demo.workflow(rules=[{"metric": "leaks_max", "condition": "== 0"}])
    demo.exits((1, 3), "run demo")


def test_a_steps_latency_leaves_out_its_checks_time_in_the_snapshot_too(demo):
    def run_taking(name, working, checking):
        demo.exits(0, f"run demo --trials 4 --trace-jsonl {name}")
        trials = [json.loads(line) for line in Path(name).read_text().splitlines()]
        for step in (step for trial in trials for step in trial["steps"]):
            step["seconds"], step["attempts"][0]["seconds"] = working + checking, working
        demo.write(name, "".join(json.dumps(trial) + "\n" for trial in trials))

    rule = {"metric": "latency", "step": "answer", "compare": "ratio", "condition": "<= 1.5"}
    demo.workflow(rules=[rule])
    run_taking("old.jsonl", working=1, checking=9)
    demo.exits(0, "test snapshot -d old.jsonl")
    run_taking("new.jsonl", working=5, checking=9)
    demo.exits(1, "test diff -d new.jsonl")


def test_a_rule_on_tokens_that_most_trials_do_not_report_is_inconclusive(demo):
    demo.workflow(rules=[{"metric": "tokens", "condition": "<= 200"}])
    demo.answers(c0={"output": "right", "usage": {"input_tokens": 100, "output_tokens": 0}})
    demo.exits(3, "run demo")


def test_sampling_does_not_fail_a_rule_on_the_size_of_the_suite(demo):
    demo.workflow(rules=[{"metric": "cases", "condition": ">= 10"}])
    demo.exits(0, "test snapshot demo")
    demo.exits((0, 3), "test diff demo --sample 9")


def test_an_earlier_ranking_of_models_does_not_block_a_diff_of_the_folder(demo):
    demo.exits(0, "test snapshot demo")
    demo.exits(0, "run demo -m haiku -m opus")
    demo.exits(0, "run demo")
    demo.exits(0, "test diff demo -d traces")


def test_a_gate_in_the_ini_file_is_not_silently_dropped_when_pytest_gets_a_folder(demo):
    demo.answers("wrong")
    demo.write("pytest.ini", "[pytest]\nevalgate_run = demo\n")
    demo.write("tests/test_other.py", "def test_sum():\n    assert 1 + 1 == 2\n")
    ended = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", "."],
        capture_output=True,
    )
    assert ended.returncode == 1, ended.stdout
