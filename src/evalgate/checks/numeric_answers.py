"""Finds the number that a text gives as its answer. A part of an expression is never it."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from evalgate.checks.answer_marks import RETRACTION, boxed
from evalgate.checks.equal_text import plain
from evalgate.checks.expressions import Token, evaluate, tokens_of
from evalgate.checks.unsettled import is_unsettled

_NUMERAL = re.compile(r"(?s).*(?:[0-9]|\\pi|π)")
_ANSWER_LINE = re.compile(
    r"(?im)(?:\bfinal answer(?: is\b|\W{0,2}:)|^\W{0,6}answer\W{0,2}:)(.{1,200})$"
)
_MARKED = re.compile(
    r"(?im)<(?:final_)?answer>([^<]{1,200})</|^#### *([-$]*[0-9][0-9,./]*)(?<!\.) *$"
)
# Only in the text's first or last line, and up to the clause that explains it.
_ANSWER_SENTENCE = re.compile(
    r"(?i)(?:^|[.!] )\W{0,3}(?:(?:so|thus|therefore|hence),? )?the (?:correct )?answer is\b"
    r"(.{1,60}?)(?:[.;] |,? (?:which|because|since)\b|, (?:as|not)\b|$)"
)
_CONCLUSION = re.compile(r"(?i)=|\b(?:so|thus|therefore|hence|total|answer|but)\b")
_BOLD = re.compile(r"(?<![0-9*])\*\*(?=\S)([^*]*[0-9][^*]*)\*\*(?![0-9])")
# What shows bold words to be a heading, a premise or a part of something longer.
_BEFORE_NO_ANSWER = re.compile(r"(?i)(?:^\W*|\b(?:with|after|for|in|at|on|from|if|given) )\Z")
_AFTER_NO_ANSWER = re.compile(r"\s*(?:[-+*/^×÷:0-9]|(?:or|to|and)\b)|.*(?:=|\b(?:so|but|total)\b)")
_REMARK = re.compile(
    r"\s\((?!(?:or (?:more|less|fewer)|at (?:least|most))\))[^()]*[^\W\d]{3}[^()]*\)"
)
# What ends a text and only comments on an earlier number: how sure it is, or a remark in brackets.
_ASIDE = re.compile(
    r"(?i)(?:(?:\n|[.,;] |\()[* ]*(?:confidence|certainty)\**:[* ]*[0-9./]+"
    r"|\bI(?:['’]m| am) [0-9.]+% (?:sure|confident|certain)"
    r"|(?<=\S) \((?!(?:or|maybe|possibly|that is)\b)[^\W\d]{2}[^()]*[0-9][^()]*\))\W*\Z"
)
_LONE_NUMBER = re.compile(r"\s*(?!1\.\s)[*$ ]*(-?[0-9][0-9,./]*)[*% ]*\n")
# The 18 of "problem 18" names the question, and "Step 2:" a part of the working.
_NAME = re.compile(
    r"(?i)\b(?=[epqst])(?:(?:problem|question|exercise|puzzle|task) "
    r"(?:#|no\. |number )?[0-9]+(?:\.[0-9]+)?\b|(?:step|part) [0-9]+(?=\**:))"
)
_COUNTED = re.compile(r"(?i)\b(?:per|each|every|this|that|the|a) \Z")  # "each task 5 minutes"
_DECLINES = re.compile(
    r"(?i)\b(?=[cinuw])(?:(?:can ?not|could not|(?:can|couldn|won)['’]t|(?:unable|not able"
    r"|impossible|not possible|no way) to) (?:\w+ )?(?:solve|answer|determine|compute|calculate"
    r"|help|assist|find|provide|give|work out)|I do(?:n['’]t| not) know"
    r"|(?:not (?:have )?enough|insufficient) (?:information|data))"
    r"(?![^.\n]*\b(?:further|more (?:exact|precise)|any other|another))"
)
_GOES_ON = re.compile(r"(?i)[.!?;:—]\s|\n|=|\b(?:but|so|though|however|guess|estimate is)\b")
_TAIL = 400  # characters before the last digit that are read first
_OPERANDS = {"number", "pi"}
_BINARY = {"plus", "minus", "times", "over", "power"}
_MATH = {*_OPERANDS, *_BINARY, "frac", "sqrt", "scale", "open", "close", "unread"}
_UNIT_LETTERS = set("mgshldtpLVWNJKCFA")  # any other letter that touches a number is algebra
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_UNIT = r"(?:(?<![\\A-Za-z])(?!pi)[A-Za-z]{2,}|(?<![A-Za-z])[ms])"
_REWRITES: list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?![0-9])\d", lambda digit: str(unicodedata.digit(digit[0]))),
        (r"[¼-¾⅐-⅞]", lambda part: " " + unicodedata.normalize("NFKC", part[0])),
        (r"[⁰¹²³⁴-⁹⁻⁺]+", lambda power: f"^{{{power[0].translate(_SUPERSCRIPTS)}}}"),
        (r"<<[^<>]*>>", " "),  # GSM8K's notes for a calculator
        (r"(?<=[0-9%.]) ?(?:\[\^?[0-9]{1,2}\])+", " "),  # a citation
        (r"(?<=log)_(?:\{\w+\}|[0-9]+)", ""),
        ("⁄", "/"),
        ("٫", "."),
        (r"\{,\}|٬|,\\! ?", ","),
        (r"\\(?:text|math|operatorname|mbox)[a-z]*\s*\{([^{}]*)\}", r" \1 "),
        (r"\^\s*\{?\\circ\}?|\\?[$€£¥₹%°]|\\(?:left|right|displaystyle)\b|\\!|`", ""),
        (r"\\[,;: ]|\\q?quad|\\[()\[\]]|~", " "),
        (
            r"(?m)^[ \t]*(?:>+(?![0-9=])|[-*+](?= ))|</?[A-Za-z]+>",
            " ",
        ),  # Markdown's and HTML's marks
        (r"(?<![0-9)*])(?<![0-9)] )\*\*|\*\*(?! ?[-0-9(])|(?<!\w)__|__(?!\w)", ""),
        (rf"({_UNIT}) ?\^(?:\{{-?[0-9]\}}|-?[0-9])", r"\1"),  # the 2 of m^2
        (r"(?<=[A-Za-z])_(?:\{\w+\}|[0-9]+)", "0"),  # or of x_2
        (r"(?<=[A-Z]{2})-(?=[0-9])", ""),  # the 19 of COVID-19
        (r"(\\[dtc]?frac) ?([0-9]) ?([0-9])", r"\1{\2}{\3}"),
        (r"(?<=[A-Za-z])\.(?=[0-9])", ". "),
        (r"(?<=[0-9]) and a half\b", " 1/2"),
        (  # one amount in two units reads as 2:30 does
            r"(?<=[0-9]) (?:hours?|minutes?|feet|foot|dollars?),? (?:and )?"
            r"(?=[0-9]+ (?:minute|second|inch|cent))",
            ":",
        ),
        (r"\b(?:[Nn]egative |(?<![0-9] )minus )(?=[0-9])", "-"),
    )
]


class Answer(NamedTuple):
    """An expression as it was written. Its `value` is None if it is not one number."""

    value: Decimal | None
    written: str


def final_number(text: str) -> Answer | None:
    """Return what is in the last `\\boxed{}`, or else marked as the answer, or else last of all.

    None if the text has no number, or declines to answer.
    """
    if (box := boxed(text)) is not None:
        return _in_box(box)
    if not _NAME.fullmatch(text.strip(" .*\n")):  # alone, it answers "which one?"
        text = _NAME.sub(_unnamed, text)
    text = _without_aside(text)
    for start, marked in _marked_answers(text):
        answer = only_number(_REMARK.sub("", re.sub(r"^[ *]*>\s*", ">", marked)))
        if answer and not RETRACTION.search(text, start) and not _declines(marked):
            return answer
    if _declines(text[-2 * _TAIL :]):
        return None
    if len(text) > _TAIL and (numerals := _NUMERAL.match(text)):
        start = text.rfind("\n", 0, max(0, numerals.end() - _TAIL)) + 1
        start = max(start, text.rfind(". ", 0, max(0, numerals.end() - _TAIL)) + 1)
        if answer := next(_from_the_end(text[start:]), None):
            return answer
    return next(_from_the_end(text), None)


def _without_aside(text: str) -> str:
    aside = _ASIDE.search(text, max(0, len(text) - 100))
    if not aside or any(
        p.search(aside[0].strip(" (")) for p in (_CONCLUSION, RETRACTION, _DECLINES)
    ):
        return text
    # Brackets comment on a number in their own sentence.
    start = max(text.rfind(end, 0, aside.start()) for end in ("\n", ". ")) + 1
    comments = _NUMERAL.match(text, start if aside[0].startswith(" (") else 0, aside.start())
    return text[: aside.start()] if comments else text


def _unnamed(name: re.Match[str]) -> str:
    is_counted = _COUNTED.search(name.string, max(0, name.start() - 7), name.start())
    return name[0] if is_counted else "it"


def _declines(text: str) -> bool:
    """Tell whether the text says that it has no answer, and goes on to no number after that."""
    for refusal in list(_DECLINES.finditer(text))[-1:]:
        rest = _GOES_ON.search(text, refusal.end())
        return not (rest and _NUMERAL.match(text, rest.end()))
    return False


def _marked_answers(text: str) -> Iterator[tuple[int, str]]:
    """Yield the passages that the text sets apart as its answer, surest first, with their start."""
    for pattern in (_MARKED, _ANSWER_LINE):
        for found in list(pattern.finditer(text))[-1:]:
            yield found.start(), found[found.lastindex or 0]
    if not (numerals := _NUMERAL.match(text)):
        return
    start = text.rfind("\n", 0, numerals.end()) + 1
    line = text[start:].partition("\n")[0]
    for found in list(_ANSWER_SENTENCE.finditer(line))[-1:]:
        yield start + found.start(1), found[1]
    if len(bold := list(_BOLD.finditer(line))) == 1 and not bold[0][1].endswith(":"):
        before, after = line[: bold[0].start()], line[bold[0].end() :]
        follows_number = re.search(r"[0-9]\W*(?:or\W*)?\Z", before[-9:])
        is_part = follows_number or is_unsettled(plain(before), plain(after))
        if not (is_part or _BEFORE_NO_ANSWER.search(before) or _AFTER_NO_ANSWER.match(after)):
            yield start + bold[0].start(), bold[0][1]
    opening = _ANSWER_SENTENCE.match(text.partition("\n")[0])
    if not opening and re.search(r"[^\W\d]{3}", line):  # words go on to explain it
        opening = _LONE_NUMBER.match(text)
    if start and opening and not _CONCLUSION.search(line):
        yield opening.start(1), opening[1]


def only_number(text: str) -> Answer | None:
    """Return the one number that a text holds or boxes. None if it has none or several."""
    if (box := boxed(text)) is not None:
        return _in_box(box)
    found = _from_the_end(text)
    last = next(found, None)
    return None if next(found, None) else last


def _rewritten(text: str) -> str:
    """Drop what only dresses a number: currencies, emphasis, LaTeX's spacing, units' powers."""
    text = plain(text)
    if not text.isdecimal() or not text.isascii():
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    return text


def _in_box(box: str) -> Answer:
    """A box holds one expression. It may have a name before it and units after it."""
    text = _rewritten(box)
    tokens = tokens_of(text)
    signs = [at for at, token in enumerate(tokens) if token.kind == "equals"]
    if signs and not any(t.text in (",", ";", "or", "and") for t in tokens[: signs[-1]]):
        tokens = tokens[signs[-1] + 1 :]
    while tokens and (_is_unit(tokens[-1]) or tokens[-1].text in (".", "/")):
        tokens.pop()
    if tokens and is_unsettled("", " ".join(["", *text[tokens[-1].end :].split()])):
        return Answer(None, box.strip())
    return Answer(evaluate(tokens), box.strip())


def _is_unit(token: Token) -> bool:
    if token.kind != "word":
        return token.kind == "other" and token.text.isalpha() and token.text > "\u0400"
    is_algebra = len(token.text) == 1 or set(token.text) <= set("abxyz")
    return token.text in _UNIT_LETTERS or not (is_algebra or token.text in ("or", "and"))


def _from_the_end(text: str) -> Iterator[Answer]:
    text = _rewritten(text)
    tokens = tokens_of(text)
    end = len(tokens)
    while (last := _last_operand(tokens, end)) is not None:
        first = stop = last
        while first and _joined(tokens[first - 1], tokens[first], tokens[first + 1 : first + 2]):
            first -= 1
        while stop + 1 < end and _joined(tokens[stop], tokens[stop + 1], []):
            stop += 1
        end = first
        first, stop = _trimmed(tokens, first, stop + 1)
        run = tokens[first:stop]
        whole = _stands_alone(tokens, first, stop) and not _is_range(run)
        whole = whole and not is_unsettled(text[: run[0].start], text[run[-1].end :])
        around = run if whole else tokens[max(0, first - 2) : stop + 2]
        yield Answer(evaluate(run) if whole else None, text[around[0].start : around[-1].end])


def _last_operand(tokens: list[Token], end: int) -> int | None:
    return next((at for at in reversed(range(end)) if tokens[at].kind in _OPERANDS), None)


def _joined(left: Token, right: Token, after: list[Token]) -> bool:
    """Tell whether two neighbours belong to one expression."""
    if left.kind not in _MATH or right.kind not in _MATH:
        return False
    if left.end == right.start or left.kind not in (*_OPERANDS, "close", "scale"):
        return True
    if right.kind == "number":  # only the fraction of 1 1/2 goes on from the number before it
        return left.kind == "scale" or (left.kind == "number" and _kinds(after) == ["over"])
    return right.text not in ("(", "[")  # a remark


def _kinds(tokens: list[Token]) -> list[str]:
    return [token.kind for token in tokens]


def _trimmed(tokens: list[Token], first: int, stop: int) -> tuple[int, int]:
    """Leave out the operators and brackets at either end that belong to the text around."""
    while tokens[stop - 1].kind in (*_BINARY, "open"):
        stop -= 1
    unclosed = sum((t.kind == "open") - (t.kind == "close") for t in tokens[first:stop])
    while unclosed < 0 and tokens[stop - 1].kind == "close":
        stop, unclosed = stop - 1, unclosed + 1
    while True:
        token = tokens[first]
        before = tokens[first - 1] if first else None
        is_sign = token.kind == "minus" and (
            (before and before.kind == "equals")
            or (token.end == tokens[first + 1].start and not _touches_word(before, token))
        )
        if is_sign or not (
            token.kind in (*_BINARY, "close") or (unclosed and token.kind == "open")
        ):
            return first, stop
        first, unclosed = first + 1, unclosed - (token.kind == "open") + (token.kind == "close")


def _touches_word(before: Token | None, token: Token) -> bool:
    return before is not None and before.kind == "word" and before.end == token.start


def _is_range(run: list[Token]) -> bool:
    """In prose, 5-7 and 2024-01-15 are no subtractions, and 1/2/2020 is a date."""
    kinds = _kinds(run)
    dashed = len(run) > 2 and set(kinds) == {"number", "minus"}
    return dashed or kinds == ["number", "over", "number", "over", "number"]


def _stands_alone(tokens: list[Token], first: int, stop: int) -> bool:
    """Tell whether the expression is not just a part of a formula, a tuple or a choice of two."""
    before, after = tokens[max(0, first - 3) : first + 1][::-1], tokens[stop - 1 : stop + 2]
    if len(after) > 1 and _goes_on(*after):
        return False
    for at, (right, left) in enumerate(pairwise(before)):
        beyond = before[at + 2] if at + 2 < len(before) else None
        is_variable = beyond and beyond.kind == "word" and len(beyond.text) == 1
        if left.kind == "open":
            continue
        if left.kind in ("minus", "times"):  # also a dash, or emphasis
            is_mark = left.text in "-*" and not (beyond and beyond.kind == "close")
            return is_mark and not is_variable
        if left.text == "or" or (left.text == "," and _kinds(after[1:2]) == ["close"]):
            return not (beyond and beyond.kind in (*_OPERANDS, "close"))
        if left.kind == "plus":
            return left.end == right.start and not _touches_word(beyond, left)
        is_call = right.kind == "open" and _touches_word(left, right)
        return left.kind not in _MATH - {"close", *_OPERANDS} and not is_call
    return True


def _goes_on(last: Token, following: Token, beyond: Token | None = None) -> bool:
    if following.kind == "word":
        return following.start == last.end and not _is_unit(following)
    if following.kind not in _BINARY or beyond is None or beyond.kind == "other":
        return following.kind == "power"
    if following.kind == "over":  # as in 5/hour
        return not _is_unit(beyond)
    is_variable = beyond.kind == "word" and len(beyond.text) == 1 and beyond.text not in "aAI"
    return following.kind in ("power", "plus") or is_variable
