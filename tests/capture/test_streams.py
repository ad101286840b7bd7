"""Streams that come slowly, stall or break, in a Python step and through a command's relay."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

SENT = '{"model": "gpt-4o", "stream": True, "messages": []}'
FUNCTION = f"""
def run(text):
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        with client.stream("POST", url, json={SENT}) as reply:
            for line in reply.iter_lines():
                open("first-piece", "w")
    except httpx2.HTTPError:
        return ""
    return "whole"
"""
PROGRAM = f"""
import json, os, urllib.request
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
reply = urllib.request.urlopen(url, json.dumps({SENT}).encode())
reply.readline()
open("first-piece", "w")
print(reply.read() and "whole")
"""
COMMAND = {"command": [sys.executable, "-S", "agent.py"], "env": ["OPENAI_BASE_URL"]}
COMMAND["trusted"] = ["python*"]


class Halting(BaseHTTPRequestHandler):
    """Sends a stream's end only once the agent has read its start. The first one goes wrong."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.piece(json.dumps({"choices": [{"delta": {"content": "hi"}}]}))
        while not (Path("first-piece").exists() or self.server.over.wait(0.01)):
            pass
        self.close_connection = True
        if not self.server.faults:
            self.piece("[DONE]")
            self.wfile.write(b"0\r\n\r\n")
        elif self.server.faults.pop() == "stall":
            self.server.over.wait()

    def piece(self, data):
        self.wfile.write(f"{len(data) + 8:x}\r\ndata: {data}\n\n\r\n".encode())


@pytest.mark.parametrize("fault", ["stall", "break"])
@pytest.mark.parametrize("kind", ["function", "command"])
def test_no_piece_is_held_back_and_a_stream_that_fails_is_the_providers_fault(
    agent, run, monkeypatch, kind, fault
):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Halting)
    server.over, server.faults = threading.Event(), [fault]
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
    limit = {"timeout": 3 if fault == "stall" else 30}
    if kind == "function":
        agent(FUNCTION, step=limit)
    else:
        agent(PROGRAM, step=COMMAND | limit, prelude="")
    try:
        ran = run()
    finally:
        server.over.set()
        server.shutdown()
        server.server_close()
    assert (ran.statuses, ran.trials[0].output) == (["passed"], "whole")
    assert [call.purpose for call in ran.calls] == ["step", "discarded"]
