"""`test accept WORKFLOW --reason TEXT`: write what the last diff found into a file to commit."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, write_text
from evalgate.base.redaction import redact
from evalgate.base.values import shorten
from evalgate.commands.accept.acceptance import Acceptance, Accepted, acceptance_folder
from evalgate.commands.accept.findings import Findings, asked_for, load_findings
from evalgate.commands.diff.command import diff_workflow
from evalgate.commands.diff.criteria import DiffOptions
from evalgate.commands.diff.next_steps import Invocation
from evalgate.commands.diff.report_notes import accepted_section
from evalgate.commands.diff.sections import MAX_ROWS, title_of
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.report.model import Report, Section
from evalgate.report.wording import first_rows
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.system_choice import system_names
from evalgate.spec import parse

_NAME_WIDTH = 40


async def accept_findings(
    project: Project,
    workflow: str | LoadedWorkflow,
    reason: str,
    options: RunOptions,
    observer: Observer,
    diff: DiffOptions,
) -> Report:
    """Write one acceptance for each chosen variant whose last diff found something.

    With `diff.against`, the diff runs first unless the last one was of these very files.
    """
    if not (reason := redact(" ".join(reason.split()))):
        raise UsageError(
            'say why the change is intended, as in --reason "refunds moved to billing".'
        )
    loaded = load_workflow(project, workflow) if isinstance(workflow, str) else workflow
    name, variants = loaded.workflow.name, system_names(loaded.workflow, options)
    named = workflow if isinstance(workflow, str) else display_path(loaded.path)
    asked = Invocation(project, named, options, diff)
    how = asked_for(options, diff.against)
    found = [load_findings(project, name, variant, how) for variant in variants]
    ran = None
    if diff.against and not any(found):
        ran = await diff_workflow(project, workflow, options, observer, diff)
        found = [load_findings(project, name, variant, how) for variant in variants]
    if not any(found):
        if ran:
            ran.notes.append("There is nothing to accept.")
            return ran
        fix = f"Run `{asked.again(options)}` first, or add --against REF."
        problem = f"no diff of {name}, on today's files and these options, left anything to accept."
        raise UsageError(f"{problem} {fix}")
    written = Accepted()
    for variant, findings in zip(variants, found, strict=True):
        if findings:
            own = {"id": secrets.token_hex(4), "reason": reason}
            acceptance = parse(Acceptance, own | findings.bound)
            words = re.sub(r"[^a-z0-9]+", "-", reason.lower())[:_NAME_WIDTH].strip("-")
            file = f"{words}-{acceptance.id}.yaml".lstrip("-")
            path = acceptance_folder(project, name, variant) / file
            write_text(path, "".join(_lines(own | acceptance.contents)))
            written.files[display_path(path)] = acceptance
    if against := next((each.how.against for each in found if each and each.how), None):
        asked = replace(asked, diff=replace(diff, against=against))
    title = title_of(name, variants[0]) if len(variants) == 1 else name
    return Report(
        "accept",
        f"{title}: wrote {', '.join(written.files)}",
        workflow=name,
        sections=[accepted_section(written), *_failures(found)],
        notes=["Commit it with your change. It counts for this change only."],
        next=asked.again(options),
        totals=ran.totals if ran else None,
        data={"accepted": written.listed},
    )


def _failures(found: Iterable[Findings | None]) -> Iterator[Section]:
    """Show what is being accepted, since an accident can break cases beside the intended ones."""
    pairs = (pair for each in found if each for pair in each.failures.items())
    if rows := [[name, shorten(why, 100)] for name, why in pairs if why]:
        title = "If you did not mean one of these, fix it, delete the file and accept again"
        yield Section(title, rows=first_rows(rows, MAX_ROWS), rest=rows[MAX_ROWS:])


def _lines(contents: dict[str, object]) -> Iterator[str]:
    """Write YAML with one name to a line, for review. Quoted as JSON, any name stays text."""
    for key, value in contents.items():
        if isinstance(value, list):
            yield f"{key}:\n"
            yield from (f"  - {json.dumps(name, ensure_ascii=False)}\n" for name in value)
        else:
            yield f"{key}: {json.dumps(value, ensure_ascii=False)}\n"
