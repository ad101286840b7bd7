"""Kill a run with SIGKILL at a random moment, resume it, and count its trials and calls.

    python scripts/bench/kill_and_resume.py [--kills 20] [--seed 0]

Takes turns at `run`, `test snapshot` and `test diff`, against the tests' provider on loopback.
"""

import argparse
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from evalgate.cli.main import main as evalgate

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from fake_provider import API_KEY, Answer, Provider

CASES, AT_ONCE, LATENCY = 100, 8, 0.02
COMMANDS = (["run"], ["test", "snapshot"], ["test", "diff"])
PRELOADED = [
    "pytest",
    "evalgate.models.http",
    "evalgate.commands.diff.command",
    "genai_prices.data",
]
WORKFLOW = "model: haiku\nsteps: [{id: echo}]\ncases: echo.csv\nchecks: [{type: equals}]\n"


def run_command(project: Path, url: str, arguments: list[str]) -> None:
    os.chdir(project)
    os.environ.clear()
    os.environ.update(HOME=str(project), PATH="", ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY=API_KEY)
    evalgate([*arguments, "echo", "-n1", f"-j{AT_ONCE}", "--quiet"])


def start(project: Path, provider: Provider, *arguments: str) -> multiprocessing.Process:
    process = multiprocessing.Process(target=run_command, args=(project, provider.url, arguments))
    process.start()
    return process


def exit_code(process: multiprocessing.Process) -> int:
    process.join()
    return process.exitcode


def kill_and_resume(project: Path, provider: Provider, number: int, rng: random.Random) -> bool:
    command, trace = COMMANDS[number % len(COMMANDS)], project / f"kill-{number}.jsonl"
    provider.requests.clear()
    calls = rng.randint(1, CASES - AT_ONCE)
    process = start(project, provider, *command, f"--trace-jsonl={trace}")
    while len(provider.requests) < calls and process.is_alive():
        time.sleep(0.001)
    time.sleep(rng.uniform(0, LATENCY))
    process.kill()
    killed, kept = exit_code(process) < 0, trace.read_bytes().count(b"\n")
    code = exit_code(start(project, provider, *command, f"--resume={trace}"))
    ids = sorted(json.loads(line)["case"]["id"] for line in trace.read_bytes().splitlines())
    whole, again = ids == sorted(f"c{n}" for n in range(CASES)), len(provider.requests) - CASES
    sound = killed and code == 0 and whole and again <= AT_ONCE
    print(
        f"{'ok ' if sound else 'BAD'} {command[-1]:8} killed {killed} with {kept:3} trials; exit "
        f"{code} with {len(ids)}; {again} calls made again",
        flush=True,
    )
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    multiprocessing.set_start_method("forkserver")  # so that imports are paid for once
    multiprocessing.set_forkserver_preload(PRELOADED)
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        provider.reply = lambda request: Answer(request.prompt, delay=LATENCY)
        project = Path(folder)
        (project / "echo.yaml").write_text(WORKFLOW)
        rows = "".join(f"c{n},word {n},word {n}\n" for n in range(CASES))
        (project / "echo.csv").write_text(f"id,input,expected\n{rows}")
        sound = sum(kill_and_resume(project, provider, n, rng) for n in range(options.kills))
    print(f"{sound} of {options.kills} kills resumed to exactly one trial for each case.")
    return int(sound < options.kills)


if __name__ == "__main__":
    sys.exit(main())
