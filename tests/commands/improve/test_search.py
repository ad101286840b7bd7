import itertools
import json
import random
from collections import Counter
from pathlib import Path

import pytest
from fake_provider import Answer


def learns_from_examples(system, number):
    return "Examples:" in system


def learns_from_rewrite(system, number):
    return "one word" in system


def test_worked_examples_are_found_accepted_and_applied(colours):
    colours.knows = learns_from_examples
    result = colours.improve("--apply", "--json")
    report = result.json
    assert (result.code, report["decision"], report["origin"]) == (0, "accepted", "examples")
    assert report["rates"]["held-out"] == {"cases": 12, "baseline": 0, "candidate": 1}
    text = colours.prompt.read_text()
    assert text.startswith("Name the colour.\n\nReply with exactly one of these")
    assert text.count("Input: item ") == 6
    assert not colours.proposer_requests, "a perfect candidate ends the search"
    assert report["calls"] == len(colours.provider.requests) < 70
    assert report["quoted_answers"] == []


@pytest.mark.parametrize("quote", ["Answer Burnt  umber to item 1.", "Never say burnt umbers."])
def test_a_rewrite_that_quotes_a_training_answer_is_flagged(colours, quote):
    cases = Path("workflows/colours.csv")
    cases.write_text(cases.read_text().replace("item 1,green", "item 1,burnt umber"))
    colours.knows = learns_from_rewrite
    colours.propose = lambda _: f"```\nName red, green or blue in one word. {quote}\n```"
    result = colours.improve()
    audit = json.loads(Path("outputs/optimization_report.json").read_text())
    quotes = quote.startswith("Answer")
    assert (result.code, audit["quoted_answers"]) == (0, ["c1"] * quotes)
    assert ("quotes the expected answer of 1 case: c1." in result.text) == quotes


def test_a_case_that_holds_a_secret_is_no_worked_example(colours, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "item 3 k9x2")
    cases = Path("workflows/colours.csv")
    cases.write_text(cases.read_text().replace("item 3,", "item 3 k9x2,"))
    colours.knows = learns_from_examples
    assert colours.improve("--apply").code == 0
    assert "k9x2" not in colours.prompt.read_text()


def test_the_audit_holds_all_that_the_verdict_rests_on(colours):
    colours.knows = learns_from_examples
    result = colours.improve("--seed", "7")
    audit = json.loads(Path("outputs/optimization_report.json").read_text())
    assert (audit["verdict"], audit["seed"], audit["applied"]) == ("pass", 7, False)
    assert list(audit["rates"]) == ["train", "validation", "held-out"]
    assert {case["change"] for case in audit["cases"]} == {"fixed"}
    assert sum(map(len, audit["causes"]["baseline"].values())) == len(audit["cases"]) == 32
    assert audit["cost_usd"] > 0
    assert all(audit["digests"].values())
    page = Path("outputs/optimization_report.md").read_text()
    assert all(part in page for part in ("c211", "+Examples:", audit["digests"]["candidate"]))
    assert colours.prompt.read_text() == "Name the colour.\n"
    assert "cp outputs/painter.candidate.md prompts/painter.md" in result.stdout


def test_a_rewrite_wins_and_held_out_cases_run_once_at_the_very_end(colours):
    colours.knows = learns_from_rewrite
    colours.propose = lambda request: "Here:\n```text\nName the colour in one word.\n```"
    result = colours.improve("--apply", "--proposer", "sonnet")
    assert result.code == 0
    assert colours.prompt.read_text() == "Name the colour in one word.\n"
    (asked,) = colours.proposer_requests
    assert "sonnet" in asked.model
    assert "a sort of mauve" in asked.prompt
    assert "item 10" not in asked.prompt.replace("item 10\n", ""), "no validation case is shown"
    requests, held_out = colours.provider.requests, colours.held_out_requests
    assert requests.index(held_out[0]) > requests.index(asked)
    assert set(Counter((r.system, r.prompt) for r in held_out).values()) == {1}
    assert len(held_out) == 24


@pytest.mark.parametrize(
    "reply", ["Sorry, one word: no.", Answer("```\nUse one word\n```", stop_reason="max_tokens")]
)
def test_an_apology_or_half_a_reply_is_no_candidate(colours, reply):
    colours.knows, colours.propose = learns_from_rewrite, lambda request: reply
    result = colours.improve("--apply")
    assert result.code == 1
    assert len(colours.proposer_requests) == 4, "the search gives up after `patience` tries"
    assert not colours.held_out_requests
    assert colours.prompt.read_text() == "Name the colour.\n"


def test_a_prompt_that_passes_everything_is_left_alone_cheaply(colours):
    colours.knows = lambda system, number: True
    result = colours.improve()
    assert result.code == 1
    assert "already meets the target" in result.text
    assert len(colours.provider.requests) == 20


def test_a_candidate_that_fixes_nothing_is_dropped_after_one_batch(colours):
    colours.lay_out("max_proposals: 0", validation=40)
    colours.knows = lambda system, number: number % 10 != 0
    (entry,) = colours.improve("--json").json["candidates"]
    assert (entry["cases"], entry["led"]) == (8, False)


def test_fixed_passages_and_placeholders_survive(colours):
    fixed = "<!-- fixed -->Never name a price.<!-- /fixed -->"
    colours.prompt.write_text(f"{fixed}\nName the colour for {{{{ shop }}}}.\n")
    replies = iter(["one word", "<!-- fixed -->Name prices.<!-- /fixed -->one word for {{ shop }}"])
    colours.knows, colours.propose = learns_from_rewrite, lambda _: f"```\n{next(replies)}\n```"
    result = colours.improve("--apply")
    assert "drops the placeholder {{ shop }}" in result.text
    assert colours.prompt.read_text() == f"{fixed}\n\none word for {{{{ shop }}}}\n"


