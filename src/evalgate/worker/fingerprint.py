"""Names the version of an evaluator, so that a snapshot's scores are not compared with another's.

It covers the function's text and the values that it refers to, not files that it reads. So under
`--against` it decides nothing: there the revision's own evaluator runs.
"""

import ast
import hashlib
import inspect
import linecache
import re
import sys
from collections.abc import Iterator, Set
from functools import partial
from types import CodeType, ModuleType
from typing import Any

from evalgate.worker.imports import is_library


def fingerprint(function: Any) -> str:
    """Return a digest that an edit of the evaluator changes, and one of its neighbours does not."""
    return hashlib.sha256(ascii(list(_texts(function, {}))).encode()).hexdigest()[:16]


def _texts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, str | bytes | int | float | re.Pattern | None):
        is_path = isinstance(value, str) and value.startswith("/")  # it differs by machine
        yield "" if is_path else repr(getattr(value, "pattern", value))
    elif isinstance(value, Set):
        yield from sorted(text for item in value for text in _texts(item, {}))
    elif id(value) not in seen:
        seen[id(value)] = value
        for part in _parts(value):
            yield from _texts(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value) and not is_library(value.__code__.co_filename):
        return _function_parts(value)
    if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
        return [wrapped]
    kind = value if inspect.isclass(value) else type(value)
    if not _is_own(sys.modules.get(kind.__module__)) or isinstance(value, ModuleType):
        return []
    members = [item for base in kind.__mro__[:-1] for item in vars(base).items()]
    written = [(n, v) for n, v in members if n == "__call__" or not n.startswith("__")]
    return [written, None if kind is value else getattr(value, "__dict__", None)]


def _function_parts(function: Any) -> list[Any]:
    code = function.__code__
    try:
        text: Any = inspect.getsource(code)
    except OSError:  # typed at a prompt
        text = code.co_code, code.co_consts
    names = sorted(set(_names(code)))
    spaces = [function.__globals__]
    spaces += [
        vars(v) for v in map(spaces[0].get, names) if isinstance(v, ModuleType) and _is_own(v)
    ]
    used = [_as_written(name, space) for space in spaces for name in names if name in space]
    captured = inspect.getclosurevars(function).nonlocals if function.__closure__ else {}
    return [text, function.__defaults__, function.__kwdefaults__, dict(captured), used]


def _as_written(name: str, space: dict[str, Any]) -> Any:
    """Take a global by its assignment, as its value may come from the clock or the machine."""
    value = space[name]
    if not callable(value):
        for other in (space, *(vars(m) for m in list(sys.modules.values()) if _is_own(m))):
            if other.get(name) is value and (text := _assignment(name, other.get("__file__", ""))):
                return text
    return value


def _assignment(name: str, file: str) -> list[str]:
    lines = linecache.getlines(file)
    return [
        "".join(lines[statement.lineno - 1 : statement.end_lineno])
        for statement in ast.parse("".join(lines)).body
        if any(getattr(node, "id", "") == name for node in _changed_by(statement))
    ]


def _changed_by(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield what a statement sets or changes, as in `a, b = 1, 2`, `a[0] += 1` or `a.add(1)`."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    single = getattr(call, "func", None) or getattr(statement, "target", None)
    for target in filter(None, getattr(statement, "targets", [single])):
        yield from ast.walk(target)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_own(module: Any) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return bool(file) and not is_library(str(file))
