"""Which label is given for which, in tasks whose answers come from a small set."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from evalgate.trials import Trial
from evalgate.trials.confusion import label_key, label_results

_MOST_LABELS = 500
_LONGEST_LABEL = 60
_MOST_PAIRS = 20_000


class ConfusedPair(NamedTuple):
    """One label that was given for another."""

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
    """Gathers the mistakes of `choice` checks, and of `equals` where cases share few answers."""

    def __init__(self) -> None:
        self._workflows: dict[str, _Labels] = {}

    def add(self, trial: Trial) -> None:
        """Count a trial's expected label, and what it got if that was another."""
        labelled = next((s.labels for s in trial.scores if s.type == "choice"), None)
        label = labelled[0] if labelled else trial.case.expected
        if not isinstance(label, str) or len(label) > _LONGEST_LABEL:
            return
        if (labels := self._workflows.get(trial.workflow)) is None:
            labels = self._workflows[trial.workflow] = _Labels()
        if len(labels.trials) > _MOST_LABELS:
            return
        labels.trials[label] += 1
        if labels.first_case.setdefault(label, trial.case.id) != trial.case.id:
            labels.shared.add(label)
        got = labelled[1] if labelled else _wrong_answer(trial)
        if got is not None and (key := label_key(got[: 2 * _LONGEST_LABEL])) != label_key(label):
            known = (label, key) in labels.wrong or len(labels.wrong) < _MOST_PAIRS
            labels.wrong[label, key if known else ""] += 1

    def most_common(self) -> list[ConfusedPair]:
        """Return the confusions of every workflow that looks like a classifier, commonest first."""
        found = []
        for workflow, labels in self._workflows.items():
            if not 2 <= len(labels.trials) <= min(_MOST_LABELS, 2 * len(labels.shared)):
                continue
            pairs = Counter(labels.wrong)
            for (label, _), times in labels.wrong.items():
                pairs[label, label] -= times
            pairs.update({(label, label): times for label, times in labels.trials.items()})
            found += [
                ConfusedPair(workflow, result.label, got, round(times), round(result.cases))
                for result in label_results(pairs)
                for got, times in (*result.chosen.items(), (None, result.other))
                if times and got != result.label
            ]
        return sorted(found, key=lambda each: (-each.times, each.expected, each.got or ""))


def _wrong_answer(trial: Trial) -> str | None:
    for score in trial.scores if trial.status == "failed" else ():
        if score.type == "equals" and not (score.passed or score.skipped):
            # The check may have looked at one field or one step.
            return score.labels[1] if score.labels else str(trial.output)
    return None
