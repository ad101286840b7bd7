"""What a shell asks of a run. It imports nothing heavy, as the command line is built from it."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any


def flag(names: str, metavar: str | None, text: str, **settings: Any) -> dict[str, Any]:
    """Return a field's metadata: its flags, its help, and other settings of typer's `Option`."""
    return {"names": names.split(), "metavar": metavar, "help": text, **settings}


def flag_of(name: str) -> str:
    """Return the long flag of a field of `RunOptions`, such as `--case` for `case_ids`."""
    return str(next(each for each in fields(RunOptions) if each.name == name).metadata["names"][-1])


@dataclass(frozen=True)
class ProjectOptions:
    """Where a project's files are."""

    root: Path = field(
        default=Path(),
        metadata=flag("--root", "DIR", "The project's folder.", envvar="EVALGATE_ROOT"),
    )
    workflows_dir: Path | None = field(
        default=None, metadata=flag("-w --workflows", "DIR", "Another folder of workflows.")
    )
    prompts_dir: Path | None = field(
        default=None, metadata=flag("--prompts", "DIR", "Another folder of prompts.")
    )


@dataclass(frozen=True)
class RunOptions:
    """Every option of a run. A new field becomes a flag; `api.Options` must list it too.

    `input` is the text itself: only the command line turns a path into text.
    """

    # Which cases
    input: str | None = field(
        default=None,
        metadata=flag("-i --input", "FILE|TEXT|-", "Run this one input, not the cases."),
    )
    cases: Path | None = field(
        default=None, metadata=flag("--cases", "FILE", "Another file or folder of cases.")
    )
    columns: list[str] = field(
        default_factory=list,
        metadata=flag("--column", "FIELD=NAME", "Name a column, as in input=text."),
    )
    case_ids: list[str] = field(
        default_factory=list, metadata=flag("--case", "ID", "Only this case; repeatable.")
    )
    tags: list[str] = field(
        default_factory=list, metadata=flag("--tag", "TAG", "Only cases with this tag; repeatable.")
    )
    split: str | None = field(
        default=None, metadata=flag("--split", "NAME", "Only cases of this split.")
    )
    sample: str | None = field(
        default=None,
        metadata=flag("--sample", "N|N%|auto", "A sample of the cases; auto is for test diff."),
    )
    seed: int | None = field(default=None, metadata=flag("--seed", "N", "The seed for sampling."))
    shard: str | None = field(
        default=None, metadata=flag("--shard", "I/N", "Only the Ith of N parts of the cases.")
    )
    # Which systems
    variants: list[str] = field(
        default_factory=list, metadata=flag("--variant", "NAME", 'A variant, or "all"; repeatable.')
    )
    models: list[str] = field(
        default_factory=list,
        metadata=flag("-m --model", "MODEL", "Another model; repeatable. Judges keep theirs."),
    )
    effort: str | None = field(
        default=None,
        metadata=flag("-e --effort", "LEVEL", "none, minimal, low, medium, high, xhigh or max."),
    )
    thinking: str | None = field(
        default=None,
        metadata=flag("--thinking", "MODE", "adaptive, disabled, or a number of tokens."),
    )
    trials: int | None = field(
        default=None, metadata=flag("-n --trials", "N", "Repeats of each case.", min=1)
    )
    # How to call
    concurrency: int | None = field(
        default=None,
        metadata=flag("-j --concurrency", "N", "At most this many trials at once.", min=1),
    )
    max_budget_usd: float | None = field(
        default=None, metadata=flag("--max-budget-usd", "USD", "Never spend more than this.", min=0)
    )
    batch: bool = field(
        default=False, metadata=flag("--batch", None, "Use Message Batches: half price, slower.")
    )
    cluster: str | None = field(
        default=None, metadata=flag("--cluster", "ADDRESS", "Run on this Dask scheduler.")
    )
    dry_run: bool = field(
        default=False, metadata=flag("--dry-run", None, "Show the plan and its cost; call nothing.")
    )
    no_memory: bool = field(
        default=False,
        metadata=flag("--no-memory", None, "With -i: ignore what earlier runs showed."),
    )
    # Traces
    trace: str | None = field(
        default=None,
        metadata=flag("--trace-jsonl", "PATH|-", "Write trials here, not under traces/."),
    )
    resume: Path | None = field(
        default=None, metadata=flag("--resume", "TRACE", "Finish this run, and redo its errors.")
    )
    reuse: list[Path] = field(
        default_factory=list,
        metadata=flag("--reuse", "TRACE", "Call only for what these traces lack."),
    )
    replay: list[Path] = field(
        default_factory=list,
        metadata=flag("--replay", "TRACE", "Take replies from these traces; never call."),
    )
