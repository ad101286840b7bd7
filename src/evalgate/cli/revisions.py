"""`advanced diff-eval` and `advanced version-diff`."""

from typing import Annotated

from typer import Argument, Option

from evalgate.cli.options import OutputOptions, ProjectOptions, RunOptions, WorkflowArgument
from evalgate.cli.shell import drive, finish, open_project

Old = Annotated[str | None, Argument(metavar="[OLD]", help="A git revision, or OLD..NEW.")]
New = Annotated[str | None, Argument(metavar="[NEW]", help="By default the working tree.")]


def diff_eval(
    workflow: WorkflowArgument,
    old: Old = None,
    new: New = None,
    run: Annotated[
        bool, Option("--run", help="Run both revisions, on today's cases and checks.")
    ] = False,
    *,
    options: RunOptions,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Tell whether a workflow scores worse at one commit than at another.

    It reads their snapshots or saved traces, and calls nothing without --run. With no revision,
    it looks at uncommitted changes, or else at the last commit.
    """
    from evalgate.commands.diff_eval.command import diff_revisions

    project = open_project(where)
    report = drive(
        lambda observer: diff_revisions(project, workflow, options, observer, old, new, run=run),
        output,
    )
    finish(report, output)


def version_diff(
    old: Old = None, new: New = None, *, output: OutputOptions, where: ProjectOptions
) -> None:
    """Show how prompts, workflows and rules changed between commits.

    With no revision, it shows uncommitted changes, or else the last commit.
    """
    from evalgate.commands.version_diff import diff_versions

    finish(diff_versions(open_project(where), old, new), output)
