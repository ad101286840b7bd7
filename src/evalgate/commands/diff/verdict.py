"""The one way from a snapshot and finished trials to a comparison."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from evalgate.base.errors import UsageError
from evalgate.base.values import pluralize
from evalgate.commands.accept.acceptance import Accepted
from evalgate.commands.accept.failures import check_failures
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.sections import title_of
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.comparison import Comparison, Reason, Settings, compare, join_names
from evalgate.gate.explain import MIN_OVERLAP
from evalgate.gate.pairing import pair
from evalgate.gate.tally import Tally
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.wording import percent
from evalgate.runner.options import RunOptions
from evalgate.trials import Trial

# The failures that running the old system can confirm or clear.
OF_SCORES = ("tag", "protected", "pass_rate", "score", "below_best")


def judge(
    criteria: GateCriteria,
    baseline: Baseline,
    new: Tally,
    settings: Settings,
    accepted: Accepted,
    *,
    needs_suite: bool = True,
) -> Comparison:
    """Compare trials with a baseline, and add what the criteria and acceptances demand.

    Without `needs_suite`, the baseline may lack cases, as one that is being replaced does.
    """
    comparison = compare(baseline.tally, new, settings)
    check_ceilings(comparison, accepted)
    check_failures(comparison, accepted, settings.rescored)
    if needs_suite:
        comparison.blind_spots += _unmeasured(criteria, baseline, new, settings)
    if not accepted.says("no_calls"):
        comparison.blind_spots += _unasked(baseline, new)
    comparison.blind_spots += [*criteria.lost_cases(baseline.tally, new), *criteria.doubts]
    if not baseline.snapshot.path and not any(case.passed for case in baseline.tally.cases):
        text = f"No trial of {baseline.snapshot.name} passed, so a drop could not show."
        if not any(case.passed for case in new.cases):
            comparison.blind_spots.append(Reason("nothing_passes", "no trial passed", text))
    return comparison


async def compare_finished(
    criteria: GateCriteria,
    baseline: Baseline,
    new: Tally,
    accepted: Accepted | None = None,
    *,
    ratchet: bool = True,
) -> Comparison:
    """Rescore the snapshot where checks were edited, then `judge`. Nothing is called.

    Without `ratchet`, the new trials are to replace the old: neither the best score so far nor
    cases that the old ones lack have a say.
    """
    accepted = accepted or Accepted()
    criteria.restore_labels(baseline.tally, new)
    if criteria.loaded and not criteria.revision and not baseline.rescoring_tried:
        await _rescore_if_edited(baseline, new, criteria.loaded)
    settings = replace(criteria.settings(baseline, accepted), untouched=accepted.names("cases"))
    if not ratchet:
        settings = replace(settings, drop_from_best=0.0)
    comparison = judge(criteria, baseline, new, settings, accepted, needs_suite=ratchet)
    comparison.cases = [case for case in comparison.cases if case.id not in settings.untouched]
    return comparison


def leave_out(accepted: Accepted, baseline: Baseline, trials: Iterable[Trial]) -> Tally:
    """Tally finished trials as the acceptances show them, and show the baseline likewise.

    An accepted case gets today's results on both sides.
    """
    new, names = Tally(), accepted.names("cases")
    for name in names:
        baseline.history.put(name, ())
    for trial in trials:
        new.add(accepted.view(trial))
        if trial.case.id in names:
            baseline.history.add(trial)
    baseline.view = accepted.view
    baseline.recount()
    return new


def check_ceilings(comparison: Comparison, accepted: Accepted) -> None:
    """Fail a comparison whose tokens or cost are above what was accepted."""
    for name, ceiling in accepted.ceilings.items():
        if (grown := comparison.growth.get(name)) and grown.new > max(ceiling, grown.old):
            cause = f"{name} for a trial grew to {grown.new:.4g}, past the accepted {ceiling:g}"
            comparison.failures.append(Reason(name, cause, f"The {cause}."))


def below_best(best: float) -> Reason:
    """Say that a new snapshot lies too far below the best pass rate."""
    problem = f"Small drops have added up since the best pass rate, {percent(best)}."
    return Reason("below_best", "small drops have added up", problem)


def _unmeasured(
    criteria: GateCriteria, baseline: Baseline, new: Tally, settings: Settings
) -> Iterator[Reason]:
    """Yield why a snapshot holds too little of the suite for a pass.

    A case that it lacks may have passed before the change. A few new cases are usual, and those
    that the revision under --against lacks too are the change's own.
    """
    chosen = settings.chosen
    cases = [case for case in new.cases if chosen is None or case.id in chosen]
    old = baseline.tally
    lacking = [c.id for c in cases if c.id not in old.rows and (c.failed or not c.passed)]
    if lacking and (former := {case.id for case in criteria.former_cases}):
        lacking = [name for name in lacking if name in former]
    allowed = 0 if baseline.is_partial else round((1 - MIN_OVERLAP) * len(cases), 9)
    if len(lacking) > allowed:
        yield Reason(
            "needs_snapshot",
            f"the snapshot lacks {pluralize(len(lacking), 'case')} that did not pass",
            f"The snapshot lacks {pluralize(len(lacking), 'case')} that did not pass, so a drop in "
            f"them cannot show: {join_names(lacking)}. Take one of all the cases, before the "
            "change.",
        )


def _unasked(baseline: Baseline, new: Tally) -> Iterator[Reason]:
    """Yield a doubt if the model has dropped out: a cache's answers say nothing of the change.

    A few may, as when two cases ask the same, so the bar is that for cases that were removed.
    """
    skipped, among = baseline.no_longer_asking(new)
    if len(skipped) > round((1 - MIN_OVERLAP) * among, 9):
        text = (
            f"These cases asked a model before the change, and now ask none: {join_names(skipped)}."
            " If your code answers from a cache or a mock, they did not test it: switch that off."
        )
        cause = f"the model was not called for {len(skipped):,} of {pluralize(among, 'case')}"
        yield Reason("no_calls", cause, text)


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
