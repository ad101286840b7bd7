"""Jinja templates over JSON values. What is filled in is never itself a template."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.values import as_text, at_path

_FUEL = 200_000  # instructions for one rendering
_LONE_VALUE = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
_TAG = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)


class RenderError(Exception):
    """The values do not fit the template."""


class Template:
    """A parsed template. Bad syntax raises UsageError.

    `paths` holds the dotted names that it reads, and `required` the variables that have no default.
    """

    def __init__(self, source: str, place: str = "", shown: Callable[[Any], str] = as_text) -> None:
        """`shown` turns each value that is filled in into text."""
        import minijinja

        self.source = source
        self.place = place
        self._failure = minijinja.TemplateError
        self._engine = minijinja.Environment(
            fuel=_FUEL,
            undefined_behavior="strict",
            keep_trailing_newline=True,
            finalizer=shown,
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
        worked_on = " ".join(_TAG.findall(_LONE_VALUE.sub("", source)))
        self._only_shown = names - set(re.findall(r"\w+", worked_on))

    def _has_fallback(self, name: str) -> bool:
        pattern = rf"\b{re.escape(name)}\s*(\|\s*(default|d)\b|is\s+(not\s+)?(un)?defined)"
        return re.search(pattern, self.source) is not None

    def render(self, values: Mapping[str, Any], spellings: Mapping[str, str] | None = None) -> str:
        """Fill it in. Raises RenderError for a missing value, or for too much work.

        `spellings` holds numbers as they were typed, such as 1.10. Where the template does no more
        than show one, it shows that.
        """
        if spellings:
            values = {
                k: spellings.get(k, v) if k in self._only_shown else v for k, v in values.items()
            }
        try:
            return self._engine.render_template("prompt", **values)
        except self._failure as error:
            start, end = error.range or (0, 0)
            part = self.source.encode()[start:end].decode(errors="replace")
            problem = error.detail or ("too much work" if error.kind == "OutOfFuel" else error.kind)
            raise RenderError(f'{self.place}: cannot fill in "{part}": {problem}') from None


def compile_texts(
    value: Any, compile_one: Callable[[str], Any], skipped: Collection[str] = ()
) -> Any:
    """Return a JSON value with `compile_one` applied to each text, but under `skipped` keys."""
    if isinstance(value, dict):
        return {
            key: item
            if key in skipped and not isinstance(item, dict)
            else compile_texts(item, compile_one, skipped)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [compile_texts(item, compile_one, skipped) for item in value]
    return compile_one(value) if isinstance(value, str) else value


def templates_in(value: Any) -> list[Template]:
    """Return the templates in what `compile_texts` made."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [template for item in items for template in templates_in(item)]
    return [value] if isinstance(value, Template) else []


def fill_in(
    value: Any, values: Mapping[str, Any], spellings: Mapping[str, str] | None, as_json: bool = True
) -> Any:
    """Render every template in a value. A lone `{{ name }}` keeps its type: a list stays a list.

    Without `as_json`, a lone number with a spelling of its own is that text.
    """
    if isinstance(value, dict):
        return {key: fill_in(item, values, spellings, as_json) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_in(item, values, spellings, as_json) for item in value]
    if not isinstance(value, Template):
        return value
    text = value.render(values, spellings)
    if not (lone := _LONE_VALUE.fullmatch(value.source)) or lone[1].partition(".")[0] not in values:
        return text
    return (not as_json and (spellings or {}).get(lone[1])) or at_path(values, lone[1])
