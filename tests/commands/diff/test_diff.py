import json
import shutil
from pathlib import Path

import pytest
from fake_provider import Answer

PROTECTED = {"tags": ["protected"]}
EQUALS = {"type": "equals"}


def test_an_unchanged_system_passes_on_one_call_a_case_and_says_what_it_could_miss(suite):
    suite.cases(50)
    suite.snapshot()
    result = suite.diff()
    assert result.code == 0
    assert result.stdout.startswith("PASS  demo: 0 of 50 cases broke; pass rate unchanged")
    assert "could have gone unseen" in result.text
    assert sorted(suite.calls) == sorted(f"c{n}" for n in range(50))


def test_one_broken_case_in_twenty_fails_and_is_named(suite):
    suite.cases(20)
    suite.snapshot()
    suite.answers(c7="wrong")
    result = suite.diff()
    assert result.code == 1
    assert "FAIL demo: 1 of 20 cases broke; pass rate down 5.0 points (95%:" in result.text
    assert f'broke c7 4/4 -> 0/{suite.calls.count("c7")} expected "right", got' in result.text
    assert "next: evalgate analyze traces/demo-" in result.text
    assert all(len(line) <= 80 for line in result.stdout.splitlines())


def test_only_the_case_that_slipped_is_run_again(suite):
    suite.cases(100)
    suite.snapshot()
    suite.answers(c7=["wrong", *["right"] * 23])
    assert suite.labels() == (0, {"c7": "flaky"})
    assert {case for case in suite.calls if suite.calls.count(case) > 1} == {"c7"}


def test_one_case_in_fifty_that_always_errors_is_not_passed_over(suite, provider):
    provider.reply = lambda request: "right"
    suite.cases(50)
    suite.use_model()
    suite.snapshot()
    provider.reply = lambda r: Answer(body="not a reply") if r.prompt == "ask c0" else "right"
    assert suite.labels() == (3, {"c0": "error"})


def test_every_case_gets_a_label(suite):
    flaky = ["right", "wrong"]
    suite.cases(12)
    suite.answers(c1="wrong", c2=flaky)
    suite.snapshot()
    suite.cases([*range(11), 12], c3={"input": "other"})
    suite.answers(c0="wrong", c2=flaky)
    assert suite.labels("--trials", "4")[1] == {
        "c0": "broke",
        "c1": "fixed",
        "c2": "flaky",
        "c3": "edited",
        "c11": "removed",
        "c12": "added",
    }


def test_a_protected_case_fails_the_gate_though_the_mean_rose(suite):
    suite.cases(10, c0=PROTECTED)
    suite.answers(c1="wrong", c2="wrong", c3="wrong")
    suite.snapshot()
    suite.answers(c0="wrong")
    result = suite.diff()
    assert result.code == 1
    assert "Protected cases broke: c0" in result.text


def test_a_crash_is_a_failure(suite):
    suite.snapshot()
    suite.answers(c4="crash")
    assert suite.labels() == (1, {"c4": "broke"})


def test_cases_pair_by_id_not_by_position(suite):
    suite.answers(c3="wrong")
    suite.snapshot()
    suite.cases([10, *reversed(range(10))])
    suite.answers(c3="wrong", c10="wrong")
    assert suite.labels() == (0, {"c10": "added"})


