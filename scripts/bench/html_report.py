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
DIFFED = 10_000
WORKFLOW = """
steps: [{id: reply, python: "agent:answer"}]
cases: cases.csv
checks: [{type: contains}]
"""
AGENT = """
async def answer(text):
    return (f"Order {{text}} is {{'lost' if {broken} else 'on its way'}}. " * 20)[:300]
"""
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


def measure(folder: Path, command: str, code: int) -> None:
    """Print what a command takes with and without a page, and how fast the page opens."""
    page = folder / "r.html"
    page.with_name("blank.html").touch()
    bare = evalgate(folder, command, code)
    whole = evalgate(folder, f"{command} --report r.html", code)
    with open_tab() as tab:
        times = [opening(tab, page) for _ in range(OPENINGS)]
    opens, busy = map(statistics.median, zip(*times, strict=True))
    print(
        f"  {command}: {whole} (with no page, {bare}); file {page.stat().st_size / 1e6:.1f} MB; "
        f"opens in {opens:.2f} s, {busy:.2f} CPU s",
        flush=True,
    )


def measure_diff(folder: Path) -> None:
    """A diff refuses a made-up trace, so this one runs a Python step."""
    rows = "".join(f"case-{n},{n},on its way\n" for n in range(DIFFED))
    (folder / "cases.csv").write_text("id,input,expected\n" + rows)
    (folder / "orders.yaml").write_text(WORKFLOW)
    (folder / "agent.py").write_text(AGENT.format(broken=False))
    evalgate(folder, "test snapshot orders.yaml -n 1", 0)
    (folder / "agent.py").write_text(AGENT.format(broken="text[-1] == '0'"))
    print(f"{DIFFED:,} cases x 1, outputs of 300 characters", flush=True)
    measure(folder, "test diff orders.yaml -n 1", 1)


def main() -> None:
    for cases, repeats, size in SUITES:
        with tempfile.TemporaryDirectory() as scratch:
            write_trace(Path(scratch, "new.jsonl"), cases, repeats, size, range(0, cases, 10))
            print(f"{cases:,} cases x {repeats}, outputs of {size:,} characters", flush=True)
            measure(Path(scratch), "analyze new.jsonl", 0)
    with tempfile.TemporaryDirectory() as scratch:
        measure_diff(Path(scratch))


if __name__ == "__main__":
    main()
