"""Rules over tallies and comparisons."""

from evalgate.gate.rules import RuleResult, evaluate_rules, worst

__all__ = ["RuleResult", "evaluate_rules", "worst"]
