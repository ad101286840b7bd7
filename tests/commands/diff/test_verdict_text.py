"""A verdict's first five lines say what happened, and its last says what to do next."""

import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from fake_provider import Answer
from trial_factory import make_trial

from evalgate.commands.diff.report import headline
from evalgate.gate.comparison import compare
from evalgate.gate.tally import Tally
from evalgate.report.wording import distinct_names, first_rows, movement

EQUALS = {"type": "equals"}


def wrong(*numbers):
    return {f"c{n}": "wrong" for n in numbers}


def tagged(tag, *numbers):
    return {f"c{n}": {"tags": [tag]} for n in numbers}


def unchanged(suite, provider):
    suite.snapshot()


def plain_loss(suite, provider):
    suite.snapshot()
    suite.answers(**wrong(1, 2, 3))


def broken_tag(suite, provider):
    suite.cases(20, **tagged("escalation", 0, 1, 2, 3))
    suite.answers(**wrong(10, 11, 12, 13))
    suite.snapshot()
    suite.answers(**wrong(0, 1, 2, 3))


def broken_protected(suite, provider):
    suite.cases(10, **tagged("protected", 4))
    suite.answers(**wrong(5))
    suite.snapshot()
    suite.answers(**wrong(4))


def lower_score(suite, provider):
    suite.write("grade.py", "def length(subject):\n    return len(subject.output) / 10\n")
    suite.workflow(checks=[{"type": "python", "function": "grade:length", "threshold": 0.1}])
    suite.snapshot()
    suite.answers("no")


def more_tokens(suite, provider):
    suite.use_model()
    suite.cases(4)
    provider.reply = lambda r: Answer("wrong" if "c0" in r.prompt else "right", usage=(90, 10))
    suite.snapshot("--trials", "2")
    provider.reply = lambda request: Answer("right", usage=(290, 10))


def broken_rule(suite, provider):
    suite.workflow(rules=[{"metric": "pass_rate", "condition": ">= 0.95"}])
    suite.answers(**wrong(5))
    suite.snapshot()


def errors(suite, provider):
    suite.use_model()
    suite.cases(4)
    provider.reply = lambda request: "right"
    suite.snapshot("--trials", "2")
    provider.reply = lambda request: Answer(status=400) if "c1" in request.prompt else "right"


def removed_check(suite, provider):
    suite.workflow(checks=[EQUALS, {"type": "contains", "value": "r"}])
    suite.snapshot()
    suite.workflow()


def removed_cases(suite, provider):
    suite.snapshot()
    suite.cases(6)


def missing_value(suite, provider):
    suite.workflow(rules=[{"metric": "cost_usd", "condition": "< 1"}])
    suite.snapshot()


VERDICTS = {
    unchanged: ("PASS demo: 0 of 10 cases broke; pass rate unchanged", "test snapshot demo"),
    plain_loss: ("FAIL demo: 3 of 10 cases broke; pass rate down 30.0 points", "--accept"),
    broken_tag: ('FAIL demo: 4 of 4 "escalation" cases broke; pass rate unchanged', "--accept"),
    broken_protected: ("FAIL demo: 1 protected case broke (c4); pass rate unchanged", "--accept"),
    lower_score: ("FAIL demo: length score fell from 0.500 to 0.200; pass rate", "--accept"),
    more_tokens: ("FAIL demo: tokens for a trial grew to 3.0 times the snapshot's;", "--accept"),
    broken_rule: ('FAIL demo: rule "pass_rate >= 0.95" failed at 0.9; pass rate', "analyze"),
    errors: ("trials ended in an error; pass rate down 25.0 points", "--resume"),
    removed_check: ("INCONCLUSIVE demo: 1 check removed or made optional since", "--accept"),
    removed_cases: ("INCONCLUSIVE demo: 4 of 10 cases removed, edited or not run;", "--accept"),
    missing_value: ('INCONCLUSIVE demo: rule "cost_usd < 1" cannot be told', "advanced trace"),
}


