"""Whether rules hold. A rule passes only if it would however the unknown results had gone."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from evalgate.gate.tally import Tally
from evalgate.spec import Rule
from evalgate.trials.verdict import Verdict

if TYPE_CHECKING:
    from evalgate.gate.comparison import Comparison

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
    "!=": operator.ne,
}


class RuleResult(Struct):
    rule: str
    metric: str
    condition: str
    verdict: Verdict
    value: float | None
    message: str  # the rule's own
    gap: str  # what is not known


def evaluate_rules(
    rules: Sequence[Rule], new: Tally, comparison: "Comparison | None" = None, *, unseen: int = 0
) -> list[RuleResult]:
    """Apply rules to a tally, and to its comparison with a baseline where they need one.

    `unseen` trials were planned but never ran. Raises UsageError for an unknown metric.
    """
    if not rules:
        return []
    from evalgate.gate.measures import read_rule  # numpy

    results = []
    for rule in rules:
        reading = read_rule(rule, new, comparison, unseen)
        verdict = (
            "inconclusive" if reading.value is None else _decide(rule, reading.low, reading.high)
        )
        results.append(
            RuleResult(
                rule.label,
                rule.metric,
                rule.condition,
                verdict,
                reading.value,
                rule.message or "",
                reading.gap,
            )
        )
    return results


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
