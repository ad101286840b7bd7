"""A workflow: its graph of steps, its cases, checks, variants and rules."""

from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evalgate.base.errors import UsageError, suggest
from evalgate.spec.base import Names, Spec
from evalgate.spec.check import Check
from evalgate.spec.improve import ImproveSettings
from evalgate.spec.rule import Rule
from evalgate.spec.step import ModelSettings, Step

DEFAULT_VARIANT = "default"


class StepOverride(ModelSettings):
    """What a variant changes in one step."""

    prompt: str | None = None


class Variant(ModelSettings):
    """Named overrides. A variant never changes a check or a judge's model."""

    prompts: dict[str, str] = Field(default_factory=dict)  # role: the path of another prompt
    data: dict[str, Any] = Field(default_factory=dict)  # for templates and Python steps
    steps: dict[str, StepOverride] = Field(default_factory=dict)  # for single steps, by id


class Workflow(ModelSettings):
    """A system to test, with the cases, checks and rules that test it."""

    name: str = Field(min_length=1)
    description: str = ""
    topology: Literal["parallel", "pipeline", "single"] = "parallel"
    steps: tuple[Step, ...] = ()  # with none, the cases' recorded answers are scored
    output: str | None = None  # the step that gives the answer; by default the last
    # A path, a `CasesFile`, a case, or a list of these. `evalgate.project.cases` reads them.
    cases: str | dict[str, Any] | list[Any] | None = None
    checks: tuple[Check, ...] = ()
    judge_model: str | None = None
    variants: dict[str, Variant] = Field(default_factory=dict)
    data: dict[str, Any] = Field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    trials: int = Field(1, ge=1)
    always_run: Names = ()  # tags that sampling never leaves out, beside `protected`
    max_drop: float = Field(0.01, ge=0, lt=1)
    detect_drop: float = Field(0.05, gt=0, le=1)
    recording: str | None = None  # a trace that stands in for the model until -m names one
    # Whether recorded replies may stand in under --against. By default, only a provider's own.
    replay: bool | None = None
    improve: ImproveSettings | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _keep_places_of_cases(cls, data: Any, validate: Any) -> Self:
        workflow: Self = validate(data)
        if isinstance(data, dict) and isinstance(data.get("cases"), dict):
            return workflow.model_copy(update={"cases": data["cases"]})
        return workflow

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        ids: list[str] = []
        for step in self.steps:
            if step.id in ids:
                raise UsageError(f'two steps have the id "{step.id}". Rename one.', step.place)
            ids.append(step.id)
        references = [
            *((f'step "{s.id}" depends on', d, s.place) for s in self.steps for d in s.depends_on),
            *(("a check looks at step", c.step, c.place) for c in self.checks if c.step),
            *(
                ("a variant changes step", s, v.place)
                for v in self.variants.values()
                for s in v.steps
            ),
            *([("the output is step", self.output, self.place)] if self.output else []),
        ]
        for subject, step_id, place in references:
            if step_id not in ids:
                problem = f'{subject} "{step_id}", which does not exist.'
                raise UsageError(f"{problem} {suggest(step_id, ids)}", place)
        if self.max_drop >= self.detect_drop:
            raise ValueError(
                "max_drop must be below detect_drop. Both are shares: 0.01 is a point."
            )
        self.levels()
        return self

    def levels(self) -> list[list[Step]]:
        """Group the steps so that each depends only on earlier groups; file order breaks ties."""
        graph = TopologicalSorter({step.id: step.depends_on for step in self.steps})
        try:
            graph.prepare()
        except CycleError as error:
            cycle = error.args[1]
            problem = f"these steps wait for each other: {' -> '.join(cycle)}."
            raise UsageError(
                f"{problem} Remove one depends_on.", self.step(cycle[0]).place
            ) from None
        levels = []
        while ready := graph.get_ready():
            levels.append([step for step in self.steps if step.id in ready])
            graph.done(*ready)
        return levels

    @property
    def output_step(self) -> str:
        """Return the id of the step that gives the answer."""
        answering = [s.id for s in self.steps if s.kind not in ("approval", "decision")]
        return self.output or (answering or [s.id for s in self.steps] or [""])[-1]

    def ancestors(self, step_id: str) -> set[str]:
        """Return the ids of all the steps that this one depends on, directly or not."""
        found: set[str] = set()
        waiting = [step_id]
        while waiting:
            new = set(self.step(waiting.pop()).depends_on) - found
            found |= new
            waiting += new
        return found

    def step(self, step_id: str) -> Step:
        """Return a step by its id. Raises UsageError if there is none."""
        for step in self.steps:
            if step.id == step_id:
                return step
        advice = suggest(step_id, (step.id for step in self.steps))
        raise UsageError(f'there is no step "{step_id}". {advice}', self.place)


class Role(Spec):
    """A role file in `roles/`: a system prompt with a model and tools of its own."""

    id: str
    name: str = ""
    description: str = ""
    system_prompt: str
    model: str | None = None
    tools: Names = ()
    constraints: Names = ()
    mcp_servers: Any = None
