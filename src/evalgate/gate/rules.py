"""Whether rules hold. A rule passes only if it would however the unknown results had gone."""

import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from evalgate.gate.metric_names import find_metric
from evalgate.gate.tally import Tally
from evalgate.spec import Rule
from evalgate.trials.verdict import Verdict

if TYPE_CHECKING:
    from evalgate.gate.comparison import Comparison
    from evalgate.gate.rule_noise import Noise

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
    "!=": operator.ne,
}


class RuleResult(Struct):
    """Whether one rule holds, and the value that it read."""

    rule: str
    metric: str
    condition: str
    verdict: Verdict
    value: float | None
    message: str  # the rule's own
    gap: str  # what is not known
    within_noise: bool = False  # the value breaks the rule, but re-run noise could explain that


def evaluate_rules(
    rules: Sequence[Rule], new: Tally, comparison: "Comparison | None" = None, *, unseen: int = 0
) -> list[RuleResult]:
    """Apply rules to a tally, and to its comparison with a baseline where they need one.

    A rule with `compare` that an unchanged value would meet fails only beyond re-run noise.
    `unseen` trials were planned but never ran. Raises UsageError for an unknown metric.
    """
    results = [result for result, _ in _judged(rules, new, comparison, unseen)]
    # A system that crashes at once is quick, cheap and free of errors.
    if any(case.failed for case in new.cases) and not any(case.passed for case in new.cases):
        metrics = (find_metric(rule.metric, rule.step, new) for rule in rules)
        if not any(metric and metric.family == "score" for metric in metrics):
            for result in (result for result in results if result.verdict == "pass"):
                result.verdict, result.gap = "inconclusive", "no trial passed its checks"
    return results


def wanted_repeats(rules: Sequence[Rule], comparison: "Comparison") -> dict[int, int]:
    """Return how many more repeats would settle usage and rules, by the new tally's row."""
    from evalgate.gate.stats import MAX_REPEATS  # numpy

    if comparison.failures or not comparison.assessed:
        return {}
    wanted = Counter(comparison.repeats)
    if any(rule.metric == "cases_broken" for rule in rules):
        new = comparison.pairing.new
        rows = (new.rows[c.id] for c in comparison.cases if c.suspect and c.label != "error")
        wanted |= Counter({row: 1 for row in rows if new.cases[row].trials < MAX_REPEATS})
    comparing = [rule for rule in rules if rule.compare]
    for result, noise in _judged(comparing, comparison.pairing.new, comparison, 0):
        if result.verdict == "fail":
            return {}
        wanted |= Counter(noise.repeats if noise else ())
    return wanted


def _judged(
    rules: Sequence[Rule], new: Tally, comparison: "Comparison | None", unseen: int
) -> Iterator[tuple[RuleResult, "Noise | None"]]:
    if not rules:
        return
    from evalgate.gate.measures import read_rule  # numpy
    from evalgate.gate.rule_noise import noise_in

    comparing = sum(1 for rule in rules if rule.compare)
    for rule in rules:
        reading = read_rule(rule, new, comparison, unseen)
        value, noise = reading.value, None
        verdict = "inconclusive" if value is None else _decide(rule, reading.low, reading.high)
        result = RuleResult(
            rule.label, rule.metric, rule.condition, verdict, value, rule.message or "", reading.gap
        )
        unchanged = float(rule.compare == "ratio")
        forgiving = rule.compare and _decide(rule, unchanged, unchanged) == "pass"
        if verdict == "fail" and forgiving and comparison and value is not None:
            noise = noise_in(rule, comparison, up=value > unchanged, rules=comparing)
        if noise:
            result.within_noise = True
            result.verdict = "inconclusive" if noise.thin or reading.gap else "pass"
        yield result, noise


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Join verdicts. With none at all, nothing has passed."""
    found = set(verdicts)
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "inconclusive"


def _decide(rule: Rule, low: float, high: float) -> Verdict:
    symbol, bound = rule.bound()
    # A mean of 0.7s must not miss ">= 0.7" by a rounding error.
    values = [bound if math.isclose(v, bound, abs_tol=1e-12) else v for v in (low, high)]
    values += [bound] if low < bound < high else []
    holds = {_OPERATORS[symbol](value, bound) for value in values}
    return "inconclusive" if len(holds) > 1 else "pass" if True in holds else "fail"
