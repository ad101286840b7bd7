"""The old system, run beside the new one: a snapshot is a cache of evidence, not all of it."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.commands.accept.acceptance import Accepted
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.rescoring import rescore_in_run
from evalgate.commands.diff.shared_server import possible_server, shared_server
from evalgate.commands.diff.side import Side, declared
from evalgate.commands.snapshot.baseline import Baseline, passes, required_metrics
from evalgate.commands.snapshot.refresh import refresh
from evalgate.gate.assessment import Settings, chosen_pairs
from evalgate.gate.comparison import Reason, compare, join_names
from evalgate.gate.luck import fell_beyond_luck
from evalgate.gate.pairing import pair
from evalgate.gate.reason import ReasonKind
from evalgate.gate.stats import Samples, sides
from evalgate.gate.tally import Tally
from evalgate.spec import Case
from evalgate.trials import Trial

_OF_A_FEW = ("tag", "protected", "below_best")  # failures that the suite's mean need not show


@dataclass
class OldSide:
    """Opens the old system only once it is needed, and adds its trials to a baseline."""

    name: str  # as a report calls it
    baseline: Baseline
    open: Callable[[], Awaitable[Side]]  # raises `UsageError` if it cannot be run
    is_current: Callable[[], bool] = lambda: True  # whether the snapshot is known to be its own
    merged: Accepted = field(default_factory=Accepted)  # acceptances that the snapshot lacks
    cases: set[str] | None = None  # those that it has; by default all
    gone: set[str] = field(default_factory=set)  # those that only its snapshot still has
    doubts: list[Reason] = field(default_factory=list)
    stale: set[str] = field(default_factory=set)  # cases that the snapshot could not speak for
    thin: set[str] = field(default_factory=set)  # those of them that it did not have at all
    rerun: Tally = field(default_factory=lambda: Tally(for_rules=False))  # of cases in doubt
    before: Tally | None = None  # the baseline's, without those runs
    log_odds: float = 0.0  # that the old system has fallen too
    problem: str = ""  # why it cannot be run
    broken_check: str = ""  # the error, if its own checks could not score its own answers
    outage: str = ""  # its many crashes, where no snapshot has accepted them
    side: Side | None = None
    gates: bool = False  # it is the revision of a pull request
    has_server: bool = False  # a step asks one, which runs what is deployed: so it is never run
    server: str = ""  # how its run may have met a server or file that the change alters
    unknown: set[str] = field(default_factory=set)  # then, cases that only the snapshot could tell
    may_undo: Callable[[], bool] = lambda: False  # the change takes back an edit since the snapshot
    may_alter: Callable[[], bool] = lambda: True  # the change edits what a server could run
    read_from_change: Callable[[], Path | None] = lambda: None  # a shared file that may carry it

    async def _opened(self) -> Side | None:
        if not (self.side or self.problem):
            try:
                self.side = await self.open()
            except UsageError as error:
                self.problem = str(error)
        return None if self.problem else self.side

    async def catch_up(self, cases: Sequence[Case], criteria: GateCriteria) -> bool:
        """Run the cases that the snapshot lacks, or lags behind on. Tell whether any differed."""
        baseline = self.baseline
        cases = [case for case in cases if self.cases is None or case.id in self.cases]
        if self.gone:
            for name in self.gone:
                baseline.history.put(name, ())
            baseline.recount()
        try:
            current = self.is_current()
        except UsageError as error:
            current, self.problem = False, str(error)
        known = {(case.id, case.digest) for case in baseline.tally.cases}
        if current and not self.merged and all((case.id, case.digest) in known for case in cases):
            return False
        if not (side := await self._opened()):
            self._doubt("old_side", "could not be run", self.problem)
            return False
        if self.has_server:
            self.server = "its HTTP step would ask the change's server"
            await self._go_by_snapshot(side, cases)
            self._note_possible_fixes(known={case.id for case in cases} if not current else set())
            return False
        try:
            found = await refresh(
                side,
                [side.cases[case.id] for case in cases],
                criteria,
                self.merged,
                needs_look=lambda _: not current,
                next_batch=lambda metrics: sides.first_runs(metrics[0]),
            )
        except UsageError as error:
            self.problem = str(error)
            self._doubt("old_side", "could not be run", self.problem)
            return False
        self.stale |= {*found.replayed.reasons, *found.anew}
        self.thin |= found.anew
        if side.lacks and (unrun := self.stale - {*found.changed.ids}):
            self._doubt("no_key", f"needs calls for {pluralize(len(unrun), 'case')}", side.lacks)
        elif errors := found.fresh.tally.errors:
            cause = f"ended in an error in {pluralize(len(errors), 'trial')}"
            self._doubt("errors", cause, why := found.fresh.tally.commonest_error())
            if found.fresh.tally.error_reasons().keys() <= side.unscored:
                self.broken_check = why
        elif not baseline.snapshot.path:
            self.outage = found.fresh.outage
        # Where it has fallen, the snapshot stays the bar: a change may be the repair.
        fallen = _fallen(baseline.tally, found.fresh.tally) if found.has_fallen else set()
        replaced = {*found.changed.ids} - (fallen - found.anew)
        unwatched = {each.step.id for each in side.system.prepared_steps if not each.step.capture}
        server = self.gates and shared_server(unwatched, found.fresh.trials)
        # With no snapshot to go by, a mere possibility would stop every suite that has a failure.
        if self.gates and not server and baseline.snapshot.path:
            possible = possible_server(side.system, found.fresh.trials)
            server = possible if possible and self.may_alter() else ""
        if not server and (file := self.read_from_change()):
            server = f"it read {display_path(file)}, an ignored file written after the change"
        if server:
            # Its runs may show the change's harm, so they can only raise the snapshot's bar.
            self.server, known_cases = server, replaced - found.anew
            self.unknown |= found.anew - self.merged.names("cases")
            self._note_possible_fixes(known_cases)
            risen = {name for name in known_cases if not found.changed.of(name)[0].earlier}
            replaced -= known_cases - (risen - _fallen(baseline.tally, found.fresh.tally))
        for name in replaced:
            baseline.history.put(name, found.changed.of(name))
        baseline.recount()
        if found.comparison or self.merged:
            baseline.drop_from_best = baseline.drop_from_best if fallen else found.drop_from_best
        return bool(self.stale)

    async def _go_by_snapshot(self, side: Side, cases: Sequence[Case]) -> None:
        """Take in the edits to its checks and cases, as far as that needs no run."""
        baseline, own = self.baseline, declared(side.system, cases)
        if not side.lacks:
            await rescore_in_run(baseline, own, side.system, side.run)
        if any(map(pair(baseline.tally, own).check_names, ("edited", "removed"))):
            cause = f"{self.name}'s checks have changed since its snapshot"
            text = f"{cause}, and its HTTP step cannot be run here. Update the snapshot first."
            self.doubts.append(Reason("stale_snapshot", cause, text))
        known = {(case.id, case.digest) for case in baseline.tally.cases}
        accepted = self.merged.names("cases")
        self.unknown |= {case.id for case in cases if (case.id, case.digest) not in known}
        self.unknown -= accepted
        for name in self.unknown | accepted:
            baseline.history.put(name, ())
        baseline.recount()

    def _note_possible_fixes(self, known: set[str]) -> None:
        """A case that failed in the snapshot may have been fixed since, by what is now undone."""
        failing = {case.id for case in self.baseline.tally.cases if case.failed} & known
        if failing and self.may_undo():
            self.unknown |= failing

    def beyond_snapshot(self, new: Tally) -> list[Reason]:
        """Doubt the cases that did not pass, where only its own server could say if they did."""
        names = [case.id for case in new.cases if case.id in self.unknown and case.failed]
        cause = f"{pluralize(len(names), 'case')} failed that may have passed at {self.name}"
        text = (
            f"No snapshot says how {self.name} does on these: {join_names(names)}. Nor can a run "
            f"here, as {self.server}. Update the snapshot on {self.name}, with its own server and "
            "files."
        )
        return [Reason("shared_server", cause, text)] * bool(names)

    def _doubt(self, kind: ReasonKind, cause: str, why: str) -> None:
        lead = f"No snapshot is known to be of {self.name}, whose own system {cause}"
        self.doubts.append(Reason(kind, f"{self.name} {cause}", f"{lead}: {why.rstrip('.')}."))

    async def keep_level(self, new: Tally, touched: Collection[str]) -> bool:
        """Run again the cases that it has run only a few times, where the new side needs more."""
        old = self.baseline.tally
        names = [name for name in sorted(self.thin) if name in touched and name in old.rows]
        if not (names and self.side) or self.problem:
            return False
        self._rerun_like(new)
        wanted = sides.matching_runs(_of(passes(old), old, names), _of(passes(new), new, names))
        errors = len(self.rerun.errors)
        return await self._run(names, wanted.tolist()) and len(self.rerun.errors) == errors

    async def run_suspects(self, new: Tally, touched: Collection[str]) -> bool:
        """Run it on the cases that fell most. Tell whether any ran; `log_odds` is the finding."""
        if self.has_server:
            return False
        old, done = self.baseline.tally, self._rerun_like(new)
        side = await self._opened()
        names = [n for n in sorted(touched) if side and n in side.cases and n in old.rows]
        if not (names := [name for name in names if name not in self.thin]):
            return False
        self.before = self.before or self.baseline.tally_now()
        before, after, again = (
            [_of(metric, tally, names) for metric in required_metrics(tally, new)]
            for tally in (self.before, new, done)
        )
        falls = [
            float(((was.means - now.means) * (now.count > 0) * (was.count > 0)).clip(0).sum())
            for was, now in zip(before, after, strict=True)
        ]
        worst = int(np.argmax(falls))
        drop = sides.ExpectedDrop.of(before[worst], after[worst])
        ran = await self._run(names, drop.batch(again[worst].count).tolist())
        self.log_odds = drop.shared(_of(required_metrics(done, new)[worst], done, names))
        return ran

    def _rerun_like(self, new: Tally) -> Tally:
        """With the new side's cases in the same order, the two pair alike."""
        for case in new.cases:
            self.rerun.declare(case.id, case.digest, checks=case.checks)
        return self.rerun

    async def _run(self, names: Sequence[str], counts: Sequence[int]) -> bool:
        side, baseline = self.side, self.baseline
        assert side

        def take(trial: Trial) -> None:
            seen = baseline.view(trial)
            self.rerun.add(seen)
            if trial.status != "error":
                baseline.history.add(trial)
                baseline.tally.add(seen)

        score = baseline.score
        batch = zip((side.cases[name] for name in names), counts, strict=True)
        try:
            ran = await side.run_batch(batch, take)
        except UsageError as error:
            ran, self.problem = False, str(error)
        if baseline.snapshot.path:  # the best pass rate stays where it was
            baseline.drop_from_best += score - baseline.score
        return ran

    def fell_beyond_luck(self, new: Tally, settings: Settings) -> bool:
        """Tell whether both sides' fresh runs, taken together, are surely below the snapshot."""
        assert self.before
        own, again = (chosen_pairs(pair(self.before, t), settings) for t in (new, self.rerun))
        if fell_beyond_luck(own, settings.max_drop, settings.untouched, [again]):
            return True
        failures = compare(self.before, new, settings).failures
        return self.log_odds >= sides.CLEAR and any(r.kind in _OF_A_FEW for r in failures)

    def still_passes(self, new: Tally) -> list[str]:
        """Name the cases that never pass on the new side, and that it has just always passed."""
        sound = {case.id for case in self.rerun.cases if case.passed and not case.failed}
        return [c.id for c in new.cases if c.id in sound and c.failed > 1 and not c.passed]

    def shared_fall(self, new: Tally) -> Reason:
        """Say that the old system has fallen too."""
        ran = [case for case in self.rerun.cases if case.passed or case.failed]
        failing = [case.id for case in ran if case.failed] or [case.id for case in ran]
        own = self.still_passes(new)
        besides = f" But {self.name} still passes these, which now fail: {join_names(own)}."
        return Reason(
            "shared_fall",
            f"{self.name} has fallen too",
            f"Run now, {self.name} also does worse than its snapshot ({join_names(failing)}). So "
            "something that both sides share has moved, such as the provider, a gateway or a "
            f"database, or a drop was merged without an acceptance.{besides * bool(own)}",
        )


def outage_doubt(name: str, outage: str, new: Tally) -> list[Reason]:
    """Doubt a comparison with an old side that often crashed, unless nothing fails now."""
    if not outage or not any(case.failed for case in new.cases):
        return []
    return [Reason("old_side", "the old side had an outage", f"At {name}, {outage}")]


def _of(metric: Samples, tally: Tally, names: Sequence[str]) -> Samples:
    return metric[np.array([tally.rows[name] for name in names], int)]


def _fallen(old: Tally, fresh: Tally) -> set[str]:
    names = [case.id for case in fresh.cases if case.id in old.rows]
    metrics = zip(required_metrics(old, fresh), required_metrics(fresh), strict=True)
    lower = [_of(was, old, names).means > _of(now, fresh, names).means for was, now in metrics]
    return {name for name, fell in zip(names, np.any(lower, axis=0), strict=True) if fell}
