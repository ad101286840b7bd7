"""`test snapshot`, `test diff`, `test accept` and `test list`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgate.base.errors import UsageError
from evalgate.cli.options import OutputOptions, ProjectOptions, RunOptions
from evalgate.cli.shell import drive, finish, open_project

WorkflowName = Annotated[str | None, Argument(metavar="[WORKFLOW]", help="A name or a path.")]
Traces = Annotated[
    list[str] | None,
    Option("-d", "--dir", metavar="DIR|TRACE|-", help="Use saved traces, and call nothing."),
]
Against = Annotated[
    str | None, Option(metavar="REF", help="Judge by this revision, and replay what is unchanged.")
]
Baseline = Annotated[Path | None, Option(metavar="FILE|DIR", help="Take the snapshot from here.")]
Rules = Annotated[
    list[Path] | None,
    Option("-r", "--rules", metavar="FILE", help="More rules, by path or name; repeatable."),
]
Fresh = Annotated[bool, Option("--fresh", help="Replay nothing: call the model for every case.")]


def snapshot(
    workflow: WorkflowName = None,
    traces: Traces = None,
    accept: Annotated[
        bool, Option("--accept", help="Replace the snapshot even with a worse one.")
    ] = False,
    update: Annotated[
        bool, Option("--update", help="Run only the cases that changed since the snapshot.")
    ] = False,
    fresh: Fresh = False,
    *,
    where: ProjectOptions,
    options: RunOptions,
    output: OutputOptions,
) -> None:
    """Save today's results as the baseline, in snapshots/."""
    from evalgate.commands.snapshot.command import snapshot_traces, snapshot_workflow

    project = open_project(where)
    if workflow and not traces:
        report = drive(
            lambda observer: snapshot_workflow(
                project, workflow, options, observer, accept=accept, update=update, fresh=fresh
            ),
            output,
        )
        finish(report, output)
    sources, variant = _saved(traces, options, "snapshot")
    if update or fresh:
        raise UsageError("--update and --fresh call the model, and -d never does. Drop one.")
    report = drive(
        lambda observer: snapshot_traces(
            project, sources, workflow=workflow, variant=variant, accept=accept, note=observer.note
        ),
        output,
    )
    finish(report, output)


def diff(
    workflow: WorkflowName = None,
    traces: Traces = None,
    against: Against = None,
    baseline: Baseline = None,
    rules: Rules = None,
    fresh: Fresh = False,
    recheck: Annotated[
        bool, Option("--recheck", help="On a failure, say whether the old system fails too.")
    ] = False,
    *,
    where: ProjectOptions,
    options: RunOptions,
    output: OutputOptions,
) -> None:
    """Tell whether the system got worse than its snapshot, beyond re-run noise.

    The workflow's own rules and gate-rules/WORKFLOW.yaml apply too.
    """
    from evalgate.commands.diff.criteria import DiffOptions

    project, given = (
        open_project(where),
        DiffOptions(against, baseline, rules or (), recheck, fresh),
    )
    if workflow and not traces:
        from evalgate.commands.diff.command import diff_workflow

        report = drive(
            lambda observer: diff_workflow(project, workflow, options, observer, given), output
        )
        finish(report, output)
    from evalgate.commands.diff.from_traces import diff_traces

    sources, variant = _saved(traces, options, "diff")
    report = drive(
        lambda observer: diff_traces(
            project, sources, given, workflow=workflow, variant=variant, note=observer.note
        ),
        output,
    )
    finish(report, output)


def accept(
    workflow: Annotated[str, Argument(metavar="WORKFLOW", help="A name or a path.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why the change is intended.")],
    against: Annotated[
        str | None,
        Option(metavar="REF", help="First diff against this, unless that was just done."),
    ] = None,
    baseline: Baseline = None,
    rules: Rules = None,
    fresh: Fresh = False,
    *,
    where: ProjectOptions,
    options: RunOptions,
    output: OutputOptions,
) -> None:
    """Accept what the last diff found, in a file to commit with the change."""
    from evalgate.commands.accept.command import accept_findings
    from evalgate.commands.diff.criteria import DiffOptions

    project, given = open_project(where), DiffOptions(against, baseline, rules or (), fresh=fresh)
    report = drive(
        lambda observer: accept_findings(project, workflow, reason, options, observer, given),
        output,
    )
    finish(report, output)


def list_snapshots(*, where: ProjectOptions, output: OutputOptions) -> None:
    """List the snapshots."""
    from evalgate.commands.snapshot.listing import snapshots_report

    finish(snapshots_report(open_project(where)), output)


def _saved(
    traces: list[str] | None, options: RunOptions, verb: str
) -> tuple[list[str], str | None]:
    """Return the traces and the variant. Options for a run are refused rather than ignored."""
    if not traces:
        raise UsageError(
            f"name a workflow, as in `evalgate test {verb} example`, or saved traces with -d DIR."
        )
    unset = RunOptions(variants=options.variants[:1])
    if any(getattr(options, each.name) != getattr(unset, each.name) for each in fields(options)):
        raise UsageError(
            "-d takes saved traces as they are, so of the options for a run only one --variant "
            "applies. Give the others to `evalgate run`."
        )
    return traces, next((name for name in options.variants if name != "all"), None)
