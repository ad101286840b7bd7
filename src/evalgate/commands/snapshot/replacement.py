"""Whether a new snapshot may be written, and may take an old one's place."""

from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.commands.accept.acceptance import Accepted, Bound, read_accepted
from evalgate.commands.accept.findings import save_findings, to_accept
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.full_cache import full_cache
from evalgate.commands.diff.report import diff_report, headline
from evalgate.commands.diff.report_notes import cannot_break
from evalgate.commands.diff.sections import argument_for, command_for, title_of, unsettled
from evalgate.commands.diff.verdict import below_best, compare_finished, leave_out
from evalgate.commands.run.report import case_outcomes, case_sections, summarise
from evalgate.commands.snapshot.baseline import Baseline, passes
from evalgate.commands.snapshot.builder import SnapshotBuilder
from evalgate.commands.snapshot.files import find_snapshot, snapshot_path, store_of
from evalgate.commands.snapshot.writing import write_snapshot
from evalgate.gate import stats
from evalgate.gate.comparison import Comparison
from evalgate.gate.pairing import Pairing
from evalgate.gate.reason import Reason
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.rules import own_rules
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.report.wording import percent
from evalgate.trials.record import SnapshotRecord


def previous_baseline(
    project: Project, workflow: str, variant: str, accept: bool
) -> Baseline | None:
    """Return what a new snapshot has to match. With `accept`, even a damaged one is let go."""
    if accept or not snapshot_path(project.snapshots_dir, workflow, variant).is_file():
        return None
    return Baseline(find_snapshot(project, workflow, variant))


def own_criteria(project: Project, workflow: str, loaded: LoadedWorkflow | None) -> GateCriteria:
    """Return the limits that a workflow sets for its own snapshots."""
    return GateCriteria(loaded, own_rules(project, workflow, loaded).rules, None)


async def save_snapshot(
    project: Project,
    builder: SnapshotBuilder,
    previous: Baseline | None,
    loaded: LoadedWorkflow | None,
    accept: bool,
) -> Report:
    """Write the snapshot, or report why not. `accept` allows many crashes, or no model calls."""
    tally = builder.tally
    if reason := unfit(tally, tally, "" if accept else builder.outage):
        return not_written(tally.workflow, tally.variant, reason, tally)
    if not (previous or accept) and (doubts := full_cache(project, tally)):
        reason = f"{doubts[0].text} If they need no model any more, pass --accept."
        return not_written(tally.workflow, tally.variant, reason)
    criteria = own_criteria(project, tally.workflow, loaded)
    best, notes = None, []
    if previous:
        accepted = read_accepted(project, tally.workflow, tally.variant)
        new = tally
        if accepted := accepted.without(previous.snapshot.record.accepted):
            new = leave_out(accepted, previous, builder.trials)
        # The best score is weighed below.
        comparison = await compare_finished(criteria, previous, new, accepted, ratchet=False)
        if comparison.pairing.removed and builder.is_partial:
            text = "Only some of the workflow's cases ran. Run them all."
            comparison.blind_spots.append(Reason("incomplete", "only some cases ran", text))
        if comparison.verdict == "pass" and not accepted.says("reset_best"):
            best = _carried_best(previous, comparison.pairing, tally)
            if stats.fell_from_best(best, passes(tally), comparison.max_drop):
                comparison.failures.append(below_best(best))
        if comparison.verdict != "pass":
            return refusal(project, previous, comparison, accepted)
        notes.append(f"Against the snapshot that it replaces: {headline(comparison)}.")
    report = saved(project, builder, stats.best_score(best, passes(tally)), criteria)
    report.notes[:0] = notes
    return report


def unfit(ran: Tally, whole: Tally, outage: str) -> str:
    """Say why trials that just `ran`, or the `whole` snapshot, make no baseline; "" if they do."""
    if ran.errors:
        errors = pluralize(len(ran.errors), "trial")
        return f"{errors} ended in an error, and a baseline needs every result. Run them again."
    if not any(case.passed for case in whole.cases):
        return "No trial passed, so no later drop could show. Fix the workflow or its checks."
    fix = "Remove the cause and run it again. If the crashes are expected, pass --accept."
    return outage and f"{outage.rstrip('.')}. {fix}"


def not_written(workflow: str, variant: str, reason: str, tally: Tally | None = None) -> Report:
    """Report that there is no new snapshot, with the cases of `tally` that did not pass."""
    summary = f"{title_of(workflow, variant)}: no snapshot was written"
    report = unsettled("snapshot", summary, [reason], workflow)
    report.sections += case_sections(tally) if tally else []
    return report


def refusal(
    project: Project, previous: Baseline, comparison: Comparison, accepted: Accepted
) -> Report:
    """Report that the old snapshot stays, as the new one would be worse."""
    first = previous.snapshot.first
    report = diff_report(previous, comparison, ())
    report.kind = "snapshot"
    title = title_of(first.workflow, first.variant)
    report.headline = f"{title}: the old snapshot was kept; {headline(comparison)}"
    bound = to_accept(comparison, report, accepted)
    report.data |= {"written": False, "needs_accept": True, "to_accept": bound.contents}
    save_findings(project, first.workflow, first.variant, bound, None, comparison.cases)
    return report


def saved(
    project: Project,
    builder: SnapshotBuilder,
    best: float,
    criteria: GateCriteria,
    *,
    vouch: bool = False,
) -> Report:
    """Write a snapshot, which takes in every acceptance. `vouch` is for `write_snapshot`."""
    tally, newest = builder.tally, builder.newest
    assert newest
    names = tally.workflow, tally.variant
    path, title = snapshot_path(project.snapshots_dir, *names), title_of(*names)
    record = SnapshotRecord(sorted(builder.runs), round(best, 12), newest.started, builder.prompts)
    record.accepted = read_accepted(project, *names).ids
    how = {"timed": criteria.reads_latency, "exact": criteria.compares_extremes, "vouch": vouch}
    changed = write_snapshot(path, store_of(project, *names), builder.trials, newest, record, **how)
    save_findings(project, *names, Bound())
    found = summarise(tally)
    size = f"{pluralize(found['cases'], 'case')}, pass rate {percent(found['pass_rate'])}"
    mixed = sum(1 for case in tally.cases if case.passed and case.failed)
    never = sorted(case.id for case in tally.cases if not case.passed)
    notes = [f"{pluralize(mixed, 'case')} gave mixed results."] * bool(mixed)
    notes += [cannot_break(never)] * bool(never)
    notes += ["Commit it, so that later changes are tested against it."] * changed
    file = display_path(path)
    return Report(
        "snapshot",
        f"{title}: {f'saved {file}' if changed else f'{file} is up to date'}, {size}",
        workflow=tally.workflow,
        notes=notes,
        next=command_for("test diff", argument_for(project, names[0]), names[1]),
        outcomes=case_outcomes(title, tally, decisive=False),
        data={"variant": names[1], "snapshot": file, "written": True, "changed": changed, **found},
    )


def _carried_best(previous: Baseline, pairing: Pairing, whole: Tally) -> float:
    """Move the old best by as much as other cases and checks alone have moved the score."""
    old, new = (stats.expected_score(side.filled(0.0))[0] for side in pairing.passes())
    return previous.drop_from_best + old + stats.expected_score(passes(whole))[0] - new
