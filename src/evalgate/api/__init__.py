"""The Python API. Every other module of evalgate is private."""

from evalgate.api.definitions import case, evaluator, workflow
from evalgate.api.verbs import compare, diff, gate, run, snapshot
from evalgate.base.errors import EvalgateError, InconclusiveError, UsageError
from evalgate.checks import Result, Subject
from evalgate.report.model import Report
from evalgate.runner.context import Adapter, Context, StepResult
from evalgate.spec import Case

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
