"""What the name of a metric means."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from evalgate.base.errors import UsageError
from evalgate.gate.tally import CheckInfo, Key, Kind, Tally

Statistic = Literal["avg", "min", "max", "total", "percentile"]
Family = Literal["score", "usage", "latency", "own", "count"]

_SUFFIX = re.compile(r"(.+)_(avg|mean|min|max|total|p(\d{1,2}(?:\.\d+)?))")
_TURN = re.compile(r"^turn\d+\.")
_NUMBERED = re.compile(r"(.+)-([0-9]{1,6})")
_ALIASES = {"avg_score": "score", "min_score": "score_min", "max_score": "score_max"}
_STATISTICS: dict[str, Statistic] = {"min": "min", "max": "max", "total": "total"}
COUNTS = ("cases", "error_rate")
BUILT_IN = (
    *("pass_rate", "score", *_ALIASES, "tokens", "cost", "cost_usd", "latency"),
    *("tokens_total", "cost_usd_total", "latency_p50", "latency_p95", *COUNTS),
)


@dataclass(frozen=True)
class Metric:
    """Which of a tally's columns a name reads, and how their values are summed up."""

    name: str
    family: Family  # only scores have known bounds, 0 and 1
    keys: tuple[Key, ...]
    statistic: Statistic = "avg"
    percent: float = 0.0


def stem_of(name: str) -> str:
    """Return a metric's name without its statistic: `latency` for `latency_p95`."""
    suffix = _SUFFIX.fullmatch(name)
    return suffix[1] if suffix else name


def find_metric(name: str, step: str | None, tally: Tally) -> Metric | None:
    """Return what a name means in these trials, or None if they know no such thing.

    Raises UsageError for a name that is both a check's and a reported metric's.
    """
    unscored = {name for name in tally.metrics_only if ("score", name) not in tally.columns}
    checks = sorted(
        c for c in tally.checks if step in (None, "", c.step) and c.name not in unscored
    )
    full = _ALIASES.get(name, name)
    if found := _find(full, step or "", checks, tally, groups_first=False):
        return Metric(name, *found)
    suffix = _SUFFIX.fullmatch(full)
    found = suffix and _find(suffix[1], step or "", checks, tally, groups_first=True)
    if not suffix or not found or found[0] == "count":
        return None
    if suffix[3]:
        return Metric(name, *found, "percentile", float(suffix[3]))
    return Metric(name, *found, _STATISTICS.get(suffix[2], "avg"))


def metric_names(tally: Tally) -> set[str]:
    """Return names to suggest."""
    own = {name for kind, name in tally.columns if kind == "metric"}
    groups = {f"{group}_avg" for c in tally.checks for group in (c.type, c.step) if group}
    return {*BUILT_IN, *own, *groups, *(check.name for check in tally.checks)}


def _find(
    name: str, step: str, checks: Collection[CheckInfo], tally: Tally, *, groups_first: bool
) -> tuple[Family, tuple[Key, ...]] | None:
    match name:
        case "pass_rate":
            return "score", (("pass", step),)
        case "score":
            return "score", _score_keys(checks)
        case "cases" | "error_rate":
            return "count", ()
    # What the user measured under one of our names is what the user means.
    if ("metric", name) in tally.columns and not step:
        # An evaluator may name a metric after itself. Any other check would be hidden by it.
        if any(c.name == name != c.type and c.type != "python" for c in checks):
            raise UsageError(f'"{name}" names both a check and a reported metric. Rename one.')
        return "own", (("metric", name),)
    match name:
        case "tokens":
            return "usage", (("tokens", step),)
        case "cost" | "cost_usd":
            return "usage", (("cost", step),)
        case "latency":
            return "latency", (("seconds", step),)
    taken = {check.name for check in tally.checks}
    named = [check for check in checks if {name, f"{step}.{name}"} & _names_of(check, taken)]
    group = [c for c in checks if c.type == name] or [c for c in checks if c.step == name]
    chosen = (group or named) if groups_first else (named or group)
    return ("score", _score_keys(chosen)) if chosen else None


def _names_of(check: CheckInfo, taken: Collection[str]) -> set[str]:
    """Return a check's name with and without the turn, step and number that make it unique."""
    names = {check.name}
    if found := _NUMBERED.fullmatch(check.name):
        before = found[1] if found[2] == "2" else f"{found[1]}-{int(found[2]) - 1}"
        if found[1] in taken and before in taken:
            names.add(found[1])
    names |= {_TURN.sub("", name) for name in names}
    # A type alone keeps meaning the check at the end; `TYPE_avg` covers the steps' too.
    return names | ({name.removeprefix(f"{check.step}.") for name in names} - {check.type})


def _score_keys(checks: Collection[CheckInfo]) -> tuple[Key, ...]:
    names = sorted({check.name for check in checks})
    kinds: tuple[Kind, ...] = ("score", "skipped")
    return tuple((kind, name) for name in names for kind in kinds)
