import gc
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import fake_provider
import pytest
from html_pages import HOSTILE, Page, page_of, page_with_everywhere, write_suite
from trial_factory import make_trial

from evalgate.report.html import case_list, cases, grid_row
from evalgate.report.model import Report, Section
from evalgate.trials import Run, StepRecord

REPOSITORY = Path(__file__).parents[2]
REPORT = ("--report", "r.html")


@pytest.fixture
def broken(cli, write):
    """A suite with a snapshot, in which c1, c2 and c3 have since broken."""
    write_suite(write, max_drop=0.02)
    assert cli("test", "snapshot", "demo", "--trials", 4).code == 0
    write("broken", "n1 n2 n3")


def test_a_diff_shows_its_verdict_labels_and_both_outputs(cli, broken):
    said = cli("test", "diff", "demo", "--json", *REPORT).json
    page = Page()
    assert page.text.split()[0] == "FAIL:"
    assert [(c, r["label"]) for c, r in page.rows.items()] == [
        (case["id"], case["label"]) for case in said["cases"]
    ]
    assert page.cells("c1") == ["pppp", "f" * said["cases"][0]["new"][1]]
    assert {"the answer is n1 today", "the answer is unknown today"} < {
        *page.details["c1"]["texts"]
    }


def test_the_interval_and_the_allowed_drop_are_drawn_to_one_scale(cli, broken):
    change = cli("test", "diff", "demo", "--json", *REPORT).json["changes"]["pass_rate"]
    page = Page()
    zero = page.place("zero", "x1")
    scale = (page.place("estimate", "cx") - zero) / change["change"]
    drawn = [page.place(*each) for each in (("span", "x1"), ("span", "x2"), ("limit", "x1"))]
    expected = [zero + scale * value for value in (change["low"], change["high"], -0.02)]
    assert (scale > 0, drawn) == (True, pytest.approx(expected, abs=0.1))


def test_a_revisions_snapshot_is_shown_and_leaves_no_copy(
    cli, broken, monkeypatch, tmp_path_factory
):
    for command in ("init -q", "add snapshots workflows", "commit -qm base"):
        subprocess.run(["git", *command.split()], check=True)
    shutil.rmtree("snapshots")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path_factory.mktemp("scratch")))
    assert cli("test", "diff", "demo", "--against", "HEAD", *REPORT).code == 1
    assert "the answer is n1 today" in Page().details["c1"]["texts"]
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_diff_of_saved_traces_leaves_out_the_runs_that_its_verdict_does(cli, broken, write):
    write("broken", "n5")
    cli("run", "demo", "--trace-jsonl", "older.jsonl")
    write("broken", "n1 n2 n3")
    cli("run", "demo", "--trials", 3, "--trace-jsonl", "newer.jsonl")
    write("both.jsonl", Path("older.jsonl").read_text() + Path("newer.jsonl").read_text())
    assert cli("test", "diff", "-d", "both.jsonl", *REPORT).code == 1
    assert [Page().rows[case]["sides"][1][2] for case in ("c1", "c5")] == ["fff", "ppp"]


def test_each_variant_of_a_diff_meets_its_own_snapshot(cli, write):
    write_suite(write, cases=2, variants={"other": {"data": {"x": 1}}})
    cli("test", "snapshot", "demo", "--trials", 2)
    cli("test", "snapshot", "demo", "--variant", "other", "--trials", 5)
    cli("test", "diff", "demo", "--variant", "all", *REPORT)
    old = {row["group"]: row["sides"][0][2] for row in Page().grid["rows"]}
    assert old == {"demo": "pp", "demo (other)": "ppppp"}


def test_a_rescored_snapshot_is_drawn_as_the_verdict_counted_it(cli, broken, write):
    write_suite(write, checks=[{"type": "contains", "value": "n0"}])
    said = cli("test", "diff", "demo", "--json", *REPORT).json
    assert said["checks"]["rescored"] == ["contains"]
    assert [Page().cells(case)[0] for case in ("c0", "c1")] == ["pppp", "ffff"]


