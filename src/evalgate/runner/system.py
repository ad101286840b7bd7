"""A system under test: one workflow under one variant, ready to run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import digest
from evalgate.checks import Checker
from evalgate.models import Model, resolve_model
from evalgate.runner.checklist import Checklist
from evalgate.runner.stage import Stage, build_stage
from evalgate.spec import Case, Config, ModelSettings, Step, Variant, Workflow
from evalgate.trials import SystemRecord

_SETTINGS = sorted(ModelSettings.model_fields.keys() - {"place"})


@dataclass(frozen=True, eq=False)
class System:
    workflow: Workflow
    variant: str
    root: Path
    config: Config
    stages: tuple[Stage, ...]  # each after those that it depends on
    checklist: Checklist
    judge: str  # the default judge's name
    prompts: Mapping[str, str]  # by role
    data: Mapping[str, Any]
    memory: str = ""
    given: Mapping[str, Any] = field(default_factory=dict)  # outputs of steps that do not run

    def with_prompts(self, name: str, prompts: Mapping[str, str]) -> "System":
        return replace(self, variant=name, prompts={**self.prompts, **prompts})

    def only_step(self, step_id: str, given: Mapping[str, Any]) -> "System":
        """Return one step with its own checks, and these outputs for the steps before it."""
        stages = tuple(stage for stage in self.stages if stage.step.id == step_id)
        workflow = self.workflow.model_copy(update={"checks": (), "output": step_id})
        checklist = Checklist(workflow, stages, self.root, self.judge, self.config)
        return replace(self, workflow=workflow, stages=stages, checklist=checklist, given=given)

    def checkers(self, case: Case) -> list[Checker]:
        """Return every check that would score this case."""
        return self.checklist.for_case(case).everything

    def judge_model(self, name: str | None) -> Model:
        return resolve_model(name or self.judge, self.config, self.workflow.place)

    @cached_property
    def system_prompts(self) -> dict[str, str]:
        """Return each step's whole system prompt, by step id."""
        return {stage.step.id: self._system_prompt(stage.step) for stage in self.stages}

    def _system_prompt(self, step: Step) -> str:
        text = self.prompts[step.role] if step.role else step.system or ""
        rules = "\n".join(f"- {constraint}" for constraint in step.constraints)
        parts = (text.strip(), f"Follow these rules:\n{rules}" if rules else "", self.memory)
        return "\n\n".join(part for part in parts if part)

    @cached_property
    def is_chain(self) -> bool:
        """Whether the steps run one at a time."""
        return self.workflow.topology != "parallel" or len(self.workflow.levels()) >= len(
            self.stages
        )

    @cached_property
    def output_step(self) -> str:
        return self.workflow.output_step

    @cached_property
    def record(self) -> SystemRecord:
        models = [stage.model for stage in self.stages if stage.model]
        prompts = digest([self.system_prompts, [stage.step.prompt for stage in self.stages]])
        steps = [stage.identity for stage in self.stages]
        return SystemRecord(
            digest=digest([prompts, steps, dict(self.data), self.output_step]),
            prompts=prompts,
            checks=self.checklist.digest,
            backend="+".join(dict.fromkeys(model.backend for model in models)),
            model="+".join(dict.fromkeys(model.id for model in models)),
            effort=next((stage.step.effort for stage in self.stages if stage.step.effort), None),
            opaque=not models or any(s.step.kind != "model" or s.step.tools for s in self.stages),
        )


class Job(NamedTuple):
    system: System
    case: Case
    repeat: int


def build_system(
    workflow: Workflow,
    name: str,
    variant: Variant,
    prompts: Mapping[str, str],
    root: Path,
    config: Config,
    functions: Mapping[str, Callable[..., Any]],
) -> System:
    """`functions` holds Python steps that a program gave directly, by step id."""
    pinned = next((step.model for step in workflow.steps if step.model), None)
    judge = workflow.judge_model or workflow.model or pinned or config.model
    judge_id = _judge_id(judge, config)
    ordered = [step for level in workflow.levels() for step in level]
    stages = tuple(
        build_stage(
            _resolved(step, workflow, variant, config),
            root,
            config,
            judge_id,
            functions.get(step.id),
        )
        for step in ordered
    )
    for stage in stages:
        _check_step_references(stage, workflow)
    checklist = Checklist(workflow, stages, root, judge_id, config)
    data = workflow.data | variant.data
    return System(workflow, name, root, config, stages, checklist, judge, prompts, data)


def _judge_id(name: str, config: Config) -> str:
    try:
        return resolve_model(name, config).id
    except UsageError:  # a Python step's own model; refused later if a judge needs it
        return name


def keeps_own_model(step: Step, workflow: Workflow) -> bool:
    """A step's own model stands, unless a variant's would then change nothing."""
    peers = [other for other in workflow.steps if other.kind == step.kind]
    return bool(step.model) and not all(other.model for other in peers)


def _changes_protocol(old: str, new: str | None, config: Config) -> bool:
    try:
        return (
            len({resolve_model(name, config).backend == "openai" for name in (old, new or old)}) > 1
        )
    except UsageError:  # a Python step's own model
        return False


def _resolved(step: Step, workflow: Workflow, variant: Variant, config: Config) -> Step:
    override = variant.steps.get(step.id)
    settings: dict[str, Any] = {"model": config.model}
    for layer in (workflow, step, variant, override):
        given = {key: getattr(layer, key, None) for key in _SETTINGS}
        if layer is variant and keeps_own_model(step, workflow):
            del given["model"]
        elif layer is variant and _changes_protocol(settings["model"], variant.model, config):
            settings["params"] = None  # one provider's parameters mean nothing to the other
        settings |= {key: value for key, value in given.items() if value is not None}
    if override and override.prompt is not None:
        settings["prompt"] = override.prompt
    return step.model_copy(update=settings)


def _check_step_references(stage: Stage, workflow: Workflow) -> None:
    step = stage.step
    if any("expected" in path.split(".")[:1] for each in stage.templates for path in each.paths):
        raise UsageError("steps never see `expected`. Take it out of the prompt.", step.place)
    ids = [each.id for each in workflow.steps]
    for other in sorted(stage.reads - workflow.ancestors(step.id)):
        fix = "Add it to depends_on." if other in ids else suggest(other, ids)
        problem = f'step "{step.id}" reads the output of "{other}", which does not come before it.'
        raise UsageError(f"{problem} {fix}", step.place)
