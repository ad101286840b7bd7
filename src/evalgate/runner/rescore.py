"""Scores a saved trial again."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from evalgate.checks import PreparedCheck
from evalgate.models import CallError
from evalgate.runner.checklist import TurnChecks
from evalgate.runner.graph import score_step
from evalgate.runner.services import Services
from evalgate.runner.state import TrialState
from evalgate.runner.system import Job, System
from evalgate.runner.trial import build_trial, given_step
from evalgate.spec import Case, Turn
from evalgate.trials import Attempt, Fault, StepRecord, Trial
from evalgate.trials.record import is_sound

_OF_CHECKS = ("judge", "check")  # the faults that scoring again may mend


async def rescore_trial(
    saved: Trial, job: Job, services: Services, *, judges: bool = True
) -> Trial:
    """Apply the job's checks to a saved trial's outputs. Only judges are called, or are skipped.

    The run and the system stay the saved ones. What cannot be worked out again is an error.
    """
    steps = _steps_of(saved, job.system)
    obstacle = next(_obstacles(saved, steps, job, services), None)

    async def recall(state: TrialState, _: Case | Turn, checks: TurnChecks) -> None:
        state.error = state.error or obstacle
        for old in (record for record in steps if record.turn == state.turn):
            record = replace(old, attempts=[*old.attempts[:-1], *map(_unscored, old.attempts[-1:])])
            state.records.append(record)
            state.transcript += [m for attempt in record.attempts for m in attempt.messages]
            if record.attempts and (record.output is not None or record.status == "passed"):
                state.outputs[record.id] = record.output
                if not obstacle:
                    await _rescore_step(state, record, checks.on_steps.get(record.id, []))

    state = TrialState(job, services, metrics=dict(saved.metrics), asks_judges=judges)
    # A check that reads what a step left in the scratchpad must not take it for empty.
    state.scratchpad.restore({key: None for s in steps for a in s.attempts for key in a.scratchpad})
    trial = await build_trial(state, saved.run, recall)
    if _crashed(saved) and trial.status != "error":
        trial.status, trial.fault = "failed", saved.fault
    # The old checks blocked steps that today's would have let run, or a step is new.
    unreached = [s.id for s in steps if s.status == "skipped"]
    unreached += [s.step for s in trial.scores if s.required and s.skipped]
    if unreached and not trial.reason and not trial.fault:
        trial.status = "error"
        trial.fault = Fault("check", f'step "{unreached[0]}" has no saved output. Run it again.')
    system = replace(saved.system, checks=job.system.record.checks)
    kept = {name: getattr(saved, name) for name in ("variant", "memory", "started", "seconds")}
    trial.masked = saved.masked
    return replace(trial, system=system, case=replace(trial.case, ad_hoc=saved.case.ad_hoc), **kept)


def _crashed(saved: Trial) -> bool:
    return saved.status == "failed" and saved.fault is not None


def _steps_of(saved: Trial, system: System) -> list[StepRecord]:
    """An answer made elsewhere stands for the answer of today's last step."""
    ours = {prepared.step.id for prepared in system.prepared_steps}
    steps = saved.steps or [given_step(saved.output, "")]
    foreign = saved.run.kind == "imported" or len(ours) < 2 or not saved.steps
    if not foreign or any(step.id in ours for step in steps):
        return steps
    last = {step.turn: step for step in steps if step.attempts}
    return [replace(s, id=system.output_step) if s is last.get(s.turn) else s for s in steps]


def _obstacles(
    saved: Trial, steps: list[StepRecord], job: Job, services: Services
) -> Iterator[Fault]:
    if saved.status == "error" and (not saved.fault or saved.fault.kind not in _OF_CHECKS):
        yield saved.fault or Fault("provider", "the trial ended in an error")
    if services.stopped:
        yield services.stopped.fault
    if _crashed(saved):
        return
    if saved.was_masked([saved.output, *(step.output for step in steps)]):
        yield Fault("check", "a secret was masked in the saved output. Run the case again.")
    checks = job.system.checklist.for_case(job.case)
    for checker in checks.everything if job.case.files is not None else ():
        if checker.check.required and checker.check.type in ("files", "python"):
            problem = f"{checker.name} may need the trial's files, which are gone."
            yield Fault("check", f"{problem} Run the case again.")
    needy = [checker for checker in checks.left_out if checker.check.required]
    if needy and not saved.case.ad_hoc and not (job.case.checks or job.case.turns):
        yield Fault("check", f"{needy[0].name} needs an `expected`, and this case has none.")
    if saved.run.kind == "imported":  # in a run of ours, a step may really have given nothing
        read = {job.system.output_step, *(c.check.step for c in checks.everything)}
        read |= {step for turn in checks.turns for step, own in turn.on_steps.items() if own}
        if any(step.id in read and step.output is None for step in steps):
            yield Fault("check", "no output was saved, so there is nothing to score.")


def _unscored(attempt: Attempt) -> Attempt:
    calls = [replace(call, reused=True) for call in attempt.calls if call.purpose == "step"]
    fault = None if attempt.fault and attempt.fault.kind in _OF_CHECKS else attempt.fault
    output = json.loads(attempt.non_finite) if attempt.non_finite else attempt.output
    return replace(attempt, output=output, scores=[], calls=calls, fault=fault)


async def _rescore_step(
    state: TrialState, record: StepRecord, checkers: list[PreparedCheck]
) -> None:
    attempt = record.attempts[-1]
    try:
        attempt.scores = await score_step(state, record, checkers)
    except CallError as error:
        state.note_error(error)
        state.error = state.error or error.fault
    sound = is_sound(attempt.fault, attempt.scores)
    record.status = "passed" if sound else "failed" if record.status == "failed" else "flagged"
