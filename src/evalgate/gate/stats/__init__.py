"""The statistics behind every verdict: pure functions of per-case summaries.

docs/statistics.md explains the method and gives its measured error rates.
"""

from evalgate.gate.stats.across_cases import (
    Alternative,
    Difference,
    Interval,
    mean_interval,
    paired_test,
    welch_test,
)
from evalgate.gate.stats.change import Change
from evalgate.gate.stats.diff import DETECT_DROP, MAX_DROP, Assessment, Remedy, assess
from evalgate.gate.stats.estimate import expected_score
from evalgate.gate.stats.growth import GROWTH_LIMIT, Growth, growth, growth_batch
from evalgate.gate.stats.labels import Label, label_cases
from evalgate.gate.stats.plan import MAX_REPEATS, snapshot_batch
from evalgate.gate.stats.ratchet import best_score, fell_from_best
from evalgate.gate.stats.samples import Samples

__all__ = [
    "DETECT_DROP",
    "GROWTH_LIMIT",
    "MAX_DROP",
    "MAX_REPEATS",
    "Alternative",
    "Assessment",
    "Change",
    "Difference",
    "Growth",
    "Interval",
    "Label",
    "Remedy",
    "Samples",
    "assess",
    "best_score",
    "expected_score",
    "fell_from_best",
    "growth",
    "growth_batch",
    "label_cases",
    "mean_interval",
    "paired_test",
    "snapshot_batch",
    "welch_test",
]
