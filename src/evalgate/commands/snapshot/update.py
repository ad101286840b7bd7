"""`test snapshot --update`: bring a snapshot up to date, and call only for what changed."""

from msgspec.structs import replace

from evalgate.base.values import pluralize
from evalgate.commands.accept.acceptance import read_accepted
from evalgate.commands.accept.failures import check_failures, uncovered
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.recheck import prompts_of
from evalgate.commands.diff.report_notes import add_accepted, add_replay
from evalgate.commands.diff.side import Side
from evalgate.commands.diff.staleness import mismatches
from evalgate.commands.snapshot.baseline import passes
from evalgate.commands.snapshot.refresh import refresh
from evalgate.commands.snapshot.replacement import not_written, refusal, saved, unfit
from evalgate.gate import stats
from evalgate.gate.comparison import compare
from evalgate.report.model import Report
from evalgate.trials.runs import Part


async def update_snapshot(side: Side, criteria: GateCriteria, *, fresh: bool) -> Report:
    """Write the side's baseline with its touched cases run again, or report why not.

    New, edited and removed cases and checks are taken in. A fall needs an acceptance. With
    `fresh`, every case counts as touched.
    """
    baseline, plan, system = side.baseline, side.run.plan, side.system
    assert baseline
    first, record = baseline.snapshot.first, baseline.snapshot.record
    accepted = read_accepted(plan.project, first.workflow, first.variant).without(record.accepted)
    differs = fresh or any(mismatches(plan, Part.of(first), None))
    found = await refresh(
        side,
        plan.cases,
        criteria,
        accepted,
        needs_look=lambda trials: differs or not trials[-1].stored,
    )
    builder = found.fresh
    if side.run.stopped:
        return not_written(first.workflow, first.variant, "The run is incomplete.")
    if found.comparison and found.has_fallen:
        return refusal(plan.project, baseline, found.comparison, accepted)
    # Other checks than the gate's may fail an accepted case in ways that it could not show.
    if system.record.checks == first.system.checks and uncovered(accepted, builder.tally):
        comparison = compare(baseline.tally, builder.tally)
        comparison.failures, comparison.blind_spots, comparison.open_questions = [], [], []
        check_failures(comparison, accepted)
        if comparison.failures:
            return refusal(plan.project, baseline, comparison, accepted)
    history, today = baseline.history, {case.id: case for case in plan.cases}
    removed = [name for name in history.ids if name not in today]
    for name in {*history.ids, *found.changed.ids}:
        trials = found.changed.of(name) or history.of(name) if name in today else []
        labels = {"tags": [*today[name].tags], "split": today[name].split} if trials else {}
        history.put(name, (replace(trial, case=replace(trial.case, **labels)) for trial in trials))
    baseline.recount()
    # Cases that crashed before, or that were accepted, are no sign of an outage.
    is_outage = builder.outage and len(found.anew - accepted.names("cases")) * 2 > len(today)
    if reason := unfit(builder.tally, baseline.tally, builder.outage if is_outage else ""):
        return not_written(first.workflow, first.variant, reason, builder.tally)
    best = stats.best_score(baseline.score + found.drop_from_best, passes(baseline.tally))
    if accepted.says("reset_best"):
        best = stats.best_score(None, passes(baseline.tally))
    builder.trials, builder.tally = history, baseline.tally
    known = None if differs else baseline.snapshot.prompts  # an agent that did not run sent none
    builder.prompts, builder.runs = known or prompts_of(plan, system), {side.run.id}
    newest = builder.newest or replace(first, started=record.taken)
    builder.newest = replace(newest, run=side.run.record, system=system.record)
    # Cases that could not be replayed were paid for; the new fingerprint spares them next time.
    report = saved(plan.project, builder, best, criteria, vouch=bool(found.replayed.reasons))
    ran = len(found.changed.ids)
    report.data |= {"updated": ran, "removed": len(removed)}
    said = f"Updated {ran:,} of {pluralize(len(today), 'case')}"
    report.notes.insert(0, f"{said}{f', and removed {len(removed):,}' * bool(removed)}.")
    for name, what in found.replayed.findings.items():
        if what == "rescored":  # it was replayed, under the edited checks
            del found.replayed.reasons[name]
    add_replay(report, found.replayed)
    add_accepted(report, accepted)
    return report
