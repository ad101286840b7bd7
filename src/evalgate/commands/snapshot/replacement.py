"""Whether a new snapshot may be written, and may take an old one's place."""

from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.report import diff_report, headline
from evalgate.commands.diff.sections import command_for, title_of, unsettled
from evalgate.commands.diff.verdict import compare_finished
from evalgate.commands.run.report import case_outcomes, case_sections, summarise
from evalgate.commands.snapshot.baseline import Baseline, passes
from evalgate.commands.snapshot.builder import SnapshotBuilder
from evalgate.commands.snapshot.files import find_snapshot, snapshot_path
from evalgate.gate import stats
from evalgate.gate.pairing import Pairing
from evalgate.gate.reason import Reason
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.rules import own_rules
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.report.wording import percent


def previous_baseline(
    project: Project, workflow: str, variant: str, accept: bool
) -> Baseline | None:
    """Return what a new snapshot has to match. With `accept`, even a damaged one is let go."""
    if accept or not snapshot_path(project.snapshots_dir, workflow, variant).is_file():
        return None
    return Baseline(find_snapshot(project.snapshots_dir, workflow, variant))


async def save_snapshot(
    project: Project,
    builder: SnapshotBuilder,
    previous: Baseline | None,
    loaded: LoadedWorkflow | None,
    accept: bool,
) -> Report:
    """Write the snapshot, or report why not. `accept` allows one with many crashes."""
    tally = builder.tally
    title = title_of(tally.workflow, tally.variant)
    reason = _unfit(tally)
    if not reason and not accept and builder.outage:
        fix = "Remove the cause and run it again. If the crashes are expected, pass --accept."
        reason = f"{builder.outage.rstrip('.')}. {fix}"
    if reason:
        report = unsettled(
            "snapshot", f"{title}: no snapshot was written", [reason], tally.workflow
        )
        report.sections += case_sections(tally)
        return report
    best, notes = None, []
    if previous:
        criteria = GateCriteria(loaded, own_rules(project, tally.workflow, loaded).rules, None)
        # The best score is weighed below.
        comparison = await compare_finished(criteria, previous, tally, ratchet=False)
        if comparison.pairing.removed and builder.is_partial:
            text = "Only some of the workflow's cases ran. Run them all."
            comparison.blind_spots.append(Reason("incomplete", "only some cases ran", text))
        if comparison.verdict == "pass":
            best = _carried_best(previous, comparison.pairing)
            if stats.fell_from_best(best, passes(tally), comparison.max_drop):
                problem = f"Small drops have added up since the best pass rate, {percent(best)}."
                comparison.failures.append(
                    Reason("below_best", "small drops have added up", problem)
                )
        if comparison.verdict != "pass":
            report = diff_report(previous, comparison, ())
            report.kind = "snapshot"
            report.headline = f"{title}: the old snapshot was kept; {headline(comparison)}"
            report.data |= {"written": False, "needs_accept": True}
            return report
        notes.append(f"Against the snapshot that it replaces: {headline(comparison)}.")
    path = snapshot_path(project.snapshots_dir, tally.workflow, tally.variant)
    builder.write(path, stats.best_score(best, passes(tally)))
    found = summarise(tally)
    size = f"{pluralize(found['cases'], 'case')}, pass rate {percent(found['pass_rate'])}"
    mixed = sum(1 for case in tally.cases if case.passed and case.failed)
    never = sum(1 for case in tally.cases if not case.passed)
    if mixed:
        notes.append(f"{pluralize(mixed, 'case')} gave mixed results; {never:,} never passed.")
    elif never:
        notes.append(f"{pluralize(never, 'case')} never passed.")
    return Report(
        "snapshot",
        f"{title}: saved {display_path(path)}, {size}",
        workflow=tally.workflow,
        notes=[*notes, "Commit it, so that later changes are tested against it."],
        next=command_for("test diff", tally.workflow, tally.variant),
        outcomes=case_outcomes(title, tally, decisive=False),
        data={"variant": tally.variant, "snapshot": display_path(path), "written": True, **found},
    )


def _unfit(tally: Tally) -> str:
    if tally.errors:
        errors = pluralize(len(tally.errors), "trial")
        return f"{errors} ended in an error, and a baseline needs every result. Run them again."
    if not any(case.passed for case in tally.cases):
        return "No trial passed, so no later drop could show. Fix the workflow or its checks."
    return ""


def _carried_best(previous: Baseline, pairing: Pairing) -> float:
    """Move the old best by as much as other cases and checks alone have moved the score."""
    old, new = (stats.expected_score(side.filled(0.0))[0] for side in pairing.passes())
    return previous.drop_from_best + old + stats.expected_score(passes(pairing.new))[0] - new
