"""Which cases and checks two tallies share, and their results side by side."""

from array import array
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evalgate.gate.readings import samples_of
from evalgate.gate.stats.samples import Ints, Mask, Samples
from evalgate.gate.tally import CheckInfo, Tally
from evalgate.trials.pass_rate import pass_rate
from evalgate.trials.record import EVALUATOR_MARK

PASS_RATE = "pass_rate"


class SharedChecks(NamedTuple):
    """How one case's checks differ between the two sides."""

    required: frozenset[str]  # the same, and required on both sides: these decide a pass
    tracked: frozenset[str]
    added: frozenset[str]
    removed: frozenset[str]  # or no longer required
    dropped: frozenset[str]  # tracked before, gone now
    edited: frozenset[str]
    changed: bool  # the cause of a failure matters, so a trial's status cannot be taken as it is


class Results(NamedTuple):
    """One metric on one side, for each paired case."""

    known: Samples
    unknown: Ints

    @classmethod
    def of_totals(cls, totals: ArrayLike, known: ArrayLike, unknown: ArrayLike) -> "Results":
        """From each case's sum of results, and its numbers of known and of unknown results."""
        total = np.asarray(totals, np.float64)
        samples = Samples(np.asarray(known, np.int64), total, total)  # spread as if pass or fail
        return cls(samples, np.asarray(unknown, np.int64))

    def filled(self, value: float) -> Samples:
        """Count every unknown result as 0 or as 1."""
        if not self.unknown.any():
            return self.known
        total = self.unknown.astype(np.float64) * value
        return self.known + Samples(self.unknown, total, total)

    def pass_rate(self, chosen: Mask | Ints, unknown: float = 0.0) -> float:
        """Return what `Tally.pass_rate` does, by the checks that both sides share."""
        filled = Results(self.known[chosen], self.unknown[chosen]).filled(unknown)
        return pass_rate(zip(filled.total.tolist(), filled.count.tolist(), strict=True))


@dataclass
class Pairing:
    """Cases pair by id and content, and checks by name and digest. `new` sets the order."""

    old: Tally
    new: Tally
    old_rows: Ints
    new_rows: Ints
    shared: list[SharedChecks]
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    checks: set[SharedChecks] = field(default_factory=set)  # of unpaired cases too

    @property
    def ids(self) -> list[str]:
        """Those of the paired cases, in order."""
        return [self.new.cases[row].id for row in self.new_rows]

    def check_names(self, which: str) -> list[str]:
        """Return the checks that one field of `SharedChecks` holds for any case."""
        return sorted({name for checks in self.checks for name in getattr(checks, which)})

    def only(self, cases: Mask) -> "Pairing":
        """Keep only the marked pairs."""
        shared = [checks for checks, wanted in zip(self.shared, cases, strict=True) if wanted]
        rows = self.old_rows[cases], self.new_rows[cases]
        unpaired = self.added, self.removed, self.edited
        return Pairing(self.old, self.new, *rows, shared, *unpaired, self.checks)

    def passes(self) -> tuple[Results, Results]:
        """Return old and new passes, judged by the checks that both sides require."""
        return self._passes(self.old, self.old_rows), self._passes(self.new, self.new_rows)

    def scores(self, name: str) -> tuple[Results, Results]:
        """Return one check's old and new scores."""
        having = np.array([name in c.required or name in c.tracked for c in self.shared], bool)
        # Where the checks changed, the two sides skip a check for different reasons.
        same = having & np.array([not checks.changed for checks in self.shared], bool)
        old, new = (
            Results(
                _masked(samples_of(tally, ("score", name))[rows], having)
                + _masked(samples_of(tally, ("skipped", name))[rows], same),
                _errors(tally, rows) * having,
            )
            for tally, rows in ((self.old, self.old_rows), (self.new, self.new_rows))
        )
        return old, new

    def _passes(self, tally: Tally, rows: Ints) -> Results:
        plain = samples_of(tally, ("pass", ""))[rows]
        count, total, unknown = plain.count, plain.total, _errors(tally, rows)
        changed = {int(rows[i]): i for i, checks in enumerate(self.shared) if checks.changed}
        for row, failure in tally.failures if changed else ():
            if (i := changed.get(row)) is None or failure.crashed:
                continue
            if failure.failed & self.shared[i].required:
                continue
            if failure.skipped & self.shared[i].required:
                count[i] -= 1
                unknown[i] += 1
            else:
                total[i] += 1
        return Results(Samples(count, total, total), unknown)


def pair(old: Tally, new: Tally, rescored: Collection[str] = ()) -> Pairing:
    """Match two tallies. `rescored` names the checks whose old scores were worked out again."""
    share = cache(lambda before, after: _share(before, after, rescored))
    rows = array("q")  # old and new, in turn
    shared: list[SharedChecks] = []
    seen: set[SharedChecks] = set()
    unpaired: defaultdict[str, list[str]] = defaultdict(list)
    for new_row, case in enumerate(new.cases):
        old_row = old.rows.get(case.id)
        if old_row is None or old.cases[old_row].digest != case.digest:
            unpaired["added" if old_row is None else "edited"].append(case.id)
            continue
        before = old.cases[old_row].checks
        # Errors and crashes may list no checks; that is no sign that the checks are gone.
        after = case.checks or (() if case.unchecked else before)
        checks = share(before or (() if old.cases[old_row].unchecked else after), after)
        seen.add(checks)
        if checks.required or not (checks.changed or case.unchecked):
            rows.extend((old_row, new_row))
            shared.append(checks)
        else:
            unpaired["edited"].append(case.id)
    removed = [case.id for case in old.cases if case.id not in new.rows]
    old_rows, new_rows = np.array(rows, dtype=np.int64).reshape(-1, 2).T
    return Pairing(
        old, new, old_rows, new_rows, shared, unpaired["added"], removed, unpaired["edited"], seen
    )


def _share(
    old: tuple[CheckInfo, ...], new: tuple[CheckInfo, ...], rescored: Collection[str]
) -> SharedChecks:
    before, after = ({check.name: check for check in side} for side in (old, new))
    was, now = (frozenset(check.name for check in side if check.required) for side in (old, new))
    both = frozenset(before.keys() & after.keys())
    same = frozenset(name for name in both if _is_same(before[name], after[name]))
    required = same & was & now
    return SharedChecks(
        required=required,
        tracked=same - required,
        added=frozenset(after.keys() - both) | (now - was),
        removed=was - now,
        dropped=frozenset(before.keys() - both - was) | (both - same - was),
        edited=(both - same) & was & now,
        changed=was | now != required or any(name in rescored for name in required),
    )


def _is_same(old: CheckInfo, new: CheckInfo) -> bool:
    """An evaluator's digest with no mark cannot be worked out today, so only its name counts."""
    unmarked = old.type == "python" and not old.digest.startswith(EVALUATOR_MARK)
    return old.digest == new.digest or (unmarked and new.digest.startswith(EVALUATOR_MARK))


def _errors(tally: Tally, rows: Ints) -> Ints:
    errored = np.fromiter((row for _, row, _ in tally.errors), np.int64)
    return np.bincount(errored, minlength=len(tally.cases))[rows]


def _masked(samples: Samples, keep: Mask) -> Samples:
    return Samples(samples.count * keep, samples.total * keep, samples.squares * keep)
