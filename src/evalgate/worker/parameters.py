"""Decides from a step's signature what each of its parameters gets."""

import inspect
import re
from collections.abc import Callable, Mapping
from copy import copy
from inspect import Parameter
from typing import Any

_HISTORY = re.compile(
    r"((chat|conversation|message|dialog|dialogue|earlier|past|prev|previous|prior)_)?"
    r"(history|messages|msgs|conversation)|(earlier|past|previous|prior)_turns"
)
_CONTEXT = re.compile(r"\bContext\b")
_FLAG = re.compile(r"(Optional\[)?(bool|int)\b")
_NOT_DICTS = re.compile(r"^(Optional\[)?str\b|[tT]uple\[(?![^\]]*\.\.\.)|\[str\]|[lL]ist\[[lL]ist")


def roles_of(parameters: list[Parameter]) -> dict[str, str]:
    """Map names to `input`, `chat`, `context`, `history` or `other_history`. Others get nothing.

    `chat` is the history and the input in one list. `other_history` wants what is not a list of
    messages, such as text or pairs, and gets nothing.
    """
    roles: dict[str, str] = {}
    for at, each in enumerate(parameters):
        is_second = at == 1 and each.kind <= each.POSITIONAL_OR_KEYWORD
        is_required, kind = each.default is each.empty, _type_of(each)
        if not at or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        if _CONTEXT.search(kind):
            roles[each.name] = "context"
        elif _HISTORY.fullmatch(each.name) and not _FLAG.match(kind):
            roles[each.name] = "other_history" if _NOT_DICTS.search(kind) else "history"
        # An optional parameter is the user's own, unless it is the second and is named for us.
        elif sum((is_second, is_required, each.name in ("context", "ctx"))) >= 2:
            roles[each.name] = "context"
    for first in parameters[:1]:
        is_chat = first.name == "messages" and not (roles or _NOT_DICTS.search(_type_of(first)))
        roles[first.name] = "chat" if is_chat and first.kind != first.VAR_POSITIONAL else "input"
    return roles


def arguments_for(
    function: Callable[..., Any], roles: Mapping[str, str], given: Any, context: Any, history: Any
) -> inspect.BoundArguments:
    """Bind a call. With no earlier turns, an optional `history` gets a copy of its default."""
    bound = inspect.signature(function).bind_partial(given)
    bound.apply_defaults()
    for name, role in roles.items():
        if role == "context":
            bound.arguments[name] = context
        elif role == "history":
            bound.arguments[name] = history or copy(bound.arguments.get(name, []))
    return bound


def _type_of(parameter: Parameter) -> str:
    """Return the annotation as text, or else the type of the default."""
    if (kind := parameter.annotation) is parameter.empty:
        kind = type(parameter.default)
    return kind if isinstance(kind, str) else inspect.formatannotation(kind).replace("typing.", "")
