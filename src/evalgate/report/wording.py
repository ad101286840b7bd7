"""How figures are spelt in every report."""

from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix

from evalgate.base.values import pluralize, shorten
from evalgate.trials.totals import Totals


def percent(share: float) -> str:
    """Spell a share to one decimal. Only all is 100%, and only none is 0%."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def movement(change: float, low: float, high: float) -> str:
    """Spell a change in a share, with its 95% interval: `down 8.3 points (95%: 4.0 to 13.1)`.

    The ends are sizes in the same direction, unless they say otherwise. No sign is ever printed.
    """
    size, first, last = (round(value * 100, 1) for value in (change, low, high))
    said = f"{_signed(size)} points" if size else "unchanged"
    if (size < 0 and last <= 0) or (size > 0 and first >= 0):
        least, most = sorted((abs(first), abs(last)))
        return f"{said} (95%: {least} to {most})"
    return f"{said} (95%: {_signed(first)} to {_signed(last)})"


def adds_up(old: float, new: float, change: float) -> bool:
    """Tell whether two levels can stand beside an estimate without seeming to contradict it."""
    return abs(new - old - change) < 0.0005


def _signed(points: float) -> str:
    return f"{'down' if points < 0 else 'up'} {abs(points)}" if points else "0.0"


def first_rows(rows: Sequence[list[str]], most: int, column: int = 0) -> list[list[str]]:
    """Return `most` rows, then one that counts the rest in `column` and repeats their labels."""
    if not (rest := rows[most:]):
        return list(rows)
    labels, blanks = rest[0][:column], [""] * (len(rest[0]) - column - 1)
    return [*rows[:most], [*labels, f"{len(rest):,} more", *blanks]]


def distinct_names(names: Sequence[str], width: int) -> list[str]:
    """Shorten names to `width` by cutting what they share. Those that differ stay different."""
    long = sorted({name for name in names if len(name) > width})
    short = {}
    for index, name in enumerate(long):
        beside = long[max(index - 1, 0) : index] + long[index + 1 : index + 2]
        shared = max((len(commonprefix([name, other])) for other in beside), default=0)  # noqa: RUF071
        if shared < width - 1:
            short[name] = shorten(name, width)
        else:
            start = min(shared - width // 4, len(name) - width + 1)
            short[name] = shorten(f"…{name[start:]}", width)
    uses = Counter(short.values())
    return [short[name] if name in short and uses[short[name]] == 1 else name for name in names]


def dollars(cost: float | None) -> str:
    """Spell a cost, with more decimals the smaller it is."""
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.{4 if cost >= 1e-4 else 6}f}"


def duration(seconds: float) -> str:
    """Spell a time in seconds or, from two minutes, in minutes and seconds."""
    if seconds >= 120:
        return f"{seconds // 60:.0f} min {seconds % 60:.0f} s"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def totals_line(totals: Totals) -> str:
    """Say what a run took, on one line."""
    parts = [pluralize(totals.cases, "case")]
    if totals.trials != totals.cases:
        parts.append(pluralize(totals.trials, "trial"))
    if totals.calls:
        cost = totals.usage.cost_usd
        parts += [
            pluralize(totals.calls, "call"),
            "cost unknown" if cost is None else dollars(cost),
        ]
    if totals.reused:
        parts.append(f"{pluralize(totals.reused, 'reply', 'replies')} reused")
    return ", ".join([*parts, duration(totals.seconds)])
