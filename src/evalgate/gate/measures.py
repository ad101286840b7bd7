"""The number that a rule bounds."""

import math

import numpy as np

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import pluralize
from evalgate.gate.comparison import Comparison
from evalgate.gate.metric_names import Metric, find_metric, metric_names
from evalgate.gate.pairing import PASS_RATE, Results
from evalgate.gate.readings import Reading, read_metric, select_cases
from evalgate.gate.stats.samples import Ints, Mask
from evalgate.gate.tally import Tally
from evalgate.spec import Rule
from evalgate.spec.rule import COMPARISON_METRICS


def read_rule(rule: Rule, new: Tally, comparison: Comparison | None, unseen: int) -> Reading:
    """Measure what a rule bounds. Raises UsageError if it names something that cannot be."""
    chosen = select_cases(new, rule.tag, rule.split)
    if not rule.needs_baseline:
        metric = _metric(rule, new)
        return read_metric(new, metric, chosen, unseen) if metric else _absent(rule)
    if comparison is None:
        raise UsageError(f'the rule "{rule.label}" needs a baseline. Take a snapshot.', rule.place)
    if rule.metric in COMPARISON_METRICS:
        return _count_cases(rule, comparison, chosen)
    before, after = _both_sides(rule, comparison, chosen)
    return _relate(rule, before, after) if rule.compare else after


def _metric(rule: Rule, tally: Tally, other: Tally | None = None) -> Metric | None:
    """Resolve a rule's metric. None if it may exist, though these trials do not show it."""
    steps = {name for kind, name in tally.columns if kind in ("pass", "seconds") and name}
    steps |= {check.step for check in tally.checks if check.step}
    known_step = not rule.step or rule.step in steps
    if known_step and (metric := find_metric(rule.metric, rule.step, tally)):
        return metric
    finished = any(case.passed or case.unchecked for case in tally.cases) or any(
        not failure.crashed for _, failure in tally.failures
    )
    if not finished or (other and find_metric(rule.metric, rule.step, other)):
        return None
    if rule.step and not known_step:
        problem = f'there is no step "{rule.step}". {suggest(rule.step, steps)}'
    else:
        advice = suggest(rule.metric, {*metric_names(tally), *COMPARISON_METRICS})
        where = f' on step "{rule.step}"' if rule.step else ""
        problem = f'unknown metric "{rule.metric}"{where}. {advice}'
    raise UsageError(problem, rule.place)


def _absent(rule: Rule) -> Reading:
    return Reading.missing(f"no trial has a value for {rule.metric}")


def _both_sides(rule: Rule, comparison: Comparison, chosen: Mask) -> tuple[Reading, Reading]:
    pairing = comparison.pairing
    old, new = pairing.old, pairing.new
    if rule.scope == "overall":
        old_chosen = select_cases(old, rule.tag, rule.split)
    else:
        ran = np.array([case.trials > 0 for case in new.cases], bool)
        pairs = (chosen & ran)[pairing.new_rows]
        if not pairs.any() or not comparison.assessed:
            nothing = Reading.missing("no case that it covers is on both sides")
            return nothing, nothing
        if rule.metric == PASS_RATE and not rule.step:
            assessed = comparison.assessed
            return _pass_rate(assessed.old, pairs), _pass_rate(assessed.new, pairs)
        old_chosen, chosen = (
            _mask(old, pairing.old_rows[pairs]),
            _mask(new, pairing.new_rows[pairs]),
        )
    metric = compared_metric(rule, comparison)
    if not metric:
        return _absent(rule), _absent(rule)
    return read_metric(old, metric, old_chosen), read_metric(new, metric, chosen)


def compared_metric(rule: Rule, comparison: Comparison) -> Metric | None:
    """Return the metric that a rule reads on both sides; None if no trial has a value for it."""
    metric = _metric(rule, comparison.pairing.new, comparison.pairing.old)
    if not metric:
        return None
    if rule.compare and metric.statistic == "total":
        raise UsageError(
            f'the two sides have different numbers of trials, so "{rule.metric}" cannot be '
            "compared. Remove _total.",
            rule.place,
        )
    if rule.compare and rule.scope != "overall":
        return _on_shared_checks(metric, comparison)
    return metric


def _on_shared_checks(metric: Metric, comparison: Comparison) -> Metric:
    shared = {n for which in ("required", "tracked") for n in comparison.pairing.check_names(which)}
    keys = tuple(k for k in metric.keys if k[0] not in ("score", "skipped") or k[1] in shared)
    return Metric(metric.name, metric.family, keys, metric.statistic, metric.percent)


def _mask(tally: Tally, rows: Ints) -> Mask:
    mask = np.zeros(len(tally.cases), bool)
    mask[rows] = True
    return mask


def _pass_rate(results: Results, pairs: Mask) -> Reading:
    low, high = (results.pass_rate(pairs, value) for value in (0.0, 1.0))
    unknown = int(results.unknown[pairs].sum())
    return Reading(low, low, high, f"{pluralize(unknown, 'result')} unknown" if unknown else "")


def _relate(rule: Rule, old: Reading, new: Reading) -> Reading:
    gap = new.gap or (old.gap and f"in the baseline, {old.gap}")
    if old.value is None or new.value is None:
        return Reading.missing(gap)
    if rule.compare == "change":
        return Reading(new.value - old.value, new.low - old.high, new.high - old.low, gap)
    if old.value <= 0:
        return Reading.missing("the baseline's value is not above 0, so there is no ratio")
    if gap and (old.low <= 0 or new.low < 0):
        return Reading(new.value / old.value, -math.inf, math.inf, gap)
    return Reading(new.value / old.value, new.low / old.high, new.high / old.low, gap)


def _count_cases(rule: Rule, comparison: Comparison, chosen: Mask) -> Reading:
    old, new = comparison.pairing.old, comparison.pairing.new
    if rule.metric == "overlap":
        before = select_cases(old, rule.tag, rule.split)
        if not before.any():
            return Reading.missing("the baseline has no case that it covers")
        gone = [*comparison.pairing.removed, *comparison.pairing.edited]
        return Reading.exactly(1 - sum(bool(before[old.rows[c]]) for c in gone) / int(before.sum()))
    cases = [case for case in comparison.cases if case.old and chosen[new.rows[case.id]]]
    if not cases:
        return Reading.missing("no case that it covers is on both sides")
    broken = rule.metric == "cases_broken"
    sure = sum(
        case.label == ("broke" if broken else "fixed") and not case.suspect for case in cases
    )
    unsure = sum(case.suspect if broken else case.label in ("error", "better") for case in cases)
    gap = f"{pluralize(unsure, 'case')} with too few results to tell" if unsure else ""
    return Reading(sure, sure, sure + unsure, gap)
