"""What a workflow's recent runs showed, as counts and the workflow's own check messages.

Each run is a file of its own, so runs at once need no lock and damage costs one run.
"""

import secrets
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct

from evalgate.base.errors import UsageError
from evalgate.base.files.text import ignored_folder, read_text, write_text
from evalgate.base.redaction import redact_json
from evalgate.base.values import digest, pluralize, shorten, to_json
from evalgate.project.folder import Project
from evalgate.trials import Trial

RUNS_KEPT = 50
_ISSUES_SHOWN = 8
# Faults that a model can do something about, in our words: a fault's own text may quote data.
_FAULTS = {
    "truncation": "the reply was cut off at the token limit",
    "refusal": "the model refused",
    "tool_loop": "tools were called until the turns ran out",
}


class _Remembered(Struct):
    passed: bool
    issues: list[tuple[str, str]]  # step and message
    scores: dict[str, float]  # the mean by step


def remember(project: Project, trial: Trial) -> None:
    """Keep a run's outcome. An `error` says nothing about the workflow, so it is not kept."""
    if trial.status == "error":
        return
    folder = _folder(project, trial.workflow)
    with suppress(OSError):
        ignored_folder(project.state_dir)
        path = folder / f"{time.time_ns():020}-{secrets.token_hex(4)}.json"
        write_text(path, redact_json(to_json(_outcome(trial))).decode())
        for old in sorted(folder.glob("*.json"))[:-RUNS_KEPT]:
            old.unlink(missing_ok=True)


def recall(project: Project, workflow_name: str) -> str:
    """Return a summary for the system prompt, or nothing."""
    runs: list[_Remembered] = []
    with suppress(OSError):
        for path in sorted(_folder(project, workflow_name).glob("*.json"))[-RUNS_KEPT:]:
            with suppress(OSError, UsageError, msgspec.DecodeError, RecursionError):
                runs.append(msgspec.json.decode(read_text(path, limit_mb=1), type=_Remembered))
    return _summary(runs) if runs else ""


def _folder(project: Project, workflow_name: str) -> Path:
    return project.state_dir / "memory" / digest(workflow_name)  # a name may be no file name


def _outcome(trial: Trial) -> _Remembered:
    issues = []
    scores = list(trial.scores)
    for step in trial.steps:
        for attempt in step.attempts:  # a mistake that a repair put right is still worth avoiding
            scores += attempt.scores
            if attempt.fault and attempt.fault.kind in _FAULTS:
                issues.append((step.id, _FAULTS[attempt.fault.kind]))
    for score in scores:
        if score.required and not (score.passed or score.skipped or score.score is None):
            issues.append((score.step, score.message or f"the {score.type} check failed"))
    by_step = defaultdict(list)
    for score in trial.scores:
        if score.score is not None and not score.skipped:
            by_step[score.step].append(score.score)
    means = {step: fmean(values) for step, values in by_step.items()}
    return _Remembered(trial.status == "passed", sorted(set(issues)), means)


def _summary(runs: list[_Remembered]) -> str:
    passed = sum(run.passed for run in runs)
    lines = [f"## Earlier runs of this workflow ({pluralize(len(runs), 'run')}, {passed} passed)"]
    if issues := Counter(issue for run in runs for issue in run.issues):
        lines += ["", "Mistakes to avoid:"]
        for (step, message), count in issues.most_common(_ISSUES_SHOWN):
            lines.append(f"- {_named(step)}: {shorten(message, 200)} ({pluralize(count, 'run')})")
    scores = defaultdict(list)
    for run in runs:
        for step, score in run.scores.items():
            scores[step].append(score)
    if scores:
        lines += ["", "Mean check scores, from 0 to 1:"]
        lines += [f"- {_named(step)}: {fmean(values):.2f}" for step, values in scores.items()]
    return "\n".join(lines)


def _named(step: str) -> str:
    return shorten(step) or "the answer"
