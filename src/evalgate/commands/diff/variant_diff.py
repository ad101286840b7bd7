"""One variant against its baseline: replay, fresh runs, and the old system where it is needed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

import msgspec

from evalgate.base.values import digest, pluralize
from evalgate.commands.accept.acceptance import Accepted
from evalgate.commands.accept.failures import CONFIRMING_RUNS, uncovered
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.full_cache import full_cache
from evalgate.commands.diff.old_side import OldSide, outage_doubt
from evalgate.commands.diff.rejudging import rejudge
from evalgate.commands.diff.replay import Replayed, Replayer
from evalgate.commands.diff.rescoring import rescore_in_run
from evalgate.commands.diff.side import Side, declared
from evalgate.commands.diff.verdict import OF_SCORES, judge
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.files import Snapshot
from evalgate.gate.assessment import Settings, assess_pairs, chosen_pairs
from evalgate.gate.comparison import Comparison, Reason
from evalgate.gate.pairing import pair
from evalgate.gate.rules import wanted_repeats
from evalgate.gate.stats import sides
from evalgate.gate.tally import Tally
from evalgate.runner.case_choice import narrowed
from evalgate.runner.plan import Plan, check_cases
from evalgate.runner.system import System
from evalgate.spec import PROTECTED, Case, Rule
from evalgate.spec.case import has_label
from evalgate.trials import Trial

ROUNDS_OF_BOTH_SIDES = 3


@dataclass
class VariantDiff:
    """Make one with `prepare`, which calls nothing, and then `run` it."""

    plan: Plan
    system: System
    cases: list[Case]  # in the order of the tally's rows
    baseline: Baseline
    criteria: GateCriteria
    accepted: Accepted
    tally: Tally
    sampling: Settings = field(default_factory=Settings)  # only its choice of cases counts
    old: OldSide | None = None
    replayed: Replayed = field(default_factory=Replayed)
    untouched: set[str] = field(default_factory=set)  # by replay, or left out as accepted
    replaced: dict[str, tuple[int, int]] = field(default_factory=dict)  # accepted cases' results

    @classmethod
    def prepare(
        cls,
        plan: Plan,
        system: System,
        snapshot: Snapshot,
        criteria: GateCriteria,
        accepted: Accepted,
    ) -> "VariantDiff":
        """Read the snapshot and choose the cases. Raises `UsageError`."""
        cases = _in_sampling_order(plan)
        tally = declared(system, cases, for_rules=bool(criteria.rules))
        baseline = Baseline(snapshot, criteria.rules, beside=tally)
        diff = cls(plan, system, cases, baseline, criteria, accepted, tally)
        criteria.restore_labels(baseline.tally, tally)
        diff._choose_cases()
        if accepted:
            diff._leave_out_accepted()
        return diff

    def _choose_cases(self) -> None:
        plan, options, old = self.plan, self.plan.options, self.baseline.tally
        eligible = {case.id for case in narrowed(plan.all_cases, options)}
        settings = Settings(auto_sample=options.sample == "auto")
        if len(eligible) < len(self.cases):
            settings = replace(settings, chosen=eligible)
        if options.sample:
            # Sampling spares no case that is protected on either side, or that a rule singles out.
            tags = {PROTECTED, *plan.workflow.always_run, *(r.tag for r in self.criteria.rules)}
            both = (*old.cases, *self.tally.cases)
            always = {case.id for case in both if has_label(case.tags, *tags)}
            settings = replace(settings, always=always & eligible)
        if options.sample and not settings.auto_sample:
            population = len(chosen_pairs(pair(old, self.tally), settings).shared) or len(eligible)
            chosen = {case.id for case in plan.cases} | {*settings.always}
            settings = replace(settings, chosen=chosen, population=population)
            plan.cases = [case for case in plan.all_cases if case.id in chosen]
            check_cases(self.system, plan.cases)
        self.sampling = settings

    def _leave_out_accepted(self) -> None:
        baseline, accepted = self.baseline, self.accepted
        for name in accepted.names("cases") & baseline.tally.rows.keys():
            was = baseline.tally.cases[baseline.tally.rows[name]]
            self.replaced[name] = was.passed, was.trials
            baseline.history.put(name, ())
        baseline.view = accepted.view
        baseline.recount()
        for case in self.tally.cases:
            case.checks = accepted.declared(case.checks)

    @property
    def rules(self) -> list[Rule]:
        """The criteria's rules, less the accepted ones."""
        return self.accepted.applied(self.criteria.rules)

    @property
    def settings(self) -> Settings:
        """The limits and the choice of cases, for the baseline as it now stands."""
        limits, chosen = self.criteria.settings(self.baseline, self.accepted), self.sampling
        if self.plan.options.case_ids or self.plan.options.tags or self.plan.options.split:
            limits = replace(limits, drop_from_best=0.0)  # the best is that of the whole suite
        choice = {k: getattr(chosen, k) for k in ("chosen", "always", "auto_sample", "population")}
        closer = bool(self.old) and not self.plan.options.sample
        return replace(limits, untouched=self.untouched, closer_look=closer, **choice)

    async def run(self, side: Side) -> Comparison:
        """Run what it takes to tell whether the side's system is worse."""
        if not self.criteria.revision:  # under --against, an edited check could be a loosened one
            await rescore_in_run(self.baseline, self.tally, self.system, side.run)
        # An automatic sample does not know its cases beforehand.
        later = self.sampling.auto_sample and self.baseline.snapshot.path
        if not later:
            await self._catch_up(self.plan.cases)
        await self._run_accepted(side)
        await self._replay(side)
        comparison = await self._settle(side)
        if later and comparison.verdict == "pass":
            ran = zip(self.cases, self.tally.cases, strict=True)
            if await self._catch_up([case for case, tallied in ran if tallied.trials]):
                comparison = await self._settle(side)
        if comparison.verdict != "pass" and not side.lacks:
            if await rejudge(self.baseline, self.tally, self.system, side.run, self.untouched):
                comparison = await self._settle(side)
            comparison = await self._confirm(side, comparison)
        self._add_doubts(side, comparison)
        return comparison

    def _add(self, trial: Trial) -> None:
        self.tally.add(self.accepted.view(trial))

    async def _catch_up(self, cases: list[Case]) -> bool:
        if not self.old:
            return False
        left_out = self.accepted.names("cases")
        changed = await self.old.catch_up([c for c in cases if c.id not in left_out], self.criteria)
        self.criteria.restore_labels(self.baseline.tally, self.tally)
        return changed

    async def _run_accepted(self, side: Side) -> None:
        """Today's result stands on both sides: rules on today's values see it, and no change."""
        if not (cases := [c for c in self.plan.cases if c.id in self.accepted.names("cases")]):
            return

        def take(trial: Trial) -> None:
            # The revision's checks may be unable to score it, as when it expects a new label.
            if trial.fault and trial.fault.kind == "check":
                trial = msgspec.structs.replace(trial, status="failed", fault=None)
            self._add(trial)
            self.baseline.history.add(trial)

        await side.run_batch(((case, self.plan.options.trials or 1) for case in cases), take)
        doubted = [self.tally.rows[name] for name in uncovered(self.accepted, self.tally)]
        more = ((self.cases[r], CONFIRMING_RUNS - self.tally.cases[r].trials) for r in doubted)
        await side.run_batch(more, take)
        self.untouched |= {case.id for case in cases if case.id in self.baseline.history}
        self.baseline.recount()

    async def _replay(self, side: Side) -> None:
        if not self.criteria.revision:
            return
        pairing = chosen_pairs(pair(self.baseline.tally, self.tally), self.settings)
        cases = [self.cases[row] for row in pairing.new_rows]
        if side.no_replay:
            self.replayed.reasons = {case.id: side.no_replay for case in cases}
            return
        if self.baseline.for_rules:  # the stored replies have usage that a long line has rounded
            self.baseline.recount()
        replayer = Replayer(side, self.baseline.history, self._add, self.accepted.view)
        found = await replayer.sort([case for case in cases if case.id not in self.untouched])
        for name in sorted(found.untouched):
            for trial in self.baseline.history.of(name):
                self._add(trial)
        self.replayed = found
        self.untouched |= found.untouched
        if side.lacks:  # nothing can confirm a break, so its replays have to show it
            altered = {name for name, what in found.findings.items() if what != "diverged"}
            diverged = await replayer.replay_all(sorted(altered), repeated=True)
            found.findings |= dict.fromkeys(diverged, "diverged")

    async def _settle(self, side: Side) -> Comparison:
        """Run batches until the statistics and the rules ask for no more."""
        tally, baseline, settings = self.tally, self.baseline, self.settings
        whole = pair(baseline.tally, tally, settings.rescored)
        pairing = chosen_pairs(whole, settings)
        paired = [self.cases[row] for row in pairing.new_rows]
        # New and edited cases are listed with a result, and count in rules on today's values.
        unpaired = {*whole.added, *whole.edited}
        if settings.auto_sample:
            unpaired &= {*settings.always}
        at_least = self.plan.options.trials or 1
        extra = [case for case in self.plan.cases if case.id in unpaired]
        extra += [case for case in paired if at_least > 1 and case.id not in self.untouched]

        def short(cases: Iterable[Case]) -> Iterable[tuple[Case, int]]:
            return ((case, at_least - tally.cases[tally.rows[case.id]].trials) for case in cases)

        if paired and not settings.auto_sample:  # with nothing to compare, no call is worth making
            await side.run_batch(short(extra), self._add)
        while paired:
            if self.old:
                await self.old.keep_level(tally, self.touched())
            batch = assess_pairs(pairing, self.settings).batch.tolist()
            wanted = (
                (case, max(count, fewest))
                for (case, fewest), count in zip(short(paired), batch, strict=True)
                if count
            )
            new = short(c for c in extra if c.id in unpaired) if settings.auto_sample else ()
            if not await side.run_batch(chain(wanted, new), self._add):
                break
        comparison = self._compare()
        while more := wanted_repeats(self.rules, comparison):
            batches = ((self.cases[row], count) for row, count in sorted(more.items()))
            if not await side.run_batch(batches, self._add):
                break
            comparison = self._compare()
        return comparison

    def _compare(self) -> Comparison:
        return judge(self.criteria, self.baseline, self.tally, self.settings, self.accepted)

    def touched(self) -> set[str]:
        """Return the cases that have results of their own."""
        ran = (case.id for case in self.tally.cases if case.passed or case.failed)
        return {*ran} - self.untouched

    async def _confirm(self, side: Side, comparison: Comparison) -> Comparison:
        """Before the change is blamed, run the old system on the cases in doubt."""
        if not (old := self.old):
            return comparison
        for _ in range(ROUNDS_OF_BOTH_SIDES):
            kinds = {reason.kind for reason in (*comparison.failures, *comparison.open_questions)}
            in_doubt = kinds & {*OF_SCORES, "needs_repeats", "needs_snapshot"}
            is_blamed = comparison.failures and old.log_odds <= -sides.CLEAR
            if not in_doubt or is_blamed or not await old.run_suspects(self.tally, self.touched()):
                break
            if old.log_odds >= sides.CLEAR and old.fell_beyond_luck(self.tally, self.settings):
                break
            comparison = await self._settle(side)
        blamed = [reason for reason in comparison.failures if reason.kind in OF_SCORES]
        if (blamed and old.log_odds >= sides.CLEAR) or (
            not blamed and old.log_odds > 0 and old.fell_beyond_luck(self.tally, self.settings)
        ):
            self.baseline.tally = old.before or self.baseline.tally
            comparison = self._compare()
            comparison.failures = [r for r in comparison.failures if r.kind not in OF_SCORES]
            comparison.blind_spots.insert(0, old.shared_fall(self.tally))
        return comparison

    def _add_doubts(self, side: Side, comparison: Comparison) -> None:
        left_out = self.accepted.names("cases")
        comparison.cases = [case for case in comparison.cases if case.id not in left_out]
        for case in comparison.cases:
            if case.id in self.untouched:
                case.label, case.suspect = "unchanged", False
        doubts = [*self.old.doubts, *self.old.beyond_snapshot(self.tally)] if self.old else []
        if side.lacks and (needy := self._needing_calls()):
            share = f"{len(needy):,} of {pluralize(len(self.plan.cases), 'case')}"
            cause = f"{share} cannot be replayed, and there is no key"
            text = f"{pluralize(len(needy), 'case')} would need live calls, but {side.lacks}"
            doubts.insert(0, Reason("no_key", cause, text))
            comparison.failures, comparison.blind_spots, comparison.open_questions = [], [], []
            # Cases that were never asked have not fallen, so there is nothing to estimate.
            comparison.assessed, comparison.changes, comparison.growth = None, {}, {}
        elif side.lacks and comparison.verdict == "inconclusive":
            text = f"The replays alone cannot settle this, and {side.lacks}"
            doubts.insert(0, Reason("no_key", "more runs are needed, and there is no key", text))
        doubts += outage_doubt(self.old.name, self.old.outage, self.tally) if self.old else []
        ran = (case for case in self.tally.cases if case.id in left_out)
        if errors := [case.id for case in ran if case.errors and case.id not in self.untouched]:
            cause = f"{pluralize(len(errors), 'accepted case')} ended in an error"
            doubts.append(Reason("errors", cause, f"{cause}: {self.tally.commonest_error()}"))
        excused = ("old_side", "shared_server") if self.accepted.says("trust_snapshot") else ()
        is_doubted = any(reason.kind == "no_calls" for reason in comparison.blind_spots)
        if not (self.baseline.snapshot.path or is_doubted or self.accepted.says("no_calls")):
            comparison.blind_spots += full_cache(self.plan.project, self.tally)
        if self.old and self.old.merged.says("no_calls"):
            comparison.blind_spots = [r for r in comparison.blind_spots if r.kind != "no_calls"]
        doubts += self.criteria.borrowed_gains(comparison)
        comparison.blind_spots[:0] = [doubt for doubt in doubts if doubt.kind not in excused]

    def _needing_calls(self) -> list[str]:
        replayed = {name for name, what in self.replayed.findings.items() if what != "diverged"}
        done = self.untouched | replayed
        return [case.id for case in self.plan.cases if case.id not in done]


def _in_sampling_order(plan: Plan) -> list[Case]:
    if plan.options.sample != "auto":
        return sorted(plan.all_cases, key=lambda case: case.id)
    seed = plan.seed
    return sorted(plan.all_cases, key=lambda case: digest([seed, case.id]))
