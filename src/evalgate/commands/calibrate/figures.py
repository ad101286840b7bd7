"""The figures of one calibration."""

from dataclasses import dataclass

from evalgate.commands.calibrate.labels import Judged, LabelledOutputs
from evalgate.gate.stats.across_cases import Interval, mean_interval
from evalgate.gate.stats.agreement import Confusion, best_threshold, corrected_rate, share

_WORST = 10


@dataclass(frozen=True)
class AtThreshold:
    """How well the judge agrees at one threshold. None where the labels cannot tell."""

    threshold: float
    confusion: Confusion
    agreement: Interval | None
    kappa: Interval | None
    sensitivity: Interval | None
    specificity: Interval | None


@dataclass(frozen=True)
class PassRate:
    """Of outputs that no one labelled."""

    outputs: int
    judged: Interval
    corrected: Interval | None


@dataclass(frozen=True)
class Position:
    """Of pairs with a verdict in both orders."""

    pairs: int
    consistent: Interval | None  # the same answer won both times
    earlier_wins: Interval  # the share of verdicts for the answer shown first; a half is fair
    right_in_both: Interval | None


@dataclass(frozen=True)
class Figures:
    """All that a calibration reports. None where the data does not allow a figure."""

    labelled: int
    unanswered: int  # labelled, but with no verdict
    current: AtThreshold
    agreement_of_all: Interval | None  # with no verdict counted as a disagreement
    best: AtThreshold | None
    disagreements: list[Judged]  # the worst
    pass_rate: PassRate | None
    position: Position | None


def measure(evidence: LabelledOutputs, threshold: float, others: list[float]) -> Figures:
    """`others` holds, for each further output, the share of its verdicts that passed."""
    labelled = [row for row in evidence.rows if row.human is not None]
    answered = [row for row in labelled if row.score is not None]
    labels, scores = [bool(row.human) for row in answered], [row.score or 0.0 for row in answered]
    current, best = _at(threshold, labels, scores), None
    confusion = current.confusion
    if current.kappa and set(scores) - {0.0, 1.0}:
        best = _at(best_threshold(labels, scores, threshold), labels, scores)
    wrong = [row for row in answered if ((row.score or 0.0) >= threshold) != row.human]
    # The surest mistakes first: by score, or for a pair, those made in both orders.
    wrong.sort(
        key=lambda row: (-abs((row.score or 0.0) - bool(row.human)), row.swapped != row.score)
    )
    unlabelled = (row.score for row in evidence.rows if row.human is None)
    others = others or [float(score >= threshold) for score in unlabelled if score is not None]
    rate = None
    if others:
        corrected = corrected_rate(sum(others), len(others), confusion)
        rate = PassRate(len(others), mean_interval(others), corrected)
    return Figures(
        len(labelled),
        len(labelled) - len(answered),
        current,
        share(confusion.true_passes + confusion.true_fails, len(labelled)),
        best,
        wrong[:_WORST],
        rate,
        _position(evidence.rows),
    )


def _at(threshold: float, labels: list[bool], scores: list[float]) -> AtThreshold:
    table = Confusion.of(zip(labels, (score >= threshold for score in scores), strict=True))
    figures = table.agreement, table.kappa, table.sensitivity, table.specificity
    return AtThreshold(threshold, table, *figures)


def _position(rows: list[Judged]) -> Position | None:
    pairs = [
        (row.score, row.swapped, row.human)
        for row in rows
        if row.score is not None and row.swapped is not None
    ]
    if not pairs:
        return None
    labelled = [given == swapped == human for given, swapped, human in pairs if human is not None]
    return Position(
        len(pairs),
        share(sum(given == swapped for given, swapped, _ in pairs), len(pairs)),
        mean_interval([(given + 1 - swapped) / 2 for given, swapped, _ in pairs]),
        share(sum(labelled), len(labelled)),
    )
