"""Asks the statistics about a pairing, once for each way that unknown results could have gone."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from evalgate.gate import stats
from evalgate.gate.pairing import PASS_RATE, Pairing, Results
from evalgate.gate.stats.samples import Ints, Mask
from evalgate.spec import PROTECTED
from evalgate.spec.case import has_label
from evalgate.trials.verdict import Verdict

# Cases may each name checks of their own. Past this many, the rarest count only in the pass rate.
MAX_CHECKS = 32


@dataclass(frozen=True)
class Settings:
    max_drop: float = stats.MAX_DROP
    detect_drop: float = stats.DETECT_DROP
    drop_from_best: float = 0.0  # how far the old pass rate lies below the best remembered one
    chosen: Collection[str] | None = None  # the cases to compare; by default all
    always: Collection[str] = ()  # cases that are in a sample by choice
    auto_sample: bool = False
    population: int | None = None  # how many cases a fixed sample was drawn from
    rescored: Collection[str] = ()
    forbid_check_edits: bool = (
        False  # not even a tracked check may be edited, as a rule may bound it
    )
    unbounded: Collection[str] = ()  # "tokens" or "cost", where a rule replaces the usual limit


@dataclass(frozen=True)
class Assessed:
    names: list[str]  # of the metrics, in the order of `changes`
    worst: stats.Assessment  # with every unknown result against the new side
    best: stats.Assessment  # with every one in its favour
    old: Results
    new: Results

    @property
    def decision(self) -> Verdict:
        return self.worst.decision if self.worst.decision == self.best.decision else "inconclusive"

    def changes(self, assessment: stats.Assessment) -> dict[str, stats.Change]:
        """Name an assessment's changes, leaving out scores that only repeat an earlier metric."""
        found: dict[str, stats.Change] = {}
        for name, change in zip(self.names, assessment.changes, strict=True):
            if change and not any(change is earlier for earlier in found.values()):
                found[name] = change
        return found

    @property
    def batch(self) -> Ints:
        """More repeats for each case. One that keeps erring is confirmed like one that broke."""
        return np.maximum(self.worst.batch, self.best.batch)


def chosen_pairs(pairing: Pairing, settings: Settings) -> Pairing:
    if settings.chosen is None:
        return pairing
    return pairing.only(_among(pairing.ids, settings.chosen))


def assess_pairs(pairing: Pairing, settings: Settings) -> Assessed:
    """Assess the pass rate and every required check's score. Needs at least one pair."""
    metrics = {PASS_RATE: pairing.passes()}
    metrics |= {f"{n} score": pairing.scores(n) for n in commonest_checks(pairing, "required")}
    old, new = metrics[PASS_RATE]
    protected = _tagged_protected(pairing)
    always = _among(pairing.ids, settings.always) if settings.always else None

    def assess(unknown: float) -> stats.Assessment:
        before = [results.filled(1 - unknown) for results, _ in metrics.values()]
        return stats.assess(
            before,
            [results.filled(unknown) for _, results in metrics.values()],
            max_drop=settings.max_drop,
            detect_drop=settings.detect_drop,
            protected=protected,
            always=always,
            auto_sample=settings.auto_sample,
            population=settings.population,
            best=stats.expected_score(before[0])[0] + settings.drop_from_best
            if settings.drop_from_best > 0
            else None,
        )

    worst = assess(0.0)
    best = assess(1.0) if old.unknown.any() or new.unknown.any() else worst
    return Assessed(list(metrics), worst, best, old, new)


def commonest_checks(pairing: Pairing, which: str) -> list[str]:
    uses: Counter[str] = Counter()
    for checks, cases in Counter(pairing.shared).items():
        uses.update(dict.fromkeys(getattr(checks, which), cases))
    return sorted(uses, key=lambda name: (-uses[name], name))[:MAX_CHECKS]


def _tagged_protected(pairing: Pairing) -> Mask:
    """A case is protected if either side says so."""
    old, new = (
        np.array([has_label(case.tags, PROTECTED) for case in tally.cases], bool)
        for tally in (pairing.old, pairing.new)
    )
    either: Mask = old[pairing.old_rows] | new[pairing.new_rows]
    return either


def _among(ids: list[str], wanted: Collection[str]) -> Mask:
    return np.fromiter(map(frozenset(wanted).__contains__, ids), bool, len(ids))
