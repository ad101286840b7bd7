"""`evalgate advanced improve`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from evalgate.cli.options import OutputOptions, ProjectOptions, RunOptions
from evalgate.cli.shell import drive, finish, open_project


def _flag(names: str, metavar: str | None, text: str, **settings: Any) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=text, show_default=False, **settings)


def improve(
    workflow: Annotated[str | None, typer.Argument(help="A name or a path.")] = None,
    max_calls: Annotated[
        int | None, _flag("--max-calls", "N", "Never make more model calls; default 600.", min=1)
    ] = None,
    proposer: Annotated[
        str | None, _flag("--proposer", "MODEL", "The model that rewrites prompts.")
    ] = None,
    roles: Annotated[
        list[str] | None, _flag("--role", "ROLE", "Tune only this prompt; repeatable.")
    ] = None,
    candidates: Annotated[
        list[str] | None, _flag("--candidate", "[ROLE=]FILE", "Judge this prompt; do not search.")
    ] = None,
    min_improvement: Annotated[
        float | None,
        _flag("--min-improvement", "SHARE", "The least gain; 0.05 is 5 points.", min=0, max=1),
    ] = None,
    traces: Annotated[
        list[str] | None,
        _flag("-d --dir", "DIR|TRACE|-", "Suggest edits from these traces, or judge --candidate."),
    ] = None,
    output_dir: Annotated[
        Path | None, _flag("--output-dir", "DIR", "Where the audit goes; default outputs/.")
    ] = None,
    apply: Annotated[bool, _flag("--apply", None, "Write the prompt if it is accepted.")] = False,
    unvalidated: Annotated[
        bool, _flag("--unvalidated", None, "With -d and --apply: write untested suggestions.")
    ] = False,
    *,
    where: ProjectOptions,
    options: RunOptions,
    output: OutputOptions,
) -> None:
    """Search for a better prompt, and accept it only on held-out cases.

    Exits 0 if a candidate is accepted and 1 if none is. With -d and no --candidate, it only
    suggests edits from the failures in traces; --dry-run then still asks the proposer.
    """
    from evalgate.base.errors import UsageError
    from evalgate.commands.improve import ImproveOptions, edits_of

    project = open_project(where)
    asked = ImproveOptions(
        candidates or (),
        roles or (),
        proposer,
        max_calls,
        min_improvement,
        output_dir,
        apply,
        unvalidated,
    )
    if traces and not candidates:
        from evalgate.commands.analyze.scope import Scope
        from evalgate.commands.improve.suggestions import suggest_edits

        scope = Scope(traces, workflow)
        report = drive(lambda seen: suggest_edits(project, scope, options, asked, seen), output)
    elif workflow:
        from evalgate.commands.improve.command import improve_workflow

        run = replace(options, replay=[*options.replay, *map(Path, traces or ())])
        report = drive(lambda seen: improve_workflow(project, workflow, run, asked, seen), output)
    else:
        other = "" if candidates else ", or traces with -d"
        raise UsageError(f"name a workflow{other}, as in `evalgate advanced improve triage`.")
    attended = sys.stdin.isatty() and sys.stderr.isatty() and not (output.json or output.quiet)
    if attended and not options.dry_run and (edits := edits_of(report)):
        from evalgate.cli.review import review_at_terminal

        review_at_terminal(report, edits, output)
    finish(report, output)
