"""The options that the API's verbs take, typed so that an editor and a type checker know them."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypedDict, get_args, get_origin

from evalgate.base.errors import UsageError, suggest
from evalgate.project.folder import Project
from evalgate.runner.options import ProjectOptions, RunOptions

Paths = str | Path | Sequence[str | Path]


class RescoreOptions(TypedDict, total=False):
    """The options of `rescore`, which a run has too. None means the default."""

    root: str | Path | None
    workflows_dir: str | Path | None
    prompts_dir: str | Path | None
    cases: str | Path | None
    columns: Sequence[str] | None
    variants: Sequence[str] | None
    concurrency: int | None
    max_budget_usd: float | None
    trace: str | Path | None
    reuse: Paths | None


class Options(RescoreOptions, total=False):
    """The options of `evalgate run`. Here `input` is always the text itself."""

    input: str | None
    case_ids: Sequence[str] | None
    tags: Sequence[str] | None
    split: str | None
    sample: str | int | None
    seed: int | None
    shard: str | None
    models: Sequence[str] | None
    effort: str | None
    thinking: str | int | None
    trials: int | None
    batch: bool
    cluster: str | None
    dry_run: bool
    no_memory: bool
    resume: str | Path | None
    replay: Paths | None


def read_options(given: Mapping[str, Any], allowed: type) -> tuple[Project, RunOptions]:
    """Return what the command line would have made of these. Raises UsageError."""
    for name in given.keys() - allowed.__annotations__.keys():
        raise UsageError(f'there is no option "{name}". {suggest(name, allowed.__annotations__)}')
    where = _converted(given, ProjectOptions)
    return Project(**where), RunOptions(**_converted(given, RunOptions))


def _converted(given: Mapping[str, Any], bundle: type) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for each in fields(bundle):
        if (value := given.get(each.name)) is None:
            continue
        if (least := each.metadata.get("min")) is not None and value < least:
            raise UsageError(f"{each.name} must be at least {least}.")
        kind: Any = next(iter(get_args(each.type)), each.type)
        if get_origin(each.type) is list:
            values[each.name] = [kind(one) for one in as_list(value)]
        else:
            values[each.name] = kind(value) if kind in (str, Path) else value
    return values


def as_list(value: Any) -> list[Any]:
    """Take one text or path as a list of one."""
    return [value] if isinstance(value, str | Path) else list(value)
