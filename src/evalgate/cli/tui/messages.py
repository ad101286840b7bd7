"""What a command's process tells the UI."""

from collections import Counter, deque
from dataclasses import dataclass, field

from evalgate.analyze.spend import Spend
from evalgate.commands.improve import PromptEdit
from evalgate.report.model import Report

KEPT_LINES = 200


@dataclass
class StepProgress:
    """One step's running count and results, over all trials so far."""

    running: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    spend: Spend = field(default_factory=Spend)


@dataclass
class Progress:
    """All that the dashboard shows. Its size does not grow with the run."""

    planned: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    steps: dict[str, StepProgress] = field(default_factory=dict)
    spend: Spend = field(default_factory=Spend)
    reused: int = 0
    trials: deque[list[str]] = field(default_factory=lambda: deque(maxlen=KEPT_LINES))
    notes: deque[str] = field(default_factory=lambda: deque(maxlen=KEPT_LINES))


@dataclass
class Approval:
    """A question. The UI answers True or False."""

    step: str
    text: str


@dataclass
class Ending:
    """A command's last message: its report, and any edits to review."""

    report: Report
    edits: list[PromptEdit] = field(default_factory=list)
    is_error: bool = False  # the report holds nothing but the message


def failure(message: str) -> Ending:
    """Return the ending of a command that gave a message and no report."""
    return Ending(Report("error", message), is_error=True)
