"""`advanced to-cases`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgate.cli.options import ProjectOptions
from evalgate.cli.shell import open_project
from evalgate.cli.streams import emit


class Wanted(StrEnum):
    """The values of `--status`."""

    failed = "failed"
    passed = "passed"
    error = "error"
    all = "all"


def to_cases(
    traces: Annotated[
        list[str] | None,
        Argument(metavar="[TRACE]...", help="Traces, folders or -; by default traces/."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="Add them to this .jsonl or .yaml file."),
    ] = None,
    status: Annotated[
        Wanted | None,
        Option(help="Which trials to take; by default the failed ones, or all with --case."),
    ] = None,
    case_ids: Annotated[
        list[str] | None, Option("--case", metavar="ID", help="Only this case; repeatable.")
    ] = None,
    workflow: Annotated[str | None, Option(metavar="NAME", help="Only this workflow.")] = None,
    tags: Annotated[
        list[str] | None, Option("--add-tag", metavar="TAG", help="Tag the new cases; repeatable.")
    ] = None,
    expect_output: Annotated[
        bool, Option("--expect-output", help="Make each trial's output the expected answer.")
    ] = False,
    *,
    where: ProjectOptions,
) -> None:
    """Turn failed or chosen trials into new cases, as JSON Lines on stdout or in a file."""
    from evalgate.base.values import pluralize
    from evalgate.project.cases.from_trials import (
        TrialChoice,
        append_cases,
        as_json_lines,
        cases_in,
        new_cases,
    )
    from evalgate.report.safe_text import for_terminal
    from evalgate.trials.reader import read_trials
    from evalgate.trials.writer import masked_trial

    def note(text: str) -> None:
        print(for_terminal(text), file=sys.stderr)

    file = None if str(output) == "-" else output
    existing = cases_in(file) if file else []
    choice = TrialChoice(status or ("all" if case_ids else "failed"), case_ids or (), workflow)
    trials = choice.among(read_trials(traces or [open_project(where).traces_dir], note=note), note)
    masked = map(masked_trial, trials)
    found = new_cases(masked, existing, tags=tags or (), expect_output=expect_output)
    if found.rows and file:
        append_cases(file, found.rows)
    elif found.rows:
        emit(as_json_lines(found.rows))
    summary = pluralize(len(found.rows), "new case") + (f" in {file}" if file else "")
    note(summary + (f"; {found.already_there:,} already there." if found.already_there else "."))
    if unanswered := sum(row.keys().isdisjoint(("expected", "turns")) for row in found.rows):
        note(f"{unanswered:,} with no expected answer: add one, or a check that needs none.")
    if found.without_input:
        note(f"Left out {pluralize(found.without_input, 'trial')} with no recorded input.")
