"""Which lines of the prompts differ from those that a snapshot was taken with."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import Path

from evalgate.base.files.text import display_path
from evalgate.base.redaction import redact
from evalgate.commands.coverage.saved import add_unguarded_edits
from evalgate.commands.diff.sections import MAX_ROWS
from evalgate.report.model import PromptChange, Report, Section
from evalgate.report.wording import distinct_names
from evalgate.runner.plan import Plan
from evalgate.runner.seen_prompts import VARIES, nearest
from evalgate.runner.system import System

LINE_WIDTH = 200


def add_prompt_changes(
    report: Report,
    plan: Plan,
    system: System,
    old: Mapping[str, tuple[str, str | None]],
    files: Mapping[str, Path] | None = None,
    seen: Mapping[str, list[str]] | None = None,
) -> None:
    """Show what changed near the verdict. `old` holds each step's system prompt and template.

    `files` holds each role's file, where that is not the workflow's own. `seen` holds the system
    prompts that the old system's own code sent.
    """
    own = plan.loaded.prompt_paths(plan.workflow.variants.get(system.variant))
    found = _changes({**own, **(files or {})}, system, old)
    changes = list({change.place: change for change in found}.values())  # steps share roles
    changes += _seen_changes(seen or {}, system.seen_prompts.by_step())
    report.data["prompt_changes"] = changes
    if not changes:
        return
    lines: list[tuple[str, str]] = []
    for change in changes:
        lines += [("@@ ", change.place)] * (len(changes) > 1)
        lines += [("-", text) for text in change.removed] + [("+", text) for text in change.added]
    # A long line is cut so that what differs stays in view.
    texts = distinct_names([text for _, text in lines[:MAX_ROWS]], LINE_WIDTH)
    shown = [mark + text for (mark, _), text in zip(lines, texts, strict=False)]
    shown += [f"… and {len(lines) - MAX_ROWS:,} more lines"] * (len(lines) > MAX_ROWS)
    title = f"Changed: {changes[0].place if len(changes) == 1 else f'{len(changes):,} places'}"
    report.sections.insert(1, Section(title, text="\n".join(shown), syntax="diff"))
    before = (text or "" for texts in (*old.values(), *(seen or {}).values()) for text in texts)
    add_unguarded_edits(report, plan, system, changes, before)


def _changes(
    files: Mapping[str, Path], system: System, old: Mapping[str, tuple[str, str | None]]
) -> Iterator[PromptChange]:
    for step in (prepared.step for prepared in system.prepared_steps if prepared.step.id in old):
        before, template = old[step.id]
        text = system.prompts.get(step.role or "", "") if step.role in files else ""
        # The system prompt is the file's text, stripped, and then the step's constraints.
        skipped = text[: len(text) - len(text.lstrip())].count("\n")
        in_file = len(text.strip().splitlines())
        for line, removed, added in changed_lines(before, system.system_prompts[step.id]):
            own = step.role and text and line <= in_file + (not step.constraints)
            place = (
                f"{display_path(files[step.role or ''])}:{min(line, in_file) + skipped}"
                if own
                else f"system prompt of {step.id}, line {line}"
            )
            yield PromptChange(step.id, place, removed, added)
        for line, removed, added in changed_lines(template or "", step.prompt or ""):
            yield PromptChange(step.id, f"prompt of {step.id}, line {line}", removed, added)


def _seen_changes(
    old: Mapping[str, list[str]], new: Mapping[str, list[str]]
) -> Iterator[PromptChange]:
    for step in sorted(old.keys() & new.keys()):
        gone = [text for text in old[step] if text not in new[step]]
        come = [text for text in new[step] if text not in old[step]]
        for text in come:
            # With no line in common, it may be of a part of the agent that did not run before.
            at = nearest(text.splitlines(), (other.splitlines() for other in gone))
            if (at := 0 if len(gone) == len(come) == 1 else at) is None:
                continue
            for line, removed, added in changed_lines(gone[at], text):
                if [VARIES] not in (removed, added):
                    yield PromptChange(
                        step, f"system prompt of {step}, line {line}", removed, added
                    )


def changed_lines(old: str, new: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield each run of changes: its first line in `new`, and the lines removed and added."""
    before, after = redact(old).splitlines(), redact(new).splitlines()  # as a snapshot keeps them
    for kind, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            yield first + 1, before[start:end], after[first:last]
