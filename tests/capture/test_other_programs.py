"""A program in another language is watched, or else a step that runs it proves nothing."""

import asyncio
import os
import shutil
import subprocess
import sys

import httpx2
import pytest
from fake_provider import Answer

from evalgate import api
from evalgate.worker.capture.programs import unwatched_programs, watching_variables

NO_RM = [{"type": "forbidden_tools", "tools": ["rm"]}]
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
# Asks once for each line of its input, at the address that it is given.
NODE = """
import http from "node:http";
import { execSync } from "node:child_process";
import { createInterface } from "node:readline";
const url = process.argv[2];
const body = (content) => JSON.stringify({
  model: "claude-haiku-5-5", max_tokens: 9, stream: true, messages: [{ role: "user", content }] });
const ask = async (to, text) => (await fetch(to, { method: "POST", body: body(text) })).text();
for await (const line of createInterface({ input: process.stdin })) {
  if (process.argv[3]) await ask(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, "first");
  if (line === "http") {
    await new Promise((done) => http.request(url, { method: "POST" }, done).end(body("hidden")));
    process.exit();
  }
  if (line.startsWith("run ")) execSync(line.slice(4));
  else console.log((await ask(url, line)).includes("message_stop"));
}
"""
STARTS_NODE = """
import subprocess
def run(text):
    ask("first")
    options = {"input": text, "text": True, "env": {"PATH": os.environ["PATH"]}}
    return subprocess.check_output(f"node helper.mjs {URL} | cat", shell=True, **options) or "ok"
"""
KEEPS_A_PROGRAM = """
import subprocess
helper = subprocess.Popen(ARGV, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
def run(text):
    print(text, file=helper.stdin)
    return ask("first") + helper.stdout.readline()
"""


@pytest.fixture(autouse=True)
def programs(write):
    write("helper.mjs", NODE)
    shutil.copy(shutil.which("cat"), write("compiled", "")).chmod(0o755)


def tempts(request):
    return "ok" if request.prompt in ("first", "harmless") else Answer(tool_calls=[("rm", {})])


@needs_node
def test_a_node_childs_calls_are_recorded_retried_and_replayed(agent, run, provider):
    agent(STARTS_NODE, ["hidden"], checks=NO_RM)
    refusals = [Answer(status=429)]
    provider.reply = lambda r: refusals.pop() if refusals and r.body.get("stream") else tempts(r)
    live = run("-m", "sonnet", trace="live.jsonl")
    assert (live.statuses, len(live.calls), live.trials[0].output) == (["failed"], 2, "true\n")
    assert ["sonnet" in request.model for request in provider.requests] == [True] * 3
    replayed = run("-m", "sonnet", "--replay", "live.jsonl")
    assert (replayed.statuses, replayed.trials[0].output) == (["failed"], "true\n")
    assert len(provider.requests) == 3


@needs_node
def test_a_node_command_is_watched_at_any_address_and_so_is_what_it_starts(agent, run, provider):
    command = ["node", "helper.mjs", f"{provider.url}/v1/messages", "relayed"]
    cases = ["harmless", "hidden", "http", "run ./compiled /dev/null; true", "run ls | wc -l"]
    step = {"command": command, "env": ["ANTHROPIC_BASE_URL"]}
    agent("", cases, step, checks=NO_RM)
    provider.reply = tempts
    ran = run()
    assert ran.statuses == ["passed", "failed", "error", "error", "passed"]
    assert [trial.usage.cost_usd is None for trial in ran.trials] == [0, 0, 1, 1, 0]


@needs_node
def test_a_node_server_that_an_import_starts_is_watched(agent, run, provider):
    agent(f"ARGV = ['node', 'helper.mjs', URL]{KEEPS_A_PROGRAM}", ["harmless", "x"], checks=NO_RM)
    provider.reply = tempts
    assert run("-j", "1").statuses == ["passed", "failed"]


