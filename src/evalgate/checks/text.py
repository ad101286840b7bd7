"""Checks on the words of an output."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field

from evalgate.base.files.located import items_as_typed
from evalgate.base.values import as_text, as_value
from evalgate.checks.base import Comparing, SyncCheck, Values
from evalgate.checks.equal_text import comparable, plain, verbatim
from evalgate.checks.finding import Finding, OutputMismatch, contrasted, quoted, quoted_list
from evalgate.checks.json_values import Leeway, is_number, parsed
from evalgate.checks.subject import Subject

_LONGEST_LABEL = 120
_SEPARATOR = re.compile(r"[;|\n，、]|(?<![0-9]),|,(?![0-9]{3})")
_EMPHASIS = re.compile(r"[*`](?:(?=\S)|(?<=\S.))")
_WRAP = re.compile(r"(?<![ \t])[ \t]*\n[ \t]*|[ \t]+")
_BRACKETED = re.compile(r"""\s*\[\s*["'“‘].*\]\s*""", re.DOTALL)


class Equals(Comparing, SyncCheck):
    """The output is the value, but for outer spaces, letter case and a final full stop.

    Against an output that is no list, a list of texts or numbers gives the accepted answers.
    """

    exact: bool = False

    def examine(self, output: Any, subject: Subject) -> Finding:
        wanted = self.wanted(subject)
        if output is None:
            raise OutputMismatch(f"expected {quoted(wanted)}, got null")
        accepted = _accepted_answers(wanted)
        if accepted and not isinstance(parsed(output), dict | list):
            if len(accepted) > 1:
                holds = any(self._same(answer, output) for answer in accepted)
                return Finding(holds, f"one of {quoted_list(accepted)}", quoted(output))
            wanted = accepted[0]
        if isinstance(wanted, dict | list) or isinstance(output, dict | list):
            difference = Leeway(exact=self.exact).difference(parsed(wanted), parsed(output))
            return Finding(not difference, *(difference or (quoted(wanted), quoted(output))))
        texts = as_text(wanted).strip(), as_text(output).strip()
        holds = self._same(wanted, output)
        is_confusion = not holds and max(map(len, texts)) <= _LONGEST_LABEL
        return Finding(holds, *contrasted(*texts), labels=texts if is_confusion else None)

    def _same(self, wanted: Any, output: Any) -> bool:
        if self._reduced(wanted) == self._reduced(output):
            return True
        numeric = is_number(wanted) or is_number(output)  # 4 and 4.0
        return numeric and not Leeway().difference(parsed(wanted), parsed(output))

    def _reduced(self, value: Any) -> str:
        if self.exact:
            return verbatim(value).strip()
        text = plain(value, ignore_case=True).strip()
        return text.removesuffix(".").removesuffix("。") or text


def _accepted_answers(wanted: Any) -> list[Any]:
    items = as_value(wanted)
    if not isinstance(items, list) or any(isinstance(item, dict | list) for item in items):
        return []
    return [item for item in items_as_typed(items) if as_text(item).strip()]


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(inner)


def searchable(output: Any) -> str:
    """Return the text to search. JSON's escapes hide words, so its texts follow it, unescaped."""
    if output is None:
        raise OutputMismatch("expected text to search, got null")
    text = as_text(output)
    if "\\" in text and isinstance(value := parsed(output), Mapping | list):
        return "\0".join([text, *_texts_in(value)])
    return text


def _pieces(text: str) -> list[str]:
    """Split a list that was typed as one text: `a, b`, or as Python prints it."""
    pieces = (piece.strip().strip("[]'\"“”‘’ ") for piece in _SEPARATOR.split(text))
    return [piece for piece in pieces if piece]


class _Searching(Comparing, SyncCheck):
    ignore_case: bool = False

    def read(self, value: Any) -> Any:
        if isinstance(value, list | tuple | dict):
            raise ValueError("one text is needed. For several, use contains_any or contains_all.")
        return as_text(value)

    def texts(self, output: Any, wanted: str) -> tuple[str, str]:
        if output is None:
            raise OutputMismatch("expected text to search, got null")
        return comparable(output, wanted, self.ignore_case)

    def slip_among(self, output: Any, items: list[str], *, are_pieces: bool) -> str:
        """Find an item that the output holds, but for outer spaces, emphasis or a wrapped line."""
        for item in items:
            if " " in item.strip():
                text, part = self.texts(searchable(output), item)
                if part in _WRAP.sub(" ", _EMPHASIS.sub("", text)):
                    return f"did not expect {quoted(item)}, got {quoted(output)}"
            if (are_pieces or item != item.strip()) and any(map(str.isalnum, item)):
                text, part = self.texts(searchable(output), item.strip())
                if re.search(rf"(?<![A-Za-z0-9]){re.escape(part)}(?![A-Za-z0-9])", text):
                    fix = (
                        'List the texts for contains_any, as in ["a", "b"].'
                        if are_pieces
                        else "Remove the space or line end around it in the check."
                    )
                    return f"did not expect {quoted(item.strip())}, got {quoted(output)}. {fix}"
        return ""


class Contains(_Searching):
    """The output holds the value."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        wanted = self.wanted(subject)
        text, part = self.texts(searchable(output), wanted)
        return Finding(part in text, f"text containing {quoted(wanted)}", quoted(output))

    def slip(self, output: Any, subject: Subject) -> str:
        is_list = bool(_BRACKETED.fullmatch(wanted := self.wanted(subject)))
        return self.slip_among(output, _pieces(wanted) if is_list else [wanted], are_pieces=is_list)


class StartsWith(_Searching):
    """The output starts with the value."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        text, part = self.texts(output, wanted := self.wanted(subject))
        holds = text.startswith(part) or text.lstrip().startswith(part)
        return Finding(holds, f"text starting with {quoted(wanted)}", quoted(output))


class EndsWith(_Searching):
    """The output ends with the value."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        text, part = self.texts(output, wanted := self.wanted(subject))
        holds = text.endswith(part) or text.rstrip().endswith(part)
        ending = as_text(output).rstrip()
        ending = ending if len(ending) < 60 else f"…{ending[-58:]}"
        return Finding(holds, f"text ending with {quoted(wanted)}", quoted(ending))


class _SearchingSeveral(_Searching):
    def read(self, value: Any) -> Any:
        """Return the texts: a list of them, or a tuple of the one that was given in its place."""
        value = as_value(value)
        is_list = isinstance(value, list | tuple)
        items = [as_text(item) for item in (items_as_typed(value) if is_list else [value])]
        if not items or not all(items):
            raise ValueError("the list is empty, or has an empty item. Fill it in.")
        return items if is_list else tuple(items)

    def found(self, output: Any, items: Sequence[str]) -> list[str]:
        whole = searchable(output)
        pairs = ((item, *self.texts(whole, item)) for item in items)
        return [item for item, text, part in pairs if part in text]


class ContainsAny(_SearchingSeveral):
    """The output holds at least one of the values."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        found = self.found(output, items := self.wanted(subject))
        wanted = (
            f"text containing {quoted_list(found)}" if found else f"any of {quoted_list(items)}"
        )
        return Finding(bool(found), wanted, quoted(output))

    def slip(self, output: Any, subject: Subject) -> str:
        items = self.wanted(subject)
        if isinstance(items, tuple) and (pieces := _pieces(items[0])) != [items[0].strip()]:
            return self.slip_among(output, pieces, are_pieces=True)
        return self.slip_among(output, list(items), are_pieces=False)


class ContainsAll(_SearchingSeveral):
    """The output holds every one of the values."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        found = self.found(output, items := self.wanted(subject))
        missing = [item for item in items if item not in found]
        return Finding(
            not missing, f"text containing {quoted_list(missing or items)}", quoted(output)
        )

    def slip(self, output: Any, subject: Subject) -> str:
        items = self.wanted(subject)
        pieces = _pieces(items[0]) if isinstance(items, tuple) else []
        if pieces and self.found(output, pieces) == pieces:
            fix = 'List the texts, as in ["a", "b"].'
            return f"did not expect all of {quoted_list(pieces)}, got {quoted(output)}. {fix}"
        return ""


class Enum(SyncCheck):
    """The output is one of the values."""

    values: Values = Field(min_length=1)
    ignore_case: bool = False

    def examine(self, output: Any, subject: Subject) -> Finding:
        typed = items_as_typed(self.values)
        wanted = f"one of {quoted_list(typed)}"
        if output is None and None not in self.values:
            raise OutputMismatch(f"expected {wanted}, got null")
        text = plain(output, self.ignore_case).strip()
        holds = any(v is not None and text == plain(v, self.ignore_case) for v in typed)
        if not holds:
            value, allowed = parsed(output), typed if isinstance(output, str) else self.values
            holds = any(not Leeway().difference(one, value) for one in allowed)
        return Finding(holds, wanted, quoted(output))