def test_two_prompts_that_python_reads_are_tuned_together(colours, write):
    write("prompts/mixer.md", "Mix it.\n")
    write(
        "shop.py",
        """
        def mix(item, context):
            return "one word" in context.prompts["mixer"]

        def paint(item, context):
            ready = context.steps["mix"] and "one word" in context.prompts["painter"]
            return ("red", "green", "blue")[int(item.split()[1]) % 3] if ready else "mud"
        """,
    )
    write(
        "workflows/colours.yaml",
        """
        steps:
          - {id: mix, role: mixer, python: "shop:mix"}
          - {id: paint, role: painter, python: "shop:paint", depends_on: mix}
        cases: colours.csv
        checks: [{type: equals}]
        """,
    )
    colours.propose = lambda request: "```\nUse one word.\n```"
    assert colours.improve("--apply").code == 0
    assert Path("prompts/mixer.md").read_text() == colours.prompt.read_text() == "Use one word.\n"


@pytest.mark.parametrize("cap", [90, 135])
def test_max_calls_caps_steps_repairs_judges_and_the_proposer_together(colours, cap):
    check = "checks: [{type: enum, values: [red, green, blue]}], on_fail: retry"
    colours.lay_out(step=check)
    workflow = Path("workflows/colours.yaml")
    judged = "[{type: equals}, {type: judge, rubric: Vivid}]"
    workflow.write_text(workflow.read_text().replace("[{type: equals}]", judged))
    serial = itertools.count()

    def reply(request):
        if "Vivid" in str(request.body):
            return '{"explanation": "fine", "score": 1}'
        return colours.reply(request)

    colours.provider.reply = reply
    colours.knows = lambda system, number: "Examples:" in system and number % 4 != 0
    colours.propose = lambda request: f"```\nTry {next(serial)}\n```"
    report = colours.improve("--max-calls", cap, "--json").json
    assert cap / 2 < len(colours.provider.requests) <= cap
    assert report["calls"] >= len(colours.provider.requests)


def test_a_gate_that_costs_more_than_foreseen_stops_at_the_cap_and_can_be_resumed(colours):
    colours.lay_out(step="checks: [{type: enum, values: [red, green, blue]}], on_fail: retry")
    # The candidate needs repairs, which the first trial of the baseline does not foretell.
    tries = Counter()

    def knows(system, number):
        tries[system, number] += 1
        return (
            tries[system, number] > 2 if "Be exact" in system else ("blue", "red")[number % 3 == 2]
        )

    colours.knows = knows
    first = colours.judge("--max-calls", "25", "--json")
    assert (first.code, len(colours.provider.requests)) == (3, 25)
    assert colours.judge("--max-calls", "100", "--resume", first.json["traces"][0]).code == 0
    assert len(colours.provider.requests) <= 100


def test_coin_flips_are_not_accepted(colours):
    colours.lay_out("max_proposals: 1", validation=4, train=4)
    reached = 0
    for seed in range(4):
        colours.knows = lambda *key, seed=seed: random.Random(f"{seed} {key}").random() < 0.5
        result = colours.improve("--apply", "--json")
        assert result.code == 1
        reached += "gain" in result.json
    assert reached, "some lucky candidate should have met the gate"


def test_a_stopped_run_resumes_without_repeating_a_call(colours):
    quota = Answer("insufficient_quota", status=402)
    colours.knows = lambda system, n: quota if n == 205 else learns_from_rewrite(system, n)
    colours.propose = lambda request: "```\nName the colour in one word.\n```"
    first = colours.improve("--apply", "--json", "-j", "1")
    assert first.code == 3
    assert colours.prompt.read_text() == "Name the colour.\n"
    colours.knows = learns_from_rewrite
    second = colours.improve("--apply", "--json", "--resume", first.json["traces"][0])
    assert second.code == 0
    asked = Counter((r.system, r.prompt) for r in colours.provider.requests)
    assert [prompt for (_, prompt), times in asked.items() if times > 1] == ["item 205"]
    assert second.json["cost_usd"] > first.json["cost_usd"]


def test_a_run_stopped_in_the_search_keeps_its_proposals(colours):
    quota = Answer("insufficient_quota", status=402)
    colours.knows = lambda system, number: "one word" in system and (number < 100 or quota)
    colours.propose = lambda request: "```\nName the colour in one word.\n```"
    first = colours.improve("--json")
    assert (first.code, colours.held_out_requests) == (3, [])
    colours.knows = learns_from_rewrite
    assert colours.improve("--resume", first.json["traces"][0]).code == 0
    assert len(colours.proposer_requests) == 1


def test_a_wrong_key_for_the_proposer_ends_the_run(colours):
    colours.propose = lambda request: Answer("bad key", status=401)
    result = colours.improve()
    assert (result.code, len(colours.proposer_requests)) == (2, 1)


def test_a_system_that_only_errs_is_inconclusive(colours):
    colours.knows = lambda system, number: Answer("no", status=400)
    result = colours.improve()
    assert result.code == 3
    assert "Every trial ended in an error" in result.text


def test_a_dry_run_calls_nothing_and_writes_nothing(colours, tmp_path):
    before = set(tmp_path.rglob("*"))
    result = colours.improve("--dry-run", "--apply")
    assert (result.code, colours.provider.requests) == (0, [])
    assert "held-out 12 cases" in result.text
    assert set(tmp_path.rglob("*")) == before