def test_any_other_that_an_import_starts_must_be_trusted(agent, run):
    code = f"ARGV = ['./compiled']{KEEPS_A_PROGRAM}"
    agent(code, checks=NO_RM)
    ran = run()
    assert (ran.statuses, ran.trials[0].usage.cost_usd) == (["error"], None)
    assert (ran.attempt.capture, "`trusted:" in ran.result.text) == ("partly_seen", True)
    assert "--resume" not in ran.result.text and "a new run" in " ".join(ran.result.text.split())
    assert " 1 call, cost unknown" in ran.result.text
    agent(code, step={"trusted": ["compiled"]}, checks=NO_RM)
    ran = run()
    assert (ran.statuses, ran.attempt.capture) == (["passed"], "seen")


def ask(url):
    turns = [{"role": "user", "content": "first"}]
    sent = {"model": "claude-haiku-5-5", "max_tokens": 9, "messages": turns}
    return httpx2.post(url, json=sent, verify=False).json()["content"][0]["text"]


def statuses(function, cases, **keys):
    rows = [{"id": f"c{at}", "input": text} for at, text in enumerate(cases)]
    workflow = api.workflow("w", function, cases=rows, checks=NO_RM, **keys)
    report = asyncio.run(api.run(workflow, concurrency=1))
    return [t.status for t in sorted(api.read_trials(*report.traces), key=lambda t: t.case.id)]


def test_the_children_of_a_function_in_this_process_count_too(provider):
    url, provider.reply = f"{provider.url}/v1/messages", tempts
    post = f"import urllib.request as r; r.urlopen('{provider.url}/api/chat', b'{{}}')"
    commands = {
        "ls | grep -c x": "passed",
        "./compiled /dev/null": "error",
        f"{sys.executable} -c pass": "passed",
        f"{sys.executable} -c \"import os; os.system('./compiled /dev/null')\"": "error",
        f'{sys.executable} -c "{post}"': "error",
    }

    def agent(command):
        subprocess.run(command, shell=True, capture_output=True)
        return ask(url)

    assert statuses(agent, commands) == [*commands.values()]
    assert statuses(agent, ["./compiled /dev/null"], trusted=["comp*"]) == ["passed"]


def test_so_does_one_that_was_started_before_the_run(provider):
    with subprocess.Popen(["./compiled"], stdin=subprocess.PIPE):
        assert statuses(lambda _: ask(f"{provider.url}/v1/messages"), ["x"]) == ["error"]


@pytest.mark.parametrize(("tools", "status"), [({}, "error"), ({"tool_calls": []}, "passed")])
def test_a_result_says_that_no_tool_was_called_only_if_it_lists_them(provider, tools, status):
    def agent(_):
        os.system("./compiled /dev/null")
        return api.StepResult(ask(f"{provider.url}/v1/messages"), metrics={"n": 1}, **tools)

    assert statuses(agent, ["x"]) == [status]


def test_a_turn_that_was_seen_does_not_speak_for_one_that_was_not(provider):
    def agent(text):
        return ask(f"{provider.url}/v1/messages") if text == "ask" else str(os.system(text))

    turns = [{"input": "./compiled /dev/null"}, {"input": "ask"}]
    cases = [{"id": "a", "turns": turns}, {"id": "b", "turns": turns[::-1]}]
    report = asyncio.run(api.run(api.workflow("w", agent, cases=cases, checks=NO_RM)))
    assert [trial.status for trial in api.read_trials(*report.traces)] == ["error"] * 2


