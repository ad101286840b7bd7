import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from fake_provider import Answer

EXAMPLE = Path(__file__).parents[3] / "examples/improve"
REJECTED = Answer("no", status=400)


def exact(system):
    return "Be exact" in system


def failed_tests(result):
    return {f["test"]: f["verdict"] for f in result.json["findings"] if f["verdict"] != "pass"}


def test_the_example_is_rejected_for_the_case_that_breaks_and_for_nothing_else(cli, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    before = Path("prompts/router.md").read_text()
    command = "advanced", "improve", "triage", "--apply", "--json", "--candidate"
    result = cli(*command, "candidates/eager.md")
    assert (result.code, result.json["reasons"]) == (
        1,
        ["1 held-out case broke: break-down-invoice."],
    )
    changes = {case["id"]: case["change"] for case in result.json["cases"]}
    shown = [changes[case] for case in ("api-down", "two-factor", "break-down-invoice")]
    assert shown == ["fixed", "failing", "broke"]
    assert Path("prompts/router.md").read_text() == before
    assert cli(*command, "candidates/careful.md").code == 0
    assert Path("prompts/router.md").read_text() == Path("candidates/careful.md").read_text()


def test_a_gain_that_could_be_chance_is_rejected(colours):
    colours.knows = lambda system, number: exact(system) and number < 205
    result = colours.judge("--json")
    assert (result.code, failed_tests(result)) == (1, {"gain": "fail"})


def test_repeats_and_copies_of_a_case_do_not_make_a_gain_significant(colours):
    with Path("workflows/colours.csv").open("a") as file:
        file.writelines(f"\ncopy{n},test,item 200,blue" for n in range(8))
    colours.knows = lambda system, number: exact(system) and number == 200
    assert failed_tests(colours.judge("--json", "--trials", "2")) == {"gain": "fail"}


def test_training_up_and_held_out_down_is_named_overfitting(colours):
    colours.knows = lambda system, number: exact(system) == (number < 200)
    result = colours.judge()
    assert result.code == 1
    assert "Overfitting" in result.text


@pytest.mark.parametrize(
    ("settings", "extra", "expected"),
    [
        ("", "", {}),
        ("allow_new_fails: false", "", {"new_fails": "fail"}),
        ("protected_case_ids: [c200]", "", {"protected": "fail"}),
        ("protected_case_ids: [c3]", "", {"protected": "fail"}),
        ("protected_case_ids: [c4]", "", {}),
        ("min_improvement: 0.9", "", {"min_improvement": "fail"}),
        ("max_duration_seconds: 0.000001", "", {"duration": "fail"}),
        ("max_cost_usd: 0.0000001", "", {"cost": "fail"}),
        ("", "rules: [{metric: pass_rate, condition: '< 0.5'}]", {"rules": "fail"}),
        ("", "rules: [{metric: pass_rate, condition: '>= 1'}]", {}),
    ],
)
def test_each_setting_of_the_gate_can_reject_a_real_gain(colours, settings, extra, expected):
    colours.lay_out(settings, extra, train=5, validation=1)
    colours.knows = lambda system, number: exact(system) != (number in (3, 200))
    result = colours.judge("--json", "--apply")
    assert (result.code, failed_tests(result)) == (1 if expected else 0, expected)
    assert exact(colours.prompt.read_text()) == (not expected)
    assert result.json["cases"][0]["change"] == "broke", "what broke is always named first"


def test_a_case_that_slipped_once_has_not_broken_and_its_recheck_adds_no_gain(colours):
    colours.lay_out("allow_new_fails: false")
    seen = Counter()

    def knows(system, number):
        seen[system, number] += 1
        return exact(system) if number != 200 else not exact(system) or seen[system, number] > 1

    colours.knows = knows
    result = colours.judge("--json")
    assert result.code == 0
    assert result.json["cases"][0]["change"] == "flaky"
    assert result.json["gain"]["change"] == pytest.approx(10 / 12)


@pytest.mark.parametrize(
    "knows",
    [
        lambda system, number: exact(system) or (number > 202 and REJECTED),
        lambda system, number: exact(system) and (number < 203 or REJECTED),
    ],
    ids=["the baseline errs", "the candidate errs"],
)
def test_errors_never_help_a_candidate(colours, knows):
    colours.knows = knows
    result = colours.judge("--json", "--apply")
    assert (result.code, failed_tests(result)) == (3, {"gain": "inconclusive"})
    assert not exact(colours.prompt.read_text())


def test_a_protected_case_without_a_result_blocks_acceptance(colours):
    colours.lay_out("protected_case_ids: [c200]")
    colours.knows = lambda system, number: exact(system) and (number != 200 or REJECTED)
    result = colours.judge("--json")
    assert (result.code, failed_tests(result)) == (3, {"protected": "inconclusive"})


def test_a_candidate_is_judged_from_recorded_traces_with_no_key(colours, write, monkeypatch):
    colours.lay_out(extra="variants: {mine: {prompts: {painter: mine.md}}}")
    colours.knows = lambda system, number: exact(system)
    write("mine.md", "Name the colour. Be exact.\n")
    colours.cli("run", "colours", "--variant", "all")
    recorded = len(colours.provider.requests)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert colours.judge("-d", "traces").code == 0
    assert colours.judge("-d", "traces", text="Never recorded.").code == 3
    assert len(colours.provider.requests) == recorded


def test_resuming_gives_no_second_candidate_a_look_at_the_held_out_cases(colours):
    trace = colours.judge("--json").json["traces"][0]
    result = colours.judge("--resume", trace, text="Another try.")
    assert result.code == 2
    assert "used its held-out cases" in result.text


def test_a_prompt_file_that_changed_meanwhile_is_left_untouched(colours):
    def knows(system, number):
        if number == 200:
            colours.prompt.write_text("Edited meanwhile.\n")
        return exact(system)

    colours.knows = knows
    result = colours.judge("--apply")
    assert result.code == 2
    assert colours.prompt.read_text() == "Edited meanwhile.\n"
    assert exact(Path("outputs/painter.candidate.md").read_text())


def test_a_prompt_keeps_the_line_endings_and_mark_that_it_was_saved_with(colours):
    colours.prompt.write_bytes(b"\xef\xbb\xbfName the colour.\r\n")
    colours.knows = lambda system, number: exact(system)
    assert colours.judge("--apply", text="Łódź.\nBe exact.\n").code == 0
    assert colours.prompt.read_bytes() == "\ufeffŁódź.\r\nBe exact.\r\n".encode()


def test_held_out_cases_that_the_candidate_quotes_prove_nothing(colours):
    cases = Path("workflows/colours.csv")
    cases.write_text(cases.read_text().replace("item", "the colour of this item"))
    colours.knows = lambda system, number: f"item {number}" in system
    answers = "\n".join(f"The colour of this item {number}" for number in range(200, 210))
    result = colours.judge(text=answers)
    assert result.code == 1
    assert "quotes 10 held-out cases" in result.text


def evalset(first, size, right):
    def turn(number, answer):
        parts = {"user_content": f"item {number}", "final_response": answer}
        return [{key: {"parts": [{"text": text}]} for key, text in parts.items()}]

    cases = [
        {
            "eval_id": f"c{n}",
            "eval_mode": "trace",
            "conversation": turn(n, "red"),
            "actual_conversation": turn(n, "red" if right(n) else "mud"),
        }
        for n in range(first, first + size)
    ]
    return json.dumps({"eval_set_id": "colours", "eval_cases": cases})


def test_answers_that_another_tool_recorded_are_judged_with_no_model(colours, write):
    write("train.json", evalset(0, 3, lambda n: False))
    write("val.json", evalset(200, 12, lambda n: n == 200))
    write("new-train.json", evalset(0, 3, lambda n: True))
    write("new-val.json", evalset(200, 12, lambda n: n != 200))
    write(
        "workflows/colours.yaml",
        """
        improve:
          prompts: painter
          train: train.json
          held_out: val.json
          candidate_answers: [new-train.json, new-val.json]
          allow_new_fails: false
        """,
    )
    result = colours.judge("--json")
    assert (result.code, result.json["reasons"]) == (1, ["1 held-out case broke: c200."])
    assert result.json["rates"]["train"] == {"cases": 3, "baseline": 0, "candidate": 1}
    write("new-val.json", evalset(200, 11, lambda n: True))
    assert 'no recorded answer to "c211"' in colours.judge().text
    assert not colours.provider.requests


@pytest.mark.parametrize("from_start", [True, False])
def test_a_run_that_stops_at_the_gate_is_inconclusive(colours, from_start):
    colours.lay_out("allow_new_fails: false", "rules: [{metric: pass_rate, condition: '>= 0'}]")
    quota = Answer("insufficient_quota", status=402)
    colours.knows = lambda system, number: (
        (from_start or len(colours.provider.requests) > 1) and quota
    )
    assert colours.judge("-j", "1").code == 3


def test_a_misspelt_rule_is_refused_after_one_trial(colours):
    colours.lay_out(extra="rules: [{metric: pas_rate, condition: '>= 0'}]")
    assert (colours.judge().code, len(colours.provider.requests)) == (2, 1)


def test_a_limit_on_cost_does_not_pass_on_code_that_reports_none(cli, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    with Path("workflows/triage.yaml").open("a") as file:
        file.write("  max_cost_usd: 1\n")
    result = cli("advanced", "improve", "triage", "--json", "--candidate", "candidates/careful.md")
    assert (result.json["cost_usd"], failed_tests(result)) == (None, {"cost": "inconclusive"})
