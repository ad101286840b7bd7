"""What a shell asks of `advanced improve`, beside the options of any run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ImproveOptions:
    """What is left unset comes from the workflow's `improve` block."""

    candidates: Sequence[str] = ()  # FILE or ROLE=FILE: judge these, and search for nothing
    roles: Sequence[str] = ()
    proposer: str | None = None
    max_calls: int | None = None
    min_improvement: float | None = None
    output_dir: Path | None = None
    apply: bool = False
    unvalidated: bool = False  # lets `apply` write suggestions that no gate has seen