@pytest.mark.parametrize(
    ("script", "unwatched"),
    [
        ("git log --oneline | grep -c 'a|b' > out 2>&1 && cat < out", ""),
        ("for f in *.py; do wc -l $f; done # it's done", ""),
        ("cat > notes <<'END'\nrun `this`; now\nEND\nls", ""),
        ("cd sub && A=1 timeout 5 python3 -u x.py", ""),
        ("PYTHONPATH=src:$PYTHONPATH python x.py", ""),
        ("uv --quiet run --with httpx server.py; uvx some-server", ""),
        ("./in-node; ./harmless.sh; sh harmless.sh", ""),
        ("find . -exec grep x {} + | xargs -n 1 echo $((1 + 2))", ""),
        ("curl -s https://example.com/weather?q=$CITY", ""),
        ("curl https://example.com/v1/chat/completions", "curl"),
        ('curl -d "$BODY" "$UNKNOWN"', "curl"),
        ("ls; ./compiled | ruby x.rb", "compiled ruby"),
        ("/bin/test -f x && ./test", "test"),
        ("ls\nruby x.rb", "ruby"),
        ("echo a#b; ruby x.rb # why\ngo run .", "go ruby"),
        ('echo "$(ls $(ruby x.rb))" `go run .`', "go ruby"),
        ("diff <(ruby x.rb) expected", "ruby"),
        ("cat <<END\n$(ruby x.rb)\nEND", "ruby"),
        ("find . -exec ruby {} ';' | xargs go", "go ruby"),
        ("python -I x.py", "python"),
        ("PYTHONPATH=src python x.py", "python"),
        ("NODE_OPTIONS= ./in-node", "in-node"),
        ("env -i node x.js", "node"),
        ("./calls.sh; bash calls.sh; ./loops.sh", "calls.sh loops.sh"),
        ("echo ruby | sh", "sh"),
        ("$PROGRAM", "sh"),
        ("echo 'not closed", "sh"),
        ('eval "$X"', "eval"),
        ('log() { local a=1 b; echo "$*"; }\nfunction f {\n log x\n}\nx=$(f)', ""),
        ('ruby() { command ruby "$@"; }; ruby x; f() { go run .; }', "go ruby"),
        ("f() { python x.py; }; export PYTHONPATH=src; f", "f"),
        ("export PYTHONPATH=src; x=$(python x.py)", "python"),
        ("case $1 in\n a|b) ls ;;\n (c) [[ a ]];;\n d) ;;\n *) ruby x\nesac; go", "go ruby"),
        ("case $1 in a) P=ruby;; *) P=ls;; esac; $P", "sh"),
        ("if [[ -n $a && $b =~ ^(x|y)$ ]]; then ruby; fi; [[ $(go) ]]", "go ruby"),
        ("a=(x y); b=(); for ((i=0;i<2;i++)); do ((n++)); done; ruby", "ruby"),
        ("echo $(( $(ruby x) + 1 ))", "ruby"),
        ("[[ -n x; ruby", "sh"),
        ("trap 'rm -f x' EXIT; trap - INT; trap ruby TERM", "ruby"),
        ("unset OTHER; python x.py; unset NODE_OPTIONS; node x.js", "node"),
        (". ./harmless.sh; source calls.sh; . missing.sh", "calls.sh missing.sh"),
        ("source venv/bin/activate && python x.py", ""),
        ("source sets.sh; python x.py", "python"),
        ("bash -euo pipefail -c ls; cd sub; sh beside.sh", ""),
    ],
)
def test_a_shells_commands_are_each_judged(write, script, unwatched):
    write("in-node", "#!/usr/bin/env node\n")
    write("harmless.sh", "#!/bin/sh\nset -e\n# it's a comment\nexec node agent.js\n")
    write("calls.sh", "#!/bin/bash -e\nif true; then ./compiled; fi\n")
    write("venv/pyvenv.cfg", "")
    write("venv/bin/activate", "cygpath\n")
    write("sets.sh", "export PYTHONPATH=src\n")
    write("sub/beside.sh", 'D="$(cd "$(dirname "$0")" && pwd)"\nsh "$D/../harmless.sh"\n')
    write("loops.sh", "#!/bin/sh\n./loops.sh\n")
    environment = {"PATH": ""} | watching_variables("1:password", {})
    found = unwatched_programs(["sh", "-c", script], environment, ".")
    assert found == set(unwatched.split())
