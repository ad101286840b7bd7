"""Jinja templates over JSON values. What is filled in is never itself a template."""

import re
from collections.abc import Mapping
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.values import as_text

_FUEL = 200_000  # instructions for one rendering


class RenderError(Exception):
    """The values do not fit the template."""


class Template:
    """A parsed template. Bad syntax raises UsageError.

    `paths` holds the dotted names that it reads, and `required` the variables that have no default.
    """

    def __init__(self, source: str, place: str = "") -> None:
        import minijinja

        self.source = source
        self.place = place
        self._failure = minijinja.TemplateError
        self._engine = minijinja.Environment(
            fuel=_FUEL,
            undefined_behavior="strict",
            keep_trailing_newline=True,
            finalizer=as_text,
            pycompat=False,
            reload_before_render=False,
        )
        try:
            self._engine.add_template("prompt", source)
            used = self._engine.undeclared_variables_in_template("prompt", nested=True)
        except self._failure as error:
            problem = f"line {error.line} of the template is not valid: {error.detail}."
            fix = "Put literal braces between {% raw %} and {% endraw %}."
            raise UsageError(f"{problem} {fix}", place) from None
        self.paths = frozenset(used - {"range", "dict", "namespace", "loop"})
        names = {path.partition(".")[0] for path in self.paths}
        self.required = frozenset(name for name in names if not self._has_fallback(name))

    def _has_fallback(self, name: str) -> bool:
        pattern = rf"\b{re.escape(name)}\s*(\|\s*(default|d)\b|is\s+(not\s+)?(un)?defined)"
        return re.search(pattern, self.source) is not None

    def render(self, values: Mapping[str, Any]) -> str:
        """Fill it in. Raises RenderError for a missing value, or for too much work."""
        try:
            return self._engine.render_template("prompt", **values)
        except self._failure as error:
            start, end = error.range or (0, 0)
            part = self.source.encode()[start:end].decode(errors="replace")
            problem = error.detail or error.message.partition(" (in ")[0]
            raise RenderError(f'{self.place}: cannot fill in "{part}": {problem}') from None
