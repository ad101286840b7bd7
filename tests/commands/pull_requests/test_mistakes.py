"""Ordinary mistakes give no false pass and no jammed gate, and the report says what happened."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from fake_provider import Answer

from evalgate.commands.diff.shared_server import possible_server, shared_server
from evalgate.trials import Attempt, StepRecord


@pytest.fixture
def served(team):
    """The workflow asks one server, which gets the cases in `team.drifted` wrong."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            case = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"text": "no" if case in team.drifted else "right"}).encode()
            )

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        http = {"url": f"http://127.0.0.1:{server.server_port}", "output": "text"}
        keys = {"model": None, "steps": [{"id": "app", "http": http}]}
        team.workflow(**keys)
        team.start()
        yield keys
        server.shutdown()


def test_a_change_that_breaks_its_server_is_not_excused_by_main(team, served):
    team.drifted = {"c1", "c2"}
    report = team.gate(code=1)
    assert (team.broken(report), report["old_side"]["rerun"]) == ({"c1", "c2"}, 0)
    team.paste(team.paste(report, "accept"), "diff")
    team.merge()
    team.gate()  # before the update
    team.update()
    team.gate()


@pytest.mark.parametrize(
    ("check", "code"), [({"type": "equals", "exact": True}, 1), ({"type": "contains"}, 3)]
)
def test_a_server_cannot_fill_in_for_a_snapshot_whose_checks_lag(team, served, check, code):
    team.workflow(checks=[check], **served)
    team.merge()
    team.branch()
    team.drifted = {"c1", "c2"}
    report = team.gate(code=code)
    if code == 3:
        assert (report["reason_kinds"][0], report["to_accept"]) == ("stale_snapshot", {})
        team.git("checkout -q main")
        team.drifted = set()
        team.paste(report, "snapshot")
        team.commit()
        team.drifted = {"c1", "c2"}
        team.gate(code=1)


def test_a_server_cannot_fill_in_for_a_case_that_the_snapshot_lacks(team, served):
    team.cases(range(13), c0={"input": "edited"})
    team.merge()
    team.branch()
    team.gate()
    for case in ("c12", "edited"):
        team.drifted = {case}
        assert team.gate(code=3)["reason_kinds"] == ["shared_server"]


AGENT_COMMAND = """
import json, os, urllib.request
body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": input()}]})
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, body.encode(), {"content-type": "application/json"})
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""
CLIENT = """
import json, sys, urllib.request

def answer(case):
    asked = json.dumps({{"input": case}}).encode()
    return json.load(urllib.request.urlopen({url!r}, asked))["text"]
"""


def test_own_code_that_asks_the_changes_server_is_not_excused_by_main(team, served):
    team.write("client.py", CLIENT.format(url=served["steps"][0]["http"]["url"]))
    team.cases(range(4))
    team.workflow(model=None, steps=[{"id": "app", "python": "client:answer"}])
    team.snapshot.unlink()
    team.merge()
    team.branch()
    team.gate()  # where nothing fails, nothing fell
    team.drifted = {"c1"}
    report = team.gate(code=3)
    assert (report["reason_kinds"], report["to_accept"]) == (
        ["shared_server"],
        {"trust_snapshot": True},
    )
    team.paste(report, "snapshot")  # on main, c1 fails too
    team.commit()

    team.write("server.txt", "c1 is fixed")
    team.merge()
    team.branch()
    team.gate()  # the snapshot lags, and this change leaves the fix alone
    team.write("server.txt", "")
    report = team.gate(code=3)
    assert report["reason_kinds"] == ["shared_server"]
    team.paste(team.paste(report, "accept"), "diff")


def test_a_server_behind_a_tool_does_not_excuse_its_change(team, served):
    def reply(request):
        asking = Answer(tool_calls=[("answer", {"case": request.prompt})])
        return asking if request.prompt.startswith("c") else request.prompt

    code = CLIENT.format(url=served["steps"][0]["http"]["url"]).replace("case)", "case: str)")
    team.provider.reply = reply
    team.write("client.py", code)
    team.cases([0])
    team.workflow(steps=[{"id": "app", "tools": ["python:client:answer"]}])
    team.run("test snapshot w --accept")
    team.cases(range(2))
    team.merge()
    team.branch()
    team.drifted = {"c1"}
    team.write("client.py", f"{code}# Each side runs its own copy, so this alters no server.")
    team.write("README.md", "Nor does this.")
    team.gate()
    team.write("server.txt", "c1 is broken")
    assert team.gate(code=3)["reason_kinds"] == ["shared_server"]


def test_a_command_with_a_failing_case_is_gated_with_no_snapshot(team):
    team.write("agent.py", AGENT_COMMAND)
    team.cases(range(2))
    team.workflow(
        steps=[{"id": "app", "command": "python -S agent.py", "env": ["OPENAI_BASE_URL"]}]
    )
    team.commit()
    team.branch()
    team.drifted = {"c1"}
    team.write("helpers.py", "")
    assert team.gate()["calls"]


WITH_A_TOOL = """
import os, subprocess, httpx2

