"""`test diff WORKFLOW`: run what it takes to tell whether the system got worse."""

from dataclasses import replace

from evalgate.base.errors import EvalgateError
from evalgate.base.files.text import display_path
from evalgate.commands.accept.acceptance import Accepted, Bound
from evalgate.commands.accept.findings import asked_for, save_findings, to_accept
from evalgate.commands.diff.criteria import CriteriaLoader, DiffOptions, GateCriteria, open_criteria
from evalgate.commands.diff.fit_to_merge import (
    edited_checks,
    erring_new_cases,
    require_fit_to_merge,
    under_own_checks,
)
from evalgate.commands.diff.new_checks import NewChecks
from evalgate.commands.diff.next_steps import Invocation, add_next_steps
from evalgate.commands.diff.prompt_changes import add_prompt_changes
from evalgate.commands.diff.recheck import prompts_of, recheck
from evalgate.commands.diff.report import diff_report
from evalgate.commands.diff.report_notes import (
    add_accepted,
    add_behind,
    add_left_out,
    add_old_side,
    add_replay,
)
from evalgate.commands.diff.runs import (
    Runs,
    missing_access,
    placeholder_keys,
    revision_side,
    why_no_replay,
)
from evalgate.commands.diff.sections import joined
from evalgate.commands.diff.side import refuse_shards, with_run
from evalgate.commands.diff.unusable_revision import (
    BrokenChecksError,
    own_criteria,
    readable_snapshot,
    revision_error,
    run_uncompared,
)
from evalgate.commands.diff.variant_diff import VariantDiff
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.commands.run.refusal import marking_refusal
from evalgate.commands.run.report import check_rules
from evalgate.commands.snapshot.files import NoSnapshotError, Snapshot, snapshot_path
from evalgate.gate.comparison import Comparison, join_names
from evalgate.gate.stats.plan import CAP_CALLS_A_CASE, CAP_CALLS_AT_LEAST
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.report.model import Report
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, make_plan
from evalgate.runner.system import System
from evalgate.runner.system_choice import system_names
from evalgate.spec import DEFAULT_VARIANT


async def diff_workflow(
    project: Project,
    workflow: str | LoadedWorkflow,
    options: RunOptions,
    observer: Observer,
    diff: DiffOptions | None = None,
) -> Report:
    """Compare each chosen variant with its own snapshot."""
    diff = diff or DiffOptions()
    with marking_refusal(project, workflow, options):
        refuse_shards(options, "diff")
        loaded = load_workflow(project, workflow) if isinstance(workflow, str) else workflow
        named = workflow if isinstance(workflow, str) else display_path(loaded.path)
        asked = Invocation(project, named, options, diff)
        try:
            with open_criteria(project, diff) as loader:
                report = await _diff_or_fall_back(loader, loaded, options, observer)
        except NoSnapshotError as error:  # only here is it known how the workflow was named
            raise NoSnapshotError(error.title, error.place, asked.line("test snapshot")) from None
    if not options.dry_run:
        add_next_steps(report, asked)
    return report


async def _diff_or_fall_back(
    loader: CriteriaLoader, loaded: LoadedWorkflow, options: RunOptions, observer: Observer
) -> Report:
    """Judge by the loader's criteria, or by today's own if those are a revision's and unusable."""
    name, variants = loaded.workflow.name, system_names(loaded.workflow, options)
    spent = None
    try:
        snapshots = [loader.snapshot_or_empty(name, variant) for variant in variants]
        # With no snapshot, all rests on the revision's own system.
        is_whole = all(snapshot.path for snapshot in snapshots)
        if not (error := None if is_whole else revision_error(loader, loaded, options)):
            criteria = loader.criteria(name, loaded)
            # Users' code starts with the plan, so its environment is settled first.
            with placeholder_keys(loaded.project, snapshots if loader.revision else ()) as lacks:
                return await _diff(loader, criteria, loaded, snapshots, options, observer, lacks)
    except NoSnapshotError:
        if not loader.revision:  # a mistake that would spoil the snapshot is named first
            _checked_plan(loader.criteria(name, loaded), loaded, options)
        raise
    except BrokenChecksError as broken:
        error, spent = broken, broken.totals
        options = replace(options, max_budget_usd=spent.budget_left(options.max_budget_usd))
    except EvalgateError:
        if not (loader.revision and (error := revision_error(loader, loaded, options))):
            raise
    snapshots = [readable_snapshot(loader, name, variant) for variant in variants]
    criteria = own_criteria(loader, loaded, error, [*map(loader.pending, snapshots)])
    report = await _diff(loader, criteria, loaded, snapshots, options, observer)
    report.data["own_criteria"] = True
    if spent and report.totals:
        report.totals += spent
    return report


