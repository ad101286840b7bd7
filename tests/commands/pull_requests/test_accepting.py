"""Every intended change has a way to a green main, and an acceptance covers nothing else."""

import re
import shutil
from pathlib import Path

import pytest
from fake_provider import Answer

FOLDER = Path("snapshots/accepted/w")


def accept(team, **guides):
    team.workflow(**guides)
    team.paste(team.gate(code=1), "accept")
    report = team.gate()
    team.commit()
    return report


def test_two_acceptances_are_merged_before_one_update(team):
    team.start()
    assert accept(team, a="break c0 c2")["accepted"][0]["cases"] == ["c0", "c2"]
    team.branch("other")
    accept(team, b="break c1")
    team.merge("pr")
    team.git("checkout -q other")
    team.git("merge -q --no-edit main")
    assert [each["cases"] for each in team.gate()["accepted"]] == [["c1"]]
    team.merge("other")
    assert team.update()["pass_rate"] == 0.75
    assert team.is_green()


def test_accepting_shows_why_each_case_failed(team):
    team.start()
    team.workflow(a="break c0 c2")
    said = team.cli("test", "accept", "w", "--against", "main", "--reason", "Meant").text
    assert re.findall(r'(c\d) +expected "right", got "wrong"', said) == ["c0", "c2"]


def test_an_acceptance_does_not_count_a_second_time(team):
    team.start()
    accept(team, a="break c0 c2")
    team.merge()
    team.update()
    team.branch()
    team.workflow(a="repaired")
    team.merge()
    team.update()
    team.branch()
    team.workflow(a="break c0 c2")
    (used,) = FOLDER.iterdir()
    shutil.copy(used, FOLDER / "copy.yaml")
    used.write_text(used.read_text().replace('id: "', 'id: "edited'))
    assert team.gate(code=1)["accepted"] == []
    (FOLDER / "copy.yaml").unlink()
    team.git("checkout -q snapshots")
    team.merge()
    team.update(code=1)


def test_a_change_that_breaks_more_than_it_accepted_fails(team):
    team.start()
    accept(team, a="break c0 c2")
    team.workflow(a="break c0 c2 c4")
    assert team.broken(team.gate(code=1)) == {"c4"}
    assert team.cli("test", "diff", "w", "--against", "main").text.count("c0, c2") == 1
    team.merge()
    team.update(code=1)


def test_an_accepted_case_that_fails_the_same_check_is_shown_and_not_judged(team):
    team.start()
    team.cases(c0={"expected": "wrong"}, c2={"expected": "wrong"})
    assert accept(team, a="break c0 c2")["headline"].endswith("0 of them failing")
    team.workflow(a="break c0")
    assert team.gate()["headline"].endswith("2 accepted cases left out, 1 of them failing")


def test_a_diff_of_saved_traces_honours_an_acceptance_once(team):
    def saved(code):
        team.run("run w --trials 4 --no-gate")
        return team.run("test diff -d traces --against main", code)

    team.start()
    team.workflow(a="break c0 c2")
    assert team.paste(saved(1), "accept")["calls"] == 0
    assert saved(0)["accepted"][0]["cases"] == ["c0", "c2"]
    team.workflow(a="break c0 c2 c4")
    assert team.broken(saved(1)) == {"c4"}
    team.workflow(a="break c0 c2")
    team.merge()
    report = saved(3)
    assert (report["reason_kinds"], report["accepted"]) == (["stale_snapshot"], [])
    team.paste(report, "snapshot")


def test_the_command_from_a_ci_report_works_in_another_clone(team):
    team.start()
    team.workflow(a="break c0 c2")
    report = team.gate(code=1)
    team.lose_cache()
    assert team.cli("test", "accept", "w", "--reason", "Meant.").code == 2
    team.paste(team.paste(report, "accept"), "diff")


def test_a_reason_stays_text_and_a_damaged_acceptance_is_refused(team):
    team.start()
    team.workflow(a="break c0 c2")
    team.gate(code=1)
    assert team.cli("test", "accept", "w", "--reason", " ").code == 2
    written = team.cli("test", "accept", "w", "--reason", '../x"\ncases: [c4] # 환불')
    assert "next: evalgate test diff w --against main" in written.text
    (accepted,) = team.gate()["accepted"]
    assert (accepted["reason"], accepted["cases"]) == ('../x" cases: [c4] # 환불', ["c0", "c2"])
    Path(accepted["path"]).write_text("id: x\nreason: y\ncase: [c0]")
    assert accepted["path"] in team.cli("test", "diff", "w", "--against", "main").text


@pytest.mark.parametrize(
    "checks",
    [
        [{"type": "contains", "value": "righ"}],
        [{"type": "equals"}, {"type": "regex", "pattern": "^r"}],
        [{"type": "equals", "exact": True}],
    ],
)
def test_an_edited_check_reaches_a_green_main_with_no_call(team, checks):
    team.start()
    team.workflow(checks=checks)
    assert team.gate()["calls"] == 0
    team.merge()
    assert team.gate()["calls"] == 0  # before the update
    assert team.update()["calls"] == 0
    assert team.is_green()


def test_a_check_that_would_stop_main_is_refused_before_the_merge(team):
    team.start()
    team.workflow(checks=[{"type": "equals", "exactly": True}])
    assert "exactly" in team.gate(code=2)["error"]


