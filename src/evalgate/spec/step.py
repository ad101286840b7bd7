"""One step of a workflow."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evalgate.spec.base import Names, Spec
from evalgate.spec.check import Check, OnFail

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Thinking = Literal["adaptive", "disabled"] | int  # a number is a budget of tokens
StepKind = Literal["model", "python", "command", "http", "retrieve", "approval", "decision"]
_KINDS: tuple[StepKind, ...] = ("python", "command", "http", "retrieve", "approval", "decision")


class ModelSettings(Spec):
    """Set on a workflow, a step or a variant; the later of these wins."""

    model: str | None = None
    effort: Effort | None = None
    thinking: Thinking | None = None
    max_tokens: int | None = Field(None, ge=1)
    stop: Names | None = None
    params: dict[str, Any] | None = None  # sent as they are, such as a local model's temperature


class Http(Spec):
    """The request that an HTTP step sends, and where the reply holds the answer."""

    url: str  # may name environment variables as ${NAME}, and so may headers
    method: Literal["POST", "PUT", "GET"] = "POST"
    headers: dict[str, str] = Field(default_factory=dict)
    body: Any = None  # JSON whose texts are templates; by default {"input": the input}
    output: str | None = None  # a path to the answer in the JSON reply


class Retrieve(Spec):
    """The index that a step searches, and how many passages it takes."""

    index: str = "default"
    top_k: int = Field(5, ge=1, le=100)


class Step(ModelSettings):
    """A model call, unless a key such as `python`, `command` or `http` makes it another kind."""

    id: str = Field(pattern=r"^\w[\w-]*$")
    name: str | None = None
    depends_on: Names = ()
    prompt: str | None = None  # by default the input, then the outputs of depends_on
    checks: tuple[Check, ...] = ()
    on_fail: OnFail = "block"
    max_retries: int = Field(2, ge=0, le=10)
    timeout: float = Field(600, gt=0)  # seconds, for Python, command and HTTP steps

    role: str | None = None  # prompts/ROLE.md is the system prompt
    system: str | None = None  # the system prompt itself, where no file holds it
    constraints: Names = ()
    output_schema: dict[str, Any] | None = None
    tools: Names = ()
    max_turns: int = Field(10, ge=1, le=200)

    python: str | None = None  # "module:function" or "module:Class"
    command: str | tuple[str, ...] | None = None
    env: Names = ()  # the environment variables that a command may see
    capture: bool = True  # record the model calls that a Python or command step makes
    trusted: Names = ()  # programs, hosts and functions that ask no model unseen
    http: Http | None = None
    retrieve: Retrieve | None = None
    approval: bool = False
    decision: bool = False

    @property
    def kind(self) -> StepKind:
        """The key that says what the step does, or `model` if it has none."""
        return next((kind for kind in _KINDS if getattr(self, kind)), "model")

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind)]
        if len(kinds) > 1:
            raise ValueError(f'step "{self.id}" has both {" and ".join(kinds)}. Make two steps.')
        if kinds and self.tools:
            raise ValueError(f'step "{self.id}" calls no model, so it cannot have tools.')
        return self
