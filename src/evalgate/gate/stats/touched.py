"""A diff in which some cases are known not to have changed, so that they add no noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evalgate.gate.stats.change import Change
from evalgate.gate.stats.diff import DETECT_DROP, MAX_DROP, Assessment, assess
from evalgate.gate.stats.estimate import expected_score
from evalgate.gate.stats.samples import Ints, Mask, Samples
from evalgate.gate.stats.tags import check_tags

CLOSER_LOOK = 0.5
"""How far along from `max_drop` to `detect_drop` a closer look aims."""


def assess_touched(
    old: Sequence[Samples],
    new: Sequence[Samples],
    touched: Mask,
    *,
    max_drop: float = MAX_DROP,
    detect_drop: float = DETECT_DROP,
    protected: Mask | None = None,
    tags: Mapping[str, Ints] | None = None,
    always: Mask | None = None,
    auto_sample: bool = False,
    population: int | None = None,
    best: float | None = None,
    closer_look: bool = False,
) -> Assessment:
    """Do as `assess` does, where only the `touched` cases can have changed.

    The others must have their old results as their new ones. Limits and changes stay shares of
    the whole suite: five points off a quarter of the cases are twenty off that quarter.
    With `closer_look`, batches go on until a smaller drop than `detect_drop` is ruled out.
    """
    batch = np.zeros_like(new[0].count)
    if not touched.any():
        still = [_over_all(None, metric, touched) for metric in old]
        return Assessment("pass", _shared(still), (old[0], new[0]), [], [], [], [], False, batch, 0)
    share, where = float(touched.mean()), np.flatnonzero(touched)
    before = [metric[touched] for metric in old]
    if best is not None and share < 1:
        best = expected_score(before[0])[0] + (best - expected_score(old[0])[0]) / share
    ask = partial(
        assess,
        before,
        [metric[touched] for metric in new],
        max_drop=max_drop / share,
        protected=None if protected is None else protected[touched],
        tags=tags if share == 1 else None,
        always=None if always is None else always[touched],
        auto_sample=auto_sample,
        population=population and round(population * share),
        best=best,
    )
    part = ask(detect_drop=detect_drop / share)
    if closer_look and part.done and part.decision == "pass":
        closer = max_drop + CLOSER_LOOK * (detect_drop - max_drop)
        part = replace(part, batch=ask(detect_drop=closer / share).batch)
    if share == 1:
        return part
    batch[touched] = part.batch
    # A tag stands out against the whole suite, also when its cases are the only touched ones.
    tagged = check_tags(old[0], new[0], tags or {}, max_drop)
    if new[0].count.all():
        batch = np.maximum(batch, tagged.batch * touched)
    unsure = tagged.open and part.decision == "pass"
    changes = [_over_all(c, metric, touched) for c, metric in zip(part.changes, old, strict=True)]
    return replace(
        part,
        decision="fail" if tagged.broken else "inconclusive" if unsure else part.decision,
        changes=_shared(changes),
        primary=(old[0], new[0]),
        broken_tags=tagged.broken,
        open_tags=tagged.open,
        broken_protected=where[part.broken_protected].tolist(),
        open_protected=where[part.open_protected].tolist(),
        batch=batch,
        smallest_drop=part.smallest_drop * share,
    )


def _over_all(change: Change | None, old: Samples, touched: Mask) -> Change | None:
    """Spread the change in a metric's touched cases over all that have the metric."""
    rest = old[(old.count > 0) & ~touched]
    if not len(rest):
        return change
    change = change or Change(0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, "pass")
    cases = change.cases + len(rest)
    share, level = change.cases / cases, float(rest.means.sum()) / cases
    moves = (change.change, change.low, change.high, change.unseen_drop)
    moved, low, high, unseen = (share * move for move in moves)
    before, after = level + share * change.old, level + share * change.new
    return Change(cases, before, after, moved, low, high, unseen, change.decision)


def _shared(changes: list[Change | None]) -> list[Change | None]:
    """Metrics with the same results share one object, which is how reports tell them."""
    return [changes[changes.index(change)] for change in changes]
