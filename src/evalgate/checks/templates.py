"""Options that hold templates, such as `value: "{{ rival }}"`. They are filled in for each case."""

import re
from pathlib import Path
from typing import Any, Generic, TypeVar

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.located import Located, items_as_typed
from evalgate.base.template import RenderError, Template, compile_texts, fill_in, templates_in
from evalgate.base.values import as_text
from evalgate.checks.base import CheckType
from evalgate.checks.finding import CheckError
from evalgate.checks.patterns import Regex
from evalgate.checks.structure import is_blank
from evalgate.checks.subject import Subject
from evalgate.spec import parse

T = TypeVar("T", bound=CheckType)
# Braces alone stay text, so that a check can look for "{{" or for {{.*}}.
_TEMPLATE = re.compile(r"""\{\{-?\s*(?:[^\W\d]|["'(])|\{%-?\s*[a-z]""")
_FIXED = ("model", "panel", "function", "column")  # needed before any case is known
_NOTES = ("description", "title", "examples")  # of a JSON Schema


class OptionTemplates(Generic[T]):
    """One check's options, with a template in place of each text that holds one."""

    def __init__(self, kind: type[T], written: Located, root: Path) -> None:
        """Raises UsageError if a template is not valid."""
        self._kind, self._written, self._root = kind, written, root
        self._options = {}
        for key, value in written.items():
            is_pattern = issubclass(kind, Regex) and key in ("pattern", "value")
            shown = (lambda part: re.escape(as_text(part))) if is_pattern else as_text

            def compile_one(text: str, key: str = key, shown: Any = shown) -> Template | str:
                return Template(text, written.place(key), shown) if _TEMPLATE.search(text) else text

            if isinstance(value, list) and not kind.compares_json:
                value = items_as_typed(value)
            skipped = _NOTES if key == "schema" else ()
            compiled = value if key in _FIXED else compile_texts(value, compile_one, skipped)
            if templates_in(compiled):
                self._options[key] = compiled
        self.needed = {name for t in templates_in(self._options) for name in t.required}
        self.names = {
            path.partition(".")[0] for t in templates_in(self._options) for path in t.paths
        }

    @classmethod
    def of(cls, kind: type[T], written: Located, root: Path) -> "OptionTemplates[T] | None":
        """Return the templates among the options, or None if there are none."""
        if not _TEMPLATE.search(repr(written).replace("\\n", " ")):
            return None
        return found if (found := cls(kind, written, root))._options else None

    def filled(self, subject: Subject) -> T:
        """Return the options for this case. Raises CheckError if it lacks what they need."""
        given = {"input": subject.input, "expected": subject.expected}
        values = {**subject.variables, **{k: v for k, v in given.items() if v is not None}}
        for name in sorted(self.needed):
            if name not in values:
                fix = "For literal braces, put them between {% raw %} and {% endraw %}."
                problem = f'the check uses "{name}", which the case does not have.'
                raise CheckError(f"{problem} {suggest(name, values)} {fix}")
            if is_blank(values[name]):
                raise CheckError(f'the case\'s "{name}" is empty. Fill it in.')
        try:
            filled = fill_in(self._options, values, subject.spellings, self._kind.compares_json)
            if empty := next((key for key, value in filled.items() if is_blank(value)), None):
                raise ValueError(f'"{empty}" comes out empty for this case. Fill it in.')
            options = parse(self._kind, dict(self._written) | filled)
            options.prepare(self._root)
        except (RenderError, UsageError, ValueError) as error:
            raise CheckError(str(error)) from None
        return options
