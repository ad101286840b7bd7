"""Whose checks score a system: its own workflow's, or those of the revision that judges it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evalgate.base.errors import UsageError
from evalgate.checks import CheckBuilder, PreparedCheck
from evalgate.models import resolve_model
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.checklist import Checklist
from evalgate.runner.prepared_step import repairs, step_checks
from evalgate.spec import Config, Step


@dataclass(frozen=True)
class Judges:
    """The models that checks ask, and the way to prepare more checks that ask them."""

    default: str
    config: Config  # gives named models their addresses
    builder: CheckBuilder


def checks_of(
    loaded: LoadedWorkflow, steps: Sequence[Step]
) -> tuple[Judges, dict[str, list[PreparedCheck]], Checklist]:
    """Return the judges, each step's checks by its id, and the whole checklist."""
    own = _judges_of(loaded)
    on_steps = {step.id: step_checks(step, own.builder) for step in steps}
    if not (other := loaded.judged_by):
        return own, on_steps, Checklist(on_steps, loaded.workflow.checks, own.builder)
    theirs = _judges_of(other)
    former = {step.id: step for step in other.workflow.steps}
    for step in (step for step in steps if step.id in former):
        # The schema shapes the request, so it belongs to the system.
        then = former[step.id].model_copy(update={"output_schema": step.output_schema})
        on_steps[step.id] = _merged(
            step, on_steps[step.id], then, step_checks(then, theirs.builder)
        )
    final = [check for check in other.workflow.checks if check.step in (None, *on_steps)]
    known = {case.id for case in other.cases or ()}
    checklist = Checklist(
        on_steps, final, theirs.builder, lambda case: (theirs if case.id in known else own).builder
    )
    config = theirs.config.model_copy(update={"models": own.config.models | theirs.config.models})
    return replace(theirs, config=config), on_steps, checklist


def _merged(
    step: Step, today: list[PreparedCheck], then: Step, former: list[PreparedCheck]
) -> list[PreparedCheck]:
    """Take the former checks, and today's new ones. Those that repair stay as today has them."""
    now = {checker.name: checker for checker in today}
    kept = {}
    for checker in former:
        twin = now.get(checker.name)
        if not (repairs(then, checker) or (twin and repairs(step, twin))):
            kept[checker.name] = checker
        elif twin and (twin.digest, twin.check.on_fail) == (checker.digest, checker.check.on_fail):
            kept[checker.name] = replace(checker, check=twin.check)
    return list((now | kept).values())


def _judges_of(loaded: LoadedWorkflow) -> Judges:
    workflow, config = loaded.workflow, loaded.project.config
    pinned = next((step.model for step in workflow.steps if step.model), None)
    name = workflow.judge_model or workflow.model or pinned or config.model
    try:
        model_id = resolve_model(name, config).id
    except UsageError:  # a Python step's own model; refused later if a judge needs it
        model_id = name
    return Judges(name, config, CheckBuilder(loaded.project.code, model_id, config.models))
