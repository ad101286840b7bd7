"""Tells the initial of "C. elegans" from option C, by the options that a question offers."""

import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

from evalgate.base.values import as_text, as_value
from evalgate.checks.equal_text import plain

LETTER_AND_WORD = re.compile(r"(?<![^\W_])(?<!\.)([A-Z])\.[^\S\n]([^\W\d_]{4,})")
# A word that ends as the Latin names of species do, and English nouns seldom do.
_LATIN = re.compile(
    r"[a-z]+(?:[ae]ns|ae|i|(?<!o)us|um|(?<!s)is|ensis|(?<!ri)a|(?:oid|gen|cn)es|ex|iger|color)"
)
_EXPLAINS = ("because", "since", "which", "this", "that", "they")
# The surest first: "C." inside a line may itself be an initial.
_MARKS = [
    re.compile(r"(?m)^[ *-]*\(?([A-J])[.):]\**\s"),
    re.compile(r"(?<![\w.])\(?([A-J])\)"),
    re.compile(r"(?<![\w.])([A-J])[.:]\s"),
]
_OPTION_KEY = re.compile(r"(?i)(?:(?:option|choice|answer)_?)?([a-j])")


def options_in(question: Any) -> dict[str, str]:
    """Return the lettered options in a text, a chat, or columns such as `choices` or `A`, `B`."""
    if isinstance(question, str):
        for marks in _MARKS:
            pieces = marks.split(question)
            if options := _lettered(dict(zip(pieces[1::2], pieces[2::2], strict=True))):
                return options
    elif isinstance(question, Mapping):
        keys = ((_OPTION_KEY.fullmatch(str(key)), text) for key, text in question.items())
        if options := _lettered({key[1].upper(): as_text(text) for key, text in keys if key}):
            return options
        listed = as_value(question.get("choices") or question.get("options"))
        if isinstance(listed, list):
            return _lettered(dict(zip(ascii_uppercase, map(as_text, listed), strict=False)))
        return options_in([listed, *question.values()][::-1])
    elif isinstance(question, list | tuple):  # a chat's last question counts
        return next(filter(None, map(options_in, reversed(question))), {})
    return {}


def _lettered(options: dict[str, str]) -> dict[str, str]:
    return options if {"A", "B"} <= options.keys() else {}


def settled(output: str, options: Mapping[str, str]) -> str:
    """Rewrite "C. word" as "C) word" if option C has the word, or as "C.word" if it is a name.

    It is a name if another option spells it so, or the word is in lower case and explains nothing.
    """

    def rewritten(found: re.Match[str]) -> str:
        letter, word = found.groups()
        if plain(word, True) in plain(options.get(letter, ""), True):
            return f"{letter}) {word}" if word.islower() else found[0]
        is_name = word.islower() and word not in _EXPLAINS
        is_name = is_name or any(found[0] in text for text in options.values())
        return f"{letter}.{word}" if is_name else found[0]

    return LETTER_AND_WORD.sub(rewritten, output)


def as_species(output: str, case: str) -> str:
    """Rewrite "C. neoformans" as "C.neoformans", in which no letter is read.

    A word is no species if the text of the `case` has it, and never after that initial or a genus.
    """

    def rewritten(found: re.Match[str]) -> str:
        letter, word = found.groups()
        is_plain = re.search(rf"(?i)\b{word}\b", case) and not re.search(
            rf"{letter}(?:\.\s?|[a-z]+\s){word}", case
        )
        return f"{letter}.{word}" if _LATIN.fullmatch(word) and not is_plain else found[0]

    return LETTER_AND_WORD.sub(rewritten, output)
