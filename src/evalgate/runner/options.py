"""What a shell asks of a run. It imports nothing heavy, as the command line is built from it."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ProjectOptions:
    root: Path = Path()
    workflows_dir: Path | None = None
    prompts_dir: Path | None = None


@dataclass(frozen=True)
class RunOptions:
    # Which cases
    input: str | None = None  # the text itself; only the command line turns a path into text
    cases: Path | None = None
    columns: list[str] = field(default_factory=list)  # such as "input=text"
    case_ids: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    split: str | None = None
    sample: str | None = None  # a count, a share, or "auto"
    seed: int | None = None
    shard: str | None = None
    # Which systems
    variants: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    effort: str | None = None
    thinking: str | None = None
    trials: int | None = None
    # How to call
    concurrency: int | None = None
    max_budget_usd: float | None = None
    batch: bool = False
    cluster: str | None = None
    dry_run: bool = False
    no_memory: bool = False
    # Traces
    trace: str | None = None  # a path, or "-" for stdout
    resume: Path | None = None
    reuse: list[Path] = field(default_factory=list)
    replay: list[Path] = field(default_factory=list)
