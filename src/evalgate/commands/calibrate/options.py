"""What a shell asks of a calibration."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class CalibrationOptions:
    """The options of `advanced calibrate`."""

    labels: Path
    columns: list[str] = field(default_factory=list)  # such as "human=rating"
    only: list[str] = field(default_factory=list)  # such as "judge=GPT-4"
    threshold: float | None = None
    traces: list[Path] = field(default_factory=list)  # whose judged pass rate to correct
    check: str | None = None
    # To run a judge, rather than read its verdicts
    workflow: str | None = None
    model: str | None = None
    concurrency: int | None = None
    max_budget_usd: float | None = None
    reuse: list[Path] = field(default_factory=list)
