"""A report's cases and changes, as typed values for programs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from evalgate.gate.comparison import CaseChange, CaseLabel
from evalgate.gate.stats import Change
from evalgate.gate.tally import Tally

if TYPE_CHECKING:
    from evalgate.report.model import Report

_OF_ONE_RUN = ("run", "snapshot", "eval")


class CaseResult(Struct, frozen=True):
    """How one case did under one variant.

    After a comparison, `label` says how it moved, such as `broke`. After a run, it is the status
    of its worst trial. `new` and `old` are (passes, trials), or None for a side that has none.
    """

    id: str
    label: CaseLabel | Literal["passed", "failed", "unchecked"]
    variant: str
    new: tuple[int, int] | None
    old: tuple[int, int] | None = None
    reason: str = ""


def cases_of(report: "Report") -> Iterator[CaseResult]:
    """Yield the cases that a report compared, or else those that it ran."""
    if report.kind not in _OF_ONE_RUN:
        for part in _parts(report):
            listed = part.get("cases")
            for case in listed if isinstance(listed, list) else ():
                if isinstance(case, CaseChange):
                    variant = part["variant"]
                    yield CaseResult(case.id, case.label, variant, case.new, case.old, case.reason)
        return
    tallies: defaultdict[tuple[str, str], Tally] = defaultdict(lambda: Tally(for_rules=False))
    for trial in report.trials():
        tallies[trial.workflow, trial.variant].add(trial)
    for (_, variant), tally in tallies.items():
        errors = tally.error_reasons()
        for ran in tally.cases:
            reason = ran.reason or errors.get(ran.id, "")
            yield CaseResult(ran.id, ran.status, variant, (ran.passed, ran.trials), None, reason)


def changes_of(report: "Report") -> dict[str, Change]:
    """Return each compared metric. With several comparisons, its key is WORKFLOW/VARIANT/METRIC."""
    if "results" not in report.data:
        return dict(report.data.get("changes", {}))
    return {
        f"{part['workflow']}/{part['variant']}/{metric}": change
        for part in _parts(report)
        for metric, change in part.get("changes", {}).items()
    }


def _parts(report: "Report") -> list[Mapping[str, Any]]:
    return list(report.data.get("results", [report.data]))
