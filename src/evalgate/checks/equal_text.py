"""When two texts count as equal. Every check that compares text goes through here."""

import re
import unicodedata
from functools import cache
from typing import Any

from evalgate.base.values import as_text

# Not all of NFKC, which would make 2² equal 22. The em dash stays: style rules often ban it.
_SAME_AS = {
    "'": "\u2018\u2019\u201a\u201b\u02bc",
    '"': "\u201c\u201d\u201e\u201f",
    "-": "\u2010\u2011\u2012\u2013\u2212",
    "\n": "\r\x85\u2028\u2029",
    "\u03bc": "\u00b5",
    "": "\u00ad\u034f\u061c\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2066\u2067\u2068\u2069\ufe0e\ufe0f\ufeff",
}
_REPLACEMENTS = {variant: usual for usual, variants in _SAME_AS.items() for variant in variants}
# Spaces, the ellipsis, ligatures, full-width and half-width forms, and "bold" letters.
_COMPATIBLE = "\xa0\u2000-\u200a\u2026\u202f\u205f\u3000\ufb00-\ufb06\uff01-\uffee"
_VARIANT = re.compile(f"[{''.join(_REPLACEMENTS)}{_COMPATIBLE}\U0001d400-\U0001d7ff]")


def verbatim(value: Any) -> str:
    """Return text with one kind of line end and composed accents, and all else as it is."""
    return unicodedata.normalize("NFC", as_text(value)).replace("\r\n", "\n")


def plain(value: Any, ignore_case: bool = False) -> str:
    """Return text without its typography, so that texts which read the same are equal.

    Curly quotes, unusual spaces and hyphens, and full-width forms become the usual ones.
    Invisible characters go.
    """
    text = as_text(value)
    if not text.isascii() or "\r" in text:
        text = _VARIANT.sub(lambda found: _usual(found[0]), text.replace("\r\n", "\n"))
        text = unicodedata.normalize("NFC", text)
    return text.casefold() if ignore_case else text


def has_typography(text: str) -> bool:
    """Tell whether the text holds a character that `plain` replaces or removes."""
    return _VARIANT.search(text) is not None


def comparable(text: Any, sought: str, ignore_case: bool = False) -> tuple[str, str]:
    """Prepare a text, and what is sought in it.

    Punctuation alone is sought as typed: a ban on curly quotes must not catch straight ones.
    """
    if has_typography(sought) and not any(map(str.isalnum, sought)):
        return verbatim(text), verbatim(sought)
    return plain(text, ignore_case), plain(sought, ignore_case)


@cache
def _usual(character: str) -> str:
    return _REPLACEMENTS.get(character, unicodedata.normalize("NFKC", character))
