"""Large outputs, independent steps, and a burst of runs posted to `evalgate serve`.

usage: python limits.py EVALGATE [outputs] [steps] [burst]
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from measuring import measure, mock_server, print_row, sums, write_jsonl

BURST = 200
FILES = {
    "talker.py": "def answer(question):\n    return (question + ' ') * (100_000 // len(question))",
    "workflows/long.yaml": """
steps: [{id: answer, python: "talker:answer"}]
cases: cases.jsonl
checks: [{type: contains, value: plus}]
""",
    "workflows/three.yaml": "{model: haiku, steps: [{id: a}, {id: b}, {id: c}]}",
    "workflows/one.yaml": "{model: haiku, steps: [{id: a}]}",
}


def outputs(program: str, work: Path) -> None:
    commands = ["run long", "test snapshot long -n 1", "test diff long --report r.html", "analyze"]
    with mock_server() as mock:
        for count in (500, 5000):
            write_jsonl(work / "workflows/cases.jsonl", sums(count))
            for words in commands:
                row = measure([program, *words.split()], work, mock.environment(work), 600)
                first = (count, words) == (500, commands[0])
                print_row({"outputs of 100 kB": count, "command": words} | row, first=first)
            for written in (*work.glob("traces/*.jsonl"), *work.glob("snapshots/*.jsonl")):
                written.unlink()


def steps(program: str, work: Path) -> None:
    """Time a process's first trial, from the start of its first step to the end of its last."""
    with mock_server(latency_ms=200) as mock:
        command = [program, "run", "three", "-i", "Hello", "--trace-jsonl", "three.jsonl"]
        whole = measure(command, work, mock.environment(work), 60)
        stats = mock.stats()
    records = json.loads((work / "three.jsonl").read_text())["steps"]
    span = max(step.get("offset", 0) + step["seconds"] for step in records)
    row = {"three steps of 200 ms": f"{span * 1000:.0f} ms", "at once": stats["peak_inflight"]}
    print_row(row | whole, first=True)


async def request(port: int, path: str, body: Any = None) -> tuple[int, Any]:
    data = b"" if body is None else json.dumps(body).encode()
    head = f"{'POST' if data else 'GET'} {path} HTTP/1.0\r\nhost: 127.0.0.1:{port}\r\n"
    head += f"content-type: application/json\r\ncontent-length: {len(data)}\r\n\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(head.encode() + data)
    reply = await reader.read()
    writer.close()
    return int(reply.split()[1]), json.loads(reply.partition(b"\r\n\r\n")[2])


async def post_all(port: int) -> dict[str, Any]:
    async def ending(case: dict[str, str]) -> str:
        status, posted = await request(port, "/run", {"workflow": "one", "input": case["input"]})
        if status != 202:
            return f"refused with {status}"
        while (run := (await request(port, f"/runs/{posted['runId']}"))[1])["status"] == "running":
            await asyncio.sleep(1)
        right = run["result"] and run["result"]["output"] == f"The answer is {case['expected']}."
        return "right" if right else "WRONG"

    await request(port, "/health")
    began, waits = time.monotonic(), []
    endings = asyncio.gather(*map(ending, sums(BURST)))
    while not endings.done():
        asked = time.monotonic()
        assert (await request(port, "/health"))[0] == 200
        waits.append((time.monotonic() - asked) * 1000)
        await asyncio.sleep(0.02)
    return {
        "runs": dict(Counter(endings.result())),
        "wall_s": round(time.monotonic() - began, 1),
        "/health asked": len(waits),
        "median ms": round(statistics.median(waits), 1),
        "longest ms": [round(wait) for wait in sorted(waits)[-3:]],
    }


def burst(program: str, work: Path) -> None:
    with mock_server(latency_ms=200) as mock:
        for number, flags in enumerate(["", "--queue 50"]):
            command = [program, "serve", "--port", "0", *flags.split()]
            env = mock.environment(work)
            with subprocess.Popen(command, cwd=work, env=env, stderr=subprocess.PIPE) as server:
                try:
                    port = int(server.stderr.readline().rpartition(b":")[2])
                    print_row({"serve": flags} | asyncio.run(post_all(port)), first=not number)
                finally:
                    server.terminate()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (outputs, steps, burst)}
    for name in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "workflows").mkdir()
            for file, text in FILES.items():
                Path(folder, file).write_text(text)
            parts[name](str(Path(sys.argv[1]).absolute()), Path(folder))
