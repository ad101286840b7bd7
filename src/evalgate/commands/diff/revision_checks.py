"""Whether saved scores are those that a revision's own checks would have given.

Equal digests do not show that: a Python check may read a file that the change has edited, and a
judge's name may lead to another server.
"""

from collections.abc import Iterable
from dataclasses import replace

from evalgate.base.pool import for_each
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.gate.comparison import Reason, join_names
from evalgate.gate.tally import Tally
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.runner.preparation import open_services
from evalgate.runner.rescore import rescore_trial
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
        again = await rescore_trial(trial, Job(system, case, trial.repeat), services, judges=False)
        passed = {score.name for score in trial.scores if score.type == "python" and score.passed}
        names.update(s.name for s in again.scores if s.name in passed and not s.passed)

    async with open_services(plan, Observer(), None, None) as services:
        await for_each(trials, confirm, _AT_ONCE)
    return names
