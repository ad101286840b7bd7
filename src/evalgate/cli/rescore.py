"""`advanced eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgate.cli.options import OutputOptions, ProjectOptions, RunOptions
from evalgate.cli.shell import drive, finish, open_project
from evalgate.cli.streams import stdout


def rescore(
    workflow: Annotated[str, Argument(help="The workflow whose checks apply.")],
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="[TRACE|DIR|-]...",
            help="Or a spreadsheet of outputs. By default the traces folder.",
        ),
    ] = None,
    cases: Annotated[
        Path | None, Option(metavar="FILE", help="Other cases; they may hold their own outputs.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="FIELD=NAME", help="Name a column, as in output=reply."),
    ] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Only this variant.")] = None,
    concurrency: Annotated[
        int | None, Option("-j", "--concurrency", metavar="N", min=1, help="Trials at once.")
    ] = None,
    max_budget_usd: Annotated[
        float | None, Option(metavar="USD", min=0, help="Never spend more than this on judges.")
    ] = None,
    reuse: Annotated[
        list[Path] | None, Option(metavar="TRACE", help="Ask judges only what these traces lack.")
    ] = None,
    trace: Annotated[
        str | None,
        Option("--trace-jsonl", metavar="PATH|-", help="Write the rescored trials here."),
    ] = None,
    results: Annotated[
        Path | None,
        Option("-o", "--results", metavar="FILE", help="Also write eddgate's eval-results.json."),
    ] = None,
    *,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Score saved trials, or outputs made elsewhere, with today's checks.

    Only judges are called. It measures, and leaves the verdict to a gate: when stdout is no
    terminal the trials go there, ready for `| evalgate advanced gate -`.
    """
    from evalgate.commands.rescore.command import rescore_saved

    piped = not (output.json or results or stdout().isatty())
    options = RunOptions(
        cases=cases,
        columns=columns or [],
        variants=[variant] if variant else [],
        concurrency=concurrency,
        max_budget_usd=max_budget_usd,
        reuse=reuse or [],
        trace=trace or ("-" if piped else None),
    )
    project = open_project(where)
    report = drive(
        lambda observer: rescore_saved(
            project, workflow, sources or (), options, observer, results=results
        ),
        output,
    )
    finish(report, output)
