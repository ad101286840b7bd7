"""What the types of check share. A type is the model of its options, with a method to apply it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, WrapValidator, model_validator

from evalgate.base.errors import suggest
from evalgate.base.files.located import SpelledList
from evalgate.base.values import as_value, at_path
from evalgate.checks.finding import CheckError, Finding
from evalgate.checks.subject import Ask, Subject
from evalgate.spec import Spec


def _keep_spellings(items: Any, validate: Callable[[Any], Any]) -> Any:
    return items if isinstance(items, SpelledList) else validate(items)


Values = Annotated[list[Any], WrapValidator(_keep_spellings)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
DEFAULT_THRESHOLD = 0.7


class CheckType(Spec):
    """The options of one type of check, and what it needs in order to run."""

    parses: ClassVar[bool] = False  # a text output that holds JSON reaches it as a value
    compares_json: ClassVar[bool] = False  # to it, 1.10 is a number and not a text
    reads_output: ClassVar[bool] = True  # if not, `field` has no meaning
    accepts_nothing: ClassVar[bool] = False  # negated, it may pass an empty output
    output_only: ClassVar[bool] = True  # the output and the case are all that it needs

    @property
    def needs_expected(self) -> bool:
        """Whether it compares with the case's `expected`."""
        return False

    def prepare(self, root: Path) -> Any:
        """Load what the check needs, and return whatever beside its options decides its result.

        A ValueError here refuses the check.
        """
        return None

    def slip(self, output: Any, subject: Subject) -> str:
        """Return how to mend a value that missed the output only for the way in which it is typed.

        Asked before a negated check passes, as a ban that can never match would go unnoticed.
        """
        return ""


class SyncCheck(CheckType):
    """A check that waits for nothing."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        """`output` is the subject's, or its `field`. May raise OutputMismatch or CheckError."""
        raise NotImplementedError


class AsyncCheck(CheckType):
    """A check that waits for a model or for users' code."""

    async def examine(self, output: Any, subject: Subject, ask: Ask) -> Finding:
        """As `SyncCheck.examine`. `ask` reaches a judge's model."""
        raise NotImplementedError


class Comparing(CheckType):
    """Compares with `value`, with the case's variable `column`, or else with its `expected`."""

    value: Any = None
    column: str | None = None

    @model_validator(mode="after")
    def _one_value(self) -> Self:
        if self.value is not None and self.column is not None:
            raise ValueError('"value" and "column" are both given. Keep one.')
        if self.value == "":
            raise ValueError('"value" is empty. Fill it, or remove it to use the case\'s expected.')
        return self

    @property
    def needs_expected(self) -> bool:
        return self.value is None and self.column is None

    def prepare(self, root: Path) -> Any:
        if self.value is not None:
            self.read(self.value)

    def read(self, value: Any) -> Any:
        """Turn the value into what the check compares with. Raises ValueError."""
        return value

    def wanted(self, subject: Subject) -> Any:
        """Return what `read` makes of this case's value. Raises CheckError if it is unfit."""
        if self.value is not None:
            return self.read(self.value)
        name = "expected" if self.column is None else self.column
        value = subject.expected if self.column is None else variable(subject, self.column)
        if self.column and subject.spellings and not self.compares_json:
            value = subject.spellings.get(self.column, value)
        if value is None or (isinstance(value, str) and not value.strip()):
            raise CheckError(f'the case\'s "{name}" is empty. Fill it in.')
        try:
            return self.read(value)
        except ValueError as error:
            raise CheckError(f'the case\'s "{name}": {error}') from None


def variable(subject: Subject, column: str) -> Any:
    """Return the case's value in a column, named as in its file or as read. Raises CheckError."""
    if column in subject.variables:
        return subject.variables[column]
    from evalgate.project.cases.table import column_name

    known = {"input": subject.input, "expected": subject.expected, **subject.variables}
    if (name := column_name(column)) in known:
        return known[name]
    raise CheckError(f'the case has no column "{column}". {suggest(column, subject.variables)}')


def same_field(expected: Any, path: str) -> Any:
    """Return the part of `expected` that a field is compared with: all of it, unless it has one."""
    if isinstance(whole := as_value(expected), Mapping):
        with suppress(LookupError):
            return at_path(whole, path)
    return expected
