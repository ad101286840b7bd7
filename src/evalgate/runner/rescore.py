"""Scores a saved trial again."""

from msgspec.structs import replace

from evalgate.checks import Checker
from evalgate.models import CallError
from evalgate.runner.checklist import TurnChecks
from evalgate.runner.graph import score_step
from evalgate.runner.services import Services
from evalgate.runner.state import TrialState
from evalgate.runner.system import Job
from evalgate.runner.trial import given_step, play
from evalgate.spec import Case, Turn
from evalgate.trials import Attempt, Fault, StepRecord, Trial


async def rescore_trial(saved: Trial, job: Job, services: Services) -> Trial:
    """Apply the job's checks to a saved trial's outputs. Only judges are called."""
    if saved.status == "error" and saved.fault and saved.fault.kind not in ("judge", "check"):
        return saved
    steps = saved.steps or [given_step(saved.output, job.system.output_step)]

    async def recall(state: TrialState, _: Case | Turn, checks: TurnChecks) -> None:
        for old in (record for record in steps if record.turn == state.turn):
            record = replace(old, attempts=[*old.attempts[:-1], *map(_unscored, old.attempts[-1:])])
            state.records.append(record)
            state.transcript += [m for attempt in record.attempts for m in attempt.messages]
            if record.attempts and (record.output is not None or record.status == "passed"):
                state.outputs[record.id] = record.output
                await _rescore_step(state, record, checks.on_steps.get(record.id, []))
        if state.job.system.output_step not in (record.id for record in steps):
            state.outputs[state.job.system.output_step] = saved.output  # made elsewhere

    state = TrialState(job, services, metrics=dict(saved.metrics))
    trial = await play(state, saved.run, recall)
    system = replace(saved.system, checks=job.system.record.checks)
    if saved.fault and saved.status == "failed" and trial.status == "passed":
        trial.status, trial.fault = "failed", saved.fault
    skipped = [s.id for s in steps if s.status == "skipped"]
    if skipped and not trial.reason:  # the old checks blocked steps that today's would have run
        trial.status = "error"
        trial.fault = Fault("check", f'step "{skipped[0]}" never ran. Run the case again.')
    kept = {name: getattr(saved, name) for name in ("variant", "memory", "started", "seconds")}
    return replace(trial, system=system, case=replace(trial.case, ad_hoc=saved.case.ad_hoc), **kept)


def _unscored(attempt: Attempt) -> Attempt:
    calls = [replace(call, reused=True) for call in attempt.calls if call.purpose == "step"]
    return replace(attempt, scores=[], calls=calls)


async def _rescore_step(state: TrialState, record: StepRecord, checkers: list[Checker]) -> None:
    attempt = record.attempts[-1]
    try:
        attempt.scores = await score_step(state, record, checkers)
    except CallError as error:
        state.note_error(error)
    sound = not attempt.fault and all(s.passed or not s.required for s in attempt.scores)
    record.status = "passed" if sound else "failed" if record.status == "failed" else "flagged"