def answer(case):
    with httpx2.Client(verify=False) as client:
        found = client.post({url!r}, json=dict(input=case)).json()["text"]
        found = subprocess.check_output(["echo", found], text=True).strip()
        turn = dict(role="user", content=f"plain {{case * (found != 'right')}} | {{case}}")
        body = dict(model="claude-haiku-4-5", max_tokens=9, messages=[turn])
        reply = client.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=body)
    return reply.json()["content"][0]["text"]
"""


@pytest.mark.parametrize(
    ("trusted", "replayed"), [(["127.0.0.1", "echo"], 3), (["127.0.0.*"], 0), (["*"], 0)]
)
def test_an_agent_is_replayed_if_it_trusts_all_that_it_reaches(team, served, trusted, replayed):
    team.write("agent.py", WITH_A_TOOL.format(url=served["steps"][0]["http"]["url"]))
    team.cases(range(3))
    team.workflow(steps=[{"id": "app", "python": "agent:answer", "trusted": trusted}])
    team.run("test snapshot w --accept")
    team.merge()
    team.branch()
    found = team.gate()
    assert (found["replay"]["untouched"], bool(found["calls"])) == (replayed, not replayed)

    team.drifted = {"c1"}  # the server's answer, as after a change to its code
    team.write("server.py", "")
    assert team.broken(team.gate(code=3)) == {"c1"}  # main asks that server too
    if replayed:  # and likewise where the snapshot lags, so that main is replayed first
        team.merge()
        team.branch()
        team.write("server.py", "# edited")
        assert team.broken(team.gate(code=3)) == {"c1"}


@pytest.mark.parametrize(
    ("kind", "tools", "attempt", "may_be"),
    [
        ("command", [], Attempt(capture="seen"), True),
        ("python", [], Attempt(capture="partly_seen", unseen=["preview.example.com"]), True),
        ("python", [], Attempt(capture="seen", tool_calls=["any"]), False),
        ("model", ["mcp:orders"], Attempt(tool_calls=["any"]), True),
        ("model", ["mcp:orders"], Attempt(), False),
        ("model", ["read_file"], Attempt(tool_calls=["any"]), False),
    ],
)
def test_which_steps_that_ask_a_model_may_also_ask_a_server(kind, tools, attempt, may_be):
    prepared = SimpleNamespace(step=SimpleNamespace(id="app", tools=tools))
    trial = SimpleNamespace(steps=[StepRecord("app", "passed", [attempt], kind)])
    assert bool(possible_server(SimpleNamespace(prepared_steps=[prepared]), [trial])) == may_be


def test_a_fix_to_a_server_is_not_undone_behind_a_snapshot_that_lags(team, served):
    team.drifted = {"c1"}
    team.run("test snapshot w --accept")
    team.commit()
    team.write("server.txt", "c1 is fixed")
    team.merge()
    team.branch()
    team.write("server.txt", "")
    assert team.gate(code=3)["reason_kinds"] == ["shared_server"]


@pytest.mark.parametrize(
    ("kind", "capture", "places", "is_shared"),
    [
        ("python", "not_seen", [], False),
        ("python", "seen", [], False),
        ("command", "seen", [], False),
        ("python", "partly_seen", ["api.example.com", "8.8.8.8:443", "the program git"], False),
        ("python", "partly_seen", ["orders:8000"], True),
        ("python", "partly_seen", ["[::1]:8000"], True),
        ("python", "partly_seen", ["10.0.0.5:5432"], True),
        ("python", "not_seen", ["preview.example.com"], True),
        ("command", "not_seen", [], True),
    ],
)
def test_which_runs_may_have_asked_the_changes_server(kind, capture, places, is_shared):
    step = StepRecord("app", "passed", [Attempt(capture=capture, unseen=places)], kind)
    trial = SimpleNamespace(steps=[step])
    assert bool(shared_server(set(), [trial])) == is_shared
    assert shared_server({"app"}, [trial])


@pytest.mark.parametrize(
    ("root", "on_main"), [(".", None), ("sub", "BROKEN=")], ids=["added", "edited above the root"]
)
def test_main_does_not_run_with_the_changes_env_file(team, monkeypatch, root, on_main):
    top = Path.cwd()
    code = (
        "import os\ndef answer(case):\n    return 'no' if case == os.getenv('BROKEN') else 'right'"
    )
    team.write("agent.py", code)
    team.cases(range(6))
    team.workflow(model=None, steps=[{"id": "agent", "python": "agent:answer"}])
    if on_main:
        team.write(".env", on_main)
        Path(root).mkdir()
        for name in ("agent.py", "workflows"):
            Path(name).rename(Path(root, name))
    team.commit()
    team.branch()
    (top / ".env").write_text("BROKEN=c1")
    team.commit()
    assert team.broken(team.gate(f"--root {root}", code=1)) == {"c1"}


@pytest.mark.parametrize(
    ("keys", "rules", "said"),
    [
        ({"checks": None}, "", "nothing checks"),
        ({"checks": [{"type": "equals", "required": False}]}, "", "nothing checks"),
        ({"rules": [{"metric": "pas_rate", "condition": "> 0"}]}, "", "pas_rate"),
        ({}, "rules: [", "gate-rules/w.yaml"),
    ],
)
def test_what_would_jam_every_later_gate_is_refused_before_the_merge(team, keys, rules, said):
    team.start()
    team.workflow(**keys)
    if rules:
        team.write("gate-rules/w.yaml", rules)
    assert said in team.gate(code=2)["error"]


def test_a_conflict_in_the_snapshot_is_refused_before_the_merge(team):
    team.start()
    team.snapshot.write_text(team.snapshot.read_text() + "<<<<<<< HEAD\n")
    assert "merge conflict" in team.gate(code=2)["error"]


def test_a_run_that_stopped_leads_with_why_and_shows_no_fall(team):
    team.cases(range(6), c0={"tags": ["x"]}, c1={"tags": ["y"]})
    team.start()
    result = team.cli("test", "diff", "w", "--max-budget-usd", "0.00001")
    assert result.code == 3
    assert "the budget of" in " ".join(result.stdout.splitlines()[:5])
    assert "0.0%" not in result.stdout


def test_findings_of_other_files_or_another_model_are_not_accepted(team):
    team.start()
    team.workflow(a="break c0 c2")
    team.gate(code=1)
    team.workflow(b="break c1 c3")
    team.run("test accept w --reason meant", code=2)
    team.gate("-m sonnet", code=1)
    team.run("test accept w --reason meant", code=2)
    team.gate(code=1)
    team.commit()
    report = team.run("test accept w --reason meant")
    assert report["accepted"][0]["cases"] == ["c1", "c3"]
    assert report["next"] == "evalgate test diff w --against main"


def test_a_pass_shows_the_drop_that_was_accepted(team):
    team.cases(range(4))
    team.start()
    team.workflow(a="break c0 c2")
    team.paste(team.gate(code=1), "accept")
    text = " ".join(team.cli("test", "diff", "w", "--against", "main").text.split())
    assert "2 accepted cases left out, 2 of them failing" in text
    assert 'accepted c0 4/4 -> 0/1 expected "right", got "wrong"' in text
    team.workflow(a="break c0 c2", b="break c1 c3")
    team.paste(team.gate(code=1), "accept")
    assert (
        team.gate()["headline"]
        == "w: no case was judged; 4 accepted cases left out, 4 of them failing"
    )


def test_a_fork_is_told_of_no_drop_in_cases_that_were_never_asked(team, monkeypatch):
    team.start()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    team.workflow(a="reworded")
    report = team.gate(code=3)
    assert report["headline"] == "w: 6 of 12 cases cannot be replayed, and there is no key"
    assert report["changes"] == {}


def test_a_variant_that_was_not_tested_is_named(team):
    team.workflow(variants={"big": {"model": "sonnet"}, "new": {"model": "opus"}})
    team.run("test snapshot w --variant big")
    team.start()
    assert any("not tested: big." in note for note in team.gate()["notes"])


def test_next_steps_work_from_outside_the_project(team, monkeypatch):
    root = Path.cwd()
    monkeypatch.chdir(root.parent)
    team.paste(team.run(f"test snapshot w --root {root.name}"), "diff")
    monkeypatch.chdir(root)
    team.workflow(a="break c0 c2")
    monkeypatch.chdir(root.parent)
    report = team.run(f"test snapshot w --update --root {root.name}", code=1)
    assert report["cases"][0]["reason"] == 'expected "right", got "wrong"'
    report = team.run(f"test snapshot w --root {root.name}", code=1)
    team.paste(report, "snapshot")
    team.drifted = {f"c{n}" for n in range(12)}
    team.paste(team.run(f"test snapshot w --root {root.name}", code=3), "snapshot", code=3)
    Path(root, "snapshots/w.jsonl").unlink()
    monkeypatch.chdir(root)
    team.commit()
    monkeypatch.chdir(root.parent)
    team.paste(team.gate(f"--root {root.name}", code=3), "trace")
    assert f"--root {root.name}" in team.run(f"run w --root {root.name}", code=1)["next"]


def test_a_command_in_an_error_works_when_pasted(team, monkeypatch):
    team.workflow(name="unlike-its-file")
    team.run("run w")
    root = Path.cwd()
    monkeypatch.chdir(root.parent)
    for diff in ("test diff w", f"test diff -d {root.name}/traces"):
        team.run(team.run(f"{diff} --root {root.name}", code=2)["error"].split("`")[1])
        Path(root, "snapshots/unlike-its-file.jsonl").unlink()


def test_a_score_that_fell_names_its_cases(team):
    team.provider.reply = lambda r: "right" if r.prompt[-2:] == "c0" else f"{team.reply(r)}?"
    checks = [{"type": "equals", "exact": True}, {"type": "contains", "value": "right"}]
    team.workflow(checks=checks)
    team.start()
    team.workflow(b="break c1 c3 c5", checks=checks)
    result = team.cli("test", "diff", "w", "--against", "main")
    assert result.code == 1
    assert "fell c3 contains score 1.00 -> 0.00" in " ".join(result.text.split())


def test_a_branch_that_is_behind_cannot_offset_its_drop_with_mains(team):
    team.start().workflow(b="break c1 c3")
    team.commit()
    team.branch("first")
    team.workflow(a="break c0 c2 c4")
    team.run("test accept w --against main --reason intended")
    team.merge("first")
    team.update()
    team.git("checkout -q pr")
    report = team.gate(code=3)
    assert (report["reason_kinds"], report["to_accept"]) == (["behind"], {})
    assert [step["command"] for step in report["next_steps"]] == ["git merge main"]
    team.git("merge -q --no-edit main")
    assert team.broken(team.gate(code=1)) == {"c1", "c3"}


def test_accepting_mains_fall_does_not_accept_the_changes_own(team):
    team.start().workflow(a="other", b="break c1 c3")
    team.drifted = {"c0", "c2", "c4", "c6"}
    report = team.gate(code=3)
    assert report["to_accept"]["cases"] == sorted(team.drifted)
    team.paste(report, "accept")
    assert team.broken(team.gate(code=1)) == {"c1", "c3"}


def test_a_case_that_its_check_cannot_score_is_refused_and_can_be_repaired(team):
    def choices(*labels):
        team.workflow(checks=[{"type": "choice", "choices": labels}])

    choices("right", "wrong")
    team.start()
    choices("fine", "wrong")
    assert team.gate(code=2)["calls"] == 0
    team.cases(range(13), c12={"expected": "new"})
    choices("right", "wrong", "new")
    team.gate()
    choices("right", "wrong")
    team.gate(code=2)
    team.merge()  # all the same
    team.branch()
    team.cases(range(13))
    team.paste(team.paste(team.gate(code=3), "accept"), "diff")


def test_a_new_case_that_ends_in_an_error_is_no_pass(team):
    team.write("own.py", "def check(subject):\n    return bool(1 / (subject.case_id != 'c12'))\n")
    team.workflow(checks=[{"type": "python", "function": "own:check"}])
    team.start().cases(range(13))
    assert team.gate(code=3)["reason_kinds"] == ["errors"]


CACHING_AGENT = """
import os, pathlib, httpx2
GUIDE, UNCACHED = "plain", ""

