"""The geometry of the page's pictures. Across, places are percentages, so any width suits them."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from evalgate.report.html.case_list import parts_of, standings
from evalgate.report.model import Report
from evalgate.report.wording import adds_up, dollars, percent

_MOST_INTERVALS = 8
_PLOT_TOP, _PLOT_HEIGHT, _LABEL_HEIGHT = 14, 220, 16
_QUALITIES = ("pass_rate", "score", "preferred")
_PRICES = {
    "cost_usd": ("cost", "dollars for a trial"),
    "tokens": ("tokens", "tokens for a trial, as no cost tells them apart"),
    "latency": ("time", "seconds for a trial, as no cost tells them apart"),
}


class IntervalBar(Struct):
    """One metric's change, with its 95% interval."""

    name: str
    levels: str  # the old and the new value, if the report has them
    change: float  # in points, like the next two
    low: float
    high: float
    tone: str


class ChangeChart(Struct):
    """Intervals on one scale, with the limit that they are judged by."""

    title: str
    intervals: list[IntervalBar]
    limit: float | None  # in points
    limit_name: str
    ticks: list[float]


class Point(Struct):
    """One variant."""

    name: str
    said: str
    x: float
    y: float  # in pixels from the top, like the next three
    low: float
    high: float
    label: float


class CostChart(Struct):
    """Variants' pass rates against what a trial takes."""

    title: str
    axis: str
    points: list[Point]
    across: list[tuple[float, str]]
    down: list[tuple[float, str]]


def change_charts(report: Report) -> Iterator[ChangeChart]:
    """Yield a chart for each comparison in the report."""
    parts = parts_of(report)
    for part in parts:
        verdict = part["verdict"] or ""
        if changes := msgspec.to_builtins(part.get("changes")):
            where = f"{part['workflow']} ({part['variant']}): " * (len(parts) > 1)
            # A metric that agrees with the verdict is coloured, and comes first.
            named = sorted(changes.items(), key=lambda item: item[1]["decision"] != verdict)
            intervals = [
                _interval(name.replace("pass_rate", "pass rate"), change, tone)
                for name, change in named[:_MOST_INTERVALS]
                for tone in [verdict if change["decision"] == verdict else ""]
            ]
            title = f"{where.replace(' (default)', '')}Change from the baseline"
            if len(named) > _MOST_INTERVALS:
                title += f", in {_MOST_INTERVALS} of {len(named)} metrics"
            drop = part.get("max_drop")
            yield _chart(title, intervals, None if drop is None else -drop, "allowed drop")
        elif gain := msgspec.to_builtins(part.get("gain")):
            findings = msgspec.to_builtins(part["findings"])
            tests = {f["verdict"] for f in findings if f["test"] in ("gain", "min_improvement")}
            interval = _interval("held-out pass rate", gain, verdict if verdict in tests else "")
            needed = part["settings"]["min_improvement"] or None
            yield _chart("Change with the candidate", [interval], needed, "gain needed")
        elif intervals := list(_ab_intervals(part, verdict)):
            yield _chart(f"Change from {part['a']} to {part['b']}", intervals, None, "")


def _ab_intervals(part: dict[str, Any], verdict: str) -> Iterator[IntervalBar]:
    """The measure that decided is coloured; if none did, all are."""
    for name in _QUALITIES if "decided_by" in part else ():
        if found := part["metrics"].get(name):
            tone = verdict if part["decided_by"] in (name, None) else ""
            change = {**found, "old": found["a"], "new": found["b"]}
            yield _interval(name.replace("_", " "), change, tone)


def _interval(name: str, change: dict[str, Any], tone: str) -> IntervalBar:
    levels = ""
    if "old" in change:
        spell = percent if name in ("pass rate", "preferred") else "{:.3f}".format
        old, new = spell(change["old"]), spell(change["new"])
        agree = adds_up(change["old"], change["new"], change["change"])
        levels = f"{old} → {new}" if agree else f"from {old}"
    # A share cannot move by more than all of it, though an interval may have no bound.
    size, low, high = (100 * min(1, max(-1, change[key])) for key in ("change", "low", "high"))
    return IntervalBar(name, levels, size, low, high, tone)


def _chart(title: str, intervals: list[IntervalBar], limit: float | None, name: str) -> ChangeChart:
    points = None if limit is None else round(100 * limit, 6)
    ends = [0, points or 0, *(end for i in intervals for end in (i.low, i.change, i.high))]
    spare = max(0, 4 - (max(ends) - min(ends))) / 2
    ticks = _ticks(min(ends) - spare, max(ends) + spare)
    return ChangeChart(title, intervals, points, name, ticks)


def cost_chart(report: Report) -> CostChart | None:
    """Plot against cost or, where that is unknown or the same for all, against what stands in."""
    variants = standings(report)
    for key, (noun, axis) in _PRICES.items():
        prices = [variant.get(key) for variant in variants]
        if len(prices) > 1 and None not in prices and any(prices):
            return _scatter(f"Quality against {noun}", axis, variants, key)
    return None


def _scatter(title: str, axis: str, variants: list[dict[str, Any]], key: str) -> CostChart:
    across = _ticks(0, 1.05 * max(variant[key] for variant in variants))
    down = _ticks(100 * max(0, min(0.9, *(variant["low"] for variant in variants))), 100)

    def height(share: float) -> float:
        above = (100 * min(1, max(0, share)) - down[0]) / (down[-1] - down[0])
        return round(_PLOT_TOP + _PLOT_HEIGHT * (1 - above), 1)

    def spelt(price: float) -> str:
        return dollars(price) if key == "cost_usd" else f"{price:,.6g}"

    points: list[Point] = []
    for variant in sorted(variants, key=lambda v: -v["pass_rate"]):
        x, y = round(100 * variant[key] / across[-1], 2), height(variant["pass_rate"])
        label = max([y, *(p.label + _LABEL_HEIGHT for p in points if abs(p.x - x) < 30)])
        said = f"{percent(variant['pass_rate'])}, {spelt(variant[key])}"
        bounds = height(variant["low"]), height(variant["high"])
        points.append(Point(variant["variant"], said, x, y, *bounds, label))
    unit = "$" * (key == "cost_usd")
    xs = [
        (round(100 * t / across[-1], 2), unit + f"{t:,.8f}".rstrip("0").rstrip(".")) for t in across
    ]
    return CostChart(title, axis, points, xs, [(height(t / 100), f"{t:g}%") for t in down])


def place(points: float, ticks: list[float]) -> float:
    """Return how far across a chart a value lies, in percent."""
    return round(100 * (points - ticks[0]) / (ticks[-1] - ticks[0]), 2)


def _ticks(low: float, high: float) -> list[float]:
    """Return about five round numbers that span a range."""
    rough = (high - low) / 6
    power = 10 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(number * step, 12) for number in range(first, last + 1)]
