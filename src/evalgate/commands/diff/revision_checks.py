"""Whether saved scores are those that a revision's own checks would have given.

Equal digests do not show that: a Python check may read a file that the change has edited, and a
judge's name may lead to another server.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from evalgate.base.pool import for_each
from evalgate.checks import run_checks
from evalgate.checks.subject import no_judge
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.gate.comparison import Reason, join_names
from evalgate.gate.tally import Tally
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.runner.state import TrialState
from evalgate.runner.system import Job
from evalgate.trials import Trial
from evalgate.trials.record import JUDGE_TYPES

_AT_ONCE = 16


async def disputed_scores(
    criteria: GateCriteria, new: Tally, trials: Iterable[Trial]
) -> list[Reason]:
    """Return a doubt if the revision's checks would not pass what the saved run's did."""
    then = criteria.loaded
    if not (then and (today := then.project.today)):
        return []
    names = set()
    if any(check.type == "python" for check in new.checks):
        names = await _not_confirmed(replace(then, cases=criteria.former_cases or None), trials)
    models, former = today.config.models, then.project.config.models
    if any(name in models and models[name].base_url != m.base_url for name, m in former.items()):
        names |= {check.name for check in new.checks if check.type in JUDGE_TYPES}
    cause = f"the checks of {criteria.revision} do not confirm the saved scores"
    text = f"They may score otherwise: {join_names(sorted(names))}. Diff the workflow itself."
    return [Reason("changed_checks", cause, text)] if names else []


async def _not_confirmed(then: LoadedWorkflow, trials: Iterable[Trial]) -> set[str]:
    """Name the Python checks that passed a saved output, and do not at the revision."""
    plan = make_plan(then.project, then, RunOptions())
    system, cases = plan.systems[0], {case.id: case for case in plan.all_cases}
    names: set[str] = set()

    async def confirm(trial: Trial) -> None:
        if not (case := cases.get(trial.case.id)) or case.digest != trial.case.digest:
            return
        passed = {s.name: s.step for s in trial.scores if s.type == "python" and s.passed}
        # No model is called, so the state needs no services.
        state = TrialState(Job(system, case, trial.repeat), cast(Any, None))
        state.metrics = dict(trial.metrics)
        for number, checks in enumerate(system.checklist.for_case(case).turns):
            turn = case.turns[number] if case.turns else case
            state.turn, state.input, state.expected = number, turn.input, turn.expected
            records = [record for record in trial.steps if record.turn == number]
            state.records += records
            state.transcript += [m for r in records for a in r.attempts for m in a.messages]
            state.outputs = {record.id: record.output for record in records}
            for checker in (*(c for own in checks.on_steps.values() for c in own), *checks.at_end):
                if (step := passed.get(checker.name)) is None or checker.check.type != "python":
                    continue
                subject = state.subject(state.outputs.get(step, trial.output), state.records)
                (score,) = await run_checks([checker], lambda _: subject, no_judge)  # noqa: B023
                if not score.passed:
                    names.add(checker.name)

    await for_each(trials, confirm, _AT_ONCE)
    return names
