"""Did the expected score on these cases fall, beyond re-run noise? And what should run next?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from evalgate.gate.stats.change import Change, ChangeEstimate, Question, read_change
from evalgate.gate.stats.labels import (
    CONFIRMING_RUNS,
    Label,
    check_protected,
    collapsed,
    confirming_batch,
    label_cases,
)
from evalgate.gate.stats.plan import (
    CAP_CALLS_IF_TINY,
    even_batch,
    first_batch,
    showable_drop,
    targeted_batch,
)
from evalgate.gate.stats.ratchet import diff_fell_from_best
from evalgate.gate.stats.samples import Ints, Mask, Samples
from evalgate.gate.stats.tags import check_tags
from evalgate.trials.verdict import Verdict

Remedy = Literal["repeats", "cases", "snapshot"]

MAX_DROP = 0.01
DETECT_DROP = 0.05

SECONDARY_DOUBT = 0.4
"""What the secondary metrics share between them, as a part of the primary's doubt."""
OUTRIGHT_FAILURES = 8
REPEATS_TO_TRY = (1, 3, 8, 20)


@dataclass(frozen=True, eq=False)
class Assessment:
    """Where a diff stands. Run `batch` and ask again until `done`, or stop and report it as is."""

    decision: Verdict
    """The verdict if nothing more is run: over metrics, tags, protected cases and the best."""
    changes: list[Change | None]
    """One for each metric; None where no case has results on both sides. Metrics with the same
    results share one object."""
    primary: tuple[Samples, Samples]
    """The old and new results of the primary metric."""
    broken_tags: list[str]
    """The tags that fail the gate, the surest first."""
    open_tags: list[str]
    """The tags that look broken, on too few repeats to tell."""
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
    remedy: Remedy = "repeats"
    """If inconclusive, what is short: those repeats, more cases, or repeats in the snapshot."""
    smallest_drop: float = 0.0
    """Where a small suite is too noisy to show `detect_drop`, about what it can show; else 0."""

    @cached_property
    def labels(self) -> list[Label]:
        """One for each case, by the primary metric."""
        return label_cases(*self.primary)

    @property
    def done(self) -> bool:
        """Whether there is nothing more to run."""
        return not self.batch.any()


