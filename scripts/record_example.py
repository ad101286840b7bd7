"""Record the example workflow's replies from a real model.

Serve SmolLM2-1.7B-Instruct as `smollm2:1.7b`, and set OPENAI_BASE_URL.
Replies that are already recorded are kept; only the missing ones are called for.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from evalgate.base.files.text import atomic_write
from evalgate.models import resolve_model
from evalgate.spec import Config
from evalgate.trials.reader import read_trials
from evalgate.trials.writer import TraceWriter

RECORDING = Path(__file__).resolve().parents[1] / "workflows/example.recording.jsonl"
MODEL = "openai:smollm2:1.7b"
KEPT = "kept.jsonl"
LIVE = ["example", "-m", MODEL, "-j", "1", "--reuse", KEPT, "--reuse", "traces"]


def evalgate(project: Path, *arguments: str) -> None:
    done = subprocess.run([sys.executable, "-m", "evalgate", *arguments], cwd=project)
    if done.returncode > 1:
        raise SystemExit(done.returncode)


def keep(path: Path) -> None:
    """Copy the recording as if today's address had served it, since only then is it reused."""
    endpoint = resolve_model(MODEL, Config()).endpoint
    with atomic_write(path) as file:
        writer = TraceWriter(file)
        for trial in read_trials([RECORDING]):
            for call in trial.all_calls():
                call.endpoint = endpoint
            writer.write(trial)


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
        keep(project / KEPT)
        evalgate(project, "test", "snapshot", *LIVE)
        evalgate(project, "test", "diff", *LIVE)
        prompts = project / "prompts"
        (prompts / "example-router.edited.md").replace(prompts / "example-router.md")
        evalgate(project, "test", "diff", *LIVE)
        evalgate(project, "run", *LIVE)
        # The edit is accepted and merged: the update, then the nightly diff.
        evalgate(project, "test", "snapshot", "--accept", *LIVE)
        evalgate(project, "test", "diff", *LIVE)
        save(project / "traces")


if __name__ == "__main__":
    main()
