"""Edits of prompt files: showing them, reviewing them and writing them."""

import codecs
import difflib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from msgspec import Struct

from evalgate.base.errors import UsageError
from evalgate.base.files.text import atomic_write, display_path, read_text
from evalgate.commands.improve.fixed import damage
from evalgate.report.model import Report


class PromptEdit(Struct, omit_defaults=True):
    """A proposed new text for one role's prompt."""

    role: str
    before: str
    after: str
    path: str | None  # None where the prompt has no file of its own
    validated: bool  # this very text passed the held-out gate
    is_new_file: bool = False  # the project's own copy of a built-in prompt
    clusters: list[str] = []  # the failures behind a suggestion
    confidence: Literal["high", "medium", "low"] | None = None

    @property
    def diff(self) -> str:
        """The edit as a unified diff."""
        name = display_path(Path(self.path)) if self.path else self.role
        lines = self.before.splitlines(), self.after.splitlines()
        return "\n".join(difflib.unified_diff(*lines, name, name, lineterm=""))

    def side_by_side(self) -> Iterator[tuple[str | None, str | None, bool]]:
        """Yield the old line, the new line and whether they differ. None is a gap."""
        old, new = self.before.splitlines(), self.after.splitlines()
        for change, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
            for left, right in zip_longest(old[a:b], new[c:d]):
                yield left, right, change != "equal"


# Approve by returning `edit.after`, modify by returning another text, and skip with None.
Decide = Callable[[PromptEdit], Awaitable[str | None]]


def edits_of(report: Report) -> list[PromptEdit]:
    """Return the edits that a report offers for review: never those of a rejected candidate."""
    if report.exit_code or report.data.get("applied"):
        return []
    return [edit for edit in report.data.get("edits", ()) if edit.path]


async def review(edits: Sequence[PromptEdit], decide: Decide) -> list[str]:
    """Ask about each edit, then write all that were approved. Returns a line about each."""
    texts = [await decide(edit) for edit in edits]
    apply_edits([(edit, text) for edit, text in zip(edits, texts, strict=True) if text is not None])
    # The gate passed the prompts together, and exactly as they were.
    intact = all(text == edit.after for edit, text in zip(edits, texts, strict=True))
    lines = []
    for edit, text in zip(edits, texts, strict=True):
        name = display_path(Path(edit.path or edit.role))
        caveat = "" if edit.validated and intact else " (unvalidated)"
        lines.append(f"Skipped {name}." if text is None else f"Wrote {name}{caveat}.")
    return lines


def objection(edit: PromptEdit, text: str) -> str:
    """Say why a modified text cannot be written, so that a shell can ask again."""
    return damage(edit.before, text) if text.strip() else "it is empty"


def apply_edits(chosen: Sequence[tuple[PromptEdit, str]]) -> None:
    """Write each text to its edit's file. If any cannot be written, none is."""
    files = [_checked(edit, text) for edit, text in chosen]
    with ExitStack() as swaps:  # every draft is on disk before the first takes its place
        for path, text in files:
            draft = swaps.enter_context(atomic_write(path))
            draft.write(text.encode(errors="replace"))
            draft.flush()


def _checked(edit: PromptEdit, text: str) -> tuple[Path, str]:
    assert edit.path
    path = Path(edit.path)
    if problem := objection(edit, text):
        raise UsageError(f"the new prompt was not written, as {problem}.", display_path(path))
    now = read_text(path) if path.exists() else None
    if now != (None if edit.is_new_file else edit.before):
        problem = "the file changed in the meantime, so no prompt was written."
        raise UsageError(f"{problem} Merge the edit by hand, or run again.", display_path(path))
    saved = b"" if now is None else path.read_bytes()
    if b"\r\n" in saved:
        text = text.replace("\n", "\r\n")
    return path, "\ufeff" + text if saved.startswith(codecs.BOM_UTF8) else text
