"""Cases, and the files that hold them."""

from typing import Any, Literal

from pydantic import Field

from evalgate.spec.base import Names, Spec
from evalgate.spec.check import Check
from evalgate.values import digest

PROTECTED = "protected"


class Recorded(Spec):
    """An answer made elsewhere. A workflow with no steps scores it."""

    text_keys = ("output",)

    output: Any = None
    tool_calls: tuple[dict[str, Any], ...] = ()  # each: name, arguments, and optionally result


class Turn(Spec):
    """One user message of a conversation, with the checks on its answer."""

    text_keys = ("input", "expected")

    input: Any
    expected: Any = None
    checks: tuple[Check, ...] = ()
    recorded: Recorded | None = None


class Case(Spec):
    text_keys = ("id", "input", "expected")

    id: str = ""  # readers fill it from the content where the file gives none
    input: Any = None
    expected: Any = None
    tags: Names = ()
    split: str | None = None
    checks: tuple[Check, ...] = ()
    variables: dict[str, Any] = Field(default_factory=dict)
    turns: tuple[Turn, ...] = ()  # a conversation, in place of input and expected
    history: tuple[dict[Literal["role", "content"], str], ...] = ()  # earlier messages, as given
    files: dict[str, str] | None = None  # laid out in a fresh folder for each trial
    recorded: Recorded | None = None

    @property
    def digest(self) -> str:
        """Fingerprint what is asked and expected. Ids, tags and checks may change beside it."""
        turns = [(turn.input, turn.expected) for turn in self.turns]
        return digest([self.input, self.expected, self.variables, turns, self.history, self.files])


class CasesFile(Spec):
    """A file or folder of cases, with the names of its columns where they are not ours."""

    path: str
    id: str | None = None
    input: str | None = None
    expected: str | None = None
    tags: str | None = None
    split: str | None = None
    output: str | None = None  # answers made elsewhere
    sheet: str | None = None
