from concurrent.futures import ThreadPoolExecutor

import pytest
from trial_factory import make_trial

from evalgate.commands.run.memory import recall, remember
from evalgate.project.folder import Project
from evalgate.trials import Attempt, CaseRecord, Fault, Score, StepRecord


@pytest.fixture
def project():
    return Project()


def failing(message="cite a source"):
    score = Score("a.regex", "regex", 0.0, False, "got PRIVATE-1", "a", message=message)
    attempt = Attempt("PRIVATE-2", scores=[score], fault=Fault("truncation", "PRIVATE-3"))
    case = CaseRecord("PRIVATE-4", "d", input="PRIVATE-5", expected="PRIVATE-6")
    steps = [StepRecord("a", "failed", [attempt])]
    return make_trial(case, "failed", steps=steps, scores=[score], output="PRIVATE-2")


def stored(project):
    return list(project.state_dir.rglob("*.json"))


def test_memory_holds_counts_and_the_checks_messages_and_nothing_of_the_users(project):
    for trial in (failing(), failing(), make_trial()):
        remember(project, trial)
    summary = recall(project, "demo")
    assert "3 runs, 1 passed" in summary
    assert "- a: cite a source (2 runs)" in summary
    assert "PRIVATE" not in summary + "".join(path.read_text() for path in stored(project))


def test_only_the_last_fifty_runs_of_each_workflow_are_kept(project):
    remember(project, make_trial(workflow="../other"))
    remember(project, failing("forgotten"))
    for _ in range(50):
        remember(project, make_trial())
    assert "50 runs, 50 passed" in recall(project, "demo")
    assert "1 run, 1 passed" in recall(project, "../other")
    assert len(stored(project)) == 51


def test_runs_at_once_lose_nothing(project):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: remember(project, make_trial()), range(24)))
    assert "24 runs" in recall(project, "demo")


def test_an_outage_is_not_remembered_as_a_mistake(project):
    remember(project, make_trial("a", "error"))
    assert recall(project, "demo") == ""


@pytest.mark.parametrize("damage", [b"", b"{", b"\xff\xfe", b'{"passed": 3}', b"[" * 100_000])
def test_a_damaged_file_costs_one_run(project, damage):
    remember(project, make_trial())
    stored(project)[0].write_bytes(damage)
    assert recall(project, "demo") == ""
    remember(project, make_trial())
    assert "1 run," in recall(project, "demo")


def test_a_folder_that_cannot_be_written_stops_nothing(project):
    project.state_dir.write_text("a file in the way")
    remember(project, make_trial())
    assert recall(project, "demo") == ""


def test_a_single_input_learns_from_the_last_one_unless_told_not_to(cli, write, provider):
    check = "{type: enum, values: [a], message: name a queue}"
    write("workflows/w.yaml", f"steps: [{{id: route, checks: [{check}]}}]")
    provider.reply = lambda request: "PRIVATE"
    for flags in ([], [], ["--no-memory"]):
        cli("run", "w", "-i", "PRIVATE", *flags)
    first, second, third = (request.system for request in provider.requests)
    assert "route: name a queue (1 run)" in second and "PRIVATE" not in second
    assert first == third and "queue" not in first
