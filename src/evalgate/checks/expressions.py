"""Works out one arithmetic expression, in plain text or LaTeX. It reads all of it, or nothing."""

import re
from collections.abc import Sequence
from decimal import Context, Decimal, DecimalException, localcontext
from typing import NamedTuple

_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")
_WORKING, _RESULT = Context(prec=60, Emax=9999, Emin=-9999), Context(prec=40)
_MAX_TOKENS = 200
_WITH_POINT = re.compile(r"([0-9]*|[1-9][0-9]{0,2}(,[0-9]{2})*(,[0-9]{3})+)(\.[0-9]+)?")
_WITH_COMMA = re.compile(r"([0-9]+|[1-9][0-9]{0,2}(\.[0-9]{3})+)(,[0-9]+)?")
_SCALES = {
    "hundred": 2,
    "lakh": 5,
    "crore": 7,
    "thousand": 3,
    "million": 6,
    "mn": 6,
    "billion": 9,
    "bn": 9,
    "trillion": 12,
    "万": 4,
    "亿": 8,
    "億": 8,
}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]{1,3}(?:[ '][0-9]{3}(?![0-9]))+|[0-9]+|(?<![.\w])\.[0-9]+)
        (?:[.,][0-9]+)*(?:[eE][-+]?[0-9]{1,3}(?![0-9]))?)
    |(?P<scale>(?i:hundred|thousand|lakh|crore|[mb]illion|trillion)\b|[万亿億]
        |(?:(?<=[0-9])|(?<=[0-9]\ ))[mb]n\b)
    |(?P<pi>\\pi(?![A-Za-z])|π|(?<=[0-9*/])pi\b|\bpi(?=[*/]))
    |(?P<frac>\\[dtc]?frac(?![A-Za-z]))
    |(?P<sqrt>\\sqrt(?![A-Za-z])|√|sqrt(?=\())
    |(?P<power>\^|\*\*)
    |(?P<times>\\(?:times|cdot)(?![A-Za-z])|[*×·⋅]|(?<=[0-9])(?<!\b0)\ ?x(?=\ ?[0-9]))
    |(?P<over>\\div(?![A-Za-z])|[/÷])
    |(?P<equals>\\approx|[-=]>|\\(?:[Rr]ightarrow|implies|to)\b|(?<![!<>])[=≈])
    |(?P<plus>\+(?!/-))|(?P<minus>-)|(?P<open>[({\[])|(?P<close>[)}\]])
    # Mathematics that is not worked out here. A number next to it is a fragment.
    |(?P<unread>\\(?!(?:end|begin|therefore|checkmark|blacksquare)\b)[A-Za-z]+|[<>!]=|\+/-
        |[<>≤≥≠±∓∞∛]|(?<=[0-9])(?:[:_]|\ :\ )(?=[0-9])|(?<=\b0)x(?=[0-9])
        |(?<=[0-9])!(?=[ ]?[-+*/}])
        |\b(?:log[0-9_]*|ln|sin|cos|tan|exp|mod|plus|minus|divided\ by
            |squared|cubed|factorial|root\ of)\b)
    |(?P<word>[A-Za-z]+(?:[0-9]+(?:\.[0-9]+)*[A-Za-z]*)*)
    |(?P<other>\S|\n)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    """A piece of text, with the name of its group in the pattern above as its `kind`."""

    kind: str
    text: str
    start: int
    end: int


def tokens_of(text: str) -> list[Token]:
    """Split text into numbers, operators, words and the rest. Spaces are dropped."""
    return [Token(str(m.lastgroup), m[0], *m.span()) for m in _TOKEN.finditer(text)]


def evaluate(tokens: Sequence[Token]) -> Decimal | None:
    """Return the value of the tokens, or None unless they are exactly one expression."""
    if len(tokens) > _MAX_TOKENS:
        return None
    parser = _Parser(tokens)
    try:
        with localcontext(_WORKING):
            value = parser.sum()
    except (ValueError, DecimalException, RecursionError):
        return None
    if parser.ahead() or not value.is_finite():
        return None
    # Rounding makes the square of a square root whole again. A long integer must stay exact.
    return value if value == value.to_integral_value() else _RESULT.plus(value)


def _decimal(written: str) -> Decimal:
    """A comma groups thousands where it can, as in 1,234. Otherwise it is decimal, as in 1,5."""
    digits, e, exponent = written.replace(" ", "").replace("'", "").lower().partition("e")
    if len(digits) <= 1000 and _WITH_POINT.fullmatch(digits):
        return Decimal(digits.replace(",", "") + e + exponent)
    if len(digits) <= 1000 and _WITH_COMMA.fullmatch(digits):
        return Decimal(digits.replace(".", "").replace(",", ".") + e + exponent)
    raise ValueError(written)


class _Parser:
    """Recursive descent. Each method takes its part off the front, or raises ValueError."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens, self._at = tokens, 0

    def ahead(self, count: int = 1) -> list[str]:
        return [token.kind for token in self._tokens[self._at : self._at + count]]

    def take(self, *kinds: str) -> Token | None:
        if self._at == len(self._tokens) or self._tokens[self._at].kind not in kinds:
            return None
        self._at += 1
        return self._tokens[self._at - 1]

    def sum(self) -> Decimal:
        value = self._product()
        while sign := self.take("plus", "minus"):
            value += self._product() * (1 if sign.kind == "plus" else -1)
        return value

    def _product(self) -> Decimal:
        value = self._signed()
        while True:
            if self.take("over"):
                value /= self._signed()
            elif self.take("times") or self.ahead() in (["pi"], ["sqrt"], ["open"]):
                value *= self._signed()
            else:
                return value

    def _signed(self) -> Decimal:
        if sign := self.take("plus", "minus"):
            return self._signed() if sign.kind == "plus" else self._signed().copy_negate()
        value = self._mixed_number()
        if self.take("power"):
            value **= self._signed()
        while scale := self.take("scale"):
            value *= 10 ** _SCALES[scale.text.lower()]
        return value

    def _mixed_number(self) -> Decimal:
        is_whole = self.ahead() == ["number"] and self._tokens[self._at].text.isdigit()
        value = self._atom()
        if is_whole and self.ahead(3) == ["number", "over", "number"]:
            top, _, bottom = self._atom(), self.take("over"), self._atom()
            part = top / bottom
        elif is_whole and self.ahead(7) == ["frac", *["open", "number", "close"] * 2]:
            part = self._atom()
        else:
            return value
        if part >= 1:  # a product, or a mixed number? Neither is safe
            raise ValueError(part)
        return value + part

    def _atom(self) -> Decimal:
        if not (token := self.take("number", "pi", "frac", "sqrt", "open")):
            raise ValueError("no operand")
        if token.kind == "number":
            return _decimal(token.text)
        if token.kind == "pi":
            return _PI
        if token.kind == "frac":
            return self._atom() / self._atom()
        if token.kind == "sqrt":
            has_degree = self.ahead() and self._tokens[self._at].text == "["
            degree = self._atom() if has_degree else 2
            return self._atom() ** (Decimal(1) / degree)
        inner = self._tokens[self._at : self._at + 1]
        if token.text != "{" and inner and re.search(",(?![0-9]{3})", inner[0].text):
            raise ValueError("a pair or an interval, such as (1,2)")
        value = self.sum()
        if not self.take("close"):
            raise ValueError("no closing bracket")
        return value
