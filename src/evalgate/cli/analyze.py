"""The `analyze` command."""

from typing import Annotated

from typer import Option

from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.scope import Folders, Since, Traces, Until, WorkflowName
from evalgate.cli.shell import finish, open_project


def analyze(
    traces: Traces = None,
    folders: Folders = None,
    context: Annotated[
        bool, Option("--context", help="Show where tokens and money go instead.")
    ] = False,
    generate_rules: Annotated[
        bool, Option("--generate-rules", help="Write rules that the next run loads.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="With --generate-rules: show them, and write nothing.")
    ] = False,
    top: Annotated[int, Option("--top", metavar="N", min=0, help="Clusters to explain.")] = 4,
    workflow: WorkflowName = None,
    since: Since = None,
    until: Until = None,
    *,
    where: ProjectOptions,
    output: OutputOptions,
) -> None:
    """Explain the failures in saved traces, with no model call."""
    from evalgate.base.errors import UsageError
    from evalgate.commands.analyze.scope import Scope

    if context and generate_rules:
        raise UsageError("--context and --generate-rules are two reports. Ask for one at a time.")
    project = open_project(where)
    scope = Scope([*(traces or ()), *(folders or ())], workflow, since, until)
    if context:
        from evalgate.commands.analyze.context import analyze_context

        finish(analyze_context(project, scope), output)
    if generate_rules:
        from evalgate.commands.analyze.rules import generate

        finish(generate(project, scope, dry_run=dry_run), output)
    from evalgate.commands.analyze.failures import analyze_failures

    finish(analyze_failures(project, scope, top=top), output)
