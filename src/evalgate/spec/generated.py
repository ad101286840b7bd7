"""A file under gate-rules/generated/: what it adds to one step of one workflow."""

from typing import Self

from pydantic import Field, model_validator

from evalgate.base.values import digest
from evalgate.spec.base import Names, Spec
from evalgate.spec.check import Check


def fingerprint(check: Check) -> str:
    """Return a name for a check as written, which changes whenever the check does."""
    return f"{check.type}-{digest(check.model_dump(exclude_defaults=True))[:8]}"


class GeneratedRule(Spec):
    """It can only add. Nothing here removes or loosens a check."""

    text_keys = ("workflow", "step")

    workflow: str
    step: str
    enabled: bool = True
    made_for: Names = ()  # fingerprints of the checks that it restates; it lapses if one changes
    guidance: Names = ()  # joins the system prompt as plain text, never as a template
    checks: tuple[Check, ...] = ()
    calls_per_minute: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.enabled and not (self.guidance or self.checks or self.calls_per_minute):
            raise ValueError("the rule does nothing. Add guidance, checks or calls_per_minute.")
        return self
