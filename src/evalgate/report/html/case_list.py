"""Which cases the page lists, in which order, and what the report calls each."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

import msgspec

from evalgate.gate.tally import RunLabel
from evalgate.report.model import Report
from evalgate.trials import Trial

MOST_CASES = 10_000
_BITS = {"failed": 1, "error": 2, "unchecked": 4, "passed": 8}
_RECORDED: tuple[str, ...] = get_args(RunLabel)
Counts = tuple[int, int] | None  # passes and trials
System = tuple[str, str]  # a workflow and a variant


class Key(NamedTuple):
    """What one row of the grid is about."""

    workflow: str
    variant: str  # only where each variant has a comparison of its own
    case: str


class Listing(NamedTuple):
    """What the report says of a case."""

    label: str  # the worst of them, where it has several
    reason: str = ""
    counts: tuple[Counts, ...] = ()  # for each side
    labels: Mapping[int, str] = {}  # by a system's place in `totals`, if there are several


@dataclass
class CaseList:
    """The worst news comes first. `totals` counts each system's cases by label, listed or not."""

    cases: dict[Key, Listing] = field(default_factory=dict)
    totals: dict[System, dict[str, int]] = field(default_factory=dict)
    size: int = 0  # how many rows there would be with no limit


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
    """Return a trial's status, where a pass that no required check saw is `unchecked`."""
    checked = trial.status != "passed" or any(score.required for score in trial.scores)
    return trial.status if checked else "unchecked"


def labelled(report: Report) -> CaseList:
    """Return the cases that a comparison has labelled; none, if it is not a comparison."""
    case_list = CaseList()
    ranks: dict[str, int] = {}
    found: list[tuple[Key, Listing]] = []
    parts = [part for part in parts_of(report) if isinstance(part.get("cases"), list)]
    for part in parts:
        variant = part.get("variant", "") if report.read_snapshots else ""
        listed = [
            (Key(part["workflow"], variant, case["id"]), listing)
            for case in msgspec.to_builtins(part["cases"])
            if (listing := _listing(case))
        ]
        if len(parts) > 1:
            place = len(case_list.totals)
            listed = [(key, one._replace(labels={place: one.label})) for key, one in listed]
        if counted := part.get("labels") or Counter(listing.label for _, listing in listed):
            case_list.totals[part["workflow"], variant] = dict(counted)
            case_list.size += sum(counted.values())
        for label in counted:
            ranks.setdefault(label, len(ranks))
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


def recorded(report: Report, trials: Iterable[Trial], named: Collection[str]) -> CaseList:
    """Where nothing was compared, a case goes by its trials' statuses under each variant.

    The `named` cases are listed whatever the limit. Where the report has counts, they stand.
    """
    systems: dict[System, int] = {}
    seen: defaultdict[str, dict[str, int]] = defaultdict(dict)  # `_BITS` for each system in turn
    for trial in trials:
        place = systems.setdefault((trial.workflow, trial.variant), len(systems))
        cases, bit = seen[trial.workflow], _BITS[status_of(trial)] << len(_BITS) * place
        cases[trial.case.id] = cases.get(trial.case.id, 0) | bit
    case_list = CaseList(totals={system: dict.fromkeys(_RECORDED, 0) for system in systems})
    totals, listings = list(case_list.totals.values()), {}
    for bits, count in Counter(b for cases in seen.values() for b in cases.values()).items():
        labels = dict(_labels(bits))
        worst = min(labels.values(), key=_RECORDED.index)
        listings[bits] = Listing(worst, labels=labels if len(systems) > 1 else {})
        case_list.size += count
        for place, label in labels.items():
            totals[place][label] += count
    case_list.totals |= {system: counts for system, counts in _counted(report) if system in systems}
    ranked = (
        (case not in named, _RECORDED.index(listings[bits].label), workflow, case)
        for workflow, cases in seen.items()
        for case, bits in cases.items()
    )
    for _, workflow, case in sorted(each[1:] for each in heapq.nsmallest(MOST_CASES, ranked)):
        case_list.cases[Key(workflow, "", case)] = listings[seen[workflow][case]]
    return case_list


def _counted(report: Report) -> Iterator[tuple[System, dict[str, int]]]:
    for part in parts_of(report):
        for summary in part.get("variants") or [part]:
            if isinstance(summary, dict) and "labels" in summary:
                yield (part["workflow"], summary.get("variant", "")), summary["labels"]


def _labels(bits: int) -> Iterator[tuple[int, str]]:
    for place, shift in enumerate(range(0, bits.bit_length(), len(_BITS))):
        if own := bits >> shift & sum(_BITS.values()):
            yield place, _label(own)


def _label(bits: int) -> str:
    if bits & _BITS["failed"] and bits & _BITS["passed"]:
        return "mixed"
    return next(status for status, bit in _BITS.items() if bits & bit)
