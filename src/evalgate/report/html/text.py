"""Text on its way into the page: masked first, then cut."""

from typing import Any

import msgspec

from evalgate.base.redaction import redact_name, redact_value
from evalgate.base.values import shorten, to_json
from evalgate.report.safe_text import printable

LONGEST_TEXT = 8000


def excerpt(value: Any, limit: int = LONGEST_TEXT) -> str:
    """Return a value from a trial as masked text, cut to about `limit` characters."""
    return cut(masked(value), limit)


def cut(text: str, limit: int = LONGEST_TEXT) -> str:
    """Keep the start and the end of a long text, since answers often come last."""
    if len(text) > limit:
        tail = limit // 4
        gap = f"\n[… {len(text) - limit:,} characters cut …]\n"
        text = text[: limit - tail] + gap + text[-tail:]
    return printable(text)


def one_line(value: Any, width: int = 140) -> str:
    """Return a value from a trial as masked text on one line."""
    return printable(shorten(masked(value), width))


def name_line(name: str, width: int = 140) -> str:
    """Return an id, a name or a tag on one line."""
    return printable(shorten(redact_name(name), width))


def masked(value: Any) -> str:
    """Return a value from a trial as whole text, with no secret in it."""
    if value is None or isinstance(value, str):
        return str(redact_value(value or ""))
    return msgspec.json.format(to_json(redact_value(value))).decode()


def for_script(value: Any) -> bytes:
    """Return JSON that cannot end the element that holds it."""
    return to_json(value).replace(b"<", rb"\u003c")
