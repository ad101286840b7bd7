"""`advanced to-cases`."""

import shlex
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
        Argument(metavar="[TRACE]...", help="Traces, logs, folders or -; by default traces/."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="Add them to this .jsonl or .yaml file."),
    ] = None,
    status: Annotated[
        Wanted | None,
        Option(help="Which trials to take; by default the failed ones, and all of a log."),
    ] = None,
    case_ids: Annotated[
        list[str] | None, Option("--case", metavar="ID", help="Only this case; repeatable.")
    ] = None,
    workflow: Annotated[str | None, Option(metavar="NAME", help="Only this workflow.")] = None,
    tags: Annotated[
        list[str] | None, Option("--add-tag", metavar="TAG", help="Tag the new cases; repeatable.")
    ] = None,
    expect_output: Annotated[
        bool, Option("--expect-output", help="Expect each answer, and tag the case unverified.")
    ] = False,
    expect_tools: Annotated[
        bool, Option("--expect-tools", help="Expect the tool calls, and tag the case unverified.")
    ] = False,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="Take only N, on topics as varied as can be.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="FIELD=KEY",
            help="A log's key for input, output, expected, history or session; or its role for "
            "user, assistant or system.",
        ),
    ] = None,
    *,
    where: ProjectOptions,
) -> None:
    """Turn logs or failed trials into new cases, as JSON Lines on stdout or in a file."""
    from evalgate.base.files.text import display_path
    from evalgate.base.values import pluralize
    from evalgate.commands.analyze.next_commands import with_root
    from evalgate.project.cases.appending import append_cases, as_json_lines, cases_in
    from evalgate.project.cases.from_trials import (
        UNVERIFIED,
        TrialChoice,
        new_cases,
        sampled,
        turns_of,
    )
    from evalgate.report.safe_text import for_terminal
    from evalgate.trials.importers.log_fields import parse_columns
    from evalgate.trials.reader import read_logs
    from evalgate.trials.writer import masked_trial

    def note(text: str) -> None:
        print(for_terminal(text), file=sys.stderr)

    file = None if str(output) == "-" else output
    project = open_project(where)
    existing = cases_in(file, project.root) if file else []
    choice = TrialChoice(status, case_ids or (), workflow)
    sources = traces or [display_path(project.traces_dir)]
    logged = read_logs(traces or [project.traces_dir], note, parse_columns(columns or ()))
    trials = map(masked_trial, choice.among(logged, ", ".join(sources), note))
    expects = {"expect_output": expect_output, "expect_tools": expect_tools}
    found = new_cases(trials, existing, project.root, tags=tags or (), **expects)
    rows = sampled(found.rows, sample) if sample else found.rows
    if rows and file:
        append_cases(file, rows)
    elif rows:
        emit(as_json_lines(rows))
    summary = [
        pluralize(len(rows), "new case") + (f" in {file}" if file else ""),
        len(rows) < len(found.rows) and f"picked from {len(found.rows):,}",
        found.duplicates and f"{pluralize(found.duplicates, 'duplicate')} dropped",
        found.already_there and f"{found.already_there:,} already there",
    ]
    note("; ".join(part for part in summary if part) + ".")
    if found.left_unexpected:
        note(
            f"{found.left_unexpected:,} already there would now expect more, but a case is never "
            f"edited: delete them from {file} and run this again, or name a new file."
        )
    if found.not_passed:
        note(f"{found.not_passed:,} now expect an output that did not pass: is it right?")
    if found.disputed:
        note(
            f"The logged answers to {pluralize(len(found.disputed), 'question')} disagreed: the "
            "commonest is expected, or the newest on a tie."
        )
    if found.flawed:
        note(f"{found.flawed:,} with an answer that is an error, filtered or cut: not expected.")
    if expect_tools and rows and not found.shows_tools:
        note("The log holds no tool call, so it may not record them. None is expected.")
    known = [[turn.get("expected") is not None for turn in turns_of(row)] for row in rows]
    if unanswered := sum(not any(turns) for turns in known):
        note(f"{unanswered:,} with no expected answer: add one, or a check that needs none.")
    if partly := sum(any(turns) and not all(turns) for turns in known):
        note(f"{partly:,} with a turn that expects nothing: it is asked, but not compared.")
    if unread := sum(UNVERIFIED in row.get("tags", ()) for row in rows):
        note(f'{unread:,} tagged "{UNVERIFIED}": read what each expects, then remove the tag.')
    if found.without_input:
        note(f"Left out {pluralize(found.without_input, 'trial')} with no recorded input.")
    if rows and not existing:
        name = shlex.quote(str(file or "cases/real.yaml"))
        start = with_root(f"evalgate init --agent MODULE:FUNCTION --cases {name}", project.root)
        first = "" if file else f"save them with -o {name}. Then "
        note(f"Next: {first}list the file under a workflow's `cases`, or start one: {start}")
