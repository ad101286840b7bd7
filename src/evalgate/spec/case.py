"""Cases, and the files that hold them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict, field_validator
from pydantic.dataclasses import dataclass
from pydantic.json_schema import SkipJsonSchema

from evalgate.base.files.located import place_of
from evalgate.base.values import digest
from evalgate.spec.base import Names, Spec, in_plain_words
from evalgate.spec.check import Check

if TYPE_CHECKING:  # a trial's records lie in the layer above
    from evalgate.trials.calls import Attachment
else:
    Attachment = Any

PROTECTED = "protected"
Doubt = Literal["expectation", "error_value"]
_FOR_CHECKS = re.compile(r"(?i:expected)([_ A-Z]|$)")
_STRICT_KEYS = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)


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


# Not a `Spec`: suites hold 100,000 of these, and a pydantic model takes six times the memory.
@dataclass(frozen=True, slots=True, kw_only=True, config=_STRICT_KEYS)
class Case:
    """One thing to ask, and what to expect. Copy it with `dataclasses.replace`."""

    id: str = ""  # readers fill it from the content where the file gives none
    input: Any = None
    expected: Any = None
    tags: Names = ()
    split: str | None = None
    checks: tuple[Check, ...] = ()
    variables: dict[str, Any] = field(default_factory=dict)
    spellings: SkipJsonSchema[dict[str, str] | None] = None  # of variables typed like 1.10 or 1e3
    turns: tuple[Turn, ...] = ()  # a conversation, in place of input and expected
    history: tuple[dict[str, Any], ...] = ()  # earlier messages, as given
    files: dict[str, str] | None = None  # laid out in a fresh folder for each trial
    recorded: Recorded | None = None
    # Readers fill it in: the pictures and PDFs, each under the name by which the case gives it.
    attachments: dict[str, Attachment] | None = None
    # Readers fill it in: variables that something must read, and those that nothing may.
    doubts: SkipJsonSchema[dict[str, Doubt] | None] = field(default=None, repr=False, compare=False)
    place: str = field(default="", repr=False)  # its file and line
    # From a Python module: a pickle of the parts that are not JSON, which only users' code gets.
    objects: str | None = field(default=None, repr=False)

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
        content = [self.input, self.expected, variables, turns, self.history, self.files]
        if self.attachments:  # inline data is part of the content already
            named = self.attachments.items()
            content += [f.digest for name, f in named if f.digest and not name.startswith("data:")]
        return digest(content)

    @property
    def shown_variables(self) -> dict[str, Any]:
        """The variables that steps may see: a column such as `expected_route` is for checks."""
        return {k: v for k, v in self.variables.items() if not _FOR_CHECKS.match(k)}

    @property
    def other_variables(self) -> dict[str, Any]:
        """The variables, but for the one that holds the input under its column's name."""
        return {name: value for name, value in self.variables.items() if value != self.input}


def parse_case(fields: Mapping[str, Any], place: str = "") -> Case:
    """Validate a case's fields, or raise one `UsageError`. `place` serves where they know none."""
    given = {name: value for name, value in fields.items() if value is not None}
    with in_plain_words(fields, place):
        return Case(**{"place": place_of(fields) or place, **given})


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
    attach: Names | None = None  # the columns that name pictures and PDFs; by default any that does
    # For an evalset: its metric settings, or a file of them beside it; by default test_config.json.
    metrics: str | dict[str, Any] | None = None