@pytest.mark.parametrize(
    ("numbers", "changes", "said"),
    [
        (range(1, 10), {}, "Protected cases were removed or edited: c0"),
        (range(10), {"c0": {"expected": "other"}}, "Protected cases were removed or edited: c0"),
        (range(7), {}, "Only 7 of the snapshot's 10 cases"),
        (range(20, 30), {}, "Only 0 of the snapshot's 10 cases"),
    ],
)
def test_losing_protected_cases_or_too_many_is_inconclusive(suite, numbers, changes, said):
    suite.cases(10, c0=PROTECTED)
    suite.snapshot()
    suite.cases(numbers, **changes)
    result = suite.diff()
    assert result.code == 3
    assert said in result.text


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"checks": []}, "nothing checks case"),
        ({"rules": [{"metric": "pass_rate", "condition": "high"}]}, "cannot be read"),
        ({"rules": [{"metric": "pass_rate", "condition": ">0", "tag": "x"}]}, "unknown tag"),
        ({"name": "other"}, "there is no snapshot of other"),
    ],
)
def test_a_diff_that_would_be_blind_is_refused_before_any_call(suite, keys, said):
    suite.snapshot()
    suite.workflow(**keys)
    result = suite.diff()
    assert (result.code, suite.calls) == (2, [])
    assert said in result.text


def test_an_unknown_metric_is_refused_before_any_call(suite, provider):
    suite.use_model(rules=[{"metric": "pas_rate", "condition": "> 0"}])
    result = suite.diff()
    assert (result.code, provider.requests) == (2, [])
    assert 'Did you mean "pass_rate"' in result.text


def test_a_new_required_check_is_listed_and_does_not_move_the_pass_rate(suite):
    suite.snapshot()
    suite.workflow(checks=[EQUALS, {"type": "contains", "value": "never"}])
    result = suite.diff("--json")
    assert (result.code, result.json["changes"]["pass_rate"]["new"]) == (0, 1)
    assert result.json["checks"]["added"] == ["contains"]


def test_a_new_check_that_blocks_the_compared_ones_is_inconclusive(suite):
    first = {"id": "first", "python": "scripted:answer"}
    last = {"id": "last", "python": "scripted:answer", "depends_on": "first"}
    suite.workflow(steps=[first, last])
    suite.snapshot()
    suite.workflow(steps=[first | {"checks": [{"type": "contains", "value": "never"}]}, last])
    result = suite.diff()
    assert result.code == 3
    assert "stopped the others from running" in result.text


def test_a_removed_check_hides_no_drop(suite):
    loose = {"type": "contains", "value": "right"}
    suite.workflow(checks=[EQUALS, loose])
    suite.answers(c0="all right", c1="all right", c2="all right")
    suite.snapshot()
    suite.workflow(checks=[loose])
    assert suite.diff().code == 3
    suite.answers(c5="wrong", c6="wrong")  # 80% pass now, where 70% did
    assert suite.labels() == (1, {"c5": "broke", "c6": "broke"})


def test_an_edited_check_rescores_the_stored_outputs(suite):
    suite.workflow(checks=[{"type": "contains", "value": "right"}])
    suite.answers("all right", c0="right", c1="right")
    suite.snapshot()
    before = suite.path.read_bytes()
    suite.workflow(checks=[{"type": "contains", "value": "all"}])
    result = suite.diff()
    assert result.code == 0
    assert "pass rate 80.0% -> 80.0%" in result.text
    assert "rescored with the edited checks: contains" in result.text
    assert suite.path.read_bytes() == before
    suite.answers("right")
    assert suite.diff().code == 1


def test_an_edited_check_whose_outputs_were_not_stored_is_inconclusive(suite):
    suite.workflow(checks=[{"type": "contains", "value": "right"}])
    suite.snapshot()
    shutil.rmtree(".evalgate")
    suite.workflow(checks=[{"type": "contains", "value": "ri"}])
    result = suite.diff()
    assert result.code == 3
    assert "were not rescored: contains" in result.text


def test_a_graded_score_that_falls_fails_though_every_case_still_passes(suite):
    suite.write("grading.py", "def length(subject):\n    return len(subject.output) / 10\n")
    suite.workflow(checks=[{"type": "python", "function": "grading:length", "threshold": 0.1}])
    suite.snapshot()
    suite.answers("ok")
    result = suite.diff()
    assert result.code == 1
    assert "pass rate 100.0% -> 100.0%" in result.text
    assert "score 0.500 -> 0.200" in result.text


