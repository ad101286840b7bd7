"""`evalgate advanced calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import drive, finish, open_project


def calibrate(
    labels: Annotated[
        Path, Argument(help="People's labels, beside the judge's verdicts or the outputs.")
    ],
    workflow: Annotated[
        str | None,
        Option("--workflow", metavar="NAME", help="Run this workflow's judge on the outputs."),
    ] = None,
    check: Annotated[
        str | None, Option("--check", metavar="NAME", help="Which judge, if several.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="FIELD=NAME", help="Name a column, as in human=rating."),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option("--only", metavar="COLUMN=VALUE", help="Only these rows; repeatable."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option("--threshold", metavar="X", help="The judge's pass mark.", min=0, max=1),
    ] = None,
    traces: Annotated[
        list[Path] | None,
        Option("-d", "--dir", metavar="DIR|TRACE", help="Correct this run's judged pass rate."),
    ] = None,
    model: Annotated[
        str | None, Option("-m", "--model", metavar="MODEL", help="Try another judge model.")
    ] = None,
    concurrency: Annotated[
        int | None,
        Option(
            "-j", "--concurrency", metavar="N", help="At most this many outputs at once.", min=1
        ),
    ] = None,
    max_budget_usd: Annotated[
        float | None,
        Option("--max-budget-usd", metavar="USD", help="Never spend more than this.", min=0),
    ] = None,
    reuse: Annotated[
        list[Path] | None,
        Option("--reuse", metavar="TRACE", help="Call only for what these traces lack."),
    ] = None,
    *,
    where: ProjectOptions,
    output: OutputOptions,
) -> None:
    """Measure a judge against people's labels, and correct its pass rate."""
    from evalgate.commands.calibrate.command import calibrate as calibrate_judge
    from evalgate.commands.calibrate.options import CalibrationOptions

    options = CalibrationOptions(
        labels,
        columns=columns or [],
        only=only or [],
        threshold=threshold,
        traces=traces or [],
        check=check,
        workflow=workflow,
        model=model,
        concurrency=concurrency,
        max_budget_usd=max_budget_usd,
        reuse=reuse or [],
    )
    project = open_project(where)
    finish(drive(lambda observer: calibrate_judge(project, options, observer), output), output)
