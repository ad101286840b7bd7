"""What the speed benchmarks share: cases, the mock, a clean environment and the meter (Linux)."""

import contextlib
import ctypes
import json
import os
import random
import resource
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Row = dict[str, Any]
_PR_SET_CHILD_SUBREAPER = 36


def sums(count: int, seed: int = 1) -> Iterator[dict[str, str]]:
    """Inputs never repeat, so no cache can save a call within one run."""
    for number, pair in enumerate(random.Random(seed).sample(range(10**8), count)):
        a, b = divmod(pair, 10**4)
        question = f"What is {a} plus {b}?"
        yield {"id": f"case-{number:06d}", "input": question, "expected": str(a + b)}


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def print_row(row: Row, *, first: bool) -> None:
    if first:
        print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
    print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


@dataclass
class Mock:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def stats(self) -> dict[str, int]:
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("GET", "/stats")
            return dict(json.load(connection.getresponse()))

    def environment(self, work: Path) -> dict[str, str]:
        """Return all that a tool is told: an empty home, dummy keys and this server."""
        (work / "home").mkdir(exist_ok=True)
        return {
            "PATH": "/usr/bin:/bin",
            "HOME": str(work / "home"),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": "dummy",
            "OPENAI_BASE_URL": f"{self.url}/v1",
        }


@contextlib.contextmanager
def mock_server(**options: float) -> Iterator[Mock]:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, str(HERE / "mock_llm.py"), "--lifetime-s=7200", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield Mock(server.pid, int(server.stdout.readline()))
        finally:
            server.terminate()


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            found += map(int, (task / "children").read_text().split())
    return found


def _descendants(pids: list[int]) -> list[int]:
    return [each for pid in pids for each in (pid, *_descendants(_children(pid)))]


def _resident_kb(pid: int) -> int:
    with contextlib.suppress(OSError, IndexError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") // 1024
    return 0


def measure(command: list[str], work: Path, env: dict[str, str], timeout: float) -> Row:
    """Wall time, CPU time and peak memory of a process tree. Its output goes to output.log."""
    if not Path("/proc/thread-self/children").exists():
        sys.exit("this kernel does not list child processes (CONFIG_PROC_CHILDREN)")
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that orphans count too
    earlier = set(_children(os.getpid()))

    def roots() -> list[int]:
        return [pid for pid in _children(os.getpid()) if pid not in earlier]

    start, peak, held, sampled, cpu = time.monotonic(), 0, 0, 0.0, 0.0
    with (work / "output.log").open("wb") as log:
        process = subprocess.Popen(
            command, cwd=work, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        while (now := time.monotonic()) - start < timeout:
            if os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                break
            if now - sampled > 0.05:
                # A sum must last two samples: a child that has just forked shows its parent's size.
                before, held = held, sum(map(_resident_kb, _descendants(roots())))
                peak, sampled = max(peak, min(before, held)), now
            time.sleep(0.005)
    finally:
        while left := roots():
            for pid in _descendants(left):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for pid in left:
                _, status, usage = os.wait4(pid, 0)
                cpu += usage.ru_utime + usage.ru_stime
                if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
                    peak = max(peak, usage.ru_maxrss)  # lower marks are inherited from us
                if pid == process.pid:
                    process.returncode = os.waitstatus_to_exitcode(status)
    return {
        "wall_s": round(now - start, 2),
        "cpu_s": round(cpu, 2),
        "rss_mb": round(peak / 1024),
        "exit": "timeout" if now - start >= timeout else process.returncode,
        "load": round(os.getloadavg()[0], 1),
    }


def time_command(
    evalgate: Path, command: tuple[str, int, str], work: Path, mock: Mock, *, first: bool
) -> bool:
    """Print a row for a command, and tell whether it had the given exit status and output.

    One that starts with api.py is run by evalgate's own Python.
    """
    words, status, wanted = command
    program = evalgate.with_name("python") if words.startswith("api.py") else evalgate
    before = mock.stats()["ok"]
    row = measure([str(program), *shlex.split(words)], work, mock.environment(work), timeout=3600)
    output = (work / "output.log").read_text()
    good = row["exit"] == status and wanted in output
    more = {"calls": mock.stats()["ok"] - before, "check": "ok" if good else "FAIL"}
    print_row({"command": words, **row, **more}, first=first)
    if not good:
        print(output[-1000:], file=sys.stderr)
    return good
