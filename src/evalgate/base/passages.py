"""Splits a prompt into passages (sentences, list items and code blocks), and takes some out."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_ITEM = re.compile(r"\s*([-*+•]|\d{1,3}[.)])\s+")
_FENCE = re.compile(r"\s*(```|~~~)")
# Headings, tags, rules and comments hold a prompt together, and instruct nothing.
_STRUCTURE = re.compile(r"#{1,6}\s.*|(</?[\w-][^<>]*>\s*)+|<!--.*-->|[\W_]*")
_SENTENCE_END = re.compile(r"""[.!?]["'”’)]*\s+(?=[^\sa-z])|[。！？]\s*""")
_ABBREVIATION = re.compile(r"\b(e\.g|i\.e|vs|Mrs?|Ms|Dr|St)\.$")
_FULL_LINE, _LONG_LINE = 70, 40  # characters, from which a line may have been wrapped


class Passage(NamedTuple):
    """A part of a text, with its offsets there."""

    text: str
    start: int
    end: int


def passages(prompt: str) -> list[Passage]:
    """Return a prompt's passages in order. Headings, tags and blank lines are in none."""
    found = []
    for start, end, is_prose in _blocks(prompt):
        cuts = [
            mark.end()
            for mark in (_SENTENCE_END.finditer(prompt, start, end) if is_prose else ())
            if not _ABBREVIATION.search(prompt, max(start, mark.start() - 5), mark.start() + 1)
        ]
        for first, last in zip([start, *cuts], [*cuts, end], strict=True):
            part = prompt[first:last]
            if text := part.strip():
                begins = first + part.index(text)
                found.append(Passage(text, begins, begins + len(text)))
    return found


def _blocks(prompt: str) -> Iterator[tuple[int, int, bool]]:
    """Yield where each block starts and ends, and whether it is prose."""
    start = offset = 0
    kind = last = ""
    for line in prompt.splitlines(keepends=True):
        if kind == "code":
            kind = "closed" if _FENCE.match(line) else kind
        elif not (kind in ("prose", "item") and _continues(last.rstrip(), line)):
            if kind:
                yield start, offset, kind == "prose"
            start, kind = offset, _kind(line)
        offset, last = offset + len(line), line
    if kind:
        yield start, offset, kind == "prose"


def _kind(line: str) -> str:
    if _FENCE.match(line):
        return "code"
    return "" if _STRUCTURE.fullmatch(line.strip()) else "item" if _ITEM.match(line) else "prose"


def _continues(last: str, line: str) -> bool:
    """Tell a wrapped line from one that stands alone."""
    if _kind(line) != "prose" or last.endswith((".", "!", "?", ":")):
        return False
    goes_on = line.lstrip()[0].islower() and len(last) > _LONG_LINE
    return goes_on or last.endswith(",") or (len(last) > _FULL_LINE and line.rstrip()[-1] == ".")


def without_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Return the text less these ranges, each with the spaces after it or its emptied line."""
    for start, end in sorted(spans, reverse=True):
        before, after = text[:start], text[end:].lstrip(" \t")
        if after[:1] in ("", "\n", "\r"):
            before = before.rstrip(" \t")
            if before[-1:] in ("", "\n"):
                after = after.removeprefix("\r").removeprefix("\n")
        text = before + after
    return text
