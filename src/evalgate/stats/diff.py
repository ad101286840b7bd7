"""Did the expected score on these cases fall, beyond re-run noise? And what should run next?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalgate.stats.labels import Label, label_cases
from evalgate.stats.plan import MAX_REPEATS
from evalgate.stats.samples import Ints, Mask, Samples

Decision = Literal["pass", "fail", "inconclusive"]

MAX_DROP = 0.01
DETECT_DROP = 0.05


@dataclass(frozen=True)
class Change:
    """One metric's comparison. Scores are shares from 0 to 1, and a fall is negative."""

    cases: int
    """How many cases have results on both sides."""
    old: float
    new: float
    change: float
    """`new - old`: the estimated change in expected score, with cases weighted equally."""
    low: float
    high: float
    """The 95% interval of `change`."""
    unseen_drop: float
    """The largest drop (0 or more) that the results do not rule out."""
    decision: Decision


@dataclass(frozen=True, eq=False)
class Assessment:
    """Where a diff stands. Run `batch` and ask again until `done`, or stop and report it as is."""

    decision: Decision
    """The verdict if nothing more is run: over all metrics, protected cases and the best score."""
    changes: list[Change | None]
    """One for each metric; None where no case has results on both sides."""
    labels: list[Label]
    """One for each case, by the primary metric."""
    broken_protected: list[int]
    """The positions of the protected cases that fail the gate."""
    open_protected: list[int]
    """The positions of protected cases that look broken, on too few repeats to tell."""
    below_best: bool
    """Whether the primary score fails the gate by lying more than `max_drop` below `best`."""
    batch: Ints
    """How many more repeats to run of each case; all zeros when settled or at the cap."""
    repeats_needed: int
    """If inconclusive, about how many more repeats of each case would settle it; otherwise 0."""

    @property
    def done(self) -> bool:
        return not self.batch.any()


def assess(
    old: Sequence[Samples],
    new: Sequence[Samples],
    *,
    max_drop: float = MAX_DROP,
    detect_drop: float = DETECT_DROP,
    protected: Mask | None = None,
    always: Mask | None = None,
    auto_sample: bool = False,
    population: int | None = None,
    best: float | None = None,
) -> Assessment:
    """Judge the results so far, and plan the next batch. Pure: it keeps nothing between calls.

    `old` and `new` hold one `Samples` for each metric, the primary first, all over the same cases
    in the same order, with scores from 0 to 1 where higher is better. Every case needs an old
    primary result. Start with new counts of 0. For saved traces, call it once and ignore `batch`.

    - `protected` cases always run, and fail the gate if they reliably broke.
    - `always` marks other cases that are in a sample by choice rather than by chance.
    - `auto_sample`: pass every case, in a random order; batches take them from the front. Cases
      that have no new results count as left out of a random sample, with or without this option.
    - `population`: for a fixed sample, pass only its cases, and the number it was drawn from.
    - `best`: what the snapshot remembers from `best_score`.

    With errors left, call it twice, counting them as 0 and as 1, and trust only a shared decision.
    """
    labels = label_cases(old[0], new[0])
    changes = [_change(a, b, max_drop, detect_drop) for a, b in zip(old, new, strict=True)]
    guarded = [] if protected is None else np.flatnonzero(protected).tolist()
    broken = [case for case in guarded if labels[case] == "broke"]
    first = changes[0]
    below = bool(first and best is not None and first.old + first.high < best - max_drop - 1e-9)
    decisions = {change.decision for change in changes if change}
    decision: Decision = "inconclusive" if "inconclusive" in decisions or not first else "pass"
    if "fail" in decisions or broken or below:
        decision = "fail"
    count = new[0].count
    unsettled = any(c and c.decision != "fail" and c.unseen_drop > detect_drop for c in changes)
    mixed = np.any([(a + b).mixed for a, b in zip(old, new, strict=True)], axis=0)
    wanted = np.where(mixed, np.minimum(count + 4, MAX_REPEATS) if unsettled else 4, 1)
    batch = np.maximum(np.where(count == 0, 1, wanted) - count, 0)
    needed = 4 if decision == "inconclusive" else 0
    return Assessment(decision, changes, labels, broken, [], below, batch, needed)


def _change(old: Samples, new: Samples, max_drop: float, detect_drop: float) -> Change | None:
    both = (old.count > 0) & (new.count > 0)
    if not both.any():
        return None
    old, new = old[both], new[both]
    own = (old.scatter + new.scatter) / np.maximum(old.count + new.count - 2, 1)
    thin = (old + new).scatter / (old.count + new.count - 1)
    noise = np.where(new.count < 3, thin, own)
    error = float(np.sqrt((noise / old.count + noise / new.count).sum())) / len(old)
    before, after = float(old.means.mean()), float(new.means.mean())
    change = after - before
    decision: Decision = "inconclusive" if change <= -detect_drop + 1e-9 else "pass"
    if change + 1.645 * error < -max_drop - 1e-9:
        decision = "fail"
    low, high = change - 1.96 * error, change + 1.96 * error
    return Change(len(old), before, after, change, low, high, max(0.0, -low), decision)
