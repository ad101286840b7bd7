"""Scores a snapshot's stored outputs with checks that have been edited since."""

import asyncio
from collections.abc import Mapping
from itertools import islice
from typing import Any

from msgspec.structs import replace

from evalgate.base.redaction import MASK
from evalgate.base.values import as_text
from evalgate.checks import Ask, PreparedCheck, Subject, run_checks
from evalgate.checks.subject import no_judge
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.pairing import pair
from evalgate.gate.tally import Tally
from evalgate.models import CallError
from evalgate.runner.active import ActiveRun
from evalgate.runner.state import case_subject
from evalgate.runner.system import System
from evalgate.spec import Case
from evalgate.trials import Reply, Request, Score, Trial
from evalgate.trials.record import with_scores

AT_ONCE = 16  # cases


async def rescore_in_run(baseline: Baseline, new: Tally, system: System, run: ActiveRun) -> None:
    """Rescore if any check was edited. Judges' calls count in the run's totals and budget."""
    if pair(baseline.tally, new).check_names("edited"):
        cases = {case.id: case for case in run.plan.all_cases}
        await rescore_baseline(baseline, system, cases, judge_asker(system, run))


def judge_asker(system: System, run: ActiveRun) -> Ask:
    """Return the way to ask judges outside any trial."""

    async def ask(model: str | None, request: Request) -> Reply:
        return await run.ask(model or system.judge, request, "judge")

    return ask


async def rescore_baseline(
    baseline: Baseline, system: System, cases: Mapping[str, Case], ask: Ask | None
) -> None:
    """Replace the baseline's tally; its file stays as it is. Judges run only if given `ask`.

    A check that cannot be worked out for every trial of a case stays edited for that case.
    """
    rescorer, history = _Rescorer(system, cases, ask), baseline.history
    names = iter(history.ids)
    while chunk := {name: history.of(name) for name in islice(names, AT_ONCE)}:
        groups = (asyncio.gather(*map(rescorer.rescore, trials)) for trials in chunk.values())
        for name, trials in zip(chunk, await asyncio.gather(*groups), strict=True):
            if name not in rescorer.stuck and trials != chunk[name]:
                history.put(name, trials)
    baseline.recount()
    baseline.rescored, baseline.rescoring_tried = rescorer.done, True


class _Rescorer:
    def __init__(self, system: System, cases: Mapping[str, Case], ask: Ask | None) -> None:
        self._system, self._cases, self._ask = system, cases, ask
        self.done: set[str] = set()  # checks
        self.stuck: set[str] = set()  # cases

    async def rescore(self, trial: Trial) -> Trial:
        case = self._cases.get(trial.case.id)
        if not case or case.digest != trial.case.digest:
            return trial
        today = {checker.name: checker for checker in self._system.checkers(case)}
        scores = {score.name: score for score in trial.scores}
        edited = [
            score
            for score in trial.scores
            if score.required and score.name in today and today[score.name].digest != score.digest
        ]
        if not edited:
            return trial
        for old in edited:
            checker = today[old.name]
            kept = replace(old, digest=checker.digest)
            if not (score := kept if old.skipped else await self._score(trial, case, checker, old)):
                self.stuck.add(case.id)
                return trial
            scores[old.name] = score
        self.done.update(score.name for score in edited)
        # Checks that an edited one used to keep from running now decide the trial.
        for old in [score for score in scores.values() if score.skipped and score.name in today]:
            if not any(s.required and not s.passed and not s.skipped for s in scores.values()):
                scores[old.name] = await self._score(trial, case, today[old.name], old) or old
        return with_scores(trial, list(scores.values()))

    async def _score(
        self, trial: Trial, case: Case, checker: PreparedCheck, old: Score
    ) -> Score | None:
        on_same_step = (checker.check.step or old.step) == old.step
        subject = stored_subject(trial, case, old.step)
        # With attachments, a judge would be asked without the files.
        askable = (self._ask and not case.attachments) or not checker.is_judge
        if not (checker.output_only and on_same_step and subject and askable):
            return None
        try:
            (score,) = await run_checks([checker], lambda _: subject, self._ask or no_judge)
        except CallError:
            return None
        # What the snapshot required stays required, so that giving it up is seen.
        known = score.score is not None or score.passed
        return replace(score, step=old.step, required=old.required) if known else None


def stored_subject(trial: Trial, case: Case, step_id: str) -> Subject | None:
    """Describe a step's output in a snapshot for checks. None if it was not stored whole."""
    output = _stored_output(trial, step_id)
    if output is None or MASK in as_text(output) or case.turns:
        return None
    return case_subject(case, output)


def _stored_output(trial: Trial, step_id: str) -> Any:
    if len(trial.steps) < 2 or not step_id:
        return trial.output
    return next((step.output for step in trial.steps if step.id == step_id), None)