async def _diff(
    loader: CriteriaLoader,
    criteria: GateCriteria,
    loaded: LoadedWorkflow,
    snapshots: list[Snapshot],
    options: RunOptions,
    observer: Observer,
    lacks: str = "",
) -> Report:
    asked = loader.options
    accepted = [*map(loader.pending, snapshots)]
    criteria.left_out = {name for each in accepted for name in each.names("cases")}
    plan = _checked_plan(criteria, loaded, options)
    if criteria.revision:
        plan.systems = [*map(_not_stopped_by, accepted, plan.systems)]
    diffs = [
        VariantDiff.prepare(plan, system, snapshot, criteria, own)
        for system, snapshot, own in zip(plan.systems, snapshots, accepted, strict=True)
    ]
    edited = edited_checks(plan.systems[0], loaded) if criteria.revision else set()
    own = (
        await require_fit_to_merge(plan, loaded, loader.project, criteria) if asked.against else []
    )
    if options.dry_run:
        return _dry_run(plan, asked)
    runs = Runs(observer, options.max_budget_usd, criteria)
    if asked.against:
        runs.no_replay = why_no_replay(plan, criteria, asked.fresh)
        runs.lacks = lacks or missing_access(plan)
    reports = []
    async with runs.exits:
        run = await runs.open(plan, "diff")
        for diff in diffs:
            side = runs.side(run, diff.system, diff.baseline)
            if criteria.revision or diff.baseline.snapshot.path:
                diff.old = revision_side(runs, loader, diff)
                new_checks = None
                if criteria.revision:
                    new_checks = NewChecks(side, under_own_checks(diff.system, loaded), own)
                    side.watch = new_checks.keep
                comparison = await diff.run(side)
                if diff.old and diff.old.broken_check and comparison.verdict != "fail":
                    raise BrokenChecksError(diff.old.broken_check, runs.totals)
                # The revision's version of an edited check may not know a new case's label.
                excused = side.unscored if edited else ()
                comparison.blind_spots += erring_new_cases(comparison, criteria, excused)
                if new_checks and comparison.verdict == "pass":
                    comparison.blind_spots += await new_checks.doubts()
                report, bound = _report(runs, diff, comparison, edited)
                if asked.recheck:
                    await recheck(runs, diff, report)
            else:
                report = await run_uncompared(side, criteria)
                bound = Bound(own_criteria=bool(criteria.doubts))
            add_accepted(report, diff.accepted)
            report.data["to_accept"] = bound.contents
            how = asked_for(options, asked.against)
            names = plan.workflow.name, diff.system.variant
            save_findings(plan.project, *names, bound, how, report.data.get("cases", ()))
            reports.append(report)
    report = with_run(joined(reports), run)
    report.totals = runs.totals
    if runs.stopped:  # the cause already leads the report
        report.notes = [note for note in report.notes if runs.stopped not in note]
    if runs.lacks or report.verdict == "pass":  # there is no key, or nothing left to finish
        report.notes = [note for note in report.notes if note != run.resume_advice]
    report.notes += [*criteria.notes, *_untested(loader, loaded, [s.variant for s in plan.systems])]
    return report


def _checked_plan(criteria: GateCriteria, loaded: LoadedWorkflow, options: RunOptions) -> Plan:
    plan = make_plan(loaded.project, criteria.apply_to(loaded), options)
    plan.require_checks()
    if options.input is None and not criteria.revision:  # a revision's rules name its own tags
        check_rules(criteria.rules, plan.workflow, plan.all_cases)
    return plan


def _untested(loader: CriteriaLoader, today: LoadedWorkflow, tested: list[str]) -> list[str]:
    """Name the workflow's other variants that have a snapshot, as the verdict is not about them."""
    name, variants = today.workflow.name, (DEFAULT_VARIANT, *today.workflow.variants)
    folder = loader.project.snapshots_dir
    others = [v for v in variants if v not in tested and snapshot_path(folder, name, v).is_file()]
    names = join_names(list(dict.fromkeys(others)))
    note = f"Variants with a snapshot that were not tested: {names}. Name each with --variant."
    return [note] * bool(others)


def _not_stopped_by(accepted: Accepted, system: System) -> System:
    """The revision's version of an accepted check must not keep other checks from running."""
    if not (names := accepted.names("checks")):
        return system
    return replace(system, checklist=system.checklist.with_optional(names))


def _report(
    runs: Runs, diff: VariantDiff, comparison: Comparison, edited: set[str]
) -> tuple[Report, Bound]:
    """Return the report, and what a pass would need to have accepted."""
    baseline, old = diff.baseline, diff.old
    gaps = [f"It stopped early: {runs.stopped}"] if runs.stopped else []
    no_key = any(reason.kind == "no_key" for reason in comparison.doubts)
    rules = () if no_key else diff.rules
    untouched = diff.touched().isdisjoint(comparison.pairing.ids)
    report = diff_report(baseline, comparison, rules, gaps, untouched=untouched)
    prompts = baseline.snapshot.prompts
    if old and old.side and (old.stale or not prompts):
        prompts = prompts_of(old.side.run.plan, old.side.system)
    if prompts:
        add_prompt_changes(report, diff.plan, diff.system, prompts.steps, seen=prompts.seen)
    if diff.criteria.revision:
        add_replay(report, diff.replayed)
    if old:
        add_old_side(report, old)
    add_behind(report, diff.criteria)
    add_left_out(report, diff.accepted, diff.replaced, diff.tally)
    is_open = report.verdict != "pass" and not gaps
    is_shared = "shared_fall" in report.data["reason_kinds"]
    own = old.still_passes(diff.tally) if old and is_shared else ()  # the change's own breaks
    return report, to_accept(comparison, report, diff.accepted, edited, own) if is_open else Bound()


def _dry_run(plan: Plan, asked: DiffOptions) -> Report:
    report = dry_run_report(plan, plan.options.trials or 1)
    fewer = " With --sample auto, a diff usually stops well before that." * (
        plan.options.sample == "auto"
    )
    report.notes.append(
        "That is the first round. Cases that look broken or give mixed results run again: as a "
        f"rule, up to {CAP_CALLS_A_CASE} trials a case in all, or {CAP_CALLS_AT_LEAST} for a small "
        f"suite. --max-budget-usd is a hard cap.{fewer}"
    )
    if asked.against:
        report.notes.append(
            f"Cases that can be replayed cost nothing. {asked.against}'s own system runs too, "
            "where it has no snapshot that is up to date and on the cases in doubt."
        )
    return report
