"""Checks on the form of a document: its format, its sections and its citations."""

import re
from typing import Any, Literal

from pydantic import Field

from evalgate.base.values import pluralize, shorten
from evalgate.checks.base import SyncCheck
from evalgate.checks.equal_text import plain
from evalgate.checks.finding import Finding, quoted
from evalgate.checks.json_values import NOT_JSON, is_finite, whole_json
from evalgate.checks.subject import Subject

_CODE_BLOCK = re.compile(r"^[ \t]*```.*?(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_HEADING = re.compile(r"^ {0,3}(#{1,3})[ \t]+(\S.*)$", re.MULTILINE)
_MARKDOWN = re.compile(
    r"^[ \t]*(?:#{1,6}|[-*+]|[0-9]+\.)[ \t]+\S|\*\*[^*\n]+\*\*|\[[^\[\]\n]+\]\([^()\s]+\)",
    re.MULTILINE,
)
_URL = re.compile(r"https?://[^\s/?#]\S*", re.IGNORECASE)
_CITATION = re.compile(r"\[\^?([0-9]{1,3}(?: ?[,;–-] ?[0-9]{1,3})*)\]")
_REFERENCES = re.compile(
    r"^[#* \t]*(?:[0-9]+\. )?(?:references?|sources?|bibliography|citations)"
    r"(?: list| cited| used)?[*: \t]*$",
    re.MULTILINE | re.IGNORECASE,
)
_ENTRY = re.compile(r"^[-* \t]*[\[(]?\^?([0-9]{1,3})[\]).][*: \t]*\S", re.MULTILINE)
_SHORTEST_SECTION = 11


def _prose(output: Any) -> str:
    """Mask the code, in which # is a comment and [0] an index."""
    text = plain(output).strip()
    if text.startswith(("```markdown\n", "```md\n")) and text.endswith("```"):
        text = text[text.index("\n") : -3]
    return _CODE_SPAN.sub("(code)", _CODE_BLOCK.sub("(a block of code)", text))


def _cited_and_listed(text: str) -> tuple[set[int], set[int] | None]:
    """Return the numbers cited, and those in the list of references if there is one."""
    listed = None
    if headings := list(_REFERENCES.finditer(text)):
        rest = text[headings[-1].end() :]
        end = after.start() if (after := _HEADING.search(rest)) else len(rest)
        listed = {int(number) for number in _ENTRY.findall(rest[:end])}
        text = text[: headings[-1].start()] + rest[end:]
    cited: set[int] = set()
    for group in _CITATION.findall(text):
        for part in re.split("[,;]", group):
            ends = [int(number) for number in re.split("[–-]", part)]
            cited.update(range(min(ends), max(ends) + 1))
    return cited, listed


def _marks(numbers: set[int]) -> str:
    return shorten(", ".join(f"[{number}]" for number in sorted(numbers)))


class Format(SyncCheck):
    """The output is JSON, Markdown or one URL."""

    format: Literal["json", "markdown", "url"]

    def examine(self, output: Any, subject: Subject) -> Finding:
        if self.format == "json":
            is_text = isinstance(output, str)
            holds = whole_json(output) is not NOT_JSON if is_text else output is not None
            return Finding(holds and is_finite(output), "JSON alone", quoted(output))
        text = output.strip() if isinstance(output, str) else ""
        if self.format == "url":
            return Finding(bool(_URL.fullmatch(text)), "a URL", quoted(output))
        return Finding(bool(_MARKDOWN.search(text)), "Markdown", quoted(output))


class Citations(SyncCheck):
    """The output cites as [n], and each n is a retrieved passage or in its list of references."""

    output_only = False

    min: int = Field(1, ge=0)

    def examine(self, output: Any, subject: Subject) -> Finding:
        cited, known = _cited_and_listed(_prose(output))
        if len(cited) < self.min:
            wanted = f"at least {pluralize(self.min, 'citation')} such as [1]"
            return Finding(False, wanted, _marks(cited) or "none")
        if (
            subject.sources or subject.searched
        ):  # a list of references cannot add to what was retrieved
            retrieved = set(range(1, len(subject.sources) + 1))
            known = retrieved & known if known else retrieved
        if unknown := cited - (known or set()):
            return Finding(False, "a source for every citation", f"none for {_marks(unknown)}")
        return Finding(True, "citations", _marks(cited))


class DocumentRule(SyncCheck):
    """One of three named rules on a Markdown document."""

    check: Literal["all_sections_present", "reference_consistency", "no_empty_sections"]

    def examine(self, output: Any, subject: Subject) -> Finding:
        text = _prose(output)
        if self.check == "all_sections_present":
            holds = any(len(marks) <= 2 for marks, _ in _HEADING.findall(text))
            return Finding(holds, "a level 1 or 2 heading", quoted(output))
        if self.check == "no_empty_sections":
            return _sections_are_filled(text)
        cited, listed = _cited_and_listed(text)
        if not listed:
            return Finding(False, 'a numbered list under "## References"', "none")
        got = f"none for {_marks(cited - listed)}" if cited - listed else _marks(cited)
        return Finding(cited <= listed, "a reference for every citation", got)


def _sections_are_filled(text: str) -> Finding:
    wanted = "text in every section"
    parts = _HEADING.split(text)
    levels = [len(marks) for marks in parts[1::3]]
    for index, (title, body) in enumerate(zip(parts[2::3], parts[3::3], strict=True)):
        has_subsections = index + 1 < len(levels) and levels[index + 1] > levels[index]
        too_short = not body.strip() or len(f"{title}{body}".strip()) < _SHORTEST_SECTION
        if too_short and not has_subsections:
            return Finding(False, wanted, f"{quoted(body)} under {quoted(title)}")
    return Finding(len(text) >= _SHORTEST_SECTION, wanted, quoted(text))
