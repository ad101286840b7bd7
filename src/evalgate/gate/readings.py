"""The value of a metric, with the range that errors and missing values leave open."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evalgate.base.values import pluralize
from evalgate.gate.metric_names import Metric
from evalgate.gate.stats.samples import Floats, Ints, Mask, Samples
from evalgate.gate.tally import Key, Tally
from evalgate.spec.case import has_label


@dataclass(frozen=True)
class Reading:
    """A value, and the lowest and highest that it could be once everything is known."""

    value: float | None  # an error counts as a score of 0; other unknowns are left out
    low: float
    high: float
    gap: str = ""  # what is not known

    @classmethod
    def exactly(cls, value: float) -> "Reading":
        """A value of which nothing is unknown."""
        return cls(value, value, value)

    @classmethod
    def missing(cls, gap: str) -> "Reading":
        """No value at all, for the reason `gap`."""
        return cls(None, -math.inf, math.inf, gap)


def observations(tally: Tally, keys: Iterable[Key]) -> tuple[Ints, Floats]:
    """Return the rows and the values of some columns."""
    columns = [tally.columns[key] for key in keys if key in tally.columns]
    rows = np.concatenate([np.zeros(0, np.int64), *(column.rows for column in columns)])
    return rows, np.concatenate([np.zeros(0), *(column.values for column in columns)])


def samples_of(tally: Tally, *keys: Key) -> Samples:
    """Sum the known values of some columns for each of the tally's cases."""
    rows, values = observations(tally, keys)
    known = ~np.isnan(values)
    return summed(rows[known], values[known], len(tally.cases))


def select_cases(tally: Tally, tag: str | None = None, split: str | None = None) -> Mask:
    """Mark the cases that have the tag and are in the split."""
    wanted = (
        (not tag or has_label(c.tags, tag)) and (not split or has_label([c.split], split))
        for c in tally.cases
    )
    return np.fromiter(wanted, bool, len(tally.cases))


def read_metric(tally: Tally, metric: Metric, chosen: Mask, unseen: int = 0) -> Reading:
    """Measure the chosen cases, weighted equally. `unseen` trials were planned but never ran."""
    size = len(tally.cases)
    trials = np.fromiter((case.trials for case in tally.cases), np.int64, size) * chosen
    errors = np.fromiter((case.errors for case in tally.cases), np.int64, size) * chosen
    if not trials.any():
        return Reading.missing("no case that it covers has run")
    if metric.family == "count":
        return _count(metric, int(chosen.sum()), trials, errors, unseen)
    rows, values = observations(tally, metric.keys)
    rows, values = rows[chosen[rows]], values[chosen[rows]]
    if metric.family == "score":
        return _score(tally, metric, rows, values, errors, chosen, unseen)
    known = ~np.isnan(values)
    # Usage is absent by right where a step was skipped or called no model.
    absent = trials.sum() - len(rows) if metric.family == "own" else errors.sum()
    unknown = int(absent + (~known).sum()) + unseen
    if not known.any():
        return Reading.missing(f"no trial has a value for {metric.name}")
    value = _statistic(metric, rows[known], values[known])
    if not unknown:
        return Reading.exactly(value)
    only_grows = metric.statistic == "max" or (
        metric.statistic == "total" and metric.family != "own"
    )
    return Reading(
        value,
        value if only_grows else -math.inf,
        value if metric.statistic == "min" else math.inf,
        f"{metric.name} is unknown for {pluralize(unknown, 'trial')}",
    )


def _count(metric: Metric, cases: int, trials: Ints, errors: Ints, unseen: int) -> Reading:
    gap = f"{pluralize(unseen, 'trial')} never ran" if unseen else ""
    if metric.name == "cases":
        return Reading(cases, cases, cases + unseen, gap)
    wrong, planned = int(errors.sum()), int(trials.sum()) + unseen
    return Reading(wrong / (planned - unseen), wrong / planned, (wrong + unseen) / planned, gap)


def _score(
    tally: Tally,
    metric: Metric,
    rows: Ints,
    values: Floats,
    errors: Ints,
    chosen: Mask,
    unseen: int,
) -> Reading:
    """Read a score twice: with all that is unknown as 0, and as 1."""
    size = len(tally.cases)
    if any(kind == "pass" for kind, _ in metric.keys):
        unchecked = np.fromiter((case.unchecked for case in tally.cases), np.int64, size)
        blanks = errors + unchecked * chosen
    else:
        # An error hides one value for each of the metric's checks that its case has.
        names = {name for _, name in metric.keys}
        blanks = errors.copy()
        for row in np.flatnonzero(errors):
            if checks := tally.cases[row].checks:
                blanks[row] *= sum(check.name in names for check in checks)
    rows = np.concatenate([rows, np.repeat(np.arange(size), blanks)])
    values = np.concatenate([values, np.full(blanks.sum(), math.nan)])
    if not len(rows):
        return Reading.missing(f"no trial has a value for {metric.name}")
    if metric.keys == (("pass", ""),) and metric.statistic == "avg":
        low, high = (tally.pass_rate(chosen.tolist(), fill) for fill in (0, 1))
    else:
        low, high = (_statistic(metric, rows, np.nan_to_num(values, nan=fill)) for fill in (0, 1))
    unknown = int(np.isnan(values).sum()) + unseen
    gap = f"{pluralize(unknown, 'result')} unknown" if unknown else ""
    if not unseen:
        return Reading(low, low, high, gap)
    if metric.statistic == "avg":
        swing = unseen / len(np.unique(rows))
        return Reading(low, max(0.0, low - swing), min(1.0, high + swing), gap)
    return Reading(low, 0.0, high if metric.statistic == "min" else math.inf, gap)


def _statistic(metric: Metric, rows: Ints, values: Floats) -> float:
    match metric.statistic:
        case "min":
            return float(values.min())
        case "max":
            return float(values.max())
        case "total":
            return float(values.sum())
    sums = summed(rows, values, 0)
    if metric.statistic == "avg":
        return float(sums.means[sums.count > 0].mean())
    # A case that was run again and again must not crowd out the others.
    weights = 1 / sums.count[rows]
    return float(np.percentile(values, metric.percent, weights=weights, method="inverted_cdf"))


def summed(rows: Ints, values: Floats, size: int) -> Samples:
    """Sum values by row, for at least `size` rows."""
    total, squares = (np.bincount(rows, v, size).astype(float) for v in (values, values * values))
    return Samples(np.bincount(rows, minlength=size), total, squares)
