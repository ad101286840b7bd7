"""Run evalgate and other eval tools side by side on the same work, against mock_llm.py.

The work: N cases, one Anthropic-protocol call each, one "contains expected" check, results
written to disk. Every run gets a fresh mock, folder and HOME, a clean environment with a dummy
key and, where `unshare` is permitted, a network that holds nothing but loopback.

Exit status is 1 if a tool failed, timed out or did not store exactly one right answer for a case.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import HERE, Row, measure, mock_server, print_row, sums, write_jsonl
from tools import PINS, Tool, bare_sdk, evalgate, install, peers


def isolate() -> None:
    """Start this script again inside a loopback-only network namespace, if permitted."""
    up = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"'
    for flags in ("-n", "-rn") if shutil.which("unshare") else ():
        prefix = ["unshare", flags, "sh", "-c", up, "sh"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            os.execvp("unshare", [*prefix, sys.executable, *sys.argv, "--isolated"])
    print("warning: unshare is not permitted; the network is NOT isolated", file=sys.stderr)


def prepare(tool: Tool, work: Path, args: argparse.Namespace) -> list[str]:
    """Fill the working folder, and return the command."""
    shutil.copytree(HERE / "setups", work, dirs_exist_ok=True)
    write_jsonl(work / "cases.jsonl", sums(args.n))
    write_jsonl(work / "tests.jsonl", ({"vars": case} for case in sums(args.n)))
    command = tool.run + (tool.limit if args.concurrency else [])
    command += (tool.cache_on or []) if args.cached else tool.cache_off
    command = [word.replace("{concurrency}", str(args.concurrency)) for word in command]
    return tool.help if args.startup else command


def bench(tool: Tool, args: argparse.Namespace) -> Row:
    work = Path(tempfile.mkdtemp(prefix=f"{tool.name}-", dir=args.dir / "runs"))
    command = prepare(tool, work, args)
    with mock_server(
        latency_ms=args.latency_ms, max_inflight=args.max_inflight, fail_rate=args.fail_rate
    ) as mock:
        env = mock.environment(work)
        env |= {name: value.replace("{base_url}", mock.url) for name, value in tool.env.items()}
        if args.cached or args.startup:
            measure(command, work, env, args.timeout)
        before = mock.stats()
        row = {"tool": tool.name} | measure(command, work, env, args.timeout)
        after = mock.stats()
    for shown, counter in (("calls", "ok"), ("429s", "rate_limited"), ("5xx", "failures")):
        row[shown] = after[counter] - before[counter]
    row["passed"] = "-"
    if tool.passed and not args.startup:
        try:
            row["passed"] = tool.passed(work, env)
        except Exception as error:  # a broken run may leave anything behind
            print(f"{tool.name}: no readable results ({error!r})", file=sys.stderr)
            row["passed"] = "?"
    asked = 0 if args.startup or args.python_step else args.n
    good = row["calls"] == (0 if args.cached else asked) and after["unique_ok"] == asked
    good = good and row["exit"] == 0 and row["passed"] in ("-", args.n)
    if good:
        shutil.rmtree(work)
    else:
        print(f"{tool.name}: kept {work}", file=sys.stderr)
    return row | {"check": "ok" if good else "FAIL"}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("evalgate", type=lambda s: Path(s).absolute(), help="the program, in its environment")
    add("--dir", type=lambda s: Path(s).resolve(), required=True, help="for installs and runs")
    add("--peers", nargs="*", choices=[*PINS, "bare-sdk"], default=list(PINS), help="may be empty")
    add("-n", type=int, default=1000, help="number of cases (default 1000)")
    add("--concurrency", type=int, default=64, help="default 64; 0 leaves each tool's own default")
    add("--latency-ms", type=float, default=0)
    add("--max-inflight", type=int, default=0)
    add("--fail-rate", type=float, default=0)
    add("--startup", action="store_true", help="time a second --help instead of a run")
    add("--cached", action="store_true", help="fill the tool's cache, then time a second run")
    add("--python-step", choices=["plain", "async"], help="evalgate alone, calling a function")
    add("--repeat", type=int, default=1, help="rounds over all tools, one row each")
    add("--timeout", type=float, default=180, help="seconds per run (default 180)")
    add("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.peers = [] if args.python_step else args.peers
    return args


def main() -> int:
    args = parse_args()
    (args.dir / "runs").mkdir(parents=True, exist_ok=True)
    if not args.isolated:
        for name in PINS.keys() & args.peers:
            install(args.dir, name)
        isolate()
    workflow = f"{args.python_step}_function.yaml" if args.python_step else "arithmetic.yaml"
    others = [t for t in (bare_sdk(args.evalgate), *peers(args.dir)) if t.name in args.peers]
    tools = [evalgate(args.evalgate, workflow), *others]
    tools = [tool for tool in tools if tool.cache_on is not None or not args.cached]
    rows: list[Row] = []
    for tool in tools * args.repeat:
        rows.append(bench(tool, args))
        print_row(rows[-1], first=len(rows) == 1)
    return int(any(row["check"] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
