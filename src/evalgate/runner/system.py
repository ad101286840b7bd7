"""A system under test: one workflow under one variant, ready to run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import digest
from evalgate.checks import PreparedCheck
from evalgate.models import Model, Replay, resolve_model
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.check_choice import Judges, checks_of
from evalgate.runner.checklist import Checklist
from evalgate.runner.prepared_step import PreparedStep, prepare_step
from evalgate.runner.seen_prompts import SeenPrompts
from evalgate.spec import Case, Config, ModelSettings, Step, Variant, Workflow
from evalgate.trials import SystemRecord

_OPTIONS = ("model", "effort", "thinking")  # the settings that the command line can give
_SETTINGS = sorted(ModelSettings.model_fields.keys() - {"place"})


@dataclass(frozen=True)
class LeftOut:
    """Passages to take out of the system prompts of a step's seen calls."""

    texts: Collection[str]
    taken: set[str] = field(default_factory=set)  # those that some request has held so far


@dataclass(frozen=True, eq=False)
class System:
    """One variant of a workflow, ready to run and to be checked."""

    workflow: Workflow
    variant: str
    project: Project
    prepared_steps: tuple[PreparedStep, ...]  # each after those that it depends on
    checklist: Checklist
    judges: Judges
    prompts: Mapping[str, str]  # by role
    data: Mapping[str, Any]
    memory: str = ""
    given: Mapping[str, Any] = field(default_factory=dict)  # outputs of steps that do not run
    # Settings that a variant or an option gave, and that only users' own code could apply
    unproven: frozenset[str] = frozenset()
    swapped: frozenset[str] = frozenset()  # the steps whose seen calls get the step's model
    left_out: Mapping[str, LeftOut] = field(default_factory=dict)  # by step

    @property
    def root(self) -> Path:
        """The project's folder."""
        return self.project.root

    @property
    def config(self) -> Config:
        """The project's settings."""
        return self.project.config

    @property
    def judge(self) -> str:
        """The default judge's name."""
        return self.judges.default

    def with_prompts(self, name: str, prompts: Mapping[str, str]) -> "System":
        """Return a copy under another variant name, with these roles' prompts replaced."""
        return replace(self, variant=name, prompts={**self.prompts, **prompts})

    def only_step(self, step_id: str, given: Mapping[str, Any]) -> "System":
        """Return one step with its own checks, and these outputs for the steps before it."""
        prepared_steps = tuple(
            prepared for prepared in self.prepared_steps if prepared.step.id == step_id
        )
        workflow = self.workflow.model_copy(update={"checks": (), "output": step_id})
        checklist = Checklist(
            {p.step.id: p.checkers for p in prepared_steps}, (), self.judges.builder
        )
        return replace(
            self, workflow=workflow, prepared_steps=prepared_steps, checklist=checklist, given=given
        )

    def checkers(self, case: Case) -> list[PreparedCheck]:
        """Return every check that would score this case."""
        return self.checklist.for_case(case).everything

    def judge_model(self, name: str | None) -> Model:
        """Resolve a judge's model by name. With no name, it is the system's own judge."""
        return resolve_model(name or self.judge, self.judges.config, self.workflow.place)

    @cached_property
    def system_prompts(self) -> dict[str, str]:
        """Return each step's whole system prompt, by step id."""
        return {
            prepared.step.id: self._system_prompt(prepared.step) for prepared in self.prepared_steps
        }

    def _system_prompt(self, step: Step) -> str:
        text = self.prompts[step.role] if step.role else step.system or ""
        rules = "\n".join(f"- {constraint}" for constraint in step.constraints)
        parts = (text.strip(), f"Follow these rules:\n{rules}" if rules else "", self.memory)
        return "\n\n".join(part for part in parts if part)

    @cached_property
    def seen_prompts(self) -> SeenPrompts:
        """The system prompts that its own code has sent so far."""
        return SeenPrompts()

    @cached_property
    def is_chain(self) -> bool:
        """Whether the steps run one at a time."""
        return self.workflow.topology != "parallel" or len(self.workflow.levels()) >= len(
            self.prepared_steps
        )

    @cached_property
    def output_step(self) -> str:
        """The id of the step whose output is the workflow's."""
        return self.workflow.output_step

    @cached_property
    def record(self) -> SystemRecord:
        """What each trial stores of this system: its digests, models and settings."""
        models = [prepared.model for prepared in self.prepared_steps if prepared.model]
        prompts = digest(
            [self.system_prompts, [prepared.step.prompt for prepared in self.prepared_steps]]
        )
        steps = [prepared.identity for prepared in self.prepared_steps]
        return SystemRecord(
            digest=digest([prompts, steps, dict(self.data), self.output_step]),
            prompts=prompts,
            checks=self.checklist.digest,
            backend="+".join(dict.fromkeys(model.backend for model in models)),
            model="+".join(dict.fromkeys(model.id for model in models)),
            effort=next(
                (prepared.step.effort for prepared in self.prepared_steps if prepared.step.effort),
                None,
            ),
            opaque=not models
            or any(s.step.kind != "model" or s.step.tools for s in self.prepared_steps),
        )


