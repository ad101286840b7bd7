"""The flags that commands share. A parameter of one of these types becomes all of its flags."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from typer import Option

from evalgate.runner.options import ProjectOptions, RunOptions

__all__ = ["OutputOptions", "ProjectOptions", "RunOptions", "with_flags"]


@dataclass(frozen=True)
class OutputOptions:
    json: bool = False
    quiet: bool = False
    reports: list[Path] = field(default_factory=list)


def _flag(names: str, metavar: str | None, text: str, **settings: Any) -> Any:
    return Option(*names.split(), metavar=metavar, help=text, show_default=False, **settings)


_FLAGS: dict[type, dict[str, Any]] = {
    ProjectOptions: {
        "root": _flag("--root", "DIR", "The project's folder.", envvar="EVALGATE_ROOT"),
        "workflows_dir": _flag("-w --workflows", "DIR", "Another folder of workflows."),
        "prompts_dir": _flag("--prompts", "DIR", "Another folder of prompts."),
    },
    RunOptions: {
        "input": _flag("-i --input", "FILE|TEXT|-", "Run this one input, not the cases."),
        "cases": _flag("--cases", "FILE", "Another file or folder of cases."),
        "columns": _flag("--column", "FIELD=NAME", "Name a column, as in input=text."),
        "case_ids": _flag("--case", "ID", "Only this case; repeatable."),
        "tags": _flag("--tag", "TAG", "Only cases with this tag; repeatable."),
        "split": _flag("--split", "NAME", "Only cases of this split."),
        "sample": _flag("--sample", "N|N%|auto", "A sample of the cases; auto is for test diff."),
        "seed": _flag("--seed", "N", "The seed for sampling."),
        "shard": _flag("--shard", "I/N", "Only the Ith of N parts of the cases."),
        "variants": _flag("--variant", "NAME", 'A variant, or "all"; repeatable.'),
        "models": _flag("-m --model", "MODEL", "Another model; repeatable. Judges keep theirs."),
        "effort": _flag("-e --effort", "LEVEL", "low, medium, high, xhigh or max."),
        "thinking": _flag("--thinking", "MODE", "adaptive, disabled, or a number of tokens."),
        "trials": _flag("-n --trials", "N", "Repeats of each case.", min=1),
        "concurrency": _flag("-j --concurrency", "N", "At most this many trials at once.", min=1),
        "max_budget_usd": _flag("--max-budget-usd", "USD", "Never spend more than this.", min=0),
        "batch": _flag("--batch", None, "Use Message Batches: half price, slower."),
        "cluster": _flag("--cluster", "ADDRESS", "Run on this Dask scheduler."),
        "dry_run": _flag("--dry-run", None, "Show the plan and its cost; call nothing."),
        "no_memory": _flag("--no-memory", None, "With -i: ignore what earlier runs showed."),
        "trace": _flag("--trace-jsonl", "PATH|-", "Write trials here, not under traces/."),
        "resume": _flag("--resume", "TRACE", "Finish this run, and redo its errors."),
        "reuse": _flag("--reuse", "TRACE", "Call only for what these traces lack."),
        "replay": _flag("--replay", "TRACE", "Take replies from these traces; never call."),
    },
    OutputOptions: {
        "json": _flag("--json", None, "Print the report as JSON."),
        "quiet": _flag("-q --quiet", None, "Print errors only."),
        "reports": _flag("--report", "FILE", "Also write .html, .md, .xml (JUnit) or .json."),
    },
}


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command with each options parameter spread out, as typer wants it."""
    hints = get_type_hints(command, include_extras=True)
    bundles = {
        name: hint for name, hint in hints.items() if isinstance(hint, type) and hint in _FLAGS
    }
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        parameter.replace(kind=keyword, annotation=hints[name])
        for name, parameter in inspect.signature(command).parameters.items()
        if name not in bundles
    ]
    for bundle in bundles.values():
        for each in fields(bundle):
            default = None if each.default is MISSING else each.default
            annotation: Any = Annotated[each.type, _FLAGS[bundle][each.name]]
            parameters.append(
                inspect.Parameter(each.name, keyword, default=default, annotation=annotation)
            )

    def spread(**arguments: Any) -> None:
        for name, bundle in bundles.items():
            given = {each.name: arguments.pop(each.name) for each in fields(bundle)}
            arguments[name] = bundle(**_prepared(given))
        command(**arguments)

    spread.__doc__ = command.__doc__
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread


def _prepared(given: dict[str, Any]) -> dict[str, Any]:
    if given.get("input") is not None:
        from evalgate.project.inputs import read_input

        given["input"] = read_input(given["input"])
    if given.get("reports"):
        from evalgate.report.files import check_paths

        check_paths(given["reports"])
    return {name: value for name, value in given.items() if value is not None}
