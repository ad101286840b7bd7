"""What no rewrite of a prompt may change: passages marked as fixed, and placeholders."""

import re

from evalgate.base.errors import UsageError
from evalgate.base.values import shorten

_OPENING, _CLOSING = r"<!--\s*fixed\s*-->", r"<!--\s*/\s*fixed\s*-->"
_MARK = re.compile(f"({_OPENING})|{_CLOSING}", re.IGNORECASE)
# {{ name }}, {% tag %}, ${NAME}, {name:>3} and %(name)s, which users' own code may fill in.
_PLACEHOLDER = re.compile(
    r"\{\{[^{}\n]*\}\}|\{%[^%\n]*%\}|\$?\{[A-Za-z_][\w.\[\]]*(?:[!:][^{}\s]*)?\}|%\(\w+\)[sdrf]"
)


def fixed_passages(prompt: str, place: str = "") -> list[str]:
    """Return each marked passage, with its marks. Raises UsageError if they do not pair up."""
    passages = []
    start = None
    for mark in _MARK.finditer(prompt):
        if bool(mark[1]) != (start is None):
            raise _unpaired(prompt, mark.start(), place)
        if start is not None:
            passages.append(prompt[start : mark.end()])
        start = mark.start() if mark[1] else None
    if start is not None:
        raise _unpaired(prompt, start, place)
    return passages


def _unpaired(prompt: str, position: int, place: str) -> UsageError:
    line = prompt.count("\n", 0, position) + 1
    fix = "Put each fixed passage between <!-- fixed --> and <!-- /fixed -->."
    return UsageError(f"this mark has no partner. {fix}", f"{place}:{line}")


def placeholders(text: str) -> set[str]:
    """Return the placeholders in a prompt, such as `{name}`, which a rewrite must keep."""
    return set(_PLACEHOLDER.findall(text))


def damage(original: str, rewrite: str) -> str:
    """Say what the rewrite lost or added that it must not have. Empty if it is sound."""
    for passage in fixed_passages(original):
        if passage not in rewrite:
            return f'it changes the fixed passage "{shorten(_MARK.sub("", passage), 40)}"'
    before, after = placeholders(original), placeholders(rewrite)
    if lost := before - after:
        return f"it drops the placeholder {min(lost)}"
    if before and (added := after - before):
        return f"it adds the placeholder {min(added)}, which nothing fills in"
    return ""


def restore(original: str, rewrite: str) -> str:
    """Put back the fixed passages that a model reworded or left out."""
    passages = fixed_passages(original)
    try:
        found = fixed_passages(rewrite)
    except UsageError:
        rewrite, found = _MARK.sub("", rewrite), []
    for passage in found:
        if passage not in passages:
            rewrite = rewrite.replace(passage, "")
    parts = [rewrite.strip()]
    for passage in passages:
        if passage not in rewrite:
            parts.insert(0 if original.lstrip().startswith(passage) else len(parts), passage)
    return "\n\n".join(parts)
