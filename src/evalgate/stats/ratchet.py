"""The best score since the last acceptance, kept so that small drops cannot add up unseen."""

import numpy as np

from evalgate.stats.samples import Samples


def _level(samples: Samples) -> tuple[float, float]:
    ran = samples[samples.count > 0]
    noise = ran.scatter / np.maximum(ran.count - 1, 1) / ran.count
    return float(ran.means.mean()), float(np.sqrt(noise.sum()) / len(ran))


def best_score(previous: float | None, snapshot: Samples) -> float:
    """Return the score for a new snapshot to remember: the best that was surely reached.

    `previous` is what the replaced snapshot remembered, or None for a first or accepted one.
    Luck is taken off before a score counts, so the result may lie below the snapshot's own mean.

    A best belongs to one set of cases. When the set changes, first add to `previous` the change
    in score that is due to that alone: (new mean over all its cases - over the shared ones) -
    (old mean over all its cases - over the shared ones).
    """
    score, error = _level(snapshot)
    return max(previous or 0.0, score - 2 * error)


def fell_from_best(best: float, snapshot: Samples, max_drop: float) -> bool:
    """Whether a new snapshot lies more than `max_drop` below `best`, beyond noise.

    For a diff, whose re-runs are uneven, give `best` to `assess` instead.
    """
    score, error = _level(snapshot)
    return score + 2 * error < best - max_drop - 1e-9
