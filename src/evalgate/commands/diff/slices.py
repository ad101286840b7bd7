"""A comparison's results by tag and by check."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from evalgate.commands.diff.sections import MAX_LISTED
from evalgate.gate.assessment import Assessed, commonest_checks
from evalgate.gate.comparison import Comparison
from evalgate.gate.pairing import Pairing
from evalgate.gate.slices import CheckChange, TagChange
from evalgate.gate.stats.labels import LARGE_CHANGE
from evalgate.report.model import Report
from evalgate.report.slices import add_slices, count_labels
from evalgate.report.wording import percent

_MOVES = ("broke", "worse", "fixed", "better")


def add_changes_by_slice(report: Report, title: str, comparison: Comparison) -> None:
    """Put the results by tag and by check in the report, the largest fall first."""
    assessed = comparison.assessed
    tags = sorted(_tags(assessed), key=_worst_first) if assessed else []
    checks = sorted(_checks(comparison.pairing, assessed), key=_worst_first) if assessed else []
    report.data |= {"by_tag": tags[:MAX_LISTED], "by_check": checks}
    rows = [
        [
            t.tag,
            f"{t.cases:,}",
            _levels(percent(t.old), percent(t.new)),
            count_labels(t.labels, _MOVES),
        ]
        for t in tags
    ]
    answered = any({*tag.labels} != {"error"} for tag in tags)
    add_slices(report, title, ["tag", "cases", "pass rate", "moved"], rows, shown=answered)
    rows = [
        [c.check, f"{c.cases:,}", _levels(f"{c.old:.3f}", f"{c.new:.3f}"), _moves(c)]
        for c in checks
    ]
    # One check that is met or not would only repeat the pass rate.
    telling = len(checks) > 1 or len(comparison.changes) > 1
    add_slices(report, title, ["check", "cases", "score", "moved"], rows, shown=telling)


def _worst_first(change: TagChange | CheckChange) -> tuple[bool, float, str]:
    name = change.tag if isinstance(change, TagChange) else change.check
    return not change.failed, change.new - change.old, name


def _levels(old: str, new: str) -> str:
    return f"{old} -> {new}"


def _moves(check: CheckChange) -> str:
    moved = count_labels({"fell": check.fell, "rose": check.rose}, ("fell", "rose"))
    return ", ".join(filter(None, (moved, "" if check.required else "tracked only")))


def _tags(assessed: Assessed) -> Iterator[TagChange]:
    old, new = assessed.old, assessed.new
    for tag, positions in assessed.tags.items():
        cases = positions[new.known.count[positions] + new.unknown[positions] > 0]
        if len(cases):
            labels = Counter[str](
                assessed.labels[i] if new.known.count[i] else "error" for i in cases.tolist()
            )
            rates = old.pass_rate(cases, 1.0), new.pass_rate(cases)
            yield TagChange(tag, len(cases), dict(labels), *rates, tag in assessed.best.broken_tags)


def _checks(pairing: Pairing, assessed: Assessed) -> Iterator[CheckChange]:
    changes = zip(assessed.names, assessed.best.changes, strict=True)
    failed = {name for name, change in changes if change and change.decision == "fail"}
    required = commonest_checks(pairing, "required")
    for name in dict.fromkeys([*required, *commonest_checks(pairing, "tracked")]):
        old, new = (side.known for side in pairing.scores(name))
        both = np.flatnonzero((old.count > 0) & (new.count > 0))
        if len(both):
            before, after = old.means[both], new.means[both]
            fell, rose = (int((d >= LARGE_CHANGE).sum()) for d in (before - after, after - before))
            means = float(before.mean()), float(after.mean())
            yield CheckChange(
                name, name in required, len(both), fell, rose, *means, f"{name} score" in failed
            )
