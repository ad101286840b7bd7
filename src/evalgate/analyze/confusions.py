"""Which label is given for which, in tasks whose answers come from a small set."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from evalgate.trials import Trial

_MOST_LABELS = 500
_LONGEST_LABEL = 60
_MOST_PAIRS = 20_000
# The check may have looked at one field or one step, so its reason is what knows the answer.
_GOT = re.compile(r'\bgot "(.*)"\)?\Z', re.DOTALL)


class Confusion(NamedTuple):
    workflow: str
    expected: str
    got: str | None  # None: something that no case expects
    times: int
    of: int  # trials that expected this label


@dataclass
class _Labels:
    trials: Counter[str] = field(default_factory=Counter)
    first_case: dict[str, str] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)  # expected by more than one case
    wrong: Counter[tuple[str, str]] = field(default_factory=Counter)


class Confusions:
    def __init__(self) -> None:
        self._workflows: dict[str, _Labels] = {}

    def add(self, trial: Trial) -> None:
        label = trial.case.expected
        if not isinstance(label, str) or len(label) > _LONGEST_LABEL:
            return
        if (labels := self._workflows.get(trial.workflow)) is None:
            labels = self._workflows[trial.workflow] = _Labels()
        if len(labels.trials) > _MOST_LABELS:
            return
        labels.trials[label] += 1
        if labels.first_case.setdefault(label, trial.case.id) != trial.case.id:
            labels.shared.add(label)
        if trial.status != "failed":
            return
        for score in trial.scores:
            if score.type == "equals" and not (score.passed or score.skipped):
                said = _GOT.search(score.reason)
                got = _plain(said[1] if said else str(trial.output))
                known = (label, got) in labels.wrong or len(labels.wrong) < _MOST_PAIRS
                if got != _plain(label):  # else only its spelling was wrong
                    labels.wrong[label, got if known else ""] += 1
                return

    def most_common(self) -> list[Confusion]:
        found = []
        for workflow, labels in self._workflows.items():
            if not 2 <= len(labels.trials) <= min(_MOST_LABELS, 2 * len(labels.shared)):
                continue
            spellings = {_plain(label): label for label in labels.trials}
            pairs: Counter[tuple[str, str | None]] = Counter()
            for (label, got), times in labels.wrong.items():
                pairs[label, spellings.get(got)] += times
            found += [
                Confusion(workflow, label, got, times, labels.trials[label])
                for (label, got), times in pairs.items()
            ]
        return sorted(found, key=lambda each: (-each.times, each.expected, each.got or ""))


def _plain(label: str) -> str:
    return label[: 2 * _LONGEST_LABEL].strip(" \n.\"'`*").casefold()
