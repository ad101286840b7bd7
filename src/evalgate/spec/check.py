"""A check as users write it. `evalgate.checks` knows each type's own options."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from evalgate.spec.base import Spec

OnFail = Literal["block", "flag", "retry"]


class Check(Spec):
    model_config = ConfigDict(extra="allow")
    text_keys = ("value",)

    type: str
    name: str | None = None  # its name in scores and rules; by default the type
    step: str | None = None  # at the end of a workflow: whose output to look at
    field: str | None = None  # a path into a JSON output
    required: bool = True  # false makes it a tracked metric only
    negate: bool = False
    message: str | None = None  # said when it fails
    on_fail: OnFail | None = None  # on a step: overrides the step's own
    max_retries: int | None = Field(None, ge=0, le=10)

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}
