"""`advanced gate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import drive, finish, open_project


def gate(
    traces: Annotated[
        list[str] | None,
        Argument(metavar="[TRACE|DIR|-]...", help="By default the traces folder."),
    ] = None,
    rules: Annotated[
        list[Path] | None,
        Option("-r", "--rules", metavar="FILE", help="A rule file, by path or name; repeatable."),
    ] = None,
    results: Annotated[
        Path | None, Option(metavar="FILE", help="Gate eddgate's eval-results.json instead.")
    ] = None,
    workflow: Annotated[str | None, Option(metavar="NAME", help="Only this workflow.")] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="Only this variant.")] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="The snapshot for rules that compare.")
    ] = None,
    *,
    where: ProjectOptions,
    output: OutputOptions,
) -> None:
    """Apply rules to saved trials.

    Without --rules, the workflow's own rules and gate-rules/WORKFLOW.yaml apply; if there are
    none, gate-rules/default.yaml does.
    """
    from evalgate.base.errors import UsageError
    from evalgate.commands.gate import gate_results, gate_traces
    from evalgate.project.rules import named_rules

    project = open_project(where)
    if results and (traces or workflow or variant or baseline):
        raise UsageError("--results takes the place of traces. Give one or the other.")
    if results:
        finish(gate_results(project, results, rules or ()), output)
    given = named_rules(project, rules or ())
    notes: list[str] = []
    report = drive(
        lambda _: gate_traces(
            project,
            traces or [project.traces_dir],
            given,
            workflow=workflow,
            variant=variant,
            baseline=baseline,
            note=notes.append,
        ),
        output,
    )
    report.notes += notes
    finish(report, output)
