import json
from pathlib import Path

import pytest
from fake_provider import Answer

from evalgate.trials.reader import read_trials


def lines(path):
    """The lines of the cases, which follow the header."""
    return [json.loads(line) for line in path.read_text().splitlines()[1:]]


def test_a_snapshot_is_sorted_and_repeats_mixed_cases_more(suite):
    suite.cases([2, 0, 1])
    suite.answers(c1=["right", "wrong"])
    suite.snapshot()
    assert [line["id"] for line in lines(suite.path)] == ["c0", "c1", "c2"]
    counts = [len(line["passed"]) for line in lines(suite.path)]
    assert counts[0] == counts[2] == 4 < counts[1]


def test_a_snapshot_holds_no_inputs_reasons_or_secrets(suite, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "a-very-secret-value")
    suite.cases(3, c1={"expected": "private", "customer": "personal"})
    suite.answers(c1="key a-very-secret-value", c2="crash")
    suite.snapshot("--accept")
    text = suite.path.read_text()
    assert not [word for word in ("ask c", "private", "personal", "very-secret") if word in text]
    assert "right" not in text
    stored = "".join(path.read_text() for path in Path(".evalgate/replies/demo").iterdir())
    assert "right" in stored and "very-secret" not in stored


def test_a_snapshot_with_no_pass_is_not_written(suite):
    suite.answers("wrong")
    assert "No trial passed" in suite.snapshot("--accept", code=3).text
    assert not suite.path.exists()


def test_a_snapshot_with_errors_is_not_written(suite, provider):
    provider.reply = lambda r: Answer(body="not a reply") if r.prompt == "ask c0" else "right"
    suite.cases(2)
    suite.use_model()
    assert "ended in an error" in suite.snapshot(code=3).text
    assert not suite.path.exists()


def test_a_worse_snapshot_needs_accept_which_costs_no_more_calls(suite):
    suite.snapshot()
    before = suite.path.read_bytes()
    suite.answers(c0="wrong")
    assert (
        "--accept --resume new.jsonl" in suite.snapshot("--trace-jsonl", "new.jsonl", code=1).text
    )
    assert suite.path.read_bytes() == before
    assert suite.cli("test", "snapshot", "demo", "--accept", "--resume", "new.jsonl").code == 0
    assert suite.calls == []
    assert suite.diff().code == 0


def test_a_snapshot_of_far_fewer_cases_needs_accept(suite):
    suite.snapshot()
    suite.snapshot("--case", "c0", code=3)


def test_small_drops_cannot_add_up(suite):
    suite.cases(20)
    suite.workflow(max_drop=0.07, detect_drop=0.2)
    suite.snapshot()
    suite.answers(c0="wrong")
    suite.snapshot()
    suite.answers(c0="wrong", c1="wrong")
    for result in (suite.diff(), suite.snapshot(code=1)):
        assert result.code == 1
        assert "Small drops have added up" in result.text
    suite.snapshot("--accept")
    assert suite.diff().code == 0


def test_new_hard_cases_do_not_count_against_the_best_score(suite):
    suite.snapshot()
    suite.cases(12)
    suite.answers(c10="wrong", c11="wrong")
    suite.snapshot()
    assert suite.diff().code == 0


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda text: text[: text.rindex("\n", 0, -1) + 1], 3),
        (lambda text: text[:-20], 3),
        (lambda text: text.partition("\n")[2], 2),
        (lambda text: "", 2),
        (lambda text: text.replace("\n", "\n<<<<<<< HEAD\n", 1), 2),
    ],
)
def test_a_damaged_snapshot_stops_a_diff_and_accept_replaces_it(suite, damage, code):
    suite.cases(2)
    suite.snapshot()
    suite.path.write_text(damage(suite.path.read_text()))
    result = suite.diff()
    assert (result.code, suite.calls) == (code, [])
    assert "snapshots/demo.jsonl" in result.text
    assert suite.cli("test", "list").code == 3
    suite.snapshot("--accept")


def test_a_snapshot_checked_out_with_windows_line_ends_still_works(suite):
    suite.snapshot()
    suite.path.write_bytes(suite.path.read_bytes().replace(b"\n", b"\r\n"))
    assert suite.diff().code == 0


