"""Record the example workflow's replies from a real model.

Serve SmolLM2-1.7B-Instruct as `smollm2:1.7b`, and set OPENAI_BASE_URL.
Replies that are already recorded are kept; only the missing ones are called for.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from evalgate.base.files.text import atomic_write
from evalgate.trials.reader import read_trials
from evalgate.trials.writer import TraceWriter

RECORDING = Path(__file__).resolve().parents[1] / "workflows/example.recording.jsonl"
LIVE = [
    "example",
    "-m",
    "openai:smollm2:1.7b",
    "-j",
    "1",
    "--reuse",
    str(RECORDING),
    "--reuse",
    "traces",
]


def evalgate(project: Path, *arguments: str) -> None:
    done = subprocess.run([sys.executable, "-m", "evalgate", *arguments], cwd=project)
    if done.returncode > 1:
        raise SystemExit(done.returncode)


def save(traces: Path) -> None:
    """Keep one trial for each reply that was used."""
    trials = {trial.sample: trial for trial in read_trials([traces])}
    with atomic_write(RECORDING) as file:
        writer = TraceWriter(file)
        for trial in trials.values():
            for call in trial.all_calls():
                call.request, call.reused = None, False  # a reply is found by its request's digest
            writer.write(trial)


def main() -> None:
    RECORDING.touch()
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        evalgate(project, "init", "--quiet")
        evalgate(project, "test", "snapshot", *LIVE)
        evalgate(project, "test", "diff", *LIVE)
        prompts = project / "prompts"
        (prompts / "example-router.edited.md").replace(prompts / "example-router.md")
        evalgate(project, "test", "diff", *LIVE)
        evalgate(project, "run", *LIVE)
        save(project / "traces")


if __name__ == "__main__":
    main()
