"""Checks look at one output and give a score from 0 to 1, pass or fail, and a reason."""

from evalgate.checks.checker import Checker, build_checkers
from evalgate.checks.pairwise import PairVerdict, compare_pair
from evalgate.checks.python import Result
from evalgate.checks.registry import CHECK_TYPES
from evalgate.checks.scoring import run_checks, skipped_scores
from evalgate.checks.subject import Ask, Subject

__all__ = [
    "CHECK_TYPES",
    "Ask",
    "Checker",
    "PairVerdict",
    "Result",
    "Subject",
    "build_checkers",
    "compare_pair",
    "run_checks",
    "skipped_scores",
]
