"""Checks on numbers: the one that an output gives, its bounds, and an output's length."""

import re
from decimal import Decimal
from typing import Any, Self

from pydantic import model_validator

from evalgate.base.values import as_text, shorten, to_json
from evalgate.checks.base import Amount, Comparing, SyncCheck
from evalgate.checks.finding import Finding, OutputMismatch, quoted, quoted_list
from evalgate.checks.json_values import decimal, is_number, whole_json
from evalgate.checks.numeric_answers import final_number, only_number
from evalgate.checks.subject import Subject

_ANSWER_KEYS = ("finalanswer", "answer", "result")


def _shown(value: Decimal, written: str) -> str:
    """Say how a number was read wherever that could be in doubt."""
    if re.fullmatch(r"-?[0-9]*\.?[0-9]+", written):
        return shorten(written, 30)
    return f"{value:.15g} ({quoted(written)})"


class Number(Comparing, SyncCheck):
    """The output's boxed answer, or else its last number or expression, is the value."""

    tolerance: Amount = 0.0

    def read(self, value: Any) -> Any:
        if is_number(value):
            return decimal(value), str(value)
        text = as_text(value).rpartition("####")[2]
        if (answer := only_number(text)) is None or answer.value is None:
            raise ValueError(f"{quoted(text)} is not one number. Write it alone, or after ####.")
        return answer.value, _shown(answer.value, answer.written)

    def examine(self, output: Any, subject: Subject) -> Finding:
        number, wanted = self.wanted(subject)
        wanted += f" ± {self.tolerance:g}" if self.tolerance else ""
        if is_number(output):
            got, shown = decimal(output), str(output)
        elif (answer := final_number(_unescaped(output))) is None:
            raise OutputMismatch(f"expected {wanted}, got no number in {quoted(output)}")
        elif answer.value is None:
            written = quoted(answer.written)
            raise OutputMismatch(f"expected {wanted}, got {written}, which is not one number")
        else:
            got, shown = answer.value, _shown(answer.value, answer.written)
        return Finding(got == number or abs(got - number) <= decimal(self.tolerance), wanted, shown)


def _unescaped(output: Any) -> str:
    """Return an object's answer, or else its values, one to a line. Raises OutputMismatch.

    JSON's brackets and escapes are no mathematics.
    """
    value = whole_json(output) if isinstance(output, str) and "{" in output else output
    if not isinstance(value, dict):
        return as_text(output)
    keys = {re.sub(r"[\W_]", "", str(key)).lower(): key for key in value}
    if named := next((keys[name] for name in _ANSWER_KEYS if name in keys), None):
        return _unescaped(value[named])
    if len(numbers := [key for key, one in value.items() if is_number(one)]) > 1:
        raise OutputMismatch(f'got several numbers ({quoted_list(numbers)}). Name one as "field".')
    return "\n".join(_unescaped(value[key]) for key in numbers or value if key != "confidence")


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

    accepts_nothing = True

    def examine(self, output: Any, subject: Subject) -> Finding:
        if output is None:
            raise OutputMismatch(f"expected {self.bounds} characters, got null")
        size = len(output if isinstance(output, str) else to_json(output).decode())
        return Finding(self.within(size), f"{self.bounds} characters", f"{size:,}")
