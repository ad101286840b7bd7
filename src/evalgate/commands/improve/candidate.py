"""A set of system prompts that may replace the ones in use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from msgspec import Struct

from evalgate.base.values import digest

Origin = Literal["baseline", "examples", "reflection", "user"]


@dataclass(frozen=True)
class Candidate:
    """Worked examples are kept apart from instructions, so that a rewrite cannot garble them."""

    origin: Origin
    instructions: Mapping[str, str]  # by role
    examples: Mapping[str, str] = field(default_factory=dict)  # by role: the text that follows

    @cached_property
    def prompts(self) -> dict[str, str]:
        """Each role's whole prompt: its instructions, then its worked examples."""
        return {
            role: f"{text.rstrip()}\n\n{self.examples[role]}\n" if role in self.examples else text
            for role, text in self.instructions.items()
        }

    @cached_property
    def name(self) -> str:
        """The variant's name in the trace. The same prompts always get the same name."""
        return f"candidate-{digest(self.prompts)[:10]}"


class Entry(Struct):
    """One candidate's part in the search, for the audit."""

    name: str
    origin: str
    passed: int
    cases: int  # fewer than all, if it was dropped early
    led: bool
