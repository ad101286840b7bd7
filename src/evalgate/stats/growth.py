"""Whether a positive quantity, such as tokens or cost, grew past a limit."""

from dataclasses import dataclass

import numpy as np

from evalgate.stats.samples import Samples

GROWTH_LIMIT = 1.5


@dataclass(frozen=True)
class Growth:
    """Means for one trial, with cases weighted equally."""

    old: float
    new: float
    exceeded: bool


def growth(old: Samples, new: Samples, limit: float = GROWTH_LIMIT) -> Growth | None:
    """Test whether the new mean is above `limit` times the old one, beyond re-run noise.

    Only cases with values on both sides count. Returns None if there are none.
    """
    both = (old.count > 0) & (new.count > 0)
    if not both.any():
        return None
    old, new = old[both], new[both]
    noise = old.scatter / np.maximum(old.count - 1, 1)
    error = limit * np.sqrt((noise / old.count + noise / new.count).sum()) / len(old)
    before, after = float(old.means.mean()), float(new.means.mean())
    return Growth(before, after, bool(after - limit * before > 2.33 * error + 1e-9 * before))
