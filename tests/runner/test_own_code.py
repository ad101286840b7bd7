import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from evalgate.trials.reader import read_trials

HOSTILE = "{{ 7*7 }} \"q\" 'q' \\ $(touch pwned) ${HOME}\nŁódź 東京"


@pytest.fixture
def workflow(write):
    def make(step, *inputs, check=None, **more):
        cases = [{"id": f"c{n}", "input": text, "expected": text} for n, text in enumerate(inputs)]
        checks = [check or {"type": "equals", "exact": True}]
        content = {"steps": [{"id": "agent", **step}], "cases": cases, "checks": checks, **more}
        return write("workflows/w.yaml", json.dumps(content, ensure_ascii=False))

    return make


def by_case():
    return {trial.case.id: trial for trial in read_trials(["traces"])}


def test_a_bad_step_spoils_only_its_own_trial(write, workflow):
    write(
        "agent.py",
        """
        import os, sys, time
        print("importing")

        def answer(text):
            print("chatter")
            os.system("echo more chatter")
            if text == "crash":
                raise ValueError("boom")
            if text == "exit":
                sys.exit(0)
            if text == "hang":
                time.sleep(600)
            return object() if text == "odd" else text
        """,
    )
    workflow({"python": "agent:answer", "timeout": 2}, HOSTILE, "crash", "exit", "hang", "odd")
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "evalgate", "run", "w", "--json"]
    done = subprocess.run(command, capture_output=True, env=os.environ | ascii_locale, timeout=60)
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, 1)
    trials = by_case()
    assert [trials[f"c{n}"].status for n in range(5)] == [
        "passed",
        "failed",
        "failed",
        "failed",
        "failed",
    ]
    assert trials["c0"].output == HOSTILE
    assert trials["c1"].reason == "ValueError: boom (agent.py:8)"


def test_blocking_functions_run_at_once(cli, write, workflow):
    write(
        "agent.py",
        """
        import threading
        together = threading.Barrier(3, timeout=10)

        def answer(text):
            together.wait()
            return text
        """,
    )
    workflow({"python": "agent:answer"}, "a", "b", "c")
    assert cli("run", "w").code == 0


def test_an_edit_is_seen_by_the_next_run_in_the_same_process(cli, write, workflow):
    write("agent.py", "from words import WORD\nasync def answer(text): return WORD")
    workflow({"python": "agent:answer"}, "right")
    write("words.py", "WORD = 'right'")
    assert cli("run", "w").code == 0
    write("words.py", "WORD = 'wrong!'")
    assert cli("run", "w").code == 1


def test_a_class_is_set_up_once_and_reports_what_it_did(cli, write, workflow):
    write(
        "agent.py",
        """
        from pathlib import Path
        from evalgate.api import StepResult

        class Agent:
            async def setup(self):
                self.log = ["up"]

            def run(self, text, context):
                assert not hasattr(context, "expected")
                self.log.append(f"{context.model} {context.data['tone']}")
                call = {"name": "look", "arguments": {"id": 4}}
                return StepResult(
                    messages=[{"role": "assistant", "content": text, "tool_calls": [call]}],
                    usage={"input_tokens": 1000, "output_tokens": 100},
                    metrics={"recall": 0.93},
                )

            def teardown(self):
                Path("log").write_text(", ".join(self.log))
        """,
    )
    variants = {"warm": {"model": "haiku", "data": {"tone": "warm"}}}
    check = {"type": "tool_calls", "value": [{"name": "look", "arguments": {"id": 4}}]}
    workflow({"python": "agent:Agent"}, "a", "b", check=check, variants=variants)
    assert cli("run", "w", "--variant", "warm").code == 0
    assert Path("log").read_text() == "up, haiku warm, haiku warm"
    trial = by_case()["c0"]
    assert (trial.output, trial.metrics, trial.usage.tokens) == ("a", {"recall": 0.93}, 1100)
    assert trial.usage.cost_usd == pytest.approx(0.00015)


def test_each_trial_edits_files_in_a_fresh_folder(cli, write):
    write(
        "workflows/w.yaml",
        """
        steps: [{id: edit, command: [sh, -c, "cat >> notes.txt"]}]
        cases:
          - input: more
            files: {notes.txt: "some "}
            checks: [{type: files, value: {notes.txt: some more}}]
        """,
    )
    assert cli("run", "w", "--trials", "3").code == 0
    assert not Path("notes.txt").exists()


def test_a_command_gets_the_case_as_text(cli, workflow):
    workflow({"command": "cat"}, HOSTILE)
    assert (cli("run", "w").code, Path("pwned").exists()) == (0, False)


def test_a_command_sees_only_named_variables(cli, workflow, monkeypatch):
    monkeypatch.setenv("SHARED", "yes")
    monkeypatch.setenv("PRIVATE", "no")
    workflow({"command": ["sh", "-c", "echo $SHARED$PRIVATE"], "env": ["SHARED"]}, "yes")
    assert cli("run", "w").code == 0
    monkeypatch.delenv("SHARED")
    assert "SHARED is not set" in cli("run", "w").stderr


def test_a_failing_command_says_why(cli, workflow):
    workflow({"command": ["sh", "-c", "cat; echo broken >&2; exit 4"]}, "a")
    result = cli("run", "w")
    assert (result.code, "exited with 4: broken" in result.text) == (1, True)


def test_a_time_out_ends_the_whole_process_group(cli, workflow):
    os.mkfifo("alive")
    reader = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    workflow({"command": ["sh", "-c", "(echo up; sleep 600) > alive & wait"], "timeout": 1}, "a")
    assert cli("run", "w").code == 1
    assert os.read(reader, 9) + os.read(reader, 9) == b"up\n"  # a live writer would raise


@pytest.fixture
def endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.seen.append((body, self.headers["authorization"], self.headers["cookie"]))
            self.send_response(int(body["q"]) if body["q"].isdigit() else 200)
            self.send_header("set-cookie", "who=first")
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"text": body["q"]}]}).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_an_endpoint_gets_json_and_gives_an_answer(cli, workflow, endpoint, monkeypatch):
    monkeypatch.setenv("AGENT_AUTH", "letmein-please")
    http = {
        "url": f"http://127.0.0.1:{endpoint.server_port}",
        "headers": {"Authorization": "Bearer ${AGENT_AUTH}"},
        "body": {"q": "{{ input }}", "n": 2},
        "output": "data[0].text",
    }
    workflow({"http": http}, HOSTILE, "500", "429")
    cli("run", "w", "-j", "1")
    assert [trial.status for trial in by_case().values()] == ["passed", "failed", "error"]
    assert endpoint.seen[0] == ({"q": HOSTILE, "n": 2}, "Bearer letmein-please", None)
    assert endpoint.seen[1][2] is None


@pytest.mark.parametrize(
    ("answer", "code"), [("text", 3), ("{'output': text, 'tool_calls': []}", 0)]
)
def test_unreported_tool_calls_never_pass_as_none(cli, write, workflow, answer, code):
    write("agent.py", f"def answer(text): return {answer}")
    workflow({"python": "agent:answer"}, "a", check={"type": "forbidden_tools", "tools": ["drop"]})
    assert cli("run", "w").code == code


def test_resume_refuses_an_edited_script(cli, write, workflow):
    write("agent.sh", "cat")
    workflow({"command": "sh agent.sh"}, "a")
    cli("run", "w", "--trace-jsonl", "t.jsonl")
    write("agent.sh", "echo other")
    assert "files have changed" in cli("run", "w", "--resume", "t.jsonl").text
