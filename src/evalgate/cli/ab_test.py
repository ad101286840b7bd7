"""`advanced ab-test`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgate.base.errors import UsageError
from evalgate.cli.options import OutputOptions, ProjectOptions, RunOptions
from evalgate.cli.shell import drive, finish, open_project


def ab_test(
    words: Annotated[
        list[str] | None,
        Argument(metavar="WORKFLOW [RUBRIC]", help="A name or a path; a rubric for --pairwise."),
    ] = None,
    workflow: Annotated[
        str | None, Option(metavar="NAME", help="The workflow, if not given first.")
    ] = None,
    prompt_a: Annotated[
        Path | None, Option(metavar="FILE", help="A's system prompt; by default today's.")
    ] = None,
    prompt_b: Annotated[Path | None, Option(metavar="FILE", help="B's system prompt.")] = None,
    role: Annotated[
        str | None, Option(metavar="NAME", help="Whose prompt; by default from the file's name.")
    ] = None,
    pairwise: Annotated[
        bool, Option("--pairwise", help="Also ask a judge which is better. A RUBRIC may follow.")
    ] = False,
    *,
    options: RunOptions,
    output: OutputOptions,
    where: ProjectOptions,
) -> None:
    """Tell which of two prompts, variants or models is better.

    Give --prompt-b FILE, one or two of --variant, or two of -m. A comes first.
    Exits 0 if B wins, 1 if A wins, and 3 if there is no clear winner.
    """
    from evalgate.commands.ab_test.arms import AbOptions
    from evalgate.commands.ab_test.command import run_ab_test

    name, *rest = [*([workflow] if workflow else []), *(words or ())] or [""]
    if not name:
        raise UsageError("name a workflow, as in `evalgate advanced ab-test NAME --variant terse`.")
    if extra := rest[pairwise:]:
        raise UsageError(f'"{extra[0]}" is one word too many. Name a variant with --variant.')
    given = AbOptions(prompt_a, prompt_b, role, pairwise, next(iter(rest), None))
    project = open_project(where)
    report = drive(lambda observer: run_ab_test(project, name, options, observer, given), output)
    finish(report, output)
