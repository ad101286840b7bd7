"""The one way from a snapshot and finished trials to a comparison."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from evalgate.base.errors import UsageError
from evalgate.base.values import pluralize
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.sections import command_for, title_of
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.comparison import Comparison, Reason, Settings, compare, join_names
from evalgate.gate.explain import MIN_OVERLAP
from evalgate.gate.pairing import pair
from evalgate.gate.tally import Tally
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.options import RunOptions


async def compare_finished(
    criteria: GateCriteria, baseline: Baseline, new: Tally, *, ratchet: bool = True
) -> Comparison:
    """Rescore the snapshot where checks were edited, then compare within the criteria's limits.

    Nothing is called. Without `ratchet`, the best score so far has no say.
    """
    criteria.restore_labels(baseline.tally, new)
    if criteria.loaded and not criteria.revision and not baseline.rescoring_tried:
        await _rescore_if_edited(baseline, new, criteria.loaded)
    settings = criteria.settings(baseline)
    if not ratchet:
        settings = replace(settings, drop_from_best=0.0)
    comparison = compare(baseline.tally, new, settings)
    comparison.blind_spots += criteria.lost_cases(baseline.tally, new)
    return comparison


def unmeasured(
    criteria: GateCriteria, baseline: Baseline, new: Tally, settings: Settings | None = None
) -> Iterator[Reason]:
    """Yield why a snapshot holds too little of the suite for a pass.

    A case that it lacks may have passed before the change. A few new cases are usual, and those
    that the revision under --against lacks too are the change's own.
    """
    chosen = settings.chosen if settings else None
    cases = [case for case in new.cases if chosen is None or case.id in chosen]
    old = baseline.tally
    lacking = [c.id for c in cases if c.id not in old.rows and (c.failed or not c.passed)]
    if lacking and (former := {case.id for case in criteria.former_cases}):
        lacking = [name for name in lacking if name in former]
    allowed = 0 if baseline.is_partial else round((1 - MIN_OVERLAP) * len(cases), 9)
    if len(lacking) > allowed:
        first = baseline.snapshot.first
        yield Reason(
            "needs_snapshot",
            f"the snapshot lacks {pluralize(len(lacking), 'case')} that did not pass",
            f"The snapshot lacks {pluralize(len(lacking), 'case')} that did not pass, so a drop in "
            f"them cannot show: {join_names(lacking)}. Take one of all the cases, before the "
            f"change, with `{command_for('test snapshot', first.workflow, first.variant)}`.",
        )


def require_checked(tally: Tally) -> None:
    """Refuse trials that no required check looked at."""
    if blind := [case.id for case in tally.cases if case.unchecked]:
        raise UsageError(
            f'{pluralize(len(blind), "case")}, such as "{blind[0]}", had no required check, so a '
            "pass would mean nothing. Add a check that applies to them, and run the workflow "
            "again. A single input has no `expected` to check against.",
            title_of(tally.workflow, tally.variant),
        )


async def _rescore_if_edited(baseline: Baseline, new: Tally, loaded: LoadedWorkflow) -> None:
    if not pair(baseline.tally, new).check_names("edited"):
        return
    from evalgate.commands.diff.rescoring import rescore_baseline
    from evalgate.runner.plan import make_plan

    with suppress(UsageError):  # the checks then stay edited, and the comparison says so
        plan = make_plan(loaded.project, loaded, RunOptions())
        cases = {case.id: case for case in plan.all_cases}
        await rescore_baseline(baseline, plan.systems[0], cases, None)
