import errno
import itertools
import signal
from pathlib import Path

import pytest
from fake_provider import Answer

from evalgate.runner.resuming import reopen_trace

RUN, SNAPSHOT, DIFF = ("run", "echo"), ("test", "snapshot", "echo"), ("test", "diff", "echo")
TRACE, RESUME = "--trace-jsonl=t.jsonl", "--resume=t.jsonl"


@pytest.fixture(autouse=True)
def repeating(provider):
    provider.reply = lambda request: Answer(request.prompt, usage=(10, 1000))


def hang_after(provider, count, reply):
    calls = itertools.count(1)
    provider.requests.clear()
    provider.reply = lambda request: reply(request) if next(calls) <= count else Answer(delay=300)


def breaks_c3(request):
    return "wrong" if request.prompt == "c3" else request.prompt


@pytest.mark.parametrize(
    ("command", "number"),
    [(RUN, signal.SIGINT), (SNAPSHOT, signal.SIGTERM), (RUN, signal.SIGKILL)],
)
def test_a_signal_loses_only_what_is_in_flight(cli, echo, provider, command, number):
    repeat = provider.reply
    hang_after(provider, 5, repeat)
    hearing = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = echo.start(*command, "-n2", "-j2", TRACE, before=hearing)
    echo.wait_until(lambda: len(provider.requests) == 7)
    for second_writer in (RESUME, TRACE):
        refused = cli(*command, "-n2", second_writer)
        assert (refused.code, "another run is writing" in refused.text) == (2, True)
    process.send_signal(number)
    _, said = process.communicate()
    if number != signal.SIGKILL:
        assert (process.returncode, "--resume t.jsonl" in said) == (3, True)
    assert cli("test", "snapshot", "-d", "t.jsonl").code == 3
    provider.reply = repeat
    assert cli(*command, "-n2", RESUME).code == 0
    assert echo.outcomes() == echo.all_passed(2)
    assert len(provider.requests) == len(echo.all_passed(2)) + 2


def test_a_diff_killed_between_rounds_is_short_until_it_is_resumed(cli, echo, provider):
    cli(*SNAPSHOT)
    hang_after(provider, len(echo.ids), breaks_c3)
    process = echo.start(*DIFF, TRACE)
    echo.wait_until(lambda: len(provider.requests) > len(echo.ids))
    process.kill()
    process.wait()
    assert len(echo.lines()) == len(echo.ids)
    assert "1 trial short" in cli("test", "diff", "-d", "t.jsonl").text
    assert cli("test", "snapshot", "-d", "t.jsonl", "--accept").code == 3
    provider.reply = lambda request: request.prompt
    assert cli(*DIFF, RESUME).code == 0
    assert cli("test", "diff", "-d", "t.jsonl").code == 0


def test_a_second_resume_is_refused_and_a_killed_one_keeps_paid_replies(cli, echo, provider):
    steps = '[{id: draft, prompt: "draft {{ input }}"}, {id: echo, depends_on: [draft],'
    echo.workflow.write_text(echo.workflow.read_text().replace("[{id: echo,", steps))
    provider.reply = lambda r: "paid for" if "draft" in r.prompt else Answer(status=400)
    assert cli(*RUN, TRACE).code == 3
    hang_after(provider, 0, None)
    process = echo.start(*RUN, RESUME)
    echo.wait_until(lambda: provider.requests)
    assert "another run is writing" in cli(*RUN, RESUME).text
    process.kill()
    process.wait()
    provider.reply = lambda request: request.prompt
    assert cli(*RUN, RESUME).code == 0
    assert not [request for request in provider.requests if "draft" in request.prompt]
    assert echo.outcomes() == echo.all_passed()


def test_a_full_disk_is_inconclusive_and_resumable(cli, echo, provider):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    process = echo.start(*SNAPSHOT, "-n1", "-j2", TRACE, before=limit)
    _, said = process.communicate()
    assert (process.returncode, "--resume t.jsonl" in said, "Traceback" in said) == (3, True, False)
    assert Path("t.jsonl").stat().st_size == 5000
    assert cli(*SNAPSHOT, "-n1", RESUME).code == 0
    assert echo.outcomes() == echo.all_passed()
    assert len(provider.requests) <= len(echo.ids) + 2


def test_a_trace_that_cannot_be_closed_keeps_the_verdict_and_reads_short(cli, echo, monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with monkeypatch.context() as patch:
        patch.setattr("evalgate.runner.trace_recorder.atomic_write", full)
        taken = cli(*SNAPSHOT, "-n1", TRACE)
    assert (taken.code, "could not be closed" in taken.text) == (0, True)
    assert cli("test", "snapshot", "-d", "t.jsonl").code == 3
    assert cli(*SNAPSHOT, "-n1", RESUME).code == 0
    assert cli("test", "snapshot", "-d", "t.jsonl").code == 0


@pytest.mark.parametrize("command", [SNAPSHOT, DIFF])
def test_a_spent_budget_never_reads_as_complete(cli, echo, provider, command):
    cli(*SNAPSHOT, "-n2")
    provider.requests.clear()
    assert cli(*command, "-n2", "--max-budget-usd=0.3", TRACE).code == 3
    assert cli(*command[:2], "-d", "t.jsonl").code == 3
    assert cli(*command, "-n2", RESUME).code == 0
    assert len(provider.requests) == len(echo.lines()) == len(echo.all_passed(2))
    assert cli(*command[:2], "-d", "t.jsonl").code == 0


@pytest.mark.parametrize("command", [SNAPSHOT, DIFF])
def test_a_changed_workflow_is_refused(cli, echo, command):
    cli(*SNAPSHOT, "-n2")
    cli(*command, "--max-budget-usd=0.1", TRACE)
    before = Path("t.jsonl").read_bytes()
    echo.workflow.write_text(echo.workflow.read_text().replace("{{ input }}", "{{ input }}."))
    refused = cli(*command, RESUME)
    assert (refused.code, "has changed since this run" in refused.text) == (2, True)
    assert Path("t.jsonl").read_bytes() == before


def test_a_piped_snapshot_is_whole_only_if_it_ended(cli, echo, provider):
    piped = cli(*SNAPSHOT, "-n1", "--trace-jsonl=-").stdout.splitlines(keepends=True)
    assert cli("test", "snapshot", "-d", "-", stdin="".join(piped)).code == 0
    cli(*SNAPSHOT, "--accept")
    provider.reply = breaks_c3
    piped = cli(*DIFF, "--trace-jsonl=-").stdout.splitlines(keepends=True)
    first_round = "".join(line for line in piped[:-1] if '"planned":12,' in line)
    assert "1 trial short" in cli("test", "diff", "-d", "-", stdin=first_round).text
    assert "short" not in cli("test", "diff", "-d", "-", stdin="".join(piped)).text


def test_a_line_torn_at_any_byte_is_dropped(cli, echo, provider):
    provider.reply = lambda request: 'é 😀 \x01 "'
    cli(*RUN, "--case=c0", "--case=c1", TRACE)
    path = Path("t.jsonl")
    first, last = path.read_bytes().splitlines(keepends=True)
    for size in range(len(last)):
        path.write_bytes(first + last[:size])
        reopen_trace(path, lambda trial: None, lambda text: None)
        assert path.read_bytes() == (first + last if size == len(last) - 1 else first)
