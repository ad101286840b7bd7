"""Measures the HTML report on large suites: the command's memory, the file, and its opening.

usage: python scripts/bench/html_report.py    Needs chromium on PATH, and 2.5 GB of scratch space.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from evalgate import trials as t
from evalgate.base.values import digest, to_json

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from browser import Tab, open_tab

SUITES = [(10_000, 3, 300), (5_000, 1, 100_000), (100_000, 1, 300)]  # cases, repeats, characters
OPENINGS = 5
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def trial(run: t.Run, number: int, repeat: int, size: int, passed: bool) -> t.Trial:
    text, mark = f"Where is my order number {number}?", digest([run.id, number, repeat])
    output = (f"Order {number} is {'on its way' if passed else 'lost'} 📦 " * (size // 15))[:size]
    request = t.Request([t.Message("user", text)], "Answer the customer kindly.")
    usage = t.Usage(120, size // 4, cost_usd=0.0002)
    call = t.Call(mark, "anthropic", "haiku", usage, request=request, reply=t.Reply(output))
    reason = "" if passed else 'expected text containing "on its way"'
    return t.Trial(
        t.FORMAT,
        run,
        "orders",
        "default",
        t.CaseRecord(f"case-{number}", digest(text), text, "on its way"),
        repeat,
        "passed" if passed else "failed",
        t.SystemRecord(run.id),
        output=output,
        scores=[t.Score("contains", "contains", float(passed), passed, reason, digest="d")],
        steps=[t.StepRecord("reply", "passed", [t.Attempt(output, [call])], seconds=0.4)],
        seconds=0.4,
    )


def write_trace(path: Path, cases: int, repeats: int, size: int, failing: range) -> None:
    run = t.Run(path.stem, cases * repeats, cases=cases)
    with path.open("wb") as file:
        for number in range(cases):
            for repeat in range(repeats):
                file.write(to_json(trial(run, number, repeat, size, number not in failing)) + b"\n")


def evalgate(folder: Path, command: str, code: int) -> str:
    """Run a command, and say what it took."""
    words = [sys.executable, "-m", "evalgate", *command.split()]
    process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == code, command
    return f"{used.ru_maxrss / 1024:.0f} MB, {used.ru_utime + used.ru_stime:.1f} CPU s"


def opening(tab: Tab, page: Path) -> tuple[float, float]:
    """Return the seconds until the grid is painted, and the CPU seconds of the page's thread."""
    tab.open(page.with_name("blank.html"))
    tab.call("Performance.enable", timeDomain="threadTicks")
    began = time.perf_counter()
    tab.open(page)
    tab.run(PAINTED)
    seconds = time.perf_counter() - began
    metrics = {m["name"]: m["value"] for m in tab.call("Performance.getMetrics")["metrics"]}
    tab.call("Performance.disable")
    assert tab.texts(".case") and not tab.complaints
    return seconds, metrics["TaskDuration"]


def main() -> None:
    for cases, repeats, size in SUITES:
        with tempfile.TemporaryDirectory() as scratch:
            folder, page = Path(scratch), Path(scratch) / "r.html"
            page.with_name("blank.html").touch()
            write_trace(folder / "old.jsonl", cases, repeats, size, range(0))
            evalgate(folder, "test snapshot -d old.jsonl", 0)
            (folder / "old.jsonl").unlink()
            write_trace(folder / "new.jsonl", cases, repeats, size, range(0, cases, 10))
            print(f"{cases:,} cases x {repeats}, outputs of {size:,} characters", flush=True)
            for command, code in (("test diff -d new.jsonl", 1), ("analyze new.jsonl", 0)):
                bare = evalgate(folder, command, code)
                whole = evalgate(folder, f"{command} --report r.html", code)
                with open_tab() as tab:
                    times = [opening(tab, page) for _ in range(OPENINGS)]
                opens, busy = map(statistics.median, zip(*times, strict=True))
                print(
                    f"  {command}: {whole} (with no page, {bare}); "
                    f"file {page.stat().st_size / 1e6:.1f} MB; "
                    f"opens in {opens:.2f} s, {busy:.2f} CPU s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
