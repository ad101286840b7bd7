"""The one executor: many jobs at once, each trial handed on as it finishes."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

from evalgate.base.errors import UsageError
from evalgate.base.pool import for_each
from evalgate.runner.services import Services
from evalgate.runner.system import Job, System, ignored_setting
from evalgate.runner.trial import run_trial
from evalgate.trials import Run, Trial
from evalgate.trials.record import OWN_CODE_KINDS

__all__ = ["Job", "execute"]

# Users' own code has no limiter of ours in front of it.
OWN_CODE_AT_ONCE = 16
_TRIALS_BETWEEN_YIELDS = 50  # reused replies never wait for anything
_TRIALS_TO_READ_A_SETTING = 20


async def execute(
    jobs: Sequence[Job],
    services: Services,
    run: Run,
    on_trial: Callable[[Trial], None],
    concurrency: int | None = None,
) -> None:
    """Run the jobs in order of starting. Once `services.stopped` is set, no more start."""
    systems = list(dict.fromkeys(job.system for job in jobs))
    await services.prepare(systems)
    prepared_steps = [prepared for system in systems for prepared in system.prepared_steps]
    for model in (prepared.model for prepared in prepared_steps if prepared.model):
        services.caller.warm_up(model)
    at_once = services.caller.max_in_flight
    runs_own_code = any(prepared.step.kind in OWN_CODE_KINDS for prepared in prepared_steps)
    if runs_own_code and not concurrency and not services.batched:
        at_once = min(at_once, OWN_CODE_AT_ONCE)
    planned = Counter(job.system for job in jobs if job.system.unproven)
    left = {system: min(count, _TRIALS_TO_READ_A_SETTING) for system, count in planned.items()}

    async def work(job: Job) -> None:
        trial = await run_trial(job, services, run)
        if job.system.unproven and not services.stopped:
            left[job.system] -= 1
            if left[job.system] <= 0:
                _require_settings_read(job.system, services)
        services.stopped = services.stopped or services.unmendable.find(trial)
        on_trial(trial)

    waiting = takewhile(lambda _: not services.stopped, jobs)
    await for_each(waiting, work, min(at_once, len(jobs)), yield_every=_TRIALS_BETWEEN_YIELDS)


def _require_settings_read(system: System, services: Services) -> None:
    """Refuse `-m` or `-e` for users' steps that answer, but neither read it nor can be given it."""
    read = services.settings_read.get(system.variant)
    for name in system.unproven - read if read is not None else ():
        raise UsageError(ignored_setting(name), system.workflow.place)
