"""A check as users write it. `evalgate.checks` knows each type's own options."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from evalgate.base.files.located import Located
from evalgate.spec.base import Spec, snake_case

OnFail = Literal["block", "flag", "retry"]


class Check(Spec):
    """The keys that every check has. Any others are its type's options."""

    model_config = ConfigDict(extra="allow")
    text_keys = ("value", "pattern")

    type: str
    name: str | None = None  # its name in scores and rules; by default the type
    step: str | None = None  # at the end of a workflow: whose output to look at
    field: str | None = None  # a path into a JSON output
    # Look at all that was said. Left out of dumps when off, as cases' ids are made from those.
    all_messages: bool = Field(False, exclude_if=lambda on: not on)
    required: bool = True  # false makes it a tracked metric only
    negate: bool = False
    message: str | None = None  # said when it fails
    on_fail: OnFail | None = None  # on a step: overrides the step's own
    max_retries: int | None = Field(None, ge=0, le=10)

    _lines: dict[str, int] | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _remember_lines(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        check = validate(data)
        if isinstance(data, Located) and data.key_lines:
            check._lines = {snake_case(key): line for key, line in data.key_lines.items()}
        return check

    @property
    def options(self) -> Located:
        """The keys that belong to its type, with the lines that they were written on."""
        options = Located(self.model_extra or {}, file=self.place)
        file, _, line = self.place.rpartition(":")
        if self._lines and line.isdigit():
            options.file, options.line, options.key_lines = file, int(line), self._lines
        return options
