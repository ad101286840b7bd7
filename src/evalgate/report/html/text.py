"""Text on its way into the page: masked first, then cut."""

from typing import Any

import msgspec

from evalgate.base.redaction import redact
from evalgate.base.values import shorten, to_json
from evalgate.report.safe_text import printable

LONGEST_TEXT = 8000


def excerpt(value: Any, secrets: list[str], limit: int = LONGEST_TEXT) -> str:
    """Keep the start and the end of a long text, since answers often come last."""
    text = _masked(value, secrets)
    if len(text) > limit:
        tail = limit // 4
        cut = f"\n[… {len(text) - limit:,} characters cut …]\n"
        text = text[: limit - tail] + cut + text[-tail:]
    return printable(text)


def one_line(value: Any, secrets: list[str], width: int = 140) -> str:
    return printable(shorten(_masked(value, secrets), width))


def _masked(value: Any, secrets: list[str]) -> str:
    if value is not None and not isinstance(value, str):
        value = msgspec.json.format(to_json(value)).decode()
    return redact(value or "", secrets)