def test_with_its_trials_on_stdout_the_page_draws_the_counts_and_says_so(cli, broken):
    assert cli("test", "diff", "demo", "--trace-jsonl", "-", *REPORT).code == 1
    assert "The trials went to stdout, so this page lacks" in Page().text
    assert set(Page().cells("c1")[1]) == {"f"}


@pytest.mark.parametrize(("content", "said"), [(None, "gone.jsonl cannot"), ("{]\n\n", "jsonl:1")])
def test_a_lost_or_damaged_trace_does_not_cost_the_verdict(write, content, said):
    if content:
        write("gone.jsonl", content)
    page = page_of([], Report("run", "two failed", "fail", traces=["gone.jsonl"]))
    assert "FAIL two failed" in page.text
    assert said in page.text


def test_a_command_that_cannot_start_replaces_the_earlier_page(cli, write):
    write_suite(write)
    assert (cli("run", "demo", *REPORT).code, Page().text.split()[0]) == (0, "PASS:")
    assert (cli("test", "diff", "demo", *REPORT).code, Page().text.split()[0]) == (2, "ERROR:")


def test_analyze_shows_only_the_period_asked_for(cli):
    page_of([make_trial("old", "failed", started=1.0), make_trial("new", "failed", started=4e9)])
    assert cli("analyze", "t.jsonl", "--since", "2020-01-01", *REPORT).code == 0
    assert list(Page().rows) == ["new"]
    cli("analyze", "-", *REPORT, stdin=Path("t.jsonl").read_text())
    assert "piped in" in Page().text


def test_improve_sets_the_candidate_beside_the_prompt_in_use(cli):
    shutil.copytree(REPOSITORY / "examples/improve", ".", dirs_exist_ok=True)
    candidate = ("--candidate", "candidates/eager.md")
    said = cli("advanced", "improve", "triage", *candidate, "--json", *REPORT).json
    page = Page()
    assert [row["label"] for row in page.rows.values()] == [c["change"] for c in said["cases"]]
    assert [side[2] for side in page.rows[said["cases"][0]["id"]]["sides"]] == ["ppp", "fff"]
    assert "gain needed +5.0" in page.text


@pytest.fixture
def two_models(write, provider):
    """Only the dearer model is ever right."""
    provider.reply = lambda request: "yes" if "opus" in request.model else "no"
    workflow = {
        "model": "haiku",
        "steps": [{"id": "ask"}],
        "cases": [{"id": f"c{n}", "input": f"{n}?", "expected": "yes"} for n in range(8)],
        "checks": [{"type": "equals"}],
        "variants": {"large": {"model": "opus"}},
    }
    write("workflows/demo.yaml", json.dumps(workflow))


def test_variants_are_plotted_by_quality_and_cost(cli, two_models):
    cli("run", "demo", "--variant", "all", *REPORT)
    page = Page()
    large, small = [(float(a["cx"][:-1]), float(a["cy"])) for t, a in page.tags if t == "circle"]
    assert (large[0] > small[0], large[1] < small[1]) == (True, True)
    assert (page.grid["sides"], page.cells("c0")) == (["large", "default"], ["p", "f"])


def test_an_ab_test_sets_a_before_b_and_draws_their_difference(cli, two_models):
    assert cli("advanced", "ab-test", "demo", "--variant", "large", "-n", 1, *REPORT).code == 0
    page = Page()
    assert (page.grid["sides"], page.cells("c0")) == (["default", "large"], ["f", "p"])
    assert page.place("estimate", "cx") > page.place("zero", "x1")
    assert all(said in page.text for said in ("0.0% → 100.0%", "Quality against cost"))


def test_a_trial_that_no_check_saw_is_not_drawn_as_a_pass():
    assert page_of([make_trial("a", scores=[])]).cells("a") == ["u"]


