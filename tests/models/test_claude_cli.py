"""Each test runs on a small stand-in, and on the real CLI if EVALGATE_TEST_CLAUDE names one."""

import json
import os
import sys
from pathlib import Path

import pytest
from fake_provider import API_KEY, Answer
from trial_factory import make_trial

from evalgate.base.errors import UsageError
from evalgate.models import CallError, Replies, RunStopped, resolve_model
from evalgate.spec.config import Config
from evalgate.trials.calls import Message, ToolSpec

CLI = "claude-cli:sonnet"
STAND_IN = f'exec "{sys.executable}" -IS "{Path(__file__).with_name("fake_claude.py")}" "$@"'
REAL = os.environ.get("EVALGATE_TEST_CLAUDE")


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install_script(script):
        path = tmp_path / "bin" / "claude"
        path.parent.mkdir()
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")

    return install_script


@pytest.fixture(params=["stand-in", *(["real"] if REAL else [])])
def claude(request, install, provider):
    install(STAND_IN if request.param == "stand-in" else f'exec "{REAL}" "$@"')
    return provider


def test_the_cli_is_chosen_only_without_a_key(install, monkeypatch):
    assert resolve_model("sonnet", Config()).backend == "anthropic"
    install("exit 1")
    assert resolve_model("sonnet", Config()).backend == "claude-cli"
    assert resolve_model("anthropic:sonnet", Config()).backend == "anthropic"
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    assert resolve_model("sonnet", Config()).backend == "anthropic"


def test_a_missing_cli_is_refused(ask):
    with pytest.raises(UsageError, match="not on PATH"):
        ask(model=CLI)


def test_a_call_carries_the_settings_and_is_priced(claude, ask):
    claude.reply = lambda request: Answer("Łódź", reasoning="hm", usage=(1000, 100))
    reply = ask("東京?", model=CLI, system="Be brief.", effort="low", max_tokens=77)
    (sent,) = claude.requests
    assert (reply.text, reply.reasoning) == ("Łódź", "hm")
    assert (sent.model, sent.prompt, sent.body["max_tokens"]) == ("claude-sonnet-5-6", "東京?", 77)
    assert sent.system.endswith("Be brief.")
    assert sent.body["output_config"]["effort"] == "low"
    assert (ask.calls[0].backend, ask.spent) == ("claude-cli", 0.003)


def test_commands_and_file_mentions_stay_text(claude, ask, write):
    write("CLAUDE.md", "PRIVATE")
    prompts = ["/cost", f"read @{write('notes.txt', 'PRIVATE')}"]
    ask.many(prompts, model=CLI)
    assert sorted(request.prompt for request in claude.requests) == prompts
    for sent in (json.dumps(request.body) for request in claude.requests):
        assert "PRIVATE" not in sent
        assert len(sent) < 2000


def test_earlier_turns_stop_sequences_and_a_schema_arrive(claude, ask):
    long = '${HOME} $(id) "\\ ' * 20_000
    turns = [Message("user", long), Message("assistant", "two"), Message("user", "three")]
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    ask(turns, model="claude-cli:haiku", stop=["END"], schema=schema, thinking="disabled")
    (sent,) = claude.requests
    assert [message["content"] for message in sent.messages] == [long, "two", "three"]
    assert sent.body["stop_sequences"] == ["END"]
    assert sent.body["output_config"]["format"]["schema"]["properties"] == schema["properties"]
    assert sent.body["thinking"] == {"type": "disabled"}
    assert "context_management" not in sent.body


@pytest.mark.parametrize("name", ["add", "Bash"])
def test_tools_are_run_by_us_and_never_by_the_cli(claude, ask, tmp_path, name):
    arguments = {"command": f"touch {tmp_path}/ran"}
    answers = iter([Answer(tool_calls=[(name, arguments)], reasoning="hm"), Answer("It is 3.")])
    claude.reply = lambda request: next(answers)

    async def run_tool(call):
        assert (call.name, call.arguments) == (name, arguments)
        call.result = "3"

    tools = [ToolSpec(name, "Adds.", {"type": "object"}), ToolSpec("web_search")]
    assert ask(model=CLI, tools=tools, loop={"run_tool": run_tool}).text == "It is 3."
    first, second = claude.requests
    assert [tool["name"] for tool in first.body["tools"]] == [name, "web_search"]
    assert [block["type"] for block in second.messages[1]["content"]] == ["thinking", "tool_use"]
    assert second.prompt == "3"
    assert not (tmp_path / "ran").exists()


def test_a_paused_search_goes_on(claude, ask):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    answers = iter([Answer("It is ", blocks=[search], stop_reason="pause_turn"), Answer("sunny.")])
    claude.reply = lambda request: next(answers)
    assert ask(model=CLI, tools=[ToolSpec("web_search")]).text == "It is sunny."
    assert claude.requests[1].messages[1]["content"][0] == search