def test_a_tracked_check_is_shown_and_only_a_rule_bounds_it(suite):
    checks = [{"type": "contains", "value": "right"}, EQUALS | {"required": False}]
    suite.workflow(checks=checks)
    suite.snapshot()
    suite.answers("all right")
    result = suite.diff()
    assert result.code == 0
    assert "equals 10 1.000 -> 0.000 10 fell, tracked only" in result.text
    rule = {"metric": "equals", "compare": "change", "condition": ">= -0.1"}
    suite.write("gate-rules/demo.yaml", json.dumps({"rules": [rule]}))
    assert suite.diff().code == 1


def test_a_rule_on_broken_cases_sees_what_fixed_ones_hide(suite):
    suite.answers(c1="wrong", c2="wrong")
    suite.snapshot()
    suite.answers(c0="wrong")
    assert suite.diff().code == 0
    assert suite.diff("--rules", "no-regressions").code == 1


def test_a_fixed_sample_keeps_cases_that_the_snapshot_protects(suite):
    suite.cases(30, c29=PROTECTED)
    suite.snapshot()
    suite.cases(30)
    suite.answers(c29="wrong")
    result = suite.diff("--sample", "3", "--json")
    assert result.code == 1
    assert len(set(suite.calls)) == 30 - result.json["left_out"] <= 4


def test_an_automatic_sample_stops_early_and_depends_only_on_the_seed(suite):
    suite.cases(300, c299=PROTECTED)
    suite.snapshot("--trials", "2")
    samples = []
    for seed in ("1", "1", "2"):
        suite.answers()
        result = suite.diff("--sample", "auto", "--seed", seed)
        assert result.code == 0
        samples.append(set(suite.calls))
        assert f"{300 - len(samples[-1])} of 300 cases were left out" in result.text
    assert samples[0] == samples[1] != samples[2]
    assert "c299" in samples[0] & samples[2]
    assert len(samples[0]) < 200


def test_a_resumed_diff_runs_only_what_is_missing(suite):
    suite.snapshot()
    suite.answers(c0="wrong")
    whole = suite.diff("--trace-jsonl", "diff.jsonl", "--json").json
    lines = Path("diff.jsonl").read_text().splitlines(keepends=True)
    assert min(json.loads(line)["repeat"] for line in lines) == 4
    Path("diff.jsonl").write_text("".join(lines[:6]))
    suite.answers(c0="wrong")
    resumed = suite.diff("--resume", "diff.jsonl", "--json").json
    assert (resumed["verdict"], resumed["cases"]) == ("fail", whole["cases"])
    assert len(suite.calls) == len(lines) - 6


def test_a_dry_run_calls_nothing(suite):
    assert suite.snapshot("--dry-run", "--json").json["trials"] == 40
    assert not suite.path.exists()
    suite.snapshot()
    assert (suite.diff("--dry-run").code, suite.calls) == (0, [])


def test_each_variant_is_compared_with_its_own_snapshot(suite):
    suite.workflow(variants={"../odd name": {}})
    suite.snapshot()
    assert suite.diff("--variant", "../odd name").code == 2
    suite.snapshot("--variant", "../odd name")
    assert len(list(Path("snapshots").iterdir())) == 2
    result = suite.diff("--variant", "all", "--json")
    assert [each["verdict"] for each in result.json["results"]] == ["pass", "pass"]
    assert suite.diff("--variant", "../odd name", "--baseline", suite.path).code == 2


