"""The best score since the last acceptance, kept so that small drops cannot add up unseen."""

from evalgate.gate.stats.change import ChangeEstimate
from evalgate.gate.stats.estimate import expected_score
from evalgate.gate.stats.labels import CONFIRMING_RUNS
from evalgate.gate.stats.samples import ROUNDING, Samples

LUCKY_ERRORS = 2.0
UNLUCKY_ERRORS = 2.25


def best_score(previous: float | None, snapshot: Samples) -> float:
    """Return the score for a new snapshot to remember: the best that was surely reached.

    `previous` is what the replaced snapshot remembered, or None for a first or accepted one.
    Luck is taken off before a score counts, so the result may lie below the snapshot's own mean.

    A best belongs to one set of cases. When the set changes, first add to `previous` the change
    in score that is due to that alone: (new mean over all its cases - over the shared ones) -
    (old mean over all its cases - over the shared ones).
    """
    score, error = expected_score(snapshot)
    return max(previous or 0.0, score - LUCKY_ERRORS * error)


def fell_from_best(best: float, snapshot: Samples, max_drop: float) -> bool:
    """Whether a new snapshot lies more than `max_drop` below `best`, beyond noise.

    For a diff, whose re-runs are uneven, give `best` to `assess` instead.
    """
    return _below(best - max_drop, *expected_score(snapshot))


def diff_fell_from_best(
    best: float, old: Samples, new: Samples, reading: ChangeEstimate, max_drop: float
) -> bool:
    """The same for the system under a diff, whose score is the snapshot's plus the change."""
    score, error = expected_score(old)
    if best <= score + ROUNDING:
        return False  # The comparison with the snapshot asks the same, and more sharply.
    confirmed = (new.count >= CONFIRMING_RUNS) | (new.means >= old.means)
    if not error and not new.mixed.any() and confirmed.all() and not reading.sampled:
        return _below(best - max_drop, reading.change.new, 0)
    posterior = reading.posterior
    # The change's error already holds the snapshot's, unless it is thought that nothing changed.
    return _below(best - max_drop, score + posterior.mean, max(error, posterior.deviation))


def _below(floor: float, score: float, error: float) -> bool:
    return score + UNLUCKY_ERRORS * error < floor - ROUNDING
