"""How figures are spelt in every report."""

from evalgate.base.values import pluralize
from evalgate.trials.totals import Totals


def percent(share: float) -> str:
    """Spell a share to one decimal. Only all is 100%, and only none is 0%."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.{4 if cost >= 1e-4 else 6}f}"


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds // 60:.0f} min {seconds % 60:.0f} s"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def totals_line(totals: Totals) -> str:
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