def test_a_stricter_check_lowers_the_snapshot_without_a_red_main(team):
    team.provider.reply = lambda request: "right" if request.prompt[-1] < "5" else "all right"
    team.workflow(checks=[{"type": "contains", "value": "right"}])
    team.start()
    team.workflow(checks=[{"type": "contains", "value": "all"}])
    team.gate()
    team.merge()
    assert team.update()["pass_rate"] == pytest.approx(5 / 12)
    assert team.is_green()


def test_a_check_that_changes_with_the_behaviour_is_accepted_and_the_others_still_judge(team):
    def reply(request):
        answer = team.reply(request)
        return f"[{answer}]" if request.prompt.startswith("brackets") else f"({answer})"

    def checks(mark):
        return [
            {"type": "contains", "value": v, "name": n} for n, v in (("x", mark), ("y", "right"))
        ]

    team.provider.reply = reply
    team.workflow(checks=checks("("))
    team.start()
    report = accept(team, a="brackets", b="brackets", checks=checks("["))
    assert (report["accepted"][0]["checks"], "cases" in report["accepted"][0]) == (["x"], False)
    assert report["headline"].endswith("; 1 accepted check left out")
    team.workflow(a="brackets c0 c2", b="brackets", checks=checks("["))
    assert team.broken(team.gate(code=1)) == {"c0", "c2"}
    team.git("checkout -q .")
    team.merge()
    assert team.is_green()


def test_new_edited_and_deleted_cases_reach_a_green_main(team):
    team.start()
    team.cases(range(4, 14), c5={"input": "c5 again"})
    team.gate()
    team.merge()
    team.gate()  # before the update
    report = team.update()
    assert (report["cases"], report["updated"], report["removed"]) == (10, 3, 4)
    assert team.is_green()


def test_deleting_or_editing_the_cases_that_broke_needs_an_acceptance(team):
    team.cases(c0={"tags": ["protected"]})
    team.start()
    team.cases(range(1, 12), c2={"expected": "wrong"})
    accept(team, a="break c0 c2")
    team.merge()
    assert team.update()["pass_rate"] == 1
    assert team.is_green()


def test_deleting_a_case_whose_file_git_ignores_can_be_accepted(team):
    team.write(".gitignore", "traces/\nworkflows/w.jsonl\n")
    team.start()
    team.cases(range(11))
    team.paste(team.paste(team.gate(code=3), "accept"), "diff")


def test_a_rule_on_a_value_that_is_gone_can_be_accepted(team):
    team.workflow(rules=[{"metric": "tokens", "condition": "< 999"}])
    team.start()
    team.write("agent.py", "def answer(case):\n    return 'right'")
    team.workflow(model=None, steps=[{"id": "answer", "python": "agent:answer"}])
    team.paste(team.paste(team.gate(code=3), "accept"), "diff")


def test_more_tokens_are_accepted_up_to_a_ceiling(team):
    sizes = {"plain": 100, "long": 300, "longer": 900}
    team.provider.reply = lambda r: Answer("right", usage=(sizes[r.prompt.split()[0]], 1))
    team.start()
    assert accept(team, a="long", b="long")["accepted"][0]["ceilings"]["tokens"] == 361
    team.workflow(a="longer", b="longer")
    assert "tokens" in team.gate(code=1)["reason_kinds"]
    team.git("checkout -q .")
    team.merge()
    assert team.is_green()


def test_small_drops_cannot_add_up_over_updates(team):
    limits = {"max_drop": 0.1, "detect_drop": 0.3}
    team.workflow(**limits)
    team.start()
    team.workflow(a="break c0", **limits)
    team.gate()
    team.merge()
    team.update()
    team.branch()
    team.workflow(a="break c0 c2", **limits)
    report = team.gate(code=1)
    assert report["reason_kinds"] == ["below_best"]
    team.paste(report, "accept")
    team.gate()
    team.merge()
    assert team.is_green()


@pytest.mark.parametrize("way", ["rebase", "squash", "queue"])
def test_an_acceptance_survives_every_way_of_merging(team, way):
    team.start()
    accept(team, a="break c0 c2")
    team.branch("other")
    team.workflow(b="reworded")
    team.merge("other")
    if way == "queue":  # the entry ahead is merged, and main's update has not run yet
        team.branch("queue")
        team.git("merge -q --no-edit pr")
        team.gate()
        team.merge("queue", "--ff-only")
    else:
        team.update()
        team.git("checkout -q pr")
        team.git("rebase -q main" if way == "rebase" else "merge -q --no-edit main")
        team.gate()
        team.merge("pr", "--ff-only" if way == "rebase" else "--squash")
    assert team.is_green()


def test_a_new_label_arrives_together_with_its_cases(team):
    def labels(*names):
        return [{"type": "choice", "choices": list(names)}]

    team.workflow(checks=labels("right", "neither"))
    team.start()
    team.cases(c0={"expected": "wrong"}, c2={"expected": "wrong"})
    accept(team, a="break c0 c2", checks=labels("right", "neither", "wrong"))
    team.merge()
    assert team.update()["pass_rate"] == 1
    assert team.is_green()
