"""The Python API. Every other module of evalgate is private."""

# ruff: noqa: E402
from evalgate.base.errors import EvalgateError, InconclusiveError, UsageError, require_posix

require_posix()  # before an import fails with a message that explains nothing

from evalgate.api.definitions import case, workflow
from evalgate.api.options import Options
from evalgate.api.verbs import (
    accept,
    analyze,
    compare,
    diff,
    gate,
    read_trials,
    rescore,
    run,
    snapshot,
)
from evalgate.checks import Result, Subject
from evalgate.gate.stats import Change
from evalgate.report.cases import CaseResult
from evalgate.report.model import Report
from evalgate.spec import Case
from evalgate.trials import Score, Trial
from evalgate.trials.verdict import Verdict
from evalgate.worker.definitions import evaluator
from evalgate.worker.types import Adapter, Context, StepResult

__all__ = [
    "Adapter",
    "Case",
    "CaseResult",
    "Change",
    "Context",
    "EvalgateError",
    "InconclusiveError",
    "Options",
    "Report",
    "Result",
    "Score",
    "StepResult",
    "Subject",
    "Trial",
    "UsageError",
    "Verdict",
    "accept",
    "analyze",
    "case",
    "compare",
    "diff",
    "evaluator",
    "gate",
    "read_trials",
    "rescore",
    "run",
    "snapshot",
    "workflow",
]
