"""Finds a judge's verdict in its reply: the outermost object, unless the reply contradicts it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalgate.checks.json_values import is_number, parsed
from evalgate.trials import Reply

_MAX_OBJECTS = 200  # tried in one reply
_OBJECT_START = re.compile(r"""\{\s*(?:["'“]|\w+\s*:)""")
_LAYOUT = re.compile(r"\\[nrt]|[\s\\]")
_VERDICT_KEYS = ("pass", "passed", "verdict", "result", "grade")
_SCALE_KEY = re.compile(r"(?i)max(?:imum)?[ _]?(?:score)?|out[ _]?of|scale")
_SAID_VERDICT = re.compile(r"""(?im)\b(?:verdict|result|grade)[*\s]*:["'*\s]*(\w+)\W*$""")
# On any other scale, 1 is the lowest mark. Higher ones are out of range, and refused for that.
_ONE_OF_MORE = re.compile(
    r"(?i)\b(?:rat(?:e|ed|ing)|scor(?:e|es|ed)|grade|I(?:'d| would)? give)\b[^.\n]{0,30}?"
    r"(?<![0-9.])1(?:\.0)?\** ?(?:(?:/|out of) ?(?:[2-9]|10+)\b|\(?on a (?:scale of )?1 ?(?:to|-))"
)
_FLAT_OBJECT = re.compile(r"\{[^{}]*\}")
_WORD = re.compile(r"[0-9]*\.?[0-9]+|[^\W\d]+")
_BEFORE_AN_EXAMPLE = re.compile(
    r"(?i)\b(?:for (?:example|instance)|e\.g|such as|example(?: \w+)?(?=\W{0,2}:))\W*(?:json\W*)?\Z"
)
# What stands in for a reason where a reply only shows the form that was asked for.
_PLACEHOLDER = re.compile(
    r"(?i)\.{3}|…|<[\w ,'-]+>|\[[\w ,'-]+\]|str(?:ing)?"
    r"|(?:(?:your|an?|the|brief|short) )*(?:reason(?:ing)?|explanation)(?: (?:goes )?here)?\.?"
    r"|(?:\w+ in )?(?:one or two|1-2) sentences\b.{0,40}"
)
REASON_KEYS = ("reason", "explanation", "reasoning")
_PASSES = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "correct"), True),
    **dict.fromkeys(("false", "no", "fail", "failed", "incorrect"), False),
}


class Unreadable(Exception):
    """Its text completes "the judge's reply ..."."""


class _Object(dict[str, Any]):
    """Remembers all values of a key that came twice, of which JSON keeps only the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


_decode = json.JSONDecoder(strict=False, object_pairs_hook=_Object).raw_decode


def verdict_in(reply: Reply, key: str, material: str) -> dict[str, Any]:
    """Return the judge's own object that has `key`. Raises Unreadable.

    What the reply only quotes from the `material`, or shows as an example, is not the judge's word.
    """
    if reply.stop_reason == "refusal":
        raise Unreadable("was a refusal")
    if reply.stop_reason not in ("end_turn", "stop_sequence"):
        raise Unreadable("was cut short")
    text, shown = reply.text, _LAYOUT.sub("", material)
    own: list[_Object] = []
    prose, position = "", 0
    for found, start, end in _outermost(text, shown):
        prose, position = f"{prose}{text[position:start]}\n", end
        is_quoted = _LAYOUT.sub("", text[start:end]) in shown
        if key in found and not (is_quoted or _is_example(found, text, start, end, material)):
            own.append(found)
    prose += text[position:]
    if not own:
        raise Unreadable(f'held no JSON object with a "{key}" of its own')
    stated = [value for found in own for name, value in found.pairs if name.lower() == key]
    stated += _stated_in_prose(prose, key, shown)
    if any(_reduced(value) != _reduced(stated[0]) for value in stated):
        raise Unreadable("held several verdicts")
    if _disagrees(own[-1], parsed(own[-1][key]), _unquoted(_SAID_VERDICT, prose, shown)):
        raise Unreadable("gave a score that its own verdict contradicts")
    scales = (parsed(value) for name, value in own[-1].pairs if _SCALE_KEY.fullmatch(name))
    is_lowest = _reduced(own[-1][key]) == 1 and _unquoted(_ONE_OF_MORE, text, shown)
    if is_lowest or any(is_number(top) and top != 1 for top in scales):
        raise Unreadable("gave a score on another scale than 0 to 1")
    return own[-1]


def _outermost(text: str, shown: str) -> Iterator[tuple[_Object, int, int]]:
    position = 0
    for _ in range(_MAX_OBJECTS):
        if not (opening := _OBJECT_START.search(text, position)):
            return
        try:
            found, position = _decode(text, opening.start())
        except (ValueError, RecursionError):
            # What lies inside a broken object is not the verdict, however well formed it is.
            position = text.find("}", opening.end()) + 1
            if not position or _LAYOUT.sub("", text[opening.start() : position]) not in shown:
                raise Unreadable("was not valid JSON") from None
        else:
            if text[: opening.start()].rstrip().endswith('":'):  # its opening brace is missing
                raise Unreadable("was not valid JSON")
            yield found, opening.start(), position
    raise Unreadable("held too many objects")


def _is_example(found: _Object, text: str, start: int, end: int, material: str) -> bool:
    """Tell whether an object only shows the form of a reply, or retypes one in the material."""
    reasons = (one.strip() for one in map(found.get, REASON_KEYS) if isinstance(one, str))
    if any(map(_PLACEHOLDER.fullmatch, reasons)) or _BEFORE_AN_EXAMPLE.search(text[:start][-40:]):
        return True
    if len(found) == 1 and text.strip("`json \n") == text[start:end]:
        return False  # a score, with nothing around it, has no other way to be said
    return _words(text[start:end]) in map(_words, _FLAT_OBJECT.findall(material))


def _words(text: str) -> list[str]:
    """What is left of an object whatever its quotes, its keys' order and its numbers' spelling."""
    return sorted(str(_reduced(word)) for word in _WORD.findall(re.sub(r"\\[nrt]", " ", text)))


def _stated_in_prose(prose: str, key: str, shown: str) -> list[str]:
    number = r"[0-9]*\.?[0-9]+(?: ?(?:/|out of) ?(?:[2-9]|1[0-9]))?"  # 1/5 is not the score 1
    statement = rf"""\b{key}\b["'*\s]*(?:[:=]|\bis\b|should be)["'*\s]*({number}|[AB]\b|tie\b)"""
    return _unquoted(re.compile(statement, re.IGNORECASE), prose, shown)


def _unquoted(pattern: re.Pattern[str], text: str, shown: str) -> list[str]:
    """Return the matches that are the judge's own words: their group, if they have one."""
    own = (found for found in pattern.finditer(text) if _LAYOUT.sub("", found[0]) not in shown)
    return [found[found.lastindex or 0] for found in own]


def _reduced(value: Any) -> Any:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return str(value).lower().removeprefix("answer").strip(" _")


def _disagrees(verdict: _Object, score: Any, in_prose: list[str]) -> bool:
    """Tell whether a key such as "pass", or a verdict in prose, contradicts the score."""
    if not is_number(score) or score == 0.5:
        return False
    said = [*in_prose, *(str(v) for k, v in verdict.pairs if k.lower() in _VERDICT_KEYS)]
    return any(_PASSES.get(word.lower()) is (score < 0.5) for word in said)
