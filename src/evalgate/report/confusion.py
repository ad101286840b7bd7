"""The confusion table of each `choice` check, with each label's precision and recall."""

from typing import Any

from evalgate.base.values import pluralize, shorten
from evalgate.gate.tally import Tally
from evalgate.report.model import Report, Section
from evalgate.report.wording import percent
from evalgate.trials.confusion import LabelResult

_MOST_COLUMNS = 8  # with more labels, each row names its commonest mistakes instead
_MOST_ROWS = 15
_WIDTH = 76  # of a terminal, less the indent


def add_confusion_tables(report: Report, tally: Tally, heading: str = "") -> None:
    """Add a table for each check that read labels, and the same figures as `confusion` in JSON."""
    ran = sum(1 for case in tally.cases if case.trials)
    for check, matrix in sorted(tally.confusions.items()):
        results = matrix.results()
        entry: dict[str, Any] = {"variant": tally.variant, "check": check, "labels": results}
        report.data.setdefault("confusion", []).append(entry)
        if len(results) > 1:
            counted = round(sum(result.cases for result in results))
            cases = f"{counted:,} of " * (counted < ran) + pluralize(ran, "case")
            title = f"{heading}{': ' * bool(heading)}{check}, by label ({cases})"
            report.sections.append(_table(title, results))


def _table(title: str, results: list[LabelResult]) -> Section:
    if len(results) <= _MOST_COLUMNS:
        labels = [result.label for result in results]
        if _fits(section := _matrix(title, results, labels)):
            return section
        numbers = [str(number) for number in range(1, len(labels) + 1)]
        section = _matrix(title, results, numbers)
        for number, row in zip(numbers, section.rows, strict=True):
            row[0] = f"{number}. {row[0]}"
        if _fits(section):
            return section
    worst = sorted(results, key=lambda result: (result.recall or 0) + (result.precision or 0))
    rows = [
        [_name(r.label), _count(r.cases), *_shares(r), _mistakes(r)] for r in worst[:_MOST_ROWS]
    ]
    rest = len(results) - len(rows)
    text = f"These did worst. The other {rest:,} are in --json." if rest else ""
    return Section(title, ["expected", "cases", "precision", "recall", "got instead"], rows, text)


def _matrix(title: str, results: list[LabelResult], heads: list[str]) -> Section:
    has_other = any(result.other for result in results)
    rows = [
        [
            _name(result.label),
            *(_count(result.chosen.get(column.label, 0)) for column in results),
            *[_count(result.other)] * has_other,
            *_shares(result),
        ]
        for result in results
    ]
    columns = [f"got {heads[0]}", *heads[1:], *["(other)"] * has_other]
    return Section(title, ["expected", *columns, "precision", "recall"], rows)


def _fits(table: Section) -> bool:
    columns = zip(table.columns, *table.rows, strict=True)
    return sum(max(map(len, cells)) + 2 for cells in columns) <= _WIDTH + 2


def _name(label: str) -> str:
    return shorten(label, 48)


def _count(cases: float) -> str:
    return f"{cases:,.1f}".removesuffix(".0")


def _shares(result: LabelResult) -> list[str]:
    return ["-" if share is None else percent(share) for share in (result.precision, result.recall)]


def _mistakes(result: LabelResult) -> str:
    wrong = [(label, count) for label, count in result.chosen.items() if label != result.label]
    wrong = sorted([*wrong, ("(other)", result.other)], key=lambda pair: -pair[1])[:2]
    return ", ".join(f"{_name(label)} ({_count(count)})" for label, count in wrong if count)
