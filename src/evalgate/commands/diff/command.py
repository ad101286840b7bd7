"""`test diff WORKFLOW`: run what it takes to tell whether the system got worse."""

import filecmp
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from evalgate.base.files.text import display_path
from evalgate.commands.accept.acceptance import Accepted, Bound, read_accepted
from evalgate.commands.accept.findings import asked_for, save_findings, to_accept
from evalgate.commands.diff.criteria import CriteriaLoader, DiffOptions, open_criteria
from evalgate.commands.diff.next_steps import Invocation, add_next_steps
from evalgate.commands.diff.prompt_changes import add_prompt_changes
from evalgate.commands.diff.recheck import prompts_of, recheck
from evalgate.commands.diff.report import diff_report
from evalgate.commands.diff.report_notes import (
    add_accepted,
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
from evalgate.commands.diff.variant_diff import VariantDiff
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.commands.run.refusal import marking_refusal
from evalgate.commands.run.report import check_rules
from evalgate.commands.snapshot.files import NoSnapshotError, Snapshot, snapshot_path
from evalgate.gate.comparison import Comparison, join_names
from evalgate.gate.stats.plan import CAP_CALLS_A_CASE, CAP_CALLS_AT_LEAST
from evalgate.project.folder import Project
from evalgate.project.rules import own_rules
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.report.model import Report
from evalgate.runner.check_choice import checks_of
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
        with open_criteria(project, diff) as loader:
            names = system_names(loaded.workflow, options)
            snapshot = cache(partial(_snapshot, loader, loaded.workflow.name))
            # Users' code starts with the plan, so its environment is settled first.
            with placeholder_keys(project, map(snapshot, names if diff.against else ())) as lacks:
                report = await _diff(loader, loaded, snapshot, options, observer, lacks)
    if not options.dry_run:
        named = workflow if isinstance(workflow, str) else display_path(loaded.path)
        add_next_steps(report, Invocation(project, named, options, diff))
    return report


async def _diff(
    loader: CriteriaLoader,
    loaded: LoadedWorkflow,
    snapshot: Callable[[str], Snapshot],
    options: RunOptions,
    observer: Observer,
    lacks: str,
) -> Report:
    asked = loader.options
    criteria = loader.criteria(loaded.workflow.name, loaded)
    names = system_names(loaded.workflow, options)
    accepted = {name: _pending(loader, loaded, name, snapshot) for name in names}
    criteria.left_out = {name for each in accepted.values() for name in each.names("cases")}
    plan = make_plan(loaded.project, criteria.apply_to(loaded), options)
    plan.require_checks()
    if options.input is None and not asked.against:  # a revision's rules name its own tags
        check_rules(criteria.rules, plan.workflow, plan.all_cases)
    if asked.against:
        plan.systems = [_not_stopped_by(accepted[s.variant], s) for s in plan.systems]
    diffs = [
        VariantDiff.prepare(plan, s, snapshot(s.variant), criteria, accepted[s.variant])
        for s in plan.systems
    ]
    edited = _edited_checks(plan.systems[0], loaded) if asked.against else set()
    if asked.against:
        _require_fit_to_merge(plan, loaded, loader.project)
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
            diff.old = revision_side(runs, loader, diff)
            comparison = await diff.run(runs.side(run, diff.system, diff.baseline))
            reports.append(report := _report(runs, diff, comparison, edited))
            if asked.recheck:
                await recheck(runs, diff, report)
    report = with_run(joined(reports), run)
    report.totals = runs.totals
    if runs.stopped:  # the cause already leads the report
        report.notes = [note for note in report.notes if runs.stopped not in note]
    if runs.lacks:  # resuming would find no key either
        report.notes = [note for note in report.notes if note != run.resume_advice]
    report.notes += [*criteria.notes, *_untested(loader, loaded, names)]
    return report


def _untested(loader: CriteriaLoader, today: LoadedWorkflow, tested: list[str]) -> list[str]:
    """Name the workflow's other variants that have a snapshot, as the verdict is not about them."""
    name, variants = today.workflow.name, (DEFAULT_VARIANT, *today.workflow.variants)
    folder = loader.project.snapshots_dir
    others = [v for v in variants if v not in tested and snapshot_path(folder, name, v).is_file()]
    names = join_names(list(dict.fromkeys(others)))
    note = f"Variants with a snapshot that were not tested: {names}. Name each with --variant."
    return [note] * bool(others)


def _snapshot(loader: CriteriaLoader, workflow: str, variant: str) -> Snapshot:
    """Where a revision has none, its own system runs instead."""
    try:
        return loader.snapshot(workflow, variant)
    except NoSnapshotError:
        if not loader.revision or loader.options.baseline:
            raise
        if loader.criteria(workflow).has_server:
            raise  # both sides would ask the one server
        return Snapshot.empty(workflow, variant, loader.revision.name)


def _pending(
    loader: CriteriaLoader, today: LoadedWorkflow, variant: str, snapshot: Callable[[str], Snapshot]
) -> Accepted:
    """An acceptance counts only while the snapshot, and any revision, lack it."""
    if not (own := read_accepted(today.project, today.workflow.name, variant)):
        return own
    own = own.without(snapshot(variant).record.accepted)
    if not loader.revision:
        return own
    theirs = read_accepted(loader.project, today.workflow.name, variant)
    return own.without(theirs.ids, theirs.files)


def _not_stopped_by(accepted: Accepted, system: System) -> System:
    """The revision's version of an accepted check must not keep other checks from running."""
    if not (names := accepted.names("checks")):
        return system
    return replace(system, checklist=system.checklist.with_optional(names))


def _edited_checks(system: System, today: LoadedWorkflow) -> set[str]:
    """Name the system's checks that today's workflow has otherwise, or not at all."""
    now = {(check.name, check.digest) for check in _under_own(system, today).checklist.shared}
    return {c.name for c in system.checklist.shared if (c.name, c.digest) not in now}


def _require_fit_to_merge(plan: Plan, today: LoadedWorkflow, then: Project) -> None:
    """Refuse what every gate would refuse after the merge, even that of the change's repair."""
    options, name = plan.options, today.workflow.name
    has_suite = options.input is None and not options.cases and not options.columns
    cases = list(today.load_cases()) if has_suite else plan.all_cases
    systems = [_under_own(plan.systems[0], today)]
    replace(plan, loaded=today, systems=systems, cases=cases if has_suite else []).require_checks()
    rules = own_rules(today.project, name, today).rules
    if options.input is None:
        check_rules(rules, today.workflow, cases)
    for system in plan.systems:
        _read_if_edited(snapshot_path(today.project.snapshots_dir, name, system.variant), then)


def _read_if_edited(snapshot: Path, then: Project) -> None:
    """A merge of two branches' snapshots can leave a conflict in the file."""
    theirs = then.snapshots_dir / snapshot.name
    if snapshot.is_file() and not (theirs.is_file() and filecmp.cmp(snapshot, theirs, False)):
        deque(Snapshot.open(snapshot).trials(), maxlen=0)


def _under_own(system: System, today: LoadedWorkflow) -> System:
    steps = [prepared.step for prepared in system.prepared_steps]
    return replace(system, checklist=checks_of(today, steps)[2])


def _report(runs: Runs, diff: VariantDiff, comparison: Comparison, edited: set[str]) -> Report:
    baseline, old, first = diff.baseline, diff.old, diff.baseline.snapshot.first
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
    add_left_out(report, diff.accepted, diff.replaced, diff.tally)
    add_accepted(report, diff.accepted)
    bound = Bound()
    if report.verdict != "pass" and not gaps:
        bound = to_accept(comparison, report, edited)
    report.data["to_accept"] = bound.contents
    how = asked_for(diff.plan.options, diff.criteria.revision)
    save_findings(diff.plan.project, first.workflow, first.variant, bound, how)
    return report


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
