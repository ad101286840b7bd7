"""Checks on the words of an output."""

from typing import Any
from unicodedata import normalize

from pydantic import Field

from evalgate.base.values import as_text, as_value
from evalgate.checks.base import Comparing, SyncCheck
from evalgate.checks.finding import Finding, OutputMismatch, contrasted, quoted, quoted_list
from evalgate.checks.json_values import Leeway, is_number, parsed
from evalgate.checks.subject import Subject


def plain(value: Any, ignore_case: bool = False) -> str:
    """Return text without the differences that no reader sees: line ends, composed accents."""
    text = normalize("NFC", as_text(value)).replace("\r\n", "\n")
    return text.casefold() if ignore_case else text


class Equals(Comparing, SyncCheck):
    """The output is the value, but for outer spaces, letter case and a final full stop."""

    exact: bool = False

    def examine(self, output: Any, subject: Subject) -> Finding:
        wanted = self.wanted(subject)
        if isinstance(wanted, dict | list) or isinstance(output, dict | list):
            difference = Leeway().difference(parsed(wanted), parsed(output))
            return Finding(not difference, *(difference or (quoted(wanted), quoted(output))))
        holds = self._reduced(wanted) == self._reduced(output)
        if not holds and (is_number(wanted) or is_number(output)):  # 4 and 4.0
            holds = not Leeway().difference(parsed(wanted), parsed(output))
        return Finding(holds, *contrasted(as_text(wanted).strip(), as_text(output).strip()))

    def _reduced(self, value: Any) -> str:
        text = plain(value, not self.exact).strip()
        return text if self.exact else text.removesuffix(".").removesuffix("。") or text


class _Searching(Comparing, SyncCheck):
    ignore_case: bool = False

    def read(self, value: Any) -> Any:
        if isinstance(value, list | tuple | dict):
            raise ValueError("one text is needed. For several, use contains_any or contains_all.")
        return as_text(value)

    def texts(self, output: Any, wanted: str) -> tuple[str, str]:
        return plain(output, self.ignore_case), plain(wanted, self.ignore_case)


class Contains(_Searching):
    """The output holds the value."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        text, part = self.texts(output, wanted := self.wanted(subject))
        return Finding(part in text, f"text containing {quoted(wanted)}", quoted(output))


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
        value = as_value(value)
        items = [as_text(item) for item in (value if isinstance(value, list | tuple) else [value])]
        if not items or not all(items):
            raise ValueError("the list is empty, or has an empty item. Fill it in.")
        return items

    def found(self, output: Any, items: list[str]) -> list[str]:
        text = plain(output, self.ignore_case)
        return [item for item in items if plain(item, self.ignore_case) in text]


class ContainsAny(_SearchingSeveral):
    """The output holds at least one of the values."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        found = self.found(output, items := self.wanted(subject))
        wanted = (
            f"text containing {quoted_list(found)}" if found else f"any of {quoted_list(items)}"
        )
        return Finding(bool(found), wanted, quoted(output))


class ContainsAll(_SearchingSeveral):
    """The output holds every one of the values."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        found = self.found(output, items := self.wanted(subject))
        missing = [item for item in items if item not in found]
        return Finding(
            not missing, f"text containing {quoted_list(missing or items)}", quoted(output)
        )


class Enum(SyncCheck):
    """The output is one of the values."""

    values: tuple[Any, ...] = Field(min_length=1)
    ignore_case: bool = False

    def examine(self, output: Any, subject: Subject) -> Finding:
        wanted = f"one of {quoted_list(self.values)}"
        if output is None and None not in self.values:
            raise OutputMismatch(f"expected {wanted}, got null")
        text = plain(output, self.ignore_case).strip()
        holds = any(v is not None and text == plain(v, self.ignore_case) for v in self.values)
        if not holds:
            value = parsed(output)
            holds = any(not Leeway().difference(allowed, value) for allowed in self.values)
        return Finding(holds, wanted, quoted(output))