def test_repeats_are_in_order_and_a_late_failure_is_never_cut():
    trials = [make_trial("a", status, repeat=n) for n, status in ((1, "failed"), (0, "passed"))]
    trials += [make_trial("b", run=Run(f"r{n:03}", 1)) for n in range(99)]
    page = page_of([*trials, make_trial("b", "failed", run=Run("r100", 1))])
    assert (page.cells("a"), page.cells("b")) == (["pf"], ["p" * grid_row.MOST_CELLS + "f"])
    assert page.rows["b"]["sides"][0][:2] == [99, 100]


def test_a_page_that_is_cut_keeps_the_failures_and_says_what_went(monkeypatch):
    monkeypatch.setattr(case_list, "MOST_CASES", 20)
    monkeypatch.setattr(cases, "DETAIL_BYTES", 30_000)
    long = "start " + "x" * 100_000 + " end"
    statuses = ["passed"] * 27 + ["error", "failed", "failed"]
    page = page_of(make_trial(f"c{n}", status, output=long) for n, status in enumerate(statuses))
    assert (len(page.rows), list(page.details)) == (20, ["c28", "c29", "c27"])
    assert "20 of 30 cases" in page.text
    assert "only the worst 3 cases" in page.text
    kept = max(page.details["c28"]["texts"], key=len)
    assert (kept[:5], "92,010 characters cut" in kept, kept[-3:]) == ("start", True, "end")


def test_long_lists_say_how_much_was_cut():
    report = Report("run", "ran", sections=[Section(rows=[["row"]] * 600)], traces=["t.jsonl"])
    page = page_of([make_trial("a", steps=[StepRecord("s", "passed")] * 250)], report)
    assert page.details["a"]["trials"][0]["steps"][75] == {"cut": 150}
    assert "100 more rows were cut" in page.text


def test_hostile_text_adds_no_markup():
    plain = page_with_everywhere("plain " * 20)
    page = page_with_everywhere(HOSTILE)
    assert [(tag, [*a]) for tag, a in page.tags] == [(tag, [*a]) for tag, a in plain.tags]
    assert "<" not in page.raw["grid"] + page.raw["details"]
    assert not {"\x00", "\x1b", "\u202e"} & set(page.source)
    shown = HOSTILE.replace("\u202e\x1b\x00", r"\u202e\x1b\x00")
    assert shown in page.text
    assert shown in next(iter(page.details.values()))["texts"]


def test_half_a_character_does_not_stop_the_page():
    assert r"a\ud83d" in page_of([], Report("run", "a\ud83d")).text


@pytest.mark.parametrize("padding", [0, 15, 30, 70, 130, 190, 1490, 5990, 74_990])
def test_a_secret_is_masked_before_it_is_escaped_or_cut(monkeypatch, padding):
    secret = 'QZQZ<&"\\é/  JXJX-JXJX'
    monkeypatch.setenv("SERVICE_TOKEN", secret)
    page = page_with_everywhere("." * padding + secret + "." * padding)
    assert page.details
    assert not any(part in page.source for part in ("QZ", "JX"))


def counts_on(page):
    return {name: dict(counts) for name, counts in page.grid["totals"]}


def test_the_terminal_markdown_and_the_page_count_a_run_alike(cli, write):
    write_suite(write, cases=40)
    write(
        "agent.py",
        """
        seen = set()

        async def answer(text):
            number, again = int(text[1:]), text in seen
            seen.add(text)
            return "wrong" if number < 13 or (number < 20 and again) else text
        """,
    )
    said = cli("run", "demo", "-n", 3, "--report", "r.md", *REPORT).text
    assert counts_on(Page()) == {"default": {"failed": 13, "mixed": 7, "passed": 20}}
    for text in (said, Path("r.md").read_text(), Page().text):
        assert "20 of 40 cases passed every time, 13 failed, 7 mixed" in text
        assert "6 failed, 4 mixed" in text  # the tag "odd"


