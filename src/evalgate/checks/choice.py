"""A check for classifiers and multiple choice: which label did the output choose?"""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from evalgate.base.files.located import items_as_typed
from evalgate.base.values import as_text, as_value
from evalgate.checks.base import Comparing, SyncCheck, Values
from evalgate.checks.finding import CheckError, Finding, OutputMismatch, quoted, quoted_list
from evalgate.checks.initials import LETTER_AND_WORD, as_species, options_in, settled
from evalgate.checks.labels import LabelReader, bare_label
from evalgate.checks.subject import Subject
from evalgate.trials.confusion import label_key

_PAIRS = (("yes", "no"), ("true", "false"))
_reader = lru_cache(maxsize=1024)(LabelReader)


class Choice(Comparing, SyncCheck):
    """The output chooses the expected label or letter, and no other."""

    choices: Values | dict[str, Any] | None = None

    def prepare(self, root: Path) -> Any:
        if self.choices is not None:
            names = [label_key(as_text(name)) for name in items_as_typed(self.choices)]
            if len(names) < 2 or not all(names):
                raise ValueError('"choices" needs two labels or more, none of them empty.')
        return super().prepare(root)

    def read(self, value: Any) -> Any:
        value = as_value(value)
        items = items_as_typed(value) if isinstance(value, list) else [value]
        if not items or any(isinstance(item, Mapping | list) for item in items):
            raise ValueError(f"{quoted(value)} is no label. Write one, or a list of accepted ones.")
        accepted = [bare_label(as_text(item)) for item in items]
        if not all(accepted):
            raise ValueError(f"{quoted(value)} has an empty label. Fill it in.")
        options = self._options(accepted)
        reader = _reader(options, self.choices is not None or tuple(dict(options)) in _PAIRS)
        known = [reader.named(label) for label in accepted]
        if None in known:
            listed = quoted_list(self.choices or ())
            raise ValueError(f"{quoted(value)} is not among the choices ({listed}). Add it there.")
        return known, reader

    def _options(self, accepted: list[str]) -> tuple[tuple[str, str], ...]:
        """Return each label with the text that it stands for, if any."""
        if isinstance(self.choices, Mapping):
            return tuple((name, as_text(text)) for name, text in self.choices.items())
        is_letter = all(len(label) == 1 and label.upper() in ascii_uppercase for label in accepted)
        if self.choices is None:
            for pair in _PAIRS:
                if len(accepted) == 1 and label_key(accepted[0]) in pair:
                    return tuple((name, "") for name in pair)
            return tuple((name, "") for name in (ascii_uppercase if is_letter else accepted))
        names = [as_text(name) for name in items_as_typed(self.choices)]
        if is_letter and label_key(accepted[0]) not in map(label_key, names):
            return tuple(zip(ascii_uppercase, names, strict=False))
        return tuple((name, "") for name in names)

    def examine(self, output: Any, subject: Subject) -> Finding:
        accepted, reader = self.wanted(subject)
        wanted = quoted(accepted[0]) if len(accepted) == 1 else f"one of {quoted_list(accepted)}"
        chosen = _chosen(output, reader, subject, accepted)
        if len(chosen) != 1:
            got = f"several ({quoted_list(chosen)})" if chosen else "no choice"
            problem = f"expected {wanted}, got {got} in {quoted(output)}"
            raise OutputMismatch(problem, labels=(accepted[0], ""))
        holds = chosen[0] in accepted
        labels = (chosen[0], chosen[0]) if holds else (accepted[0], chosen[0])
        return Finding(holds, wanted, quoted(chosen[0]), labels=labels)


def _chosen(output: Any, reader: LabelReader, subject: Subject, accepted: list[str]) -> list[str]:
    """Read the choice, telling initials from letters. Raises CheckError if nothing can."""
    if not (reader.letters and LETTER_AND_WORD.search(text := as_text(output))):
        return reader.chosen(output)
    if options := reader.texts or options_in(subject.input) or options_in(subject.variables):
        return reader.chosen(settled(text, options))
    asked = (v for name, v in subject.variables.items() if not name.lower().startswith("expected"))
    case = "\n".join(map(as_text, [subject.input, *asked]))
    as_letter, as_name = reader.chosen(text), reader.chosen(as_species(text, case))
    if as_letter != as_name and any([label] in (as_letter, as_name) for label in accepted):
        raise CheckError(
            f"{quoted(output)} could give an option's letter or a name's initial, and the case "
            "shows no options. List them in its input, or in the check's `choices`."
        )
    return as_name
