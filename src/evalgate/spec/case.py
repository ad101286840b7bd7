"""Cases, and the files that hold them."""

from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Any, Literal

from pydantic import Field, field_validator

from evalgate.base.values import digest
from evalgate.spec.base import Names, Spec
from evalgate.spec.check import Check

PROTECTED = "protected"


def has_label(labels: Iterable[str | None], *wanted: str | None) -> bool:
    """Tell whether any wanted tag or split is among these, in any letter case."""
    return any(a and b and a.casefold() == b.casefold() for a in labels for b in wanted)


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

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, str] | None) -> dict[str, str] | None:
        for name in files or ():
            path = PureWindowsPath(name)  # it knows both kinds of slash
            if path.anchor or ".." in path.parts or not path.parts:
                raise ValueError(f'the file "{name}" lies outside the case\'s folder. Rename it.')
        return files

    @property
    def digest(self) -> str:
        """Fingerprint what is asked and expected. Ids, tags and checks may change beside it."""
        turns = [(turn.input, turn.expected) for turn in self.turns]
        variables = self.other_variables
        return digest([self.input, self.expected, variables, turns, self.history, self.files])

    @property
    def shown_variables(self) -> dict[str, Any]:
        """The variables that steps may see: a column such as `expected_route` is for checks."""
        hidden = ("expected_", "expected ")
        return {k: v for k, v in self.variables.items() if not k.lower().startswith(hidden)}

    @property
    def other_variables(self) -> dict[str, Any]:
        """The variables, but for the one that holds the input under its column's name."""
        return {name: value for name, value in self.variables.items() if value != self.input}


class _SharedKeys:
    """Copies of an instance's dictionary share their keys, which halves the size of a case."""

    def __init__(self) -> None:
        for name, field in Case.model_fields.items():
            setattr(self, name, field.default)


# CPython trims the room that it reserves in such a dictionary with each of the first 30 instances.
_defaults = vars([_SharedKeys() for _ in range(30)][-1])
_ALL_FIELDS = set(Case.model_fields)


def unchecked_case(fields: dict[str, Any]) -> Case:
    """Build a case from values that already have their fields' types, `variables` among them.

    Validation, and `model_construct` too, cost several times the reading of a row.
    """
    values = _defaults.copy()
    for name, value in fields.items():
        values[name] = value
    case = object.__new__(Case)
    assign = object.__setattr__
    assign(case, "__dict__", values)
    assign(case, "__pydantic_fields_set__", _ALL_FIELDS)
    assign(case, "__pydantic_extra__", None)
    assign(case, "__pydantic_private__", None)
    return case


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
    # For an evalset: its metric settings, or a file of them beside it; by default test_config.json.
    metrics: str | dict[str, Any] | None = None
