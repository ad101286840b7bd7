"""Steps and checks on quoted and copied text, for the built-in workflows. None calls a model."""

import re
import unicodedata

from evalgate.base.values import as_text, as_value, shorten
from evalgate.checks import Subject
from evalgate.trials import Source
from evalgate.worker.types import Result, StepResult

# What changes when text is copied from a page: line breaks, emphasis, and the shape of quotes.
_LAYOUT = re.compile(r"(?<=[^\W\d])-\s*(?=[^\W\d])|[\s*_`\"'‘’“”]")
_CITED = re.compile(r"(?<![\w`])\[([0-9]{1,3})\]")


def are_verbatim(subject: Subject) -> Result:
    """A check that each text in a list is a piece of the input."""
    original = _bare(as_text(subject.input))
    for quote in subject.output:
        if not _bare(quote) or _bare(quote) not in original:
            return Result(False, reason=f'"{shorten(quote)}" is not in the input. Copy it exactly.')
    return Result(True)


def is_not_a_copy(subject: Subject) -> Result:
    """A check that the output is not the input again."""
    if _bare(as_text(subject.output)).casefold() == _bare(as_text(subject.input)).casefold():
        return Result(False, reason="the output only repeats the input.")
    return Result(True)


def name_their_sources(subject: Subject) -> Result:
    """A check that each passage cited as [n] is also listed, as `[n] its source`."""
    text = as_text(subject.output)
    cited = set(map(int, _CITED.findall(text)))
    for n, hit in enumerate(subject.sources, 1):
        if n in cited and (line := f"[{n}] {hit.source}") not in text:
            return Result(False, reason=f'the list of sources lacks the line "{line}".')
    return Result(True)


def number(quotes: str) -> StepResult:
    """A step that numbers a JSON list of quotes, and makes them the trial's sources."""
    distinct = list(dict.fromkeys(" ".join(quote.split()) for quote in as_value(quotes)))
    listing = "\n\n".join(f"[{n}] {quote}" for n, quote in enumerate(distinct, 1))
    return StepResult(listing, sources=[Source("input", quote) for quote in distinct])


def join(parts: str) -> str:
    """A step whose output is its prompt: it puts a report together from earlier steps."""
    return parts.strip()


def _bare(text: str) -> str:
    return _LAYOUT.sub("", unicodedata.normalize("NFKC", text))
