"""Asks the statistics about a pairing, once for each way that unknown results could have gone."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalgate.gate import stats
from evalgate.gate.pairing import PASS_RATE, Pairing, Results
from evalgate.gate.slices import spelling_of_tags
from evalgate.gate.stats.samples import Ints, Mask
from evalgate.gate.stats.touched import assess_touched
from evalgate.spec import PROTECTED
from evalgate.spec.case import has_label
from evalgate.trials.verdict import Verdict

# Cases may each name checks of their own. Past this many, the rarest count only in the pass rate.
MAX_CHECKS = 32


@dataclass(frozen=True)
class Settings:
    """The limits of a comparison, and which cases it covers."""

    max_drop: float = stats.MAX_DROP
    detect_drop: float = stats.DETECT_DROP
    drop_from_best: float = 0.0  # how far the old pass rate lies below the best remembered one
    chosen: Collection[str] | None = None  # the cases to compare; by default all
    always: Collection[str] = ()  # cases that are in a sample by choice
    auto_sample: bool = False
    population: int | None = None  # how many cases a fixed sample was drawn from
    rescored: Collection[str] = ()
    forbid_check_edits: bool = False  # even of a tracked check, as a rule may bound it
    untouched: Collection[str] = ()  # cases known not to have changed; new results copy the old
    closer_look: bool = False  # run more before a pass, as replay has spared most calls
    unbounded: Collection[str] = ()  # "tokens" or "cost", where a rule replaces the usual limit


@dataclass(frozen=True)
class Assessed:
    """What the statistics make of a pairing. Cases come in the pairing's order."""

    names: list[str]  # of the metrics, in the order of `changes`
    worst: stats.Assessment  # with every unknown result against the new side
    best: stats.Assessment  # with every one in its favour
    old: Results
    new: Results
    tags: dict[str, Ints]  # the positions of the cases that have a tag on either side

    @cached_property
    def labels(self) -> list[stats.Label]:
        """Each case's label, by the results that are known."""
        return stats.label_cases(self.old.known, self.new.known)

    @property
    def decision(self) -> Verdict:
        """The decision, if it is the same however the unknown results had gone."""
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
    """Narrow a pairing to the cases that the settings choose."""
    if settings.chosen is None:
        return pairing
    return pairing.only(_among(pairing.ids, settings.chosen))


def assess_pairs(pairing: Pairing, settings: Settings) -> Assessed:
    """Assess the pass rate and every required check's score. Needs at least one pair."""
    metrics = {PASS_RATE: pairing.passes()}
    metrics |= {f"{n} score": pairing.scores(n) for n in commonest_checks(pairing, "required")}
    old, new = metrics[PASS_RATE]
    tags = _tags(pairing)
    protected = np.zeros(len(old.known), bool)
    for tag in (tag for tag in tags if has_label([tag], PROTECTED)):
        protected[tags[tag]] = True
    always = _among(pairing.ids, settings.always) if settings.always else None

    def assess(unknown: float) -> stats.Assessment:
        before = [results.filled(1 - unknown) for results, _ in metrics.values()]
        return assess_touched(
            before,
            [results.filled(unknown) for _, results in metrics.values()],
            ~_among(pairing.ids, settings.untouched),
            max_drop=settings.max_drop,
            detect_drop=settings.detect_drop,
            protected=protected,
            tags=tags,
            always=always,
            auto_sample=settings.auto_sample,
            closer_look=settings.closer_look,
            population=settings.population,
            best=stats.expected_score(before[0])[0] + settings.drop_from_best
            if settings.drop_from_best > 0
            else None,
        )

    worst = assess(0.0)
    best = assess(1.0) if old.unknown.any() or new.unknown.any() else worst
    return Assessed(list(metrics), worst, best, old, new, tags)


def commonest_checks(pairing: Pairing, which: str) -> list[str]:
    """Return the checks that most cases have in one field of `SharedChecks`."""
    uses: Counter[str] = Counter()
    for checks, cases in Counter(pairing.shared).items():
        uses.update(dict.fromkeys(getattr(checks, which), cases))
    return sorted(uses, key=lambda name: (-uses[name], name))[:MAX_CHECKS]


def _tags(pairing: Pairing) -> dict[str, Ints]:
    """Either side's tags count, so that taking one away hides nothing."""
    positions: defaultdict[str, list[int]] = defaultdict(list)
    spelt = spelling_of_tags(pairing.new, pairing.old)
    old, new = pairing.old.cases, pairing.new.cases
    rows = zip(pairing.old_rows.tolist(), pairing.new_rows.tolist(), strict=True) if spelt else ()
    for i, (was, now) in enumerate(rows):
        for tag in {spelt[tag] for tag in old[was].tags + new[now].tags}:
            positions[tag].append(i)
    return {tag: np.array(cases) for tag, cases in positions.items()}


def _among(ids: list[str], wanted: Collection[str]) -> Mask:
    return np.fromiter(map(frozenset(wanted).__contains__, ids), bool, len(ids))
