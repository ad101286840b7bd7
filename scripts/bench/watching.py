"""What watching adds to an agent's model call, and to each chunk of a stream.

    python scripts/bench/watching.py --calls 1000 [OPTIONS OF evalgate run]

Two agents share one worker and take turns on a loopback server: one is watched, and the other has
`capture: false`. Each times its own calls, so the figure holds all that the agent waits for. A
chunk's delay runs from the server's write to the agent's read. On a busy machine, read the CPU
time instead: that of the worker and of evalgate together, which takes Linux to measure.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from evalgate.trials.reader import read_trials

BATCH, CHUNKS = 20, 50
SIZES = [(1000, 1), (10_000, 1), (100_000, 1), (100_000, 99), (1_000_000, 1)]  # bytes, messages
AGENT = f"""
import json, os, time, httpx2
client, URL = httpx2.Client(), os.environ["SERVER"] + "/v1/chat/completions"

def cpu():
    with open(f"/proc/{{os.getppid()}}/schedstat") as evalgate:
        return time.process_time() + int(evalgate.read().split()[0]) / 1e9

def run(case):
    text = "word " * (case["bytes"] // case["messages"] // 5)
    roles = ("user", "assistant")
    turns = [{{"role": roles[n % 2], "content": text}} for n in range(case["messages"])]
    body, calls = {{"model": "gpt-4o", "messages": turns}}, []
    time.sleep(0.02)
    used = cpu()
    for _ in range({BATCH}):
        began = time.perf_counter()
        client.post(URL, json=body).json()
        calls.append(time.perf_counter() - began)
        time.sleep(0.002)
    used = (cpu() - used) / {BATCH}
    with client.stream("POST", URL, json=body | {{"stream": True}}) as reply:
        sent = (json.loads(line[6:])["sent"] for line in reply.iter_lines() if "sent" in line)
        chunks = [time.time() - at for at in sent]
    return {{"calls": calls, "cpu": [used], "chunks": chunks}}
"""


class Server(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        if asked.get("stream"):
            for _ in range(CHUNKS):
                time.sleep(0.001)
                event = {"choices": [{"delta": {"content": "word "}}], "sent": time.time()}
                self.write(f"data: {json.dumps(event)}\n\n")
            self.write("data: [DONE]\n\n")
        else:
            choice = {"message": {"content": "word " * 100}, "finish_reason": "stop"}
            usage = {"prompt_tokens": 100, "completion_tokens": 100}
            self.write(json.dumps({"choices": [choice], "usage": usage}))
        self.write("")

    def write(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())


def measure(size, messages, calls, percentile, url, folder, more):
    """Return a percentile of the milliseconds of a call, its CPU time and a chunk, by step."""
    steps = [{"id": "off", "capture": False}, {"id": "on"}]
    workflow = {
        "topology": "pipeline",
        "steps": [step | {"python": "agent:run"} for step in steps],
        "cases": [{"input": {"bytes": size, "messages": messages}}],
        "checks": [{"type": "not_empty"}],
    }
    (folder / "w.yaml").write_text(json.dumps(workflow))
    (folder / "agent.py").write_text(AGENT)
    trace = f"{size}-{messages}.jsonl"
    options = ["-n", str(calls // BATCH), "--concurrency", "1", "--trace-jsonl", trace, *more]
    subprocess.run(
        [sys.executable, "-m", "evalgate", "run", "w.yaml", *options],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "SERVER": url},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    done = [step for trial in read_trials([folder / trace]) for step in trial.steps]
    assert all(len(step.attempts[0].calls) == (BATCH + 1) * (step.id == "on") for step in done)

    def times(name, what):
        return [t for step in done if step.id == name for t in step.output[what]]

    return {
        (name, what): 1000 * statistics.quantiles(times(name, what), n=100)[percentile - 1]
        for name in ("off", "on")
        for what in ("calls", "cpu", "chunks")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--percentile", type=int, default=50, help="on a busy machine, try 5")
    given, more = parser.parse_known_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
    url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(
        "| Request | A call | Added | Its CPU time | Added | A chunk | Added |\n" + "|---" * 7 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for size, messages in SIZES:
            ms = measure(size, messages, given.calls, given.percentile, url, Path(folder), more)
            cells = (
                f"{ms['off', what]:.2f} ms | {ms['on', what] - ms['off', what]:.2f} ms"
                for what in ("calls", "cpu", "chunks")
            )
            print(f"| {size // 1000} kB in {messages} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
