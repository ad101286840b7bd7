"""Which cases to run next."""

import math

import numpy as np

from evalgate.gate.stats.estimate import binomial_size
from evalgate.gate.stats.samples import Floats, Ints, Mask, Samples

SNAPSHOT_REPEATS = 4
SNAPSHOT_REPEATS_IF_MIXED = 14
SNAPSHOT_REPEATS_IF_GRADED = 8

MAX_REPEATS = 24
"""A diff never runs one case more often than this."""
CAP_CALLS_A_CASE = 4
CAP_CALLS_A_CASE_IF_GRADED = 8
CAP_CALLS_AT_LEAST = 160

TINY_SUITE = 16
"""Below this many cases, a noisy snapshot sets the limit on what a diff can show."""
SHOWABLE_ERRORS = 4.0
CAP_CALLS_IF_TINY = 60

FIRST_SAMPLE = 90
SAMPLE_GROWTH = 0.3
SMALLEST_BATCH = 10


def snapshot_batch(metrics: list[Samples]) -> Ints:
    """Return how many more repeats each case needs for a snapshot; all zeros when it is done.

    `metrics` holds the results so far, the primary first; start with counts of 0.
    """
    count = metrics[0].count
    wanted = np.full(len(count), SNAPSHOT_REPEATS)
    if np.all(count >= SNAPSHOT_REPEATS):
        noisy = [metric for metric in metrics if metric.mixed.any()]
        if all(binomial_size(metric) for metric in noisy):
            for metric in noisy:
                wanted[metric.mixed] = SNAPSHOT_REPEATS_IF_MIXED
        else:
            # Plain means are biased by repeats that depend on a case's first results.
            wanted[:] = SNAPSHOT_REPEATS_IF_GRADED
    return _up_to(wanted, count)


def showable_drop(old: Samples) -> float:
    """About the least drop that a tiny suite shows reliably; 0 for larger or steady ones.

    It rests on the snapshot alone, so a change cannot loosen it by adding noise.
    """
    if len(old) >= TINY_SUITE or not old.count.all():
        return 0.0
    return SHOWABLE_ERRORS * math.sqrt(old.variances.sum() / old.count.min()) / len(old)


def first_batch(count: Ints, chosen: Mask, auto_sample: bool) -> Ints:
    """One run of each case that must have one and has not."""
    due = chosen | (np.cumsum(~chosen) <= FIRST_SAMPLE) if auto_sample else True
    return np.where((count == 0) & due, 1, 0)


def even_batch(count: Ints, cases: Mask) -> Ints:
    """More of the sample if some of `cases` have not run; else half as many repeats again."""
    if not count[cases].all():
        waiting = count == 0
        return np.where(waiting & (np.cumsum(waiting) <= _batch_size(count)), 1, 0)
    cap = min(max(CAP_CALLS_A_CASE_IF_GRADED, CAP_CALLS_AT_LEAST // len(count)), MAX_REPEATS)
    level = min(math.ceil(1.5 * count[cases].min()), cap)
    return _up_to(np.where(cases, level, 0), count)


def targeted_batch(count: Ints, rerun_value: Floats) -> Ints:
    """The runs that are worth most. Each is worth less than the one before it of the same case."""
    waiting = count == 0
    if waiting.any():
        # Cases join in the caller's order, whatever their old results, so the sample stays random.
        rerun_value = np.where(waiting, rerun_value[waiting].mean(), rerun_value)
    room = np.where(waiting, 1, np.clip(MAX_REPEATS - count, 0, count + 2)) * (rerun_value > 0)
    cases = np.repeat(np.arange(len(count)), room)
    earlier = np.arange(len(cases)) - np.repeat(room.cumsum() - room, room)
    value = rerun_value[cases] / (1 + earlier / (count[cases] + 2))
    best = np.argsort(-value, kind="stable")[: _batch_size(count)]
    return np.bincount(cases[best], minlength=len(count))


def _up_to(wanted: Ints, count: Ints) -> Ints:
    return np.where(wanted > count, wanted - count, 0)


def _batch_size(count: Ints) -> int:
    """Batches grow with what has been spent, so that even the hardest verdict takes few."""
    spent = int(count.sum())
    size = max(0.15 * spent, 0.6 * (spent - len(count))) if count.all() else SAMPLE_GROWTH * spent
    left = max(CAP_CALLS_A_CASE * len(count), CAP_CALLS_AT_LEAST) - spent
    return max(0, min(max(math.ceil(size), SMALLEST_BATCH), left))
