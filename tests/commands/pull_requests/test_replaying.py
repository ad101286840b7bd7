"""A pull request pays only for what it touched, and replay is never the cause of a pass."""

import json
from pathlib import Path

import pytest
from fake_provider import Answer

TOOL = """
def look_up(case: str) -> str:
    "Look a case up."
    with open({log!r}, "a") as log:
        log.write(case + "\\n")
    return "wrong" if case in {bugs} else "right"
"""


def test_only_the_cases_whose_requests_changed_are_paid_for(team):
    team.start()
    report = team.gate()
    assert (report["calls"], report["replay"]["untouched"]) == (0, 12)
    team.workflow(a="reworded")
    team.provider.requests.clear()
    report = team.gate()
    assert report["replay"] == {
        "untouched": 6,
        "not_replayed": {"a request differs at messages[0]": 6},
    }
    assert {request.prompt.split()[0] for request in team.provider.requests} == {"reworded"}
    assert team.gate("--fresh")["replay"]["untouched"] == 0
    team.merge()
    assert team.paste(report, "snapshot")["calls"] == 6


def test_a_bug_in_a_tool_goes_live_only_from_the_turn_that_differs(team, tmp_path):
    def reply(request):
        if len(request.messages) == 1:
            return Answer(tool_calls=[("look_up", {"case": request.prompt})])
        return request.prompt

    team.provider.reply, log = reply, tmp_path / "tool.log"
    team.write("tools.py", TOOL.format(log=str(log), bugs=[]))
    team.workflow(steps=[{"id": "answer", "tools": ["python:tools:look_up"]}])
    team.start()
    team.write("tools.py", TOOL.format(log=str(log), bugs=["c1", "c2"]))
    team.provider.requests.clear()
    log.write_text("")
    report = team.gate(code=1)
    assert team.broken(report) == {"c1", "c2"}
    assert report["replay"]["not_replayed"] == {"a request differs at messages[2]": 2}
    assert [len(request.messages) for request in team.provider.requests[:2]] == [3, 3]
    asked = {request.prompt for request in team.provider.requests if len(request.messages) == 1}
    assert asked == {"c1", "c2"}
    assert 1 <= log.read_text().split().count("c5") <= 3
    team.paste(report, "analyze")


def test_a_flaky_case_is_replayed_at_most_three_times_and_adds_no_noise(team):
    said = iter(range(10_000))
    team.provider.reply = lambda _: "right" if (n := next(said)) % 5 else f"wrong {n}"
    team.start()
    report = team.gate()
    assert (report["calls"], report["changes"]["pass_rate"]["change"]) == (0, 0)
    assert 12 < report["totals"]["trials"] <= 36
    # A replay is no new evidence for anything else either.
    team.run(f"test diff -d {report['traces'][0]}", code=3)


def test_undoing_a_fix_that_the_snapshot_does_not_have_yet_is_caught(team):
    team.workflow(a="break c0 c2")
    team.start()
    team.workflow(a="fixed")
    team.merge()
    team.branch()
    assert team.gate()["old_side"]["stale"] == 6
    team.workflow(a="break c0 c2")
    assert team.broken(team.gate(code=1)) == {"c0", "c2"}


def test_a_gateway_is_not_replayed_unless_main_says_so(team):
    team.workflow(replay=None)
    team.start()
    team.workflow(replay=True)
    team.drifted = {"c1", "c2"}  # the change was made behind the gateway
    report = team.gate(code=3)
    assert report["reason_kinds"][0] == "shared_fall"
    assert "can change behind a request" in next(iter(report["replay"]["not_replayed"]))
    team.drifted = set()
    team.paste(report, "diff")


def test_a_providers_drift_is_seen_nightly_and_not_blamed_on_a_change(team):
    team.start()
    team.drifted = {"c0", "c2"}
    assert team.gate()["calls"] == 0
    assert team.broken(team.run("test diff w", code=1)) == {"c0", "c2"}
    team.workflow(a="reworded")
    report = team.gate(code=3)
    assert "main has fallen too" in report["headline"]
    team.paste(report, "accept")
    team.gate()
    team.merge()
    assert team.is_green()


def test_a_drop_that_was_merged_anyway_is_not_taken_in_and_can_be_repaired(team):
    team.start()
    team.workflow(a="break c0 c2")
    team.merge()
    before = team.snapshot.read_bytes()
    refused = team.update(code=1)
    assert team.snapshot.read_bytes() == before
    team.branch()
    assert team.gate(code=3)["reason_kinds"][0] == "shared_fall"
    team.workflow(a="repaired")
    team.gate()
    team.git("checkout -q -f main")
    team.paste(refused, "snapshot")
    assert team.is_green()