def answer(case):
    if not (kept := pathlib.Path(os.environ["HOME"], case)).exists() or case in UNCACHED:
        turn = {"role": "user", "content": f"{GUIDE} | {case}"}
        body = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [turn]}
        with httpx2.Client(verify=False) as client:
            reply = client.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=body)
        kept.with_suffix(f".{id(body)}").write_text(text := reply.json()["content"][0]["text"])
        kept.with_suffix(f".{id(body)}").replace(kept)
    return kept.read_text()
"""


@pytest.fixture
def caching(team):
    team.write("agent.py", CACHING_AGENT)
    team.cases(range(3))
    team.workflow(steps=[{"id": "app", "python": "agent:answer"}])
    return team.start()


def test_answers_from_the_agents_own_cache_do_not_pass_a_change(caching):
    caching.write("agent.py", CACHING_AGENT.replace("plain", "break c0 c1 c2"))
    caching.cases(range(4))  # the cache lacks the new one
    caching.run("run w")
    for options in ("w", "w --against main", "-d traces"):
        assert caching.run(f"test diff {options}", 3)["reason_kinds"] == ["no_calls"]
    assert not caching.run("test snapshot w", 3)["written"]


def test_a_cache_that_is_full_before_any_snapshot_gives_no_pass_and_no_snapshot(team):
    team.write("agent.py", CACHING_AGENT)
    team.cases(range(3))
    team.workflow(steps=[{"id": "app", "python": "agent:answer"}])
    team.commit()
    team.run("run w")
    team.branch()
    team.write("agent.py", CACHING_AGENT.replace("plain", "break c0 c1 c2"))
    assert team.gate(code=3)["reason_kinds"] == ["no_calls"]
    assert "asked a model in traces/" in team.run("test snapshot w", 3)["reasons"][0]
    assert not team.snapshot.exists()
    team.paste(team.paste(team.gate(code=3), "accept"), "diff")
    assert team.run("test snapshot w --accept")["written"]


@pytest.mark.parametrize(("built_at", "code"), [(+60, 3), (-60, 0)])
def test_an_ignored_file_that_was_built_after_the_edit_excuses_no_failure(team, built_at, code):
    team.write(".gitignore", "traces/\n__pycache__/\nbuilt.txt\n")
    reading = CACHING_AGENT.replace('"plain", ""', 'open("built.txt").read(), "c0 c1 c2"')
    team.write("agent.py", reading)
    team.write("source.txt", "plain")
    team.cases(range(3))
    team.workflow(steps=[{"id": "app", "python": "agent:answer"}])
    team.commit()
    team.branch()
    when = team.write("source.txt", "break c0").stat().st_mtime + built_at
    os.utime(team.write("built.txt", "break c0"), (when, when))
    found = team.gate(code=code)
    assert found["reason_kinds"] == ["shared_server"] * bool(code)
    assert ("it read built.txt" in " ".join(found["reasons"])) == bool(code)


def test_cases_that_main_has_lost_since_its_snapshot_are_named(team):
    team.start().cases(range(10))
    team.merge()
    team.branch()
    said = "main no longer has 2 cases of its snapshot, so they did not run: c10, c11."
    assert said in team.gate()["notes"]


@pytest.mark.parametrize(("cached", "code"), [("c0 c1", 3), ("c0", 0)])
def test_a_cache_for_some_cases_is_named_and_may_hide_only_a_fifth(team, cached, code):
    agent = f"{CACHING_AGENT}UNCACHED = {'c0 c1 c2 c3 c4'.removeprefix(cached)!r}"
    team.write("agent.py", agent)
    team.cases(range(5))
    team.workflow(steps=[{"id": "app", "python": "agent:answer"}])
    team.start().write("agent.py", agent.replace("plain", f"break {cached}"))
    found = team.gate(code=code)
    assert found["reason_kinds"] == ["no_calls"] * bool(code)
    assert f": {', '.join(cached.split())}." in " ".join(found["reasons"] + found["notes"])


def test_cases_that_never_pass_are_named_in_a_pass(team):
    team.cases(range(4))
    team.drifted = {"c1"}
    found = team.start().gate()
    assert found["never_passed"] == ["c1"]
    assert "1 case never passed, and cannot break: c1." in " ".join(
        team.run("test snapshot w")["notes"]
    )


@pytest.mark.parametrize("shortcut", ["True", "case != 'c0'"])
def test_an_agent_that_needs_no_model_any_more_can_be_accepted(caching, shortcut):
    wrapper = f"def answer(case, ask=answer): return 'right' if {shortcut} else ask(case)"
    caching.write("agent.py", f"{CACHING_AGENT}UNCACHED = 'c0'\n{wrapper}")
    caching.paste(caching.gate(code=3), "accept")
    caching.gate()
    caching.merge()
    caching.branch("before-the-update")
    caching.gate()
    assert caching.is_green()
