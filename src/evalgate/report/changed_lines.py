"""The lines in which two prompts differ."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from evalgate.base.redaction import redact


def changed_lines(old: str, new: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield each run of changes: its first line in `new`, and the lines removed and added."""
    before, after = redact(old).splitlines(), redact(new).splitlines()  # as a snapshot keeps them
    for kind, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            yield first + 1, before[start:end], after[first:last]