def assess(
    old: Sequence[Samples],
    new: Sequence[Samples],
    *,
    max_drop: float = MAX_DROP,
    detect_drop: float = DETECT_DROP,
    protected: Mask | None = None,
    tags: Mapping[str, Ints] | None = None,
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
    - `tags` gives the positions of each tag's cases. A tag that broke fails the gate.
    - `always` marks other cases that are in a sample by choice rather than by chance.
    - `auto_sample`: pass every case, in a random order; batches take them from the front. Cases
      that have no new results count as left out of a random sample, with or without this option.
    - `population`: for a fixed sample, pass only its cases, and the number it was drawn from.
    - `best`: what the snapshot remembers from `best_score`.

    With errors left, call it twice, counting them as 0 and as 1, and trust only a shared decision.
    """
    count = new[0].count
    nobody = np.zeros(len(count), dtype=np.bool_)
    protected = nobody if protected is None else protected
    chosen = protected if always is None else protected | always
    unlisted = max(0, (population or 0) - len(count))
    if not unlisted and count.all():
        chosen = nobody
    least = 0.0 if unlisted else showable_drop(old[0])
    # A case that broke outright is the one small drop that a tiny noisy suite can show.
    stopped = collapsed(old[0], new[0]) & (new[0].total == 0)
    if least <= detect_drop or (count[stopped] >= OUTRIGHT_FAILURES).any():
        least = 0.0
    question = Question(max_drop, detect_drop, chosen, unlisted, 1.0, least)
    same_as = [_first_copy(metric, old, new) for metric in range(len(old))]
    distinct = sorted(set(same_as))
    metrics = {}
    for index in distinct:
        share = SECONDARY_DOUBT / (len(distinct) - 1) if index else 1.0
        asked = replace(question, error_share=share)
        if metric := _Metric.among(old[index], new[index], count, asked):
            metrics[index] = metric
    readings = {index: metric.read() for index, metric in metrics.items()}

    broken, suspect = check_protected(old[0], new[0], protected)
    tagged = check_tags(old[0], new[0], tags or {}, max_drop)
    below_best = (
        best is not None
        and 0 in readings
        and diff_fell_from_best(best, metrics[0].old, metrics[0].new, readings[0], max_drop)
    )
    decisions = {reading.change.decision for reading in readings.values()}
    decision: Verdict = "pass"
    if "fail" in decisions or broken.any() or tagged.broken or below_best:
        decision = "fail"
    elif "inconclusive" in decisions or suspect.any() or tagged.open or 0 not in readings:
        decision = "inconclusive"

    batch = first_batch(count, chosen, auto_sample)
    if not batch.any():
        # Being sure which cases broke is worth more calls only once the gate has failed.
        confirming = confirming_batch(old[0], new[0], suspect, thorough=decision == "fail")
        batch = np.maximum(confirming, tagged.batch)
        spent = least and count.sum() >= CAP_CALLS_IF_TINY
        if decision != "fail" and not spent:
            batch = np.maximum(batch, _settling_batch(metrics, readings, count))
            batch = np.maximum(batch, stopped) if least else batch
    needed = 0
    remedy: Remedy = "repeats"
    if decision == "inconclusive":
        unclear = [metrics[i] for i in readings if readings[i].change.decision == "inconclusive"]
        needed, remedy = _what_would_settle(unclear, old[0], new[0], protected)
        needed = max(needed, CONFIRMING_RUNS * bool(tagged.open))
    return Assessment(
        decision=decision,
        changes=[readings[index].change if index in readings else None for index in same_as],
        primary=(old[0], new[0]),
        broken_tags=tagged.broken,
        open_tags=tagged.open,
        broken_protected=np.flatnonzero(broken).tolist(),
        open_protected=np.flatnonzero(suspect).tolist(),
        below_best=below_best,
        batch=batch,
        repeats_needed=needed,
        remedy=remedy,
        smallest_drop=least,
    )


@dataclass(frozen=True, eq=False)
class _Metric:
    """A metric's results, narrowed to the cases that it applies to."""

    cases: Mask
    old: Samples
    new: Samples
    question: Question

    @classmethod
    def among(cls, old: Samples, new: Samples, runs: Ints, question: Question) -> "_Metric | None":
        cases = (old.count > 0) & ((new.count > 0) | (runs == 0))
        if not new.count[cases].any():
            return None
        # A check that few cases have would never settle at the suite's own `detect_drop`.
        share = float(cases.mean())
        chosen = question.chosen[cases]
        question = replace(
            question,
            detect_drop=min(question.detect_drop / share, max(question.detect_drop, 0.5)),
            chosen=chosen,
            unlisted=0 if chosen.all() else round(question.unlisted * share),
        )
        if not cases.all():  # at 100,000 cases, a needless copy is 5 MB
            old, new = old[cases], new[cases]
        return cls(cases, old, new, question)

    def read(self) -> ChangeEstimate:
        return read_change(self.old, self.new, self.question)


def _first_copy(metric: int, old: Sequence[Samples], new: Sequence[Samples]) -> int:
    """A metric that repeats an earlier one is no second chance of a false alarm."""
    return next(
        earlier
        for earlier in range(metric + 1)
        if all(
            np.array_equal(side[earlier].count, side[metric].count)
            and np.array_equal(side[earlier].total, side[metric].total)
            for side in (old, new)
        )
    )


def _settling_batch(
    metrics: dict[int, _Metric], readings: dict[int, ChangeEstimate], count: Ints
) -> Ints:
    batch = np.zeros_like(count)
    rerun_value = np.zeros(len(count))
    for index, metric in metrics.items():
        reading = readings[index]
        if metric.question.unlisted and not reading.settled:
            # Repeats cannot tell more about cases that a fixed sample left out.
            reading = replace(metric, question=replace(metric.question, unlisted=0)).read()
        if reading.settled:
            continue
        if reading.rerun_value is None:
            batch = np.maximum(batch, even_batch(count, metric.cases))
        else:
            rerun_value[metric.cases] = np.hypot(rerun_value[metric.cases], reading.rerun_value)
    return np.maximum(batch, targeted_batch(count, rerun_value)) if rerun_value.any() else batch


def _what_would_settle(
    unclear: list[_Metric], old: Samples, new: Samples, protected: Mask
) -> tuple[int, Remedy]:
    """Find how many more repeats would end the doubt, if they came out like those so far."""
    for repeats in REPEATS_TO_TRY:
        _, suspect = check_protected(old, _extended(new, repeats), protected)
        later = (replace(metric, new=_extended(metric.new, repeats)).read() for metric in unclear)
        if not suspect.any() and all(r.change.decision != "inconclusive" for r in later):
            return repeats, "repeats"
    sampled = any(metric.question.unlisted or not metric.new.count.all() for metric in unclear)
    return REPEATS_TO_TRY[-1], "cases" if sampled else "snapshot"


def _extended(samples: Samples, repeats: int) -> Samples:
    count = samples.count + repeats * (samples.count > 0)
    factor = count / np.maximum(samples.count, 1)
    return Samples(count, samples.total * factor, samples.squares * factor)
