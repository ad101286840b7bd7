"""A report as Markdown, fit for a pull request or a step summary."""

import re
from collections.abc import Iterator

from evalgate.report.model import Report, Section
from evalgate.report.safe_text import printable
from evalgate.report.wording import totals_line

COMMENT_LIMIT = 60_000  # bytes; GitHub refuses a comment of 64 KB
_CUT = "\n\n*Cut short. The JSON report has the rest.*"
_LONGEST_CELL, _LONGEST_BLOCK = 500, 10_000
_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$]|^[-+=#]|(?<=^\d)[.)]")
# GitHub links addresses, mentions and references even where they are escaped.
_LINKING = re.compile(r"(@|#|www|:(?=//))", re.IGNORECASE)


def render(report: Report) -> str:
    """The verdict comes first, so that it survives a cut."""
    kept: list[str] = []
    size = len(_CUT)
    for line in _lines(report.masked()):
        size += len(line.encode()) + 1
        if size > COMMENT_LIMIT:
            return "\n".join(kept) + _CUT + "\n"
        kept.append(line)
    return "\n".join(kept) + "\n"


def _lines(report: Report) -> Iterator[str]:
    verdict = f"{_MARKS[report.verdict]} {report.verdict.upper()}: " if report.verdict else ""
    yield f"### {verdict}{_text(report.headline)}"
    if report.answer:
        yield "\n" + _fenced(report.answer)
    for section in report.sections:
        yield from _section(section)
    if closing := [*report.notes, *([totals_line(report.totals)] if report.totals else [])]:
        yield ""
        yield from (f"- {_text(note)}" for note in closing)
    if report.next:
        yield "\nNext:\n\n" + _fenced("\n".join(s.line for s in report.next_steps), "sh")


def _section(section: Section) -> Iterator[str]:
    if section.title and (section.rows or section.text):
        yield f"\n**{_text(section.title)}**"
    if section.rows and not any(section.columns):  # a table would need a blank head
        yield ""
        for first, *rest in filter(None, ([c for c in row if c.strip()] for row in section.rows)):
            yield f"- **{_text(first)}** {' · '.join(map(_text, rest))}".rstrip()
    elif section.rows:
        width = max(len(section.columns), *map(len, section.rows))
        yield f"\n{_row(section.columns, width)}\n{'|---' * width}|"
        yield from (_row(row, width) for row in section.rows)
    if section.text and section.syntax == "prose":
        yield "\n" + _text(section.text, _LONGEST_BLOCK)
    elif section.text:
        yield "\n" + _fenced(section.text, "diff" if section.syntax == "diff" else "")


def _row(cells: list[str], width: int) -> str:
    return "| " + " | ".join([*map(_text, cells), *[""] * (width - len(cells))]) + " |"


def _text(text: str, limit: int = _LONGEST_CELL) -> str:
    line = " ".join(_cut(text, limit).split())
    return _LINKING.sub("\\1\u2060", _SPECIAL.sub(r"\\\g<0>", line))


def _fenced(text: str, language: str = "") -> str:
    text = _cut(text, _LONGEST_BLOCK).rstrip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _cut(text: str, limit: int) -> str:
    text = printable(text)
    return text if len(text) <= limit else text[:limit] + "…"