class Job(NamedTuple):
    """One trial to run. With `replay`, its calls get a recorded trial's replies while they fit."""

    system: System
    case: Case
    repeat: int
    replay: Replay | None = None


def build_system(
    loaded: LoadedWorkflow, name: str, variant: Variant, prompts: Mapping[str, str]
) -> System:
    """Load a workflow's steps and checks under a variant. Raises `UsageError`."""
    workflow, project = loaded.workflow, loaded.project
    ordered = (step for level in workflow.levels() for step in level)
    steps = [_resolved(step, workflow, variant, project.config) for step in ordered]
    judges, on_steps, checklist = checks_of(loaded, steps)
    prepared_steps = tuple(
        prepare_step(step, on_steps[step.id], project, loaded.functions.get(step.id))
        for step in steps
    )
    for prepared in prepared_steps:
        _check_step_references(prepared, workflow)
    data = workflow.data | variant.data
    unproven = _unproven_settings(variant, prepared_steps, workflow)
    swapped = frozenset(
        step.id for step in workflow.steps if _is_given_a_model(step, workflow, variant)
    )
    return System(
        workflow,
        name,
        project,
        prepared_steps,
        checklist,
        judges,
        prompts,
        data,
        unproven=unproven,
        swapped=swapped,
    )


def _is_given_a_model(step: Step, workflow: Workflow, variant: Variant) -> bool:
    """Only a variant or `-m` replaces the model that an agent's own code names."""
    override = variant.steps.get(step.id)
    for_all = variant.model and not keeps_own_model(step, workflow)
    return bool(for_all or (override and override.model))


def _unproven_settings(
    variant: Variant, prepared_steps: Sequence[PreparedStep], workflow: Workflow
) -> frozenset[str]:
    """Refuse a setting that no step could take. Users' own code shows it only as it runs."""
    asked = {name for name in _OPTIONS if getattr(variant, name) is not None}
    if any(prepared.model for prepared in prepared_steps):
        return frozenset()
    takers = set()
    for prepared in prepared_steps:
        if prepared.function and prepared.function.description["takes_context"]:
            takers |= {"model", "effort"}
        elif prepared.argv or (prepared.function and prepared.step.capture):
            takers.add("model")
    for name in sorted(asked - takers):
        raise UsageError(ignored_setting(name), workflow.place)
    return frozenset(asked)


def ignored_setting(name: str) -> str:
    """Say that a setting would change nothing, and how to make it count."""
    fix = f"have a Python step read `context.{name}`, or " * (name != "thinking")
    unseen = " No model call was seen, in which it could be swapped." * (name == "model")
    problem = f"no step takes the {name} that was asked for, so nothing would change"
    return f"{problem}: {fix}drop it.{unseen}"


def keeps_own_model(step: Step, workflow: Workflow) -> bool:
    """A step's own model stands, unless a variant's would then change nothing."""
    peers = [other for other in workflow.steps if other.kind == step.kind]
    return bool(step.model) and not all(other.model for other in peers)


def _changes_protocol(old: str, new: str | None, config: Config) -> bool:
    try:
        models = [resolve_model(name, config) for name in (old, new or old)]
        return len({(model.family, model.backend == "openai-responses") for model in models}) > 1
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


def _check_step_references(prepared: PreparedStep, workflow: Workflow) -> None:
    step = prepared.step
    if any("expected" in path.split(".")[:1] for each in prepared.templates for path in each.paths):
        raise UsageError("steps never see `expected`. Take it out of the prompt.", step.place)
    ids = [each.id for each in workflow.steps]
    for other in sorted(prepared.reads - workflow.ancestors(step.id)):
        fix = "Add it to depends_on." if other in ids else suggest(other, ids)
        problem = f'step "{step.id}" reads the output of "{other}", which does not come before it.'
        raise UsageError(f"{problem} {fix}", step.place)
