"""Where rescored trials go. They keep their run's id, so they must never join its trace."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.text import atomic_write, display_path, ignored_folder, write_text
from evalgate.base.redaction import redact_json
from evalgate.base.values import to_json
from evalgate.commands.snapshot.files import safe_name
from evalgate.project.folder import Project
from evalgate.runner.trace_file import move_aside, new_run_id
from evalgate.trials import Trial
from evalgate.trials.lines import Note


def rescored_path(project: Project, name: str) -> Path:
    """Return a new path for rescored trials, in a folder that git ignores."""
    folder = ignored_folder(project.state_dir) / "rescored"
    folder.mkdir(exist_ok=True)
    return folder / f"{safe_name(name)}-{new_run_id()[:22]}.jsonl"


def clear_trace(path: Path, project: Project, sources: Sequence[str | Path], note: Note) -> None:
    """Make room at `path`, so that no gate reads earlier trials if this command stops short."""
    for source in (project.traces_dir, *map(Path, sources)):
        if path.resolve().is_relative_to(source.resolve()):
            problem = "here the rescored trials would replace or double their originals."
            raise UsageError(
                f"{problem} Write them outside {display_path(source)}.", display_path(path)
            )
    move_aside(path, lambda: rescored_path(project, path.stem), note)


def clear_results(path: Path) -> None:
    """Empty an earlier results file. Raise `UsageError` if the file holds something else."""
    if _holds_other_than(path, b"[]", b'[{"stepId"', b'[{"file"', b'[{"traceFile"'):
        raise UsageError(
            "this file holds something other than results. Name another.", display_path(path)
        )
    if path.is_file():
        write_text(path, "[]\n")


def _holds_other_than(path: Path, *starts: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = b"".join(file.read(256).split())
    return bool(head) and not head.startswith(starts)


def write_results(path: Path, trials: Iterable[Trial]) -> None:
    """Write eddgate's eval-results.json: an entry for each required check of each trial."""
    with atomic_write(path) as file:
        file.write(b"[")
        entries = (entry for trial in trials for entry in _entries(trial))
        for number, entry in enumerate(entries):
            file.write((b",\n" if number else b"\n") + redact_json(to_json(entry)))
        file.write(b"\n]\n")


def _entries(trial: Trial) -> Iterator[dict[str, Any]]:
    def entry(step: str, kind: str, score: float | None, passed: bool | None, why: str) -> Any:
        found = {"stepId": step, "evalType": kind, "score": score, "passed": passed}
        return found | {"reasoning": why, "case": trial.case.id, "variant": trial.variant}

    required = [score for score in trial.scores if score.required]
    if trial.status == "error" or (trial.status == "passed" and not required):
        yield entry(trial.workflow, "error", None, None, trial.reason or "nothing checked it")
        return
    for score in required:
        yield entry(score.step, score.type, score.score, score.passed, score.reason)
    if trial.status == "failed" and all(score.passed for score in required):
        yield entry(trial.workflow, "crash", 0.0, False, trial.reason)
