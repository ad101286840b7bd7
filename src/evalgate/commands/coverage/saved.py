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
from evalgate.spec import Case

_MOST_SHOWN = 3
_UNPAIRED = ("added", "edited")


class _Saved(msgspec.Struct):
    cases: set[str]  # a digest of each, with its checks. Any other might guard more
    unguarded: list[str]


def save_unguarded(plan: Plan, unguarded: Iterable[str]) -> None:
    """Replace what is known of the plan's system. Give it only a search of the whole suite."""
    system = plan.systems[0]
    ignored_folder(plan.project.state_dir)
    saved = _Saved(_digests(plan.all_cases, system), list(dict.fromkeys(map(redact, unguarded))))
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
    # A case that is new or edited has no say in the verdict.
    unpaired = {c.id for c in report.data.get("cases", ()) if c.label in _UNPAIRED}
    if not _digests((c for c in plan.all_cases if c.id not in unpaired), system) <= saved.cases:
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
        which = f"which no {'compared ' * bool(unpaired)}case tests"
        text = f"This change touches an unguarded instruction, {which}: {quoted}{more}"
        report.sections.insert(report.verdict != "pass", Section(text=text))


def _bare(text: str) -> str:
    """A constraint is sent as a list item."""
    return " ".join(redact(text).split()).removeprefix("- ")


def _path(plan: Plan, system: System) -> Path:
    name = digest([plan.workflow.name, system.variant])
    return plan.project.state_dir / "coverage" / f"{name}.json"


def _digests(cases: Iterable[Case], system: System) -> set[str]:
    return {digest([c.id, c.digest, [k.digest for k in system.checkers(c)]]) for c in cases}
