"""Checks look at one output and give a score from 0 to 1, pass or fail, and a reason."""

from evalgate.checks.pairwise import PairVerdict, compare_pair
from evalgate.checks.prepared_check import CheckBuilder, PreparedCheck
from evalgate.checks.registry import CHECK_TYPES
from evalgate.checks.scoring import run_checks, skipped_scores
from evalgate.checks.subject import Ask, Subject
from evalgate.worker.types import Result

__all__ = [
    "CHECK_TYPES",
    "Ask",
    "CheckBuilder",
    "PairVerdict",
    "PreparedCheck",
    "Result",
    "Subject",
    "compare_pair",
    "run_checks",
    "skipped_scores",
]
