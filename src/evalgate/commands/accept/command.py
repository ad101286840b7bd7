"""`test accept WORKFLOW --reason TEXT`: write what the last diff found into a file to commit."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, write_text
from evalgate.base.redaction import redact
from evalgate.commands.accept.acceptance import (
    Acceptance,
    Accepted,
    acceptance_folder,
    read_accepted,
)
from evalgate.commands.accept.findings import Findings, asked_for, load_findings
from evalgate.commands.diff.command import diff_workflow
from evalgate.commands.diff.criteria import DiffOptions
from evalgate.commands.diff.next_steps import Invocation
from evalgate.commands.diff.report_notes import accepted_section
from evalgate.commands.diff.sections import MAX_ROWS, title_of
from evalgate.commands.snapshot.files import find_snapshot
from evalgate.project.fingerprint import head_commit
from evalgate.project.folder import Project
from evalgate.project.revision import at_revision
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.report.model import Report, Section
from evalgate.report.wording import first_rows
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.system_choice import system_names
from evalgate.spec import parse

_NAME_WIDTH = 40
_LONGEST_KEY = 160  # YAML needs a mark before a key that is over 1,024 characters once quoted
_COMMIT = "Commit it with your change. It counts for this change only."
_STALE_ANSWERS = "A case that goes on failing guards nothing. Edit any that expect the old answer."
_quoted = partial(json.dumps, ensure_ascii=False)


async def accept_findings(
    project: Project,
    workflow: str | LoadedWorkflow,
    reason: str,
    options: RunOptions,
    observer: Observer,
    diff: DiffOptions,
) -> Report:
    """Write one acceptance for each chosen variant whose last diff found something.

    One that the change already has is added to. With `diff.against`, the diff runs first unless
    the last one was of these very files.
    """
    reason = redact(" ".join(reason.split()))
    if not any(map(str.isalnum, reason)):  # such as the "..." of a pasted next step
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
            written.files |= _write(project, name, variant, findings, reason)
    if against := next((each.how.against for each in found if each and each.how), None):
        asked = replace(asked, diff=replace(diff, against=against))
    title = title_of(name, variants[0]) if len(variants) == 1 else name
    failures = list(_failures(found))
    return Report(
        "accept",
        f"{title}: wrote {', '.join(written.files)}",
        workflow=name,
        sections=[accepted_section(written), *failures],
        notes=[*[_STALE_ANSWERS] * bool(failures), _COMMIT],
        next=asked.again(options),
        totals=ran.totals if ran else None,
        data={"accepted": written.listed},
    )


def _write(
    project: Project, workflow: str, variant: str, findings: Findings, reason: str
) -> dict[str, Acceptance]:
    """Write findings into the change's own acceptance, or a new one. Return it by its path."""
    own = {"id": secrets.token_hex(4), "reason": reason}
    new = parse(Acceptance, own | findings.bound)
    words = re.sub(r"[^a-z0-9]+", "-", reason.lower())[:_NAME_WIDTH].strip("-")
    path = acceptance_folder(project, workflow, variant) / f"{words}-{new.id}.yaml".lstrip("-")
    against = findings.how.against if findings.how else None
    if earlier := _of_this_change(project, workflow, variant, against).files:
        file, old = earlier.popitem()
        reasons = dict.fromkeys([*old.reason.split("; "), *reason.split("; ")])
        path, own = Path(file), {"id": old.id, "reason": "; ".join(reasons)}
        new = parse(Acceptance, own | Accepted({"old": old, "new": new}).whole.contents)
    write_text(path, "".join(_lines(own | new.contents)))
    return {display_path(path): new}


def _of_this_change(project: Project, workflow: str, variant: str, against: str | None) -> Accepted:
    """With no revision to go by, one that is committed may be an earlier change's."""
    found = read_accepted(project, workflow, variant)
    with suppress(UsageError):
        found = found.without(find_snapshot(project, workflow, variant).record.accepted)
    if not (found and head_commit(project.root)):
        return found
    with at_revision(project, against or "HEAD") as revision:
        with suppress(UsageError):
            taken = find_snapshot(revision.project, workflow, variant).record.accepted
            found = found.without(taken)
        return found.new_to(revision)


def _failures(found: Iterable[Findings | None]) -> Iterator[Section]:
    """Show what is being accepted, since an accident can break cases beside the intended ones."""
    pairs = (pair for each in found if each for pair in each.failures.items())
    if rows := [[name, why] for name, why in pairs if why]:
        title = "If you did not mean one of these, fix it, delete the file and accept again"
        yield Section(title, rows=first_rows(rows, MAX_ROWS), rest=rows[MAX_ROWS:])


def _lines(contents: dict[str, object]) -> Iterator[str]:
    """Write YAML with one name to a line, for review. Quoted as JSON, any name stays text."""
    for key, value in contents.items():
        if isinstance(value, list):
            yield f"{key}:\n"
            yield from (f"  - {_quoted(name)}\n" for name in value)
        elif isinstance(value, dict):
            yield f"{key}:\n"
            for name, each in value.items():
                entry = f"? {_quoted(name)}\n  " if len(name) > _LONGEST_KEY else _quoted(name)
                yield f"  {entry}: {_quoted(each)}\n"
        else:
            yield f"{key}: {_quoted(value)}\n"
