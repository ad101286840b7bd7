"""How few runs bring a snapshot's case up to date, given its results under earlier versions."""

from collections.abc import Sequence

import numpy as np

from evalgate.gate.stats.estimate import estimate
from evalgate.gate.stats.labels import luck
from evalgate.gate.stats.plan import SNAPSHOT_REPEATS, SNAPSHOT_REPEATS_IF_MIXED
from evalgate.gate.stats.samples import ROUNDING, Ints, Mask, Samples

REPEATS_IF_FLAKY = 2
REPEATS_IF_CHANGED_AND_FLAKY = 8
LUCK_TO_FORGET = 0.02
MOST_KEPT_IF_STEADY = 6
MOST_KEPT = SNAPSHOT_REPEATS_IF_MIXED


def thin_batch(history: Sequence[Samples], fresh: Sequence[Samples]) -> Ints:
    """Return how many more fresh runs each case needs; all zeros when it is done.

    Both hold one `Samples` for each metric, passes first, and every case has a history. A steady
    case that does as before runs once, and one that flips as often as for a new snapshot.
    """
    count = fresh[0].count
    if not count.all():
        return np.where(count == 0, 1, 0)
    was_flaky, is_flaky = _any_mixed(history), _any_mixed(fresh)
    varies = _any_mixed([old + new for old, new in zip(history, fresh, strict=True)])
    wanted = np.where(was_flaky, REPEATS_IF_FLAKY, np.where(varies, SNAPSHOT_REPEATS, 1))
    # Only the replay of a pass can show that later code breaks a case.
    lacks_pass = (history[0].means >= 0.5) & (fresh[0].total == 0)
    wanted = np.where(lacks_pass, np.minimum(count + 1, SNAPSHOT_REPEATS), wanted)
    anew = np.where(is_flaky, REPEATS_IF_CHANGED_AND_FLAKY, SNAPSHOT_REPEATS)
    wanted = np.where(outdated(history, fresh), anew, wanted)
    return np.maximum(wanted - count, 0)


def outdated(history: Sequence[Samples], fresh: Sequence[Samples]) -> Mask:
    """Mark the cases whose history no longer describes them, so that it must be dropped.

    A case's own results can show that. If a metric has moved over the whole suite, a history
    would hold every case that varies back, and a rise that is not recorded could be lost unseen.
    """
    found = np.zeros(len(history[0]), bool)
    for old, new in zip(history, fresh, strict=True):
        both = (old.count > 0) & (new.count > 0)
        if not both.any():
            continue
        old, new = old[both], new[both]
        gap = np.abs(old.means - new.means)
        if old.binary and new.binary:
            moved = (gap > 0.5) & (luck(old, new) <= LUCK_TO_FORGET)
        else:
            noise = np.sqrt(old.variances / old.count + old.variances / new.count)
            moved = (gap > 3 * noise + ROUNDING) & (new.count > 1)
        if (old + new).mixed.any():
            change = estimate(old, new, np.zeros(len(old), bool), 0)
            if change.low > 0 or change.high < 0:
                moved |= (old + new).mixed
        found[both] |= moved
    return found


def trials_to_keep(history: Sequence[Samples], fresh: Sequence[Samples]) -> Ints:
    """Return how many of each case's newest earlier trials stay beside the fresh ones."""
    varies = _any_mixed([old + new for old, new in zip(history, fresh, strict=True)])
    steady = np.minimum(history[0].count, MOST_KEPT_IF_STEADY)
    room = np.where(varies, np.maximum(history[0].count, MOST_KEPT), steady) - fresh[0].count
    kept: Ints = np.clip(room, 0, history[0].count) * ~outdated(history, fresh)
    return kept


def _any_mixed(metrics: Sequence[Samples]) -> Mask:
    mixed: Mask = np.any([metric.mixed for metric in metrics], axis=0)
    return mixed
