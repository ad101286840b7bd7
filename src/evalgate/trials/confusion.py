"""Counts which label was chosen for which, and gives each label's precision and recall."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import Struct

_BETWEEN_WORDS = re.compile(r"(?<=\w)(?:[\s_]+|-)(?=\w)")


def label_key(label: str) -> str:
    """Return what spellings of one label share: `Card_Lost.` and `**card lost**` are the same."""
    return _BETWEEN_WORDS.sub(" ", label.strip(" \n.\"'`*").replace("_", " ")).lower()


class LabelResult(Struct):
    """How one label fared. A share is None where nothing lies behind it."""

    label: str
    cases: float  # that expect it
    precision: float | None  # of the times it was chosen, the share that were right
    recall: float | None  # of the cases that expect it, the share that got it
    chosen: dict[str, float]  # what those cases got
    other: float  # how many of them got no label, or one that no case expects


class ConfusionMatrix:
    """The labels that one check read. A case counts once, shared out among its trials."""

    def __init__(self) -> None:
        self._trials: Counter[tuple[str, str, str]] = Counter()

    def add(self, case_id: str, expected: str, chosen: str) -> None:
        """Count one trial. `chosen` is empty if no label could be read."""
        self._trials[case_id, expected, chosen] += 1

    def results(self) -> list[LabelResult]:
        """Return a result for each label that a case expects, in alphabetical order."""
        runs: Counter[str] = Counter()
        for (case_id, _, _), count in self._trials.items():
            runs[case_id] += count
        pairs: defaultdict[tuple[str, str], float] = defaultdict(float)
        for (case_id, expected, chosen), count in self._trials.items():
            pairs[expected, chosen] += count / runs[case_id]
        return label_results(pairs)


def label_results(pairs: Mapping[tuple[str, str], float]) -> list[LabelResult]:
    """Summarise how often each (expected, chosen) came, merging the spellings of a label."""
    names = {label_key(name): name for name in sorted({name for name, _ in pairs}, reverse=True)}
    rows: dict[str, defaultdict[str, float]] = {name: defaultdict(float) for name in names.values()}
    columns: defaultdict[str, float] = defaultdict(float)
    for (expected, chosen), count in pairs.items():
        column = names.get(label_key(chosen), "")
        rows[names[label_key(expected)]][column] += count
        columns[column] += count
    return [
        LabelResult(
            name,
            round(cases := sum(row.values()), 9),
            round(row.get(name, 0) / columns[name], 9) if columns[name] else None,
            round(row.get(name, 0) / cases, 9) if cases else None,
            {column: round(row[column], 9) for column in sorted(row) if column},
            round(row.get("", 0), 9),
        )
        for name, row in sorted(rows.items())
    ]
