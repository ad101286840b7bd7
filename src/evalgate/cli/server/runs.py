"""Posted runs as the API shows them. Their traces are the only store."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.cli.server.queue import MARK, RunQueue
from evalgate.trials import StepRecord, Trial, Usage, no_usage
from evalgate.trials.reader import read_trials

_RUN_ID = re.compile(rf"([\w.-]*)-(\d{{8}}-\d{{6}}){MARK}[0-9a-f]{{16}}")
_CUT_OFF = "the run was cut off before it finished."
_STEP_STATUS = {"passed": "success", "error": "failed"}


def newest_run_ids(traces: Path, limit: int) -> list[str]:
    """Return the ids of the latest posted runs, the newest first."""
    found = (_RUN_ID.fullmatch(path.stem) for path in traces.glob(f"*{MARK}*.jsonl"))
    return [run[0] for run in sorted(filter(None, found), key=lambda run: run[2])[::-1][:limit]]


def describe_run(
    run_id: str, traces: Path, queue: RunQueue, *, whole: bool
) -> dict[str, Any] | None:
    """Return a run's JSON, with its result only if `whole`. None if there is no such run."""
    path = traces / f"{run_id}.jsonl"
    if not (named := _RUN_ID.fullmatch(run_id)) or len(run_id) > 200 or not path.is_file():
        return None
    posted = datetime.strptime(named[2], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    run: dict[str, Any] = {
        "runId": run_id,
        "status": "running",
        "workflow": named[1],
        "startedAt": _moment(posted.timestamp()),
        "completedAt": None,
    }
    result = error = None
    if run_id not in queue.unfinished:
        run["completedAt"] = _moment(path.stat().st_mtime)
        if trial := _trial(path):
            result, error = _result(trial), trial.reason or None
        else:
            error = queue.failures.get(run_id, _CUT_OFF)
        run["status"] = "completed" if result and result["status"] != "failed" else "failed"
    return run | {"result": result, "error": error} if whole else run


def _trial(path: Path) -> Trial | None:
    try:
        return next(read_trials([path]), None)
    except UsageError:
        return None


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}Z"


def _result(trial: Trial) -> dict[str, Any]:
    """`partial` means that there is an answer, and that it failed a check."""
    status = "success" if trial.status == "passed" else "partial"
    return {
        "workflowName": trial.workflow,
        "traceId": trial.run.id,
        "status": "failed" if trial.blocked or trial.status == "error" else status,
        "output": None if trial.blocked else trial.output,
        "totalDurationMs": round(trial.seconds * 1000),
        "totalTokens": _tokens(trial.usage),
        "totalCostEstimate": trial.usage.cost_usd,
        "steps": [_step(step, trial) for step in trial.steps],
    }


def _step(step: StepRecord, trial: Trial) -> dict[str, Any]:
    calls = [call for attempt in step.attempts for call in attempt.calls]
    fault = step.attempts[-1].fault if step.attempts else None
    scores = [score for score in trial.scores if score.step == step.id and not score.skipped]
    judged = [score for score in scores if score.is_judge]
    failures = [score for score in scores if not score.passed and score not in judged]
    shown: dict[str, Any] = {
        "stepId": step.id,
        "status": _STEP_STATUS.get(step.status, step.status),
        "output": step.output,
        "error": fault.message if fault else None,
        "trace": [{"attempt": n, "calls": len(a.calls)} for n, a in enumerate(step.attempts, 1)],
        "durationMs": round(step.seconds * 1000),
        "tokenUsage": _tokens(sum((call.usage for call in calls), no_usage())),
    }
    if len(judged) < len(scores):
        shown["validation"] = {
            "passed": not any(score.required for score in failures),
            "failures": [
                {"rule": {"type": s.type, "message": s.message or s.reason}} for s in failures
            ],
        }
    if judged:
        worst = min(judged, key=lambda score: score.score or 0)
        shown["evaluation"] = {
            "score": worst.score,
            "passed": worst.passed,
            "reasoning": worst.reason,
        }
    return shown


def _tokens(usage: Usage) -> dict[str, int | None]:
    return {"input": usage.input_tokens, "output": usage.output_tokens}
