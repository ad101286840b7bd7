"""How models mark an answer, with LaTeX's `\\boxed{}`, and how they take one back."""

import re

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]")
_AND = re.compile(r"(?:[\s$,;]|\\[()\[\],; ]|\\q?quad|\\text\{|\}|\band\b|\bor\b|\b\w\s*=)*")
_MOST_BOXES = 8

# After these words, an answer that was given earlier may no longer stand.
RETRACTION = re.compile(
    r"(?:^|[.!?,;:\n]\s*|\b(?:no|but|oh) )(?:wait|actually|correction|on second thoughts?|oops)\b"
    r"|\bis also (?:correct|right|possible)\b",
    re.IGNORECASE,
)


def boxed(text: str) -> str | None:
    """Return the content of the last box, or None if there is no box.

    Different boxes side by side are one answer, and come back joined by commas. A box that is never
    closed was cut off, and holds nothing.
    """
    if "box" not in text:
        return None
    contents: list[str] = []
    later = len(text)
    for opening in reversed(list(_BOX.finditer(text))[-_MOST_BOXES:]):
        end = _closing(text, opening.end())
        if contents and (end is None or end > later or not _AND.fullmatch(text, end + 1, later)):
            break
        if end is None:
            return ""
        contents.insert(0, text[opening.end() : end])
        later = opening.start()
    return ", ".join(dict.fromkeys(contents)) if contents else None


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return brace.start()
    return None