class TestWithAModel:
    @pytest.fixture(autouse=True)
    def snapshot(self, suite, provider):
        provider.reply = lambda request: Answer("right", usage=(100, 10))
        suite.cases(4)
        suite.use_model()
        suite.snapshot("--trace-jsonl", "snapshot-run.jsonl")
        provider.requests.clear()

    def test_errors_are_never_a_pass(self, suite, provider):
        cut = Answer(body="not a reply")
        provider.reply = lambda r: cut if r.prompt[-1] in "01" else Answer("right", usage=(100, 10))
        result = suite.diff()
        assert result.code == 3
        assert "-> 100" not in result.text
        assert "trials that ended in an error" in result.text

    def test_errors_do_not_save_a_change_that_fails_anyway(self, suite, provider):
        provider.reply = lambda r: Answer(body="not a reply") if r.prompt == "ask c0" else "wrong"
        code, labels = suite.labels()
        assert (code, labels["c0"], labels["c1"]) == (1, "error", "broke")

    def test_an_error_is_run_again_first(self, suite, provider):
        answers = iter([Answer(body="not a reply")])
        provider.reply = lambda request: next(answers, Answer("right", usage=(100, 10)))
        result = suite.diff("--json").json
        assert (result["verdict"], result["errors"]) == ("pass", 0)
        assert len(provider.requests) == 1 + sum(case["new"][1] for case in result["cases"])

    def test_growth_in_tokens_fails_unless_a_rule_allows_it(self, suite, provider):
        provider.reply = lambda request: Answer("right", usage=(200, 20))
        result = suite.diff()
        assert result.code == 1
        assert "grew to 2.0 times" in result.text
        ratio = {"compare": "ratio", "condition": "<= 2.5"}
        suite.use_model(rules=[{"metric": name} | ratio for name in ("tokens", "cost_usd")])
        assert suite.diff().code == 0

    def test_an_edited_judge_rescores_and_a_new_one_moves_nothing(self, suite, provider):
        def reply(request):
            judging = "ubric" in str(request.body)
            return (
                '{"explanation": "fine", "score": 1}'
                if judging
                else Answer("right", usage=(100, 10))
            )

        provider.reply = reply
        suite.use_model(checks=[EQUALS, {"type": "judge", "rubric": "Rubric one"}])
        assert suite.diff("--json").json["verdict"] == "pass"
        suite.snapshot("--trials", "2")
        suite.use_model(checks=[EQUALS, {"type": "judge", "rubric": "Rubric two"}])
        provider.requests.clear()
        result = suite.diff("--json").json
        assert (result["verdict"], result["checks"]["rescored"]) == ("pass", ["judge"])
        assert result["totals"]["calls"] == len(provider.requests)

    def test_a_spent_budget_is_inconclusive(self, suite):
        assert suite.diff("--max-budget-usd", "0.0000001").code == 3

    def test_the_snapshots_replies_are_never_new_samples(self, suite, provider):
        assert suite.diff("--replay", "snapshot-run.jsonl").code == 3
        reusing = suite.diff("--reuse", "snapshot-run.jsonl", "--json")
        assert (reusing.code, reusing.json["totals"]["reused"]) == (0, 0)
        suite.cli("run", "demo", "--replay", "snapshot-run.jsonl", "--trace-jsonl", "again.jsonl")
        result = suite.cli("test", "diff", "-d", "again.jsonl")
        assert result.code == 3
        assert "no new trials" in result.text

    def test_recheck_blames_the_change_when_the_old_prompt_still_works(self, suite, provider):
        provider.reply = lambda request: "right" if request.system == "Be right." else "wrong"
        suite.use_model("Be vague.")
        result = suite.diff("--recheck", "--json")
        assert (result.code, result.json["recheck"]["cause"]) == (1, "your change")
        assert result.json["totals"]["calls"] == len(provider.requests)

    def test_recheck_blames_the_provider_when_the_old_prompt_fails_too(self, suite, provider):
        provider.reply = lambda request: "wrong"
        suite.use_model("Be vague.")
        result = suite.diff("--recheck")
        assert result.code == 1
        assert "The provider drifted" in result.text
        other_model = suite.diff("--recheck", "--json", "-m", "sonnet")
        assert other_model.json["recheck"]["cause"] == "not the prompts"
