"""Which cases to run next."""

import numpy as np

from evalgate.stats.samples import Ints, Samples

MAX_REPEATS = 24
"""A diff never runs one case more often than this."""


def snapshot_batch(metrics: list[Samples]) -> Ints:
    """Return how many more repeats each case needs for a snapshot; all zeros when it is done.

    `metrics` holds the results so far, the primary first; start with counts of 0.
    """
    primary = metrics[0]
    return np.maximum(np.where(primary.mixed, 12, 4) - primary.count, 0)