def test_the_terminal_markdown_and_the_page_count_a_diff_alike(cli, broken):
    said = cli("test", "diff", "demo", "--report", "r.md", *REPORT).text
    assert counts_on(Page()) == {"demo": {"broke": 3, "unchanged": 5}}
    assert all("3 of 8 cases broke" in t for t in (said, Path("r.md").read_text(), Page().text))


def test_each_variant_has_its_own_counts(cli, two_models):
    cli("run", "demo", "--variant", "all", *REPORT)
    assert counts_on(Page()) == {"default": {"failed": 8}, "large": {"passed": 8}}


def edits_on(page):
    """Return the text between the verdict and the chart."""
    return page.text.partition("What changed in the prompts")[2].partition("Change from")[0]


def test_every_changed_line_of_a_prompt_follows_the_verdict(cli, write, provider):
    steps, listed = [{"id": "ask", "role": "helper"}], [{"input": "?", "expected": "a"}]
    workflow = {"model": "haiku", "steps": steps, "cases": listed, "checks": [{"type": "equals"}]}
    provider.reply = lambda request: "a"
    write("workflows/demo.yaml", json.dumps(workflow))
    write("prompts/helper.md", "Be kind.\nBe brief.")
    longer = "Be kind.\n" + "".join(f"Rule {n}.\n" for n in range(30))
    write("longer.md", longer)
    said = cli("advanced", "ab-test", "demo", "--prompt-b", "longer.md", "-n", 2, *REPORT).text
    assert "Changed: longer.md:2 -Be brief. +Rule 0." in said
    assert edits_on(Page()).split() == ["longer.md:2", "Be", "brief.", *longer.split()[2:]]
    cli("test", "snapshot", "demo")
    write("prompts/helper.md", longer)
    cli("test", "diff", "demo", *REPORT)
    assert edits_on(Page()).split() == ["prompts/helper.md:2", "Be", "brief.", *longer.split()[2:]]


def test_an_ab_test_shows_a_prompt_that_lives_in_code_as_it_was_sent(cli, write, provider):
    write_suite(write, cases=2, variants={"bold": {"data": {"manner": "bold"}}})
    agent = TOOL_LOOP.replace("answer(text)", "answer(text, context)")
    write("agent.py", agent.replace('"Be careful."', '"Be " + context.data.get("manner", "shy")'))
    cli("advanced", "ab-test", "demo", "--variant", "bold", "-n", 1, *REPORT)
    assert "system prompt of reply, line 1 Be shy Be bold" in " ".join(edits_on(Page()).split())


TOOL_LOOP = """
import httpx2, os

def answer(text):
    messages = [{"role": "user", "content": text}]
    body = {"model": "claude-haiku-4-5", "max_tokens": 99, "system": "Be careful."}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    while True:
        reply = httpx2.post(url, json=body | {"messages": messages}, verify=False).json()
        last = reply["content"][-1]
        if reply["stop_reason"] != "tool_use":
            return last["text"]
        result = {"type": "tool_result", "tool_use_id": last["id"], "content": "gone"}
        messages += [{"role": "assistant", "content": reply["content"]}]
        messages += [{"role": "user", "content": [result]}]
"""


def test_a_watched_agents_calls_are_each_on_the_timeline_once(cli, write, provider):
    write_suite(write, cases=1, checks=[{"type": "forbidden_tools", "tools": ["rm"]}])
    write("agent.py", TOOL_LOOP)
    replies = iter([fake_provider.Answer("", tool_calls=[("rm", {"path": "/"})]), "Done."])
    provider.reply = lambda request: next(replies)
    assert cli("run", "demo", *REPORT).code == 1
    detail = Page().details["c0"]
    events = detail["trials"][0]["steps"][0]["attempts"][0]["events"]
    kinds = [event.get("role") or ("tool" if "tool" in event else "model") for event in events]
    assert kinds == ["system", "user", "model", "tool", "model"]
    assert (events[3]["named"], detail["texts"][events[3]["result"]]) == (True, "gone")
