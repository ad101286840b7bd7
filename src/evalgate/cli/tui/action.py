"""An action of the menu. Its form, its command line and what it runs all follow from this."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from evalgate.project.folder import Project
from evalgate.report.model import Report

Values = Mapping[str, str]  # by the field's label; "" is unset
ON = "on"
_PLACEHOLDERS = ("WORKFLOW", "QUERY", "...")  # a suggested command leaves these to its reader


class FieldChoice(NamedTuple):
    """A value that a field offers, with a note shown beside it."""

    value: str
    note: str = ""


@dataclass(frozen=True)
class Field:
    """One row of a form, and the flag or argument that it becomes."""

    label: str
    flags: str  # the first is the one that is written; none for an argument
    help: str
    unset: str = ""  # what holds while it is empty; if nothing does, the field is required
    # `choice` takes only its choices. `name` also takes other text, but prefers a choice that
    # holds what was typed. `words` repeats its flag, and `path` also offers files.
    kind: Literal["text", "choice", "name", "words", "path", "switch"] = "text"
    choices: Callable[[Project, Values], list[FieldChoice]] | None = None

    def words(self, value: str) -> list[str]:
        """Return the flag with this value. An argument or an empty value gives nothing."""
        if not value or not self.flags:
            return []
        flag = self.flags.split()[0]
        if self.kind == "switch":
            return [flag]
        values = value.split() if self.kind == "words" else [value]
        return [word for each in values for word in (flag, each)]


@dataclass(frozen=True)
class Action:
    """A menu entry: a command, and the fields of its form."""

    title: str
    summary: str
    command: str = ""  # the words after `evalgate`
    fields: tuple[Field, ...] = ()
    preset: Values = field(default_factory=dict)

    def missing(self, values: Values) -> Field | None:
        """Return the first required field that is empty, if any."""
        return next((f for f in self.fields if not (f.unset or values.get(f.label))), None)

    def arguments(self, values: Values) -> list[str]:
        """Return the words after `evalgate`. No value can be taken for a flag."""
        given = [(each, values.get(each.label, "")) for each in self.fields]
        plain = [value for each, value in given if value and not each.flags]
        options = [word for each, value in given for word in each.words(value)]
        if any(value.startswith("-") for value in plain):
            return [*self.command.split(), *options, "--", *plain]
        return [*self.command.split(), *plain, *options]

    def command_line(self, values: Values) -> str:
        """Return the command, quoted so that it can be pasted into a shell."""
        return shlex.join(["evalgate", *self.arguments(values)])

    def read(self, line: str) -> dict[str, str] | None:
        """Return the values behind a command line, if this form can say all that it says."""
        own, words = ["evalgate", *self.command.split()], shlex.split(line)
        if not self.command or words[: len(own)] != own:
            return None
        rest, values = iter(words[len(own) :]), dict[str, str]()
        for word in rest:
            free = (each for each in self.fields if each.label not in values)
            if word.startswith("-"):
                found = next((each for each in free if word in each.flags.split()), None)
                word = ON if found and found.kind == "switch" else next(rest, "")
            else:
                found = next((each for each in free if not each.flags), None)
            if found is None:
                return None
            values[found.label] = "" if word in _PLACEHOLDERS else word
        return values


@dataclass(frozen=True, kw_only=True)
class FileAction(Action):
    """Reads or edits a file, as a shell's own tools would. evalgate has no command for that."""

    perform: Callable[[Project, Values], Report]
    equivalent: Callable[[Project, Values], str]


class Menu(NamedTuple):
    """A titled group of actions on the first screen."""

    title: str
    actions: tuple[Action, ...]
