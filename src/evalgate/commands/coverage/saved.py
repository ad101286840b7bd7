"""Keeps the unguarded instructions, so that a later diff can say when an edit touches one."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from evalgate.base.files.text import ignored_folder, write_text
from evalgate.base.passages import passages
from evalgate.base.redaction import redact
from evalgate.base.values import digest, shorten, to_json
from evalgate.report.model import PromptChange, Report, Section
from evalgate.runner.plan import Plan
from evalgate.runner.system import System

_MOST_SHOWN = 3


class _Saved(msgspec.Struct):
    suite: str  # digest of the cases and checks. With others, nothing here is known
    unguarded: list[str]


def save_unguarded(plan: Plan, unguarded: Iterable[str]) -> None:
    """Replace what is known of the plan's system. Give it only a search of the whole suite."""
    system = plan.systems[0]
    ignored_folder(plan.project.state_dir)
    saved = _Saved(_suite(plan, system), list(dict.fromkeys(map(redact, unguarded))))
    write_text(_path(plan, system), to_json(saved).decode())


def add_unguarded_edits(
    report: Report, plan: Plan, system: System, changes: Sequence[PromptChange], old: Iterable[str]
) -> None:
    """Say in a diff's report which instructions it touches that are known to be unguarded.

    `old` holds the whole prompts from before the changes.
    """
    try:
        saved = msgspec.json.decode(_path(plan, system).read_bytes(), type=_Saved)
    except (OSError, msgspec.DecodeError):
        return
    if saved.suite != _suite(plan, system):
        return
    new = [*system.system_prompts.values(), *(p.step.prompt or "" for p in system.prepared_steps)]
    new += (text for texts in system.seen_prompts.by_step().values() for text in texts)
    before, after = (
        {_bare(p.text) for text in side for p in passages(text)} for side in (old, new)
    )
    lines = "\n".join(_bare(line) for each in changes for line in (*each.removed, *each.added))
    # The lines rule out a prompt that merely was not sent this time.
    touched = [
        text
        for text in saved.unguarded
        if _bare(text) in before ^ after and any(_bare(part) in lines for part in text.splitlines())
    ]
    # A failure with nothing else edited shows that the finding no longer holds.
    bare = set(map(_bare, touched))
    is_all = any(side and side <= bare for side in (before - after, after - before))
    if touched and not (is_all and report.verdict == "fail"):
        report.data["unguarded_edits"] = touched
        quoted = ", ".join(f'"{shorten(text, 80)}"' for text in touched[:_MOST_SHOWN])
        more = f" and {len(touched) - _MOST_SHOWN:,} more" * (len(touched) > _MOST_SHOWN)
        text = f"This change touches an unguarded instruction, which no case tests: {quoted}{more}"
        report.sections.insert(report.verdict != "pass", Section(text=text))


def _bare(text: str) -> str:
    """A constraint is sent as a list item."""
    return " ".join(redact(text).split()).removeprefix("- ")


def _path(plan: Plan, system: System) -> Path:
    name = digest([plan.workflow.name, system.variant])
    return plan.project.state_dir / "coverage" / f"{name}.json"


def _suite(plan: Plan, system: System) -> str:
    own = ((c.id, c.digest, [k.digest for k in system.checkers(c)]) for c in plan.all_cases)
    return digest(sorted(own))