@pytest.mark.parametrize("stop_reason", ["max_tokens", "refusal"])
def test_an_unfinished_reply_keeps_its_stop_reason_and_full_cost(claude, ask, stop_reason):
    claude.reply = lambda request: Answer("part", stop_reason=stop_reason, usage=(10, 5))
    reply = ask(model=CLI)
    assert (reply.text, reply.stop_reason) == ("part", stop_reason)
    assert ask.calls[0].usage.output_tokens == 5 * len(claude.requests)


def test_an_overload_is_retried(claude, ask):
    answers = iter([Answer(status=529), Answer("fine")])
    claude.reply = lambda request: next(answers)
    assert ask(model=CLI).text == "fine"


@pytest.mark.parametrize("status", [401, 404])
def test_a_wrong_key_or_model_stops_the_run(claude, ask, status):
    claude.reply = lambda request: Answer(f"bad {API_KEY}", status=status)
    with pytest.raises(RunStopped) as stop:
        ask(model=CLI)
    assert stop.value.exit_code == 2
    assert API_KEY not in str(stop.value)
    assert {request.model for request in claude.requests} == {"claude-sonnet-5-6"}


def test_a_prompt_that_is_too_long_fails(claude, ask):
    claude.reply = lambda request: Answer("prompt is too long: 9 tokens > 8 maximum", status=400)
    with pytest.raises(CallError) as error:
        ask(model=CLI)
    assert error.value.status == "failed"


def test_no_login_stops_the_run(claude, ask, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(RunStopped, match="not logged in"):
        ask()


def test_a_server_named_in_a_file_gets_no_default_key(claude, ask):
    named = {"backend": "claude-cli", "model": "sonnet", "base_url": claude.url}
    ask(model="mine", config={"models": {"mine": named}})
    assert API_KEY not in str(claude.requests[0].headers)


def test_its_recording_replays_with_no_key_and_no_cli(claude, ask, monkeypatch):
    ask(model=CLI)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    replies = Replies([make_trial(calls=list(ask.calls))], replay=True)
    assert ask(caller={"replies": replies}).text == "ok"
    assert len(claude.requests) == 1


def test_a_cli_that_drops_earlier_turns_stops_the_run(install, provider, ask):
    install(f"sed -i.old s/EXTRA_BODY/UNKNOWN/ settings.json; {STAND_IN}")
    provider.reply = lambda request: request.prompt.removeprefix("Reply with exactly: ")
    with pytest.raises(RunStopped, match="dropped this request's earlier turns"):
        ask(model=CLI, stop=["END"])


def test_a_cli_that_swaps_the_model_stops_the_run(install, provider, ask):
    install(STAND_IN.replace('"$@"', '--model=claude-sonnet-5 "$@"'))
    with pytest.raises(RunStopped, match='answered with "claude-sonnet-5" in place of'):
        ask(model=CLI)


def test_a_cli_that_rejects_its_arguments_is_quoted(install, ask):
    install("echo unknown option --safe-mode >&2; exit 1")
    with pytest.raises(RunStopped, match="unknown option --safe-mode"):
        ask()


def test_a_hung_cli_times_out(install, ask):
    install("sleep 30")
    with pytest.raises(CallError) as error:
        ask(model="mine", config={"models": {"mine": {"model": "sonnet", "timeout": 0.05}}})
    assert error.value.fault.kind == "timeout"


def test_a_clouds_login_reaches_the_cli_only_with_its_switch(install, ask, monkeypatch, tmp_path):
    install(f'env > "{tmp_path}/seen"; exit 1')
    for name in ("AWS_PROFILE", "GOOGLE_CLOUD_PROJECT", "CLAUDE_CODE_USE_BEDROCK"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-team: a")
    in_file = {"backend": "claude-cli", "model": "sonnet", "base_url": "http://127.0.0.1:9"}
    seen = {}
    for name in (CLI, "named"):
        ask.many(["hi"], model=name, config={"models": {"named": in_file}})
        seen[name] = {line.split("=")[0] for line in (tmp_path / "seen").read_text().splitlines()}
    passed = {"AWS_PROFILE", "CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_CUSTOM_HEADERS"}
    assert passed <= seen[CLI] and "GOOGLE_CLOUD_PROJECT" not in seen[CLI]
    assert not passed & seen["named"]


@pytest.mark.parametrize("base_url", [None, "http://127.0.0.1:9"])
def test_a_key_helper_serves_only_anthropics_own_host(cli, install, write, tmp_path, base_url):
    write(Path.home() / ".claude/settings.json", '{"apiKeyHelper": "print-key", "hooks": {}}')
    install(f'cp settings.json "{tmp_path}/given.json"')
    model = {"backend": "claude-cli", "model": "sonnet", "base_url": base_url}
    write("evalgate.yaml", json.dumps({"models": {"mine": model}}))
    write("w.yaml", "model: mine\nsteps: [{id: a}]")
    cli("run", "w.yaml", "-i", "hello")
    given = json.loads(Path("given.json").read_text())
    assert given.keys() == ({"env"} if base_url else {"env", "apiKeyHelper"})
