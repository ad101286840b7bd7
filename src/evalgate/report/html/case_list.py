"""Which cases the page lists, in which order, and what the report calls each."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from evalgate.report.model import Report
from evalgate.trials import Trial

MOST_CASES = 10_000
_BITS = {"failed": 1, "error": 2, "unchecked": 4, "passed": 8}
_RECORDED = ("failed", "mixed", "error", "unchecked", "passed")
Counts = tuple[int, int] | None  # passes and trials


class Key(NamedTuple):
    workflow: str
    variant: str  # only where each variant has a comparison of its own
    case: str


class Listing(NamedTuple):
    label: str
    reason: str = ""
    counts: tuple[Counts, ...] = ()  # for each side


@dataclass
class CaseList:
    """The worst news comes first."""

    cases: dict[Key, Listing] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)  # by label, unlisted cases included


def parts_of(report: Report) -> list[dict[str, Any]]:
    """Return the data of each workflow or variant that the report joins."""
    whole = {"workflow": report.workflow, "verdict": report.verdict, **report.data}
    results = report.data.get("results")
    joined = isinstance(results, list) and all(isinstance(part, dict) for part in results)
    return results if joined and results else [whole]


def standings(report: Report) -> list[dict[str, Any]]:
    """Return the variants that the report measures against each other, in its order."""
    listed = msgspec.to_builtins(report.data.get("ranking") or report.data.get("variants") or [])
    return [each for each in listed if isinstance(each, dict) and each.get("low") is not None]


def status_of(trial: Trial) -> str:
    checked = trial.status != "passed" or any(score.required for score in trial.scores)
    return trial.status if checked else "unchecked"


def labelled(report: Report) -> CaseList:
    """Return the cases that a comparison has labelled; none, if it is not a comparison."""
    case_list = CaseList()
    ranks: dict[str, int] = {}
    found: list[tuple[Key, Listing]] = []
    for part in parts_of(report):
        if not isinstance(part.get("cases"), list):
            continue
        variant = part.get("variant", "") if report.read_snapshots else ""
        listed = [
            (Key(part["workflow"], variant, case["id"]), listing)
            for case in msgspec.to_builtins(part["cases"])
            if (listing := _listing(case))
        ]
        labels = groupby(listing.label for _, listing in listed)
        counted = part.get("labels") or {label: len(list(alike)) for label, alike in labels}
        for label, count in counted.items():
            ranks.setdefault(label, len(ranks))
            case_list.totals[label] = case_list.totals.get(label, 0) + count
        found += listed
    found.sort(key=lambda item: ranks[item[1].label])
    case_list.cases = dict(found[:MOST_CASES])
    return case_list


def _listing(case: dict[str, Any]) -> Listing | None:
    reason = case.get("reason", "")
    if "label" in case:
        return Listing(case["label"], reason, (case.get("old"), case.get("new")))
    if "candidate" in case:
        sides = case["baseline"], case["candidate"]
        return Listing(case["change"], reason, tuple((s["passed"], s["trials"]) for s in sides))
    return None


def recorded(trials: Iterable[Trial]) -> CaseList:
    """Where nothing was compared, a case goes by the statuses that its trials were given."""
    seen: dict[tuple[str, str], int] = {}
    names: dict[str, str] = {}  # one copy of each
    for trial in trials:
        key = names.setdefault(trial.workflow, trial.workflow), trial.case.id
        seen[key] = seen.get(key, 0) | _BITS[status_of(trial)]
    case_list = CaseList(totals=dict.fromkeys(_RECORDED, 0))
    for bits in seen.values():
        case_list.totals[_label(bits)] += 1
    ranked = ((_RECORDED.index(_label(bits)), key) for key, bits in seen.items())
    for rank, (workflow, case) in heapq.nsmallest(MOST_CASES, ranked):
        case_list.cases[Key(workflow, "", case)] = Listing(_RECORDED[rank])
    return case_list


def _label(bits: int) -> str:
    if bits & _BITS["failed"] and bits & _BITS["passed"]:
        return "mixed"
    return next(status for status, bit in _BITS.items() if bits & bit)
