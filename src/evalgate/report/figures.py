"""Figures, small charts and tables, as plain text."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from evalgate.analyze.spend import Spend
from evalgate.base.values import pluralize
from evalgate.report.model import Section
from evalgate.report.wording import dollars, duration, percent

_HEIGHTS = "▁▂▃▄▅▆▇█"
_EPOCH = datetime.fromtimestamp(0, UTC)


def percent_of(part: float, whole: float) -> str:
    """Spell a part of a whole, or a dash where there is no whole."""
    return percent(part / whole) if whole else "-"


def compact(number: float) -> str:
    """Spell a count, in thousands or millions once it is large."""
    if number >= 999_950:
        return f"{number / 1e6:,.1f}M"
    return f"{number / 1e3:.1f}k" if number >= 10_000 else f"{number:,.0f}"


def tokens(spend: Spend, number: int | None = None) -> str:
    """Spell all of a spend's tokens, or one of its counts."""
    number = spend.tokens if number is None else number
    if spend.uncounted:
        return f"≥{compact(number)}" if number else "unknown"
    return compact(number)


def cost(spend: Spend) -> str:
    """Spell a cost, as a lower bound if some calls have no price."""
    if spend.unpriced:
        return f"≥{dollars(spend.cost_usd)}" if spend.cost_usd else "unknown"
    return dollars(spend.cost_usd)


def spent(spend: Spend) -> str:
    """Spell calls, tokens and cost on one line."""
    price = cost(spend).replace("≥", "at least ").replace("unknown", "cost unknown")
    return f"{pluralize(spend.calls, 'call')}, {tokens(spend)} tokens, {price}"


def unknown_notes(spend: Spend) -> list[str]:
    """Say how many calls are missing from the sums."""
    gaps = {"cost": spend.unpriced, "token count": spend.uncounted}
    return [
        f"The {what} of {pluralize(calls, 'call')} is unknown, and is in no sum."
        for what, calls in gaps.items()
        if calls
    ]


def seconds(value: float | None) -> str:
    """Spell a latency, in milliseconds below a second."""
    if value is None:
        return "-"
    return f"{value * 1000:.0f} ms" if value < 0.9995 else duration(value)


def moment(time: float) -> str:
    """Spell a Unix time in UTC, to the minute."""
    return f"{_EPOCH + timedelta(seconds=max(0, min(time, 2e11))):%Y-%m-%d %H:%M}"


def bar(part: float, whole: float, width: int = 12) -> str:
    """Draw a share. Anything above none fills at least one cell."""
    filled = max(round(width * part / whole), part > 0) if whole else 0
    return "█" * filled + "·" * (width - filled)


def sparkline(shares: Iterable[float]) -> str:
    """Draw values from 0 to 1. The scale is fixed, so that noise does not look like a cliff."""
    top = len(_HEIGHTS) - 1
    return "".join(_HEIGHTS[max(0, min(top, round(share * top)))] for share in shares)


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Section:
    """A column whose name starts with > holds figures, and is set flush right."""
    lines = [[name.removeprefix(">") for name in columns], *map(list, rows)]
    for index, name in enumerate(columns):
        if name.startswith(">"):
            width = max(len(line[index]) for line in lines)
            for line in lines:
                line[index] = line[index].rjust(width)
    return Section(title, lines[0], lines[1:])
