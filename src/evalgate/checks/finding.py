"""The three ways in which a check ends: a finding, an outright failure, or no way to tell."""

import unicodedata
from collections.abc import Iterable, Mapping
from os.path import commonprefix
from typing import Any, NamedTuple

from evalgate.base.redaction import redact
from evalgate.base.values import shorten
from evalgate.checks.equal_text import has_typography


class Finding(NamedTuple):
    """Whether the check's condition holds. `negate` turns it round."""

    holds: bool
    wanted: str = ""  # completes "expected ..."
    got: str = ""
    score: float | None = None  # a grade; otherwise 1 or 0
    said: str = ""  # a judge's or an evaluator's own words, in place of wanted and got
    metrics: Mapping[str, float] | None = None
    kind: str = ""  # as in `Score`
    labels: tuple[str, str] | None = None  # as in `Score`
    copy_of: str = ""  # as in `Score`


class OutputMismatch(Exception):
    """The output lacks what the check looks at. It fails, negated or not."""

    def __init__(self, reason: str, labels: tuple[str, str] | None = None) -> None:
        super().__init__(reason)
        self.labels = labels


class MissingField(OutputMismatch):
    """The output is not JSON with the `field` that the check names."""


class CheckError(Exception):
    """The fault is not the output's. The score is an error."""


def quoted(value: Any, width: int = 60) -> str:
    """Show a value in a reason. Only text gets quotes, so that 4 and "4" differ."""
    if value is None:
        return "null"
    return f'"{shorten(value, width)}"' if isinstance(value, str) else shorten(value, width)


def quoted_list(values: Iterable[Any]) -> str:
    """Show several values in a reason."""
    return shorten(", ".join(quoted(value, 40) for value in values), 200)


def contrasted(wanted: str, got: str) -> tuple[str, str]:
    """Quote two texts from near their first difference, which is named if it may be hard to see."""
    if wanted == got:
        return quoted(wanted), quoted(got)
    at = len(commonprefix([wanted, got]))  # noqa: RUF071
    notes = _unseen(wanted, got, at), _unseen(got, wanted, at)
    if shorten(wanted) != shorten(got) and "\n" not in wanted:
        return quoted(wanted) + notes[0], quoted(got) + notes[1]
    wanted, got = redact(wanted), redact(got)  # before they are cut
    start = max(0, len(commonprefix([wanted, got])) - 20)  # noqa: RUF071

    def excerpt(text: str) -> str:
        part = text[start : start + 60].replace("\n", "\\n").replace("\t", "\\t")
        return f'"{"…" * (start > 0)}{part}{"…" * (len(text) > start + 60)}"'

    return excerpt(wanted) + notes[0], excerpt(got) + notes[1]


def _unseen(text: str, other: str, at: int) -> str:
    """Name the character at `at` if it is invisible, or unusual where the rest looks the same."""
    character = text[at : at + 1]
    if not character or character in "\n\t" or " " <= character <= "~":
        return ""
    looks_alike = len(text) == len(other) and all(
        a == b or a.isascii() != b.isascii() for a, b in zip(text, other, strict=True)
    )
    if character.isprintable() and not looks_alike and not has_typography(character):
        return ""
    name = f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}"
    return f" (with {name.strip()})"
