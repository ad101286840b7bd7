import os
import shutil
from pathlib import Path

import pytest

RULES = 'rules: [{metric: pass_rate, condition: ">= 0.9"}]\n'


@pytest.fixture(autouse=True)
def repeating(provider):
    provider.reply = lambda request: request.prompt


def test_two_runs_at_once_keep_a_trace_each(cli, echo, provider):
    def once_both_call(request):
        echo.wait_until(lambda: len(provider.requests) > 1)
        return request.prompt

    provider.reply = once_both_call
    other = echo.start("run", "echo", "-j1")
    assert (cli("run", "echo", "-j1").code, other.wait()) == (0, 0)
    traces = Path("traces").glob("*.jsonl")
    assert [echo.outcomes(path) for path in traces] == [echo.all_passed()] * 2


def test_a_read_only_project_is_refused_before_any_call(cli, echo, provider, tmp_path_factory):
    Path().chmod(0o555)
    if os.access(".", os.W_OK):
        pytest.skip("root can write anywhere")
    refused = cli("run", "echo")
    assert (refused.code, provider.requests, "--trace-jsonl" in refused.text) == (2, [], True)
    trace = tmp_path_factory.mktemp("elsewhere") / "t.jsonl"
    assert cli("run", "echo", "--trace-jsonl", trace).code == 0
    Path().chmod(0o755)


def test_a_closed_pipe_stops_the_run_with_no_verdict(echo, provider):
    reading, writing = os.pipe()
    os.close(reading)
    process = echo.start("run", "echo", "-j1", "--trace-jsonl=-", stdout=writing)
    os.close(writing)
    _, said = process.communicate()
    assert (process.returncode, len(provider.requests)) == (3, 1)
    assert said == "The output pipe was closed, so there is no verdict.\n"


def test_paths_may_hold_spaces_and_accents(cli, echo):
    root, trace = "mon équipe", "mon équipe/l'été 1.jsonl"
    shutil.move("workflows", Path(root, "workflows"))
    assert cli("test", "snapshot", "echo", "--root", root).code == 0
    diff = ["test", "diff", "echo", "--root", root]
    stopped = cli(*diff, "--trace-jsonl", trace, "--max-budget-usd=0")
    assert """--resume 'mon équipe/l'"'"'été 1.jsonl'""" in stopped.text
    assert cli(*diff, "--resume", trace).code == 0
    assert cli("test", "diff", "-d", trace, "--root", root).code == 0


GATES = ["advanced gate", "test diff -d", "test snapshot -d"]
TOTALS = ["analyze -d", *(f"advanced monitor {view} -d" for view in ("status", "cost", "quality"))]


@pytest.mark.parametrize("readers", [GATES, TOTALS])
def test_shards_from_separate_folders_count_only_as_a_whole(cli, echo, readers):
    echo.workflow.write_text(echo.workflow.read_text() + RULES)
    cli("test", "snapshot", "echo", "-n2")

    def shard(index, folder):
        trace = f"artifacts/{folder}/trace.jsonl"
        assert cli("run", "echo", f"--shard={index}/3", "--trace-jsonl", trace).code == 0

    def answers():
        results = {reader: cli(*reader.split(), "artifacts") for reader in readers}
        return {reader: (r.code, r.code > 1 and "shard" in r.text) for reader, r in results.items()}

    shard(1, "one")
    shard(3, "three")
    assert answers() == dict.fromkeys(readers, (3, True))
    shard(2, "two")
    shard(2, "again")
    assert answers() == dict.fromkeys(readers, (2, True))
    shutil.copy("artifacts/two/trace.jsonl", "artifacts/again")
    assert answers() == dict.fromkeys(readers, (2, True))
    shutil.rmtree("artifacts/again")
    assert answers() == dict.fromkeys(readers, (0, False))
