"""Confirms a judge's word on the snapshot's side, before it blames a change.

A snapshot copies one verdict to all repeats that gave the same output. If the judge is in two
minds about that output, the copies overstate how reliably the case used to pass.
"""

import asyncio
from collections.abc import Collection
from itertools import islice

from msgspec.structs import replace

from evalgate.base.values import digest
from evalgate.checks import PreparedCheck, run_checks
from evalgate.checks.finding import CheckError, Finding
from evalgate.checks.judges import Judge
from evalgate.checks.scoring import score_of
from evalgate.commands.diff.rescoring import AT_ONCE, judge_asker, stored_subject
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.readings import samples_of
from evalgate.gate.tally import Tally
from evalgate.models import CallError
from evalgate.runner.active import ActiveRun
from evalgate.runner.state import case_subject
from evalgate.runner.system import System
from evalgate.spec import Case
from evalgate.trials import Score, Trial
from evalgate.trials.record import JUDGE_TYPES, with_scores


async def rejudge(
    baseline: Baseline, new: Tally, system: System, run: ActiveRun, untouched: Collection[str] = ()
) -> bool:
    """Put fresh verdicts in place of the copies, once. Tell whether any came out otherwise.

    The baseline's tally is replaced, and its file stays as it is. So do `untouched` cases.
    """
    if baseline.rescoring_tried or not (worse := _judged_worse(baseline.tally, new)):
        return False
    baseline.rescoring_tried = True
    again = await _changed(baseline, new, worse, system, run)
    if again or run.verdicts.noisy:  # then the other cases' copies are too sure as well
        again |= await _changed(baseline, new, new.rows.keys() - worse - {*untouched}, system, run)
    if not again:
        return False
    for name in {name for name, _ in again}:
        trials = baseline.history.of(name)
        baseline.history.put(name, (again.get((name, t.repeat), t) for t in trials))
    baseline.recount()
    return True


async def _changed(
    baseline: Baseline, new: Tally, chosen: set[str], system: System, run: ActiveRun
) -> dict[tuple[str, int], Trial]:
    """Return the chosen cases' trials that fresh verdicts change, by case and repeat."""
    cases = {
        case.id: case for case in run.plan.all_cases if case.id in chosen and not case.attachments
    }
    trials = (trial for name in cases for trial in baseline.history.of(name))
    changed: dict[tuple[str, int], Trial] = {}
    passing = {case.id for case in new.cases if case.passed}
    while chunk := list(islice(trials, 4 * AT_ONCE)):
        judged = await asyncio.gather(*(_rejudged(t, cases[t.case.id], system, run) for t in chunk))
        for old, trial in zip(chunk, judged, strict=True):
            if trial.scores != old.scores:
                changed[trial.case.id, trial.repeat] = trial
            if trial is not old and trial.status == "passed":
                passing.add(trial.case.id)
    # A judge that now fails an output every time is not noisy. It has drifted, and that must show.
    return {key: trial for key, trial in changed.items() if trial.case.id in passing}


async def _rejudged(trial: Trial, case: Case, system: System, run: ActiveRun) -> Trial:
    """Return the same trial if it has no copy that can be replaced."""
    checkers = {(checker.name, checker.digest): checker for checker in system.checkers(case)}
    fresh = {
        old.name: replace(old, score=score.score, passed=score.passed)
        for old in trial.scores
        if old.copy_of
        and case.digest == trial.case.digest
        and (checker := checkers.get((old.name, old.digest)))
        and (score := await _fresh(trial, case, checker, old, system, run))
    }
    return with_scores(trial, [fresh.get(s.name, s) for s in trial.scores]) if fresh else trial


def _judged_worse(old: Tally, new: Tally) -> set[str]:
    worse = set()
    for name in {
        check.name for check in new.checks if check.type in JUDGE_TYPES and check.required
    }:
        before, after = (samples_of(tally, ("score", name)) for tally in (old, new))
        was, now = before.means, after.means
        worse |= {
            case_id
            for case_id, row in new.rows.items()
            if after.count[row] and case_id in old.rows and now[row] < was[old.rows[case_id]] - 1e-9
        }
    return worse


async def _fresh(
    trial: Trial, case: Case, checker: PreparedCheck, old: Score, system: System, run: ActiveRun
) -> Score | None:
    """Ask about just what the judge saw then, if this run met it or the snapshot holds it."""
    ask = judge_asker(system, run)

    async def grade(_: PreparedCheck, judge: Judge, material: str) -> Finding:
        if digest(material) != old.copy_of:
            raise CheckError("the snapshot lacks some of what the judge saw.")
        return await judge.grade(material, ask)

    try:
        material = run.verdicts.failed.get(old.copy_of)
        bare = case_subject(case, None)
        if material and isinstance(judge := checker.options_for(bare), Judge):
            return score_of(checker, await judge.grade(material, ask))
        if subject := stored_subject(trial, case, old.step):
            (score,) = await run_checks([checker], lambda _: subject, ask, grade=grade)
            return None if score.score is None else score
    except (CallError, CheckError):
        pass  # the copy stands
    return None
