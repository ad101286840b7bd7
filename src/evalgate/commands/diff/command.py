"""`test diff WORKFLOW`: run what it takes to tell whether the system got worse."""

from dataclasses import dataclass, replace
from itertools import chain

from evalgate.base.files.text import display_path
from evalgate.base.values import digest
from evalgate.commands.diff.criteria import DiffOptions, GateCriteria, open_criteria
from evalgate.commands.diff.next_steps import Invocation, add_next_steps
from evalgate.commands.diff.prompt_changes import add_prompt_changes
from evalgate.commands.diff.recheck import recheck
from evalgate.commands.diff.rejudging import rejudge
from evalgate.commands.diff.report import diff_report
from evalgate.commands.diff.rescoring import rescore_in_run
from evalgate.commands.diff.rounds import Rounds, declared, refuse_shards, with_run
from evalgate.commands.diff.sections import joined
from evalgate.commands.diff.verdict import unmeasured
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.commands.run.refusal import marking_refusal
from evalgate.commands.run.report import check_rules
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.files import Snapshot
from evalgate.gate.assessment import assess_pairs, chosen_pairs
from evalgate.gate.comparison import Comparison, Settings, compare
from evalgate.gate.pairing import pair
from evalgate.gate.rules import wanted_repeats
from evalgate.gate.stats.plan import CAP_CALLS_A_CASE, CAP_CALLS_AT_LEAST
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.report.model import Report
from evalgate.runner.active import ActiveRun, open_run
from evalgate.runner.case_choice import narrowed
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, check_cases, make_plan
from evalgate.runner.system import System
from evalgate.spec import PROTECTED, Case
from evalgate.spec.case import has_label


async def diff_workflow(
    project: Project,
    workflow: str | LoadedWorkflow,
    options: RunOptions,
    observer: Observer,
    diff: DiffOptions | None = None,
) -> Report:
    """Compare each chosen variant with its own snapshot."""
    with marking_refusal(project, workflow, options):
        return await _diff(project, workflow, options, observer, diff or DiffOptions())


async def _diff(
    project: Project,
    workflow: str | LoadedWorkflow,
    options: RunOptions,
    observer: Observer,
    diff: DiffOptions,
) -> Report:
    refuse_shards(options, "diff")
    loaded = load_workflow(project, workflow) if isinstance(workflow, str) else workflow
    name = loaded.workflow.name
    with open_criteria(project, diff) as loader:
        criteria = loader.criteria(name, loaded)
        plan = make_plan(project, criteria.apply_to(loaded), options)
        plan.require_checks()
        if options.input is None and not diff.against:  # a revision's rules name its own tags
            check_rules(criteria.rules, plan.workflow, plan.all_cases)
        cases = _in_sampling_order(plan)
        snapshots = [loader.snapshot(name, system.variant) for system in plan.systems]
        variant_diffs = [
            VariantDiff.prepare(plan, system, cases, snapshot, criteria)
            for system, snapshot in zip(plan.systems, snapshots, strict=True)
        ]
        if options.dry_run:
            return _dry_run(plan)
        async with open_run(plan, "diff", observer) as run:
            comparisons = [await variant_diff.run(run) for variant_diff in variant_diffs]
            gaps = ["The run stopped before the verdict was settled."] if run.stopped else []
            reports = [
                diff_report(variant_diff.baseline, comparison, criteria.rules, gaps)
                for variant_diff, comparison in zip(variant_diffs, comparisons, strict=True)
            ]
        totals = run.totals
        for variant_diff, comparison, report in zip(
            variant_diffs, comparisons, reports, strict=True
        ):
            if prompts := variant_diff.baseline.snapshot.record.recheck:
                add_prompt_changes(
                    report, plan, variant_diff.system, prompts.steps, seen=prompts.seen
                )
            if diff.recheck and report.verdict == "fail":
                report.totals = totals
                await recheck(
                    plan,
                    variant_diff.system,
                    variant_diff.baseline,
                    comparison,
                    report,
                    observer,
                )
                totals = report.totals
    report = with_run(joined(reports), run)
    report.totals = totals
    report.notes += criteria.notes
    named = workflow if isinstance(workflow, str) else display_path(loaded.path)
    add_next_steps(report, Invocation(project, named, options, diff))
    return report