def test_a_snapshots_luck_is_not_blamed_on_the_change(team):
    def reply(request):
        return "right" if request.prompt[-2:] not in ("c0", "c2") or next(luck, 0) else "wrong"

    team.provider.reply, luck = reply, iter([1] * 8)
    team.start()
    team.workflow(a="reworded")
    assert team.gate(code=3)["old_side"]["rerun"] == 2


def test_judges_are_replayed_too_and_an_edited_one_is_all_that_an_update_calls(team):
    def reply(request):
        return team.reply(request) if " | " in request.prompt[:12] else '{"score": 0.9}'

    team.provider.reply = reply
    team.cases(range(4))
    team.workflow(checks=[{"type": "judge", "rubric": "Polite"}])
    team.start()
    team.workflow(checks=[{"type": "judge", "rubric": "Kind"}])
    assert team.gate()["calls"] == 1  # to see that it works
    team.merge()
    team.provider.requests.clear()
    team.update()
    assert team.provider.requests
    assert not any(request.prompt.startswith("plain |") for request in team.provider.requests)
    assert team.gate()["calls"] == 0


def test_a_sample_and_an_interrupted_diff_keep_their_verdicts(team):
    team.workflow(a="break c0 c2")
    team.start()
    team.workflow(a="fixed")
    team.merge()
    team.branch()
    team.workflow(a="break c0 c2")
    team.gate("--sample auto", code=1)
    team.gate("--case c0 --case c2 --case c1", code=1)
    team.workflow(a="fixed", b="break c1 c3")
    team.gate("--trace-jsonl traces/cut.jsonl", code=1)
    trace = Path("traces/cut.jsonl")
    trace.write_text("".join(trace.read_text().splitlines(keepends=True)[:8]))
    assert team.broken(team.gate(f"--resume {trace}", code=1)) == {"c1", "c3"}


def test_a_rule_on_latency_needs_live_calls(team):
    team.workflow(rules=[{"metric": "latency_p95", "condition": "< 60"}])
    team.start()
    assert team.gate()["calls"] >= 12


def test_a_fork_with_no_key_gets_a_verdict_only_from_a_complete_replay(team, monkeypatch):
    team.start()
    with monkeypatch.context() as fork:
        fork.setenv("ANTHROPIC_API_KEY", "")
        team.gate()
        team.workflow(a="reworded")
        report = team.gate(code=3)
    assert (report["reason_kinds"], report["calls"]) == (["no_key"], 0)
    team.paste(report, "diff")


@pytest.mark.parametrize("damage", ["missing", "stale", "altered"])
def test_without_its_own_replies_the_gate_calls(team, damage):
    team.start()
    folder = Path(".evalgate/replies/w")
    earlier = {path: path.read_bytes() for path in folder.iterdir()}
    team.workflow(a="second", b="second")
    team.merge()
    team.update()
    for path in list(folder.iterdir()):
        if damage == "altered":
            path.write_bytes(path.read_bytes().replace(b"right", b"RIGHT"))
        elif damage == "missing" or path not in earlier:
            path.unlink()
    team.branch()
    report = team.gate()
    assert report["replay"]["not_replayed"] == {"the replies are not in .evalgate/replies/": 12}
    team.git("checkout -q main")
    assert team.update()["calls"] == 12
    assert team.gate()["calls"] == 0


def test_with_no_snapshot_both_sides_run(team):
    team.commit()
    team.branch()
    report = team.gate()
    assert (report["calls"], report["replay"]["untouched"]) == (24, 12)
    team.workflow(a="break c0 c2")
    assert team.broken(team.gate(code=1)) == {"c0", "c2"}
    team.gate("--max-budget-usd 0.000001", code=3)
    team.drifted = {f"c{n}" for n in range(12)}
    team.gate(code=3)


def test_a_small_tag_that_breaks_is_caught_among_untouched_cases(team):
    team.cases(range(60), **{f"c{n}": {"topic": "b"} for n in range(60)})
    rows = [json.loads(line) for line in Path("workflows/w.jsonl").read_text().splitlines()]
    for row in rows[:3]:
        row |= {"topic": "a", "tags": ["refunds"]}
    team.write("workflows/w.jsonl", "\n".join(map(json.dumps, rows)))
    team.workflow(max_drop=0.1, detect_drop=0.2)
    team.start()
    team.workflow(a="break c0 c1 c2", max_drop=0.1, detect_drop=0.2)
    assert team.gate(code=1)["reason_kinds"] == ["tag"]