def test_list_shows_each_snapshot(suite):
    assert suite.cli("test", "list", "--json").json["snapshots"] == []
    suite.answers(c0="wrong")
    suite.snapshot()
    (entry,) = suite.cli("test", "list", "--json").json["snapshots"]
    assert (entry["workflow"], entry["cases"], entry["pass_rate"]) == ("demo", 10, 0.9)


class TestFromTraces:
    def test_one_input_run_once_can_be_snapshotted_and_diffed(self, suite, cli, write):
        suite.workflow(checks=[{"type": "equals"}, {"type": "contains", "value": "right"}])
        write("input.txt", "a private question")
        suite.answers("a right answer")
        assert cli("run", "demo", "-i", "input.txt").code == 0
        assert cli("test", "snapshot", "-d", "traces").code == 0
        assert "private" not in suite.path.read_text()
        assert "a right answer" not in suite.path.read_text()
        assert cli("test", "diff", "-d", "traces").code == 3
        cli("run", "demo", "-i", "input.txt", "--trace-jsonl", "traces/new.jsonl")
        result = cli("test", "diff", "-d", "traces")
        assert result.code == 0
        assert "1 trial in traces/new.jsonl" in result.text
        suite.answers("wrong")
        cli("run", "demo", "-i", "input.txt")
        result = cli("test", "diff", "-d", "traces")
        assert result.code == 3
        assert "would settle it" in result.text

    def test_a_piped_run_with_enough_repeats_fails(self, suite, cli):
        suite.snapshot()
        suite.answers(c0="wrong", c1="wrong")
        trace = cli("run", "demo", "--trials", "4", "--trace-jsonl", "-").stdout
        suite.write("calls.log", "")
        result = cli("test", "diff", "-d", "-", "--json", stdin=trace)
        assert (result.code, result.json["labels"]["broke"], suite.calls) == (1, 2, [])

    def test_a_run_from_before_the_snapshot_is_not_new(self, suite, cli):
        cli("run", "demo")
        suite.snapshot()
        result = cli("test", "diff", "-d", "traces")
        assert result.code == 3
        assert "no new trials" in result.text

    def test_an_incomplete_or_aborted_run_is_inconclusive(self, suite, cli, write):
        suite.snapshot()
        trace = cli("run", "demo", "--trace-jsonl", "-").stdout
        write("short.jsonl", trace.partition("\n")[2])
        assert cli("test", "diff", "-d", "short.jsonl").code == 3
        assert cli("test", "snapshot", "-d", "short.jsonl", "--accept").code == 3
        write("traces/clean.jsonl", trace)
        assert cli("test", "diff", "-d", "traces").code == 0
        write("traces/aborted.jsonl", "")
        assert cli("test", "diff", "-d", "traces").code == 3

    def test_unchecked_trials_make_no_snapshot_and_pass_no_diff(self, suite, cli):
        suite.snapshot()
        suite.workflow(checks=[])
        cli("run", "demo", "--no-gate")
        for verb in ("snapshot", "diff"):
            result = cli("test", verb, "-d", "traces")
            assert result.code == 2
            assert "no required check" in result.text

    def test_there_must_be_a_snapshot(self, suite, cli):
        cli("run", "demo")
        result = cli("test", "diff", "-d", "traces")
        assert result.code == 2
        assert "evalgate test snapshot" in result.text

    def test_an_edited_check_is_rescored(self, suite, cli):
        suite.workflow(checks=[{"type": "contains", "value": "right"}])
        suite.snapshot()
        suite.workflow(checks=[{"type": "contains", "value": "ri"}])
        cli("run", "demo")
        result = cli("test", "diff", "-d", "traces", "--json")
        assert (result.code, result.json["checks"]["rescored"]) == (0, ["contains"])

    def test_runs_of_one_system_are_pooled_under_repeat_numbers_of_their_own(self, suite, provider):
        provider.reply = lambda request: "right"
        suite.cases(1)
        suite.use_model()
        for _ in range(2):
            suite.cli("run", "demo")
        suite.snapshot("-d", "traces")
        assert [trial.repeat for trial in read_trials([suite.path])] == [0, 1]

    def test_options_for_a_run_are_refused_not_ignored(self, suite, cli):
        cli("run", "demo")
        assert cli("test", "snapshot", "-d", "traces", "--tag", "x").code == 2
        assert not Path("snapshots").exists()
