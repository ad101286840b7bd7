"""Whether any quantity moved at all, beyond re-run noise. Rules that compare rest on this."""

import numpy as np

from evalgate.gate.stats.estimate import estimate
from evalgate.gate.stats.labels import CONFIRMING_RUNS
from evalgate.gate.stats.mean_model import estimate_means
from evalgate.gate.stats.samples import ROUNDING, Mask, Samples


def chance_of_no_move(old: Samples, new: Samples, cases: Mask, *, up: bool, scores: bool) -> float:
    """Return the chance that the mean over `cases` did not really go up (or, if not `up`, down).

    `scores` says that all values lie from 0 to 1. The other cases only show whether the quantity
    varies at all: one that never did is taken at its word.
    """
    cases = cases & (old.count > 0) & (new.count > 0)
    if not cases.any():
        return 1.0
    steady = not old.mixed.any() and not new.mixed.any()
    old, new = old[cases], new[cases]
    change = (new.means - old.means) * (1 if up else -1)
    repeated = new.count[change > 0] >= CONFIRMING_RUNS
    if steady and (repeated.all() or (not (scores and new.binary) and old.count.min() > 1)):
        return float(change.sum() <= 0)
    if not scores:  # `fell` allows for rounding on a scale of 1
        unit = float(np.abs([old.means, new.means]).max()) or 1.0
        old, new = (Samples(s.count, s.total / unit, s.squares / unit**2) for s in (old, new))
    model = estimate if scores else estimate_means
    posterior = model(old, new, np.zeros(len(old), bool), 0).posterior
    return posterior.fell(-2 * ROUNDING) if up else 1 - posterior.fell(0)
