"""The flags that commands share. A parameter of one of these types becomes all of its flags."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from typer import Argument, Option

from evalgate.runner.options import ProjectOptions, RunOptions, flag

__all__ = [
    "MaxCalls",
    "OutputOptions",
    "ProjectOptions",
    "RunOptions",
    "WorkflowArgument",
    "with_flags",
]

WorkflowArgument = Annotated[str, Argument(help="A workflow's name or path.")]
MaxCalls = Annotated[int | None, Option(metavar="N", min=1, help="Never make more model calls.")]


@dataclass(frozen=True)
class OutputOptions:
    """Where a command's report goes."""

    json: bool = field(default=False, metadata=flag("--json", None, "Print the report as JSON."))
    quiet: bool = field(default=False, metadata=flag("-q --quiet", None, "Print errors only."))
    reports: list[Path] = field(
        default_factory=list,
        metadata=flag("--report", "FILE", "Also write .html, .md, .xml (JUnit) or .json."),
    )


_BUNDLES = (ProjectOptions, RunOptions, OutputOptions)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command with each options parameter spread out, as typer wants it."""
    hints = get_type_hints(command, include_extras=True)
    bundles = {name: hint for name, hint in hints.items() if hint in _BUNDLES}
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        parameter.replace(kind=keyword, annotation=hints[name])
        for name, parameter in inspect.signature(command).parameters.items()
        if name not in bundles
    ]
    for bundle in bundles.values():
        for each in fields(bundle):
            default = None if each.default is MISSING else each.default
            settings = dict(each.metadata)
            option = Option(*settings.pop("names"), show_default=False, **settings)
            annotation: Any = Annotated[each.type, option]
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
