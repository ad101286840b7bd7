"""The Python API. Every other module of evalgate is private."""

from evalgate.api.definitions import case, evaluator, workflow
from evalgate.api.verbs import compare, diff, gate, run, snapshot
from evalgate.base.errors import EvalgateError, InconclusiveError, UsageError
from evalgate.checks import Result, Subject
from evalgate.report.model import Report
from evalgate.spec import Case
from evalgate.worker.types import Adapter, Context, StepResult

__all__ = [
    "Adapter",
    "Case",
    "Context",
    "EvalgateError",
    "InconclusiveError",
    "Report",
    "Result",
    "StepResult",
    "Subject",
    "UsageError",
    "case",
    "compare",
    "diff",
    "evaluator",
    "gate",
    "run",
    "snapshot",
    "workflow",
]