@pytest.mark.parametrize("arrange", VERDICTS)
def test_the_start_says_what_happened_and_the_end_what_to_do(suite, provider, arrange):
    said, advised = VERDICTS[arrange]
    arrange(suite, provider)
    lines = suite.diff().stdout.splitlines()
    assert said in " ".join(" ".join(lines[:5]).split())
    assert advised in lines[-1]
    if arrange is errors:
        provider.reply = lambda request: "right"
    start = next(index for index, line in enumerate(lines) if line.startswith("  next: "))
    for line in lines[start:]:
        program, *words = shlex.split(line.removeprefix("  next: "), comments=True)
        pasted = suite.cli(*words)
        assert (program, pasted.code) == ("evalgate", 0), pasted.text
    if advised in ("--accept", "--resume"):
        assert suite.diff().code == 0


def test_next_steps_repeat_the_options_that_they_need(suite):
    suite.workflow(variants={"other one": {"data": {"a": 1}}})
    suite.snapshot("--variant", "other one")
    suite.answers(**wrong(1, 2))
    report = suite.diff("--variant", "other one", "--json").json
    assert report["next"] == report["next_steps"][0]["command"]
    assert report["next_steps"][1] == {
        "command": "evalgate test snapshot demo --variant 'other one' --accept",
        "when": "if this is intended",
    }


@pytest.mark.parametrize(
    ("fixed", "kind", "words"),
    [((), "loss", "a plain loss: 4 cases lost and 0 won"), ((7, 8, 9), "reshuffle", "a reshuffle")],
)
def test_a_reshuffle_is_told_from_a_loss(suite, fixed, kind, words):
    suite.answers(**wrong(*fixed))
    suite.snapshot()
    suite.answers(**wrong(0, 1, 2, 3))
    result = suite.diff("--report", "r.json")
    assert (result.code, words in result.text) == (1, True)
    assert json.loads(Path("r.json").read_text())["pattern"]["kind"] == kind


def test_the_changed_lines_of_a_prompt_are_shown(suite, provider):
    suite.cases(3)
    suite.use_model("One.\nBe right.\nThree.")
    provider.reply = lambda request: "right" if "Be right" in request.system else "wrong"
    suite.snapshot("--trials", "3")
    assert "Changed" not in suite.diff().text
    Path("prompts/helper.md").write_text("\n\nOne.\nBe quick.\nThree.")
    assert "Changed: prompts/helper.md:4 -Be right. +Be quick." in suite.diff().text


def test_a_change_at_the_end_of_a_long_line_stays_in_view_and_a_secret_is_none(
    suite, provider, monkeypatch
):
    monkeypatch.setenv("SHOP_API_KEY", "s3cr3t-value-0123456789")
    suite.cases(2)
    prompt = f"Use s3cr3t-value-0123456789.\n{'Be right. ' * 50}"
    suite.use_model(f"{prompt}Always.")
    provider.reply = lambda request: "right"
    suite.snapshot("--trials", "2")
    suite.use_model(f"{prompt}Never.")
    assert re.search(r"Changed: prompts/helper.md:2 -….*Always. \+….*Never.", suite.diff().text)


def test_thin_saved_traces_end_with_a_diff_that_can_settle_them(suite):
    suite.cases(10, **tagged("protected", 4))
    suite.answers(c0=["right", "wrong"])
    suite.snapshot()
    suite.answers(c4=["wrong", *["right"] * 30])
    suite.cli("run", "demo")
    report = suite.cli("test", "diff", "-d", "traces", "--json").json
    assert (report["verdict"], report["next"]) == ("inconclusive", "evalgate test diff demo")
    assert "1 protected case may have broken" in report["headline"]


def test_a_slower_system_is_reported_and_passes():
    old, new = (
        Tally(make_trial(f"c{n}", seconds=seconds, repeat=r) for n in range(9) for r in range(4))
        for seconds in (0.2, 2.0)
    )
    slower = compare(old, new)
    assert (slower.verdict, "10.0 times slower" in headline(slower)) == ("pass", True)
    assert "slower" not in headline(compare(new, old))