@dataclass
class VariantDiff:
    """One variant against its snapshot."""

    plan: Plan
    system: System
    cases: list[Case]  # in the order of the tally's rows
    baseline: Baseline
    criteria: GateCriteria
    tally: Tally
    settings: Settings

    @classmethod
    def prepare(
        cls,
        plan: Plan,
        system: System,
        cases: list[Case],
        snapshot: Snapshot,
        criteria: GateCriteria,
    ) -> "VariantDiff":
        tally = declared(system, cases, for_rules=bool(criteria.rules))
        baseline = Baseline(snapshot, criteria.rules, beside=tally)
        options, old = plan.options, baseline.tally
        criteria.restore_labels(old, tally)
        eligible = narrowed(plan.all_cases, options)
        auto = options.sample == "auto"
        settings = replace(criteria.settings(baseline), auto_sample=auto)
        if len(eligible) < len(cases):  # the best score is that of the whole suite
            settings = replace(settings, chosen={case.id for case in eligible}, drop_from_best=0.0)
        if options.sample:
            always = _always_run(plan, criteria, old, tally) & {case.id for case in eligible}
            settings = replace(settings, always=always)
        if options.sample and not auto:
            population = len(chosen_pairs(pair(old, tally), settings).shared)
            chosen = {case.id for case in plan.cases} | {*settings.always}
            settings = replace(settings, chosen=chosen, population=population)
            plan.cases = [case for case in eligible if case.id in chosen]
            check_cases(system, plan.cases)
        return cls(plan, system, cases, baseline, criteria, tally, settings)

    async def run(self, run: ActiveRun) -> Comparison:
        tally = self.tally
        if not self.criteria.revision:  # under --against, an edited check could be a loosened one
            await rescore_in_run(self.baseline, tally, self.system, run)
        settings = replace(self.settings, rescored=self.baseline.rescored)
        whole = pair(self.baseline.tally, tally, settings.rescored)
        pairing = chosen_pairs(whole, settings)
        paired = [self.cases[row] for row in pairing.new_rows]
        rounds = Rounds(run, self.system, tally, baseline=self.baseline)
        # New and edited cases are listed with a result, and count in rules on today's values.
        unpaired = {*whole.added, *whole.edited}
        if settings.auto_sample:
            unpaired &= {*settings.always}
        at_least = self.plan.options.trials or 1
        extra = [(case, at_least) for case in self.plan.cases if case.id in unpaired]
        while paired:  # with nothing to compare, no call is worth making
            batch = assess_pairs(pairing, settings).batch.tolist()
            wanted = (
                (case, max(count, at_least - tally.cases[tally.rows[case.id]].trials))
                for case, count in zip(paired, batch, strict=True)
                if count
            )
            if not await rounds.run_batch(chain(wanted, extra)):
                break
            extra = []
        comparison = compare(self.baseline.tally, tally, settings)
        while more := wanted_repeats(self.criteria.rules, comparison):
            if not await rounds.run_batch((self.cases[row], n) for row, n in sorted(more.items())):
                break
            comparison = compare(self.baseline.tally, tally, settings)
        if comparison.verdict != "pass" and await rejudge(self.baseline, tally, self.system, run):
            return await self.run(run)
        comparison.blind_spots += unmeasured(self.criteria, self.baseline, tally, settings)
        comparison.blind_spots += self.criteria.lost_cases(self.baseline.tally, tally)
        return comparison


def _in_sampling_order(plan: Plan) -> list[Case]:
    if plan.options.sample != "auto":
        return sorted(plan.all_cases, key=lambda case: case.id)
    seed = plan.seed
    return sorted(plan.all_cases, key=lambda case: digest([seed, case.id]))


def _always_run(plan: Plan, criteria: GateCriteria, old: Tally, new: Tally) -> set[str]:
    """Sampling spares no case that is protected on either side, or that a rule singles out."""
    tags = {PROTECTED, *plan.workflow.always_run, *(rule.tag for rule in criteria.rules)}
    return {case.id for case in (*old.cases, *new.cases) if has_label(case.tags, *tags)}


def _dry_run(plan: Plan) -> Report:
    report = dry_run_report(plan, plan.options.trials or 1)
    fewer = " With --sample auto, a diff usually stops well before that." * (
        plan.options.sample == "auto"
    )
    report.notes.append(
        "That is the first round. Cases that look broken or give mixed results run again: as a "
        f"rule, up to {CAP_CALLS_A_CASE} trials a case in all, or {CAP_CALLS_AT_LEAST} for a small "
        f"suite. --max-budget-usd is a hard cap.{fewer}"
    )
    return report
