"""Reads numbers out of text as people write them, and checks them."""

import re
from decimal import Decimal
from typing import Any, Self

from pydantic import model_validator

from evalgate.base.values import as_text, shorten, to_json
from evalgate.checks.base import Amount, Comparing, SyncCheck
from evalgate.checks.finding import Finding, OutputMismatch, quoted
from evalgate.checks.json_values import decimal, is_number
from evalgate.checks.subject import Subject

_NUMBER = re.compile(
    r"""(?=[-−–.0-9])
    (?P<minus>(?<![A-Za-z0-9)%^-])[-−–](?:\\?[$€£¥₹])?)?
    (?<![A-Za-z0-9_^])(?<![0-9][.,])  # the 2 of CO2 or m^2 is no answer
    (?P<digits>(?:[0-9]{1,3}(?:[ '’\u00a0\u202f\u2009][0-9]{3}(?![0-9]))+|[0-9]+|(?<!\.)\.[0-9]+)
    (?:[.,/][0-9]+)*)
    (?P<exponent>[eE][-+]?[0-9]{1,3}(?![0-9]))?""",
    re.VERBOSE,
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?[0-9]+)\}\{([0-9]+)\}")
_GROUP_MARKS = str.maketrans("", "", " '’\u00a0\u202f\u2009")
_WITH_POINT = re.compile(r"([0-9]*|[1-9][0-9]{0,2}(,[0-9]{2})*(,[0-9]{3})+)(\.[0-9]+)?")
_WITH_COMMA = re.compile(r"([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?")


def _numbers(text: str) -> list[re.Match[str]]:
    text = _LATEX_FRACTION.sub(r"\1/\2", text).replace("{,}", ",")
    return list(_NUMBER.finditer(text))


def _value(number: re.Match[str]) -> Decimal | None:
    """A comma groups thousands where it can, as in 1,234. Otherwise it is decimal, as in 1,5."""
    parts = []
    for part in number["digits"].translate(_GROUP_MARKS).split("/"):
        if _WITH_POINT.fullmatch(part):
            parts.append(part.replace(",", ""))
        elif _WITH_COMMA.fullmatch(part):
            parts.append(part.replace(".", "").replace(",", "."))
        else:
            return None
    if len(parts) > 2 or len(number["digits"]) > 1000 or not all(map(Decimal, parts[1:])):
        return None
    value = Decimal("-" * bool(number["minus"]) + parts[0] + (number["exponent"] or ""))
    return value / Decimal(parts[1]) if parts[1:] else value


def _shown(value: Decimal, number: re.Match[str]) -> str:
    """Say how a number was read wherever that could be in doubt."""
    read, written = shorten(str(value), 30), number[0]
    return read if re.fullmatch(r"-?[0-9]*\.?[0-9]+", written) else f"{read} ({quoted(written)})"


class Number(Comparing, SyncCheck):
    """The last number in the output is the value."""

    tolerance: Amount = 0.0

    def read(self, value: Any) -> Any:
        if is_number(value):
            return decimal(value), str(value)
        answer = as_text(value).rpartition("####")[2]
        found = _numbers(answer)
        if len(found) != 1 or (number := _value(found[0])) is None:
            raise ValueError(f"{quoted(answer)} is not one number. Write it alone, or after ####.")
        return number, _shown(number, found[0])

    def examine(self, output: Any, subject: Subject) -> Finding:
        number, wanted = self.wanted(subject)
        wanted += f" ± {self.tolerance:g}" if self.tolerance else ""
        got: Decimal | None
        if is_number(output):
            got, shown = decimal(output), str(output)
        elif not (found := _numbers(as_text(output))):
            raise OutputMismatch(f"expected {wanted}, got no number in {quoted(output)}")
        elif (got := _value(found[-1])) is None:
            raise OutputMismatch(
                f"expected {wanted}, got {quoted(found[-1][0])}, which is not one number"
            )
        else:
            shown = _shown(got, found[-1])
        return Finding(got == number or abs(got - number) <= decimal(self.tolerance), wanted, shown)


class _Bounded(SyncCheck):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _some_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError('"min" and "max" are both missing. Add one.')
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError('"min" is above "max". Swap them.')
        return self

    def within(self, number: float) -> bool:
        return (self.min is None or number >= self.min) and (self.max is None or number <= self.max)

    @property
    def bounds(self) -> str:
        if self.min is None:
            return f"at most {self.max:.15g}"
        if self.max is None:
            return f"at least {self.min:.15g}"
        return f"{self.min:.15g} to {self.max:.15g}"


class Range(_Bounded):
    """The output is a number within the bounds."""

    parses = True

    def examine(self, output: Any, subject: Subject) -> Finding:
        if not is_number(output):
            raise OutputMismatch(f"expected a number ({self.bounds}), got {quoted(output)}")
        return Finding(self.within(output), self.bounds, quoted(output))


class Length(_Bounded):
    """The output has this many characters. Anything but text is counted as compact JSON."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        if output is None:
            raise OutputMismatch(f"expected {self.bounds} characters, got null")
        size = len(output if isinstance(output, str) else to_json(output).decode())
        return Finding(self.within(size), f"{self.bounds} characters", f"{size:,}")