@pytest.mark.parametrize(
    ("command", "tag", "check"),
    [
        (("run",), "billing 4 50.0% 2 failed, 2 passed", "equals 10 0.800 2 cases"),
        (("test", "diff"), "billing 4 100.0% -> 50.0% 2 broke", "equals 10 1.000 -> 0.800 2 fell"),
    ],
)
def test_every_format_has_results_by_tag_and_by_check(suite, command, tag, check):
    suite.cases(10, **tagged("billing", 0, 1, 2), **tagged("Billing", 3))
    suite.workflow(checks=[EQUALS, {"type": "contains", "value": "r"}])
    suite.snapshot()
    suite.answers(**wrong(0, 1))
    result = suite.cli(*command, "demo", "--report=r.md", "--report=r.xml", "--report=r.json")
    markdown = Path("r.md").read_text()
    plain = " ".join(re.sub(r"[|\\]", "", markdown).split())
    assert [row in text for row in (tag, check) for text in (result.text, plain)] == [True] * 4
    assert "| ask c0 |" in markdown
    assert not re.search(r"^[| ]+\n\|---", markdown, re.MULTILINE)
    properties = {
        p.get("name"): p.get("value") for p in ElementTree.parse("r.xml").iter("property")
    }
    assert ("50.0%" in properties["tag.billing"], "0.800" in properties["check.equals"]) == (1, 1)
    report = json.loads(Path("r.json").read_text())
    assert [(each["tag"], each["cases"]) for each in report["by_tag"]] == [("billing", 4)]
    assert [each["check"] for each in report["by_check"]] == ["equals", "contains"]


def test_a_run_tells_cases_that_never_passed_from_mixed_ones(suite):
    suite.answers(c0="wrong", c1=["right", "wrong"], c2=["right", "wrong"])
    result = suite.cli("run", "demo", "-n", "3", "--report=r.json")
    assert "7 of 10 cases passed every time, 1 failed, 2 mixed" in result.text
    labels = json.loads(Path("r.json").read_text())["labels"]
    assert (labels["failed"], labels["mixed"]) == (1, 2)


def test_a_ranking_of_models_has_distinct_names_and_only_rules_judge_it(suite, provider):
    suite.cases(2)
    suite.use_model()
    provider.reply = lambda request: "right" if request.body["model"].endswith("a") else "wrong"
    models = [f"--model=claude-a-very-long-name-that-two-models-share-{end}" for end in "ab"]
    ranked = suite.cli("run", "demo", *models)
    assert (ranked.code, ranked.stdout.startswith("demo: of 2 variants")) == (0, True)
    assert re.search(r"share-a +100.0%.*\n.*share-b +0.0%", ranked.stdout)
    suite.use_model(rules=[{"metric": "pass_rate", "condition": "> 0.5"}])
    assert 'FAIL demo: rule "pass_rate > 0.5" failed at 0' in suite.cli("run", "demo", *models).text


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((-0.083, -0.13, -0.04), "down 8.3 points (95%: 4.0 to 13.0)"),
        ((0.083, 0.04, 0.13), "up 8.3 points (95%: 4.0 to 13.0)"),
        ((-0.005, -0.03, 0.02), "down 0.5 points (95%: down 3.0 to up 2.0)"),
        ((0.005, -0.03, 0.02), "up 0.5 points (95%: down 3.0 to up 2.0)"),
        ((-0.0001, -0.03, 0.0), "unchanged (95%: down 3.0 to 0.0)"),
    ],
)
def test_an_interval_reads_the_same_whichever_way_the_change_went(figures, text):
    assert movement(*figures) == text


def test_shortened_names_stay_distinct():
    names = [f"{'x' * 40}{middle}{'y' * 40}{end}" for middle in "ab" for end in "cd"] + ["short"]
    assert len(set(distinct_names(names, 20))) == 5
    assert max(map(len, distinct_names(names[::2], 20))) == 20


def test_rows_past_a_limit_are_counted_in_one_row():
    rows = [["accepted", f"c{n}", "0/1"] for n in range(4)]
    assert first_rows(rows, 4, column=1) == rows
    assert first_rows(rows, 2, column=1) == [*rows[:2], ["accepted", "2 more", ""]]
    assert first_rows(rows, 3)[3:] == [["1 more", "", ""]]
