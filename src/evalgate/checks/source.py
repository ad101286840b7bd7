"""Fingerprints the source behind a user's evaluator.

A whole file is too much: the agent under test often shares it, and an edit of the agent must not
count as an edit of the check.
"""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from evalgate.base.values import digest
from evalgate.worker.usercode import imported_files

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LIBRARIES = (f"{sys.base_prefix}/lib", f"{sys.prefix}/lib", str(Path(__file__).parents[1]))


def evaluator_digest(function: Any, root: Path) -> str:
    return digest(list(_sources(function, root, set())))


def _sources(target: Any, root: Path, seen: set[int]) -> Iterator[str]:
    """Yield the text of a value, and of all of the user's own code that it leads to."""
    if isinstance(target, str | int | float | None):
        yield repr(target)
        return
    if id(target) in seen:
        return
    seen.add(id(target))
    parts: list[Any] = []
    if isinstance(target, partial):
        parts = [target.func, *target.args, *target.keywords.items()]
    elif isinstance(target, tuple):
        parts = list(target)
    elif inspect.ismethod(target):
        parts = [target.__self__, target.__func__]
    elif inspect.ismodule(target):
        yield _own_text(target)
    elif inspect.isfunction(target) or inspect.isclass(target):
        yield target.__qualname__
        parts = list(_closure(target))
        module = sys.modules.get(target.__module__)
        if text := _own_text(module):
            statements, imported = _reached(text, target)
            yield from statements
            parts += [_settled(vars(module).get(name)) for name in imported]
            # What a function imports inside itself is not among the module's names.
            code, path = (
                ast.parse("\n".join(statements)),
                Path(str(getattr(module, "__file__", ""))),
            )
            yield from (
                file.read_text(errors="replace") for file in imported_files(code, path, root)
            )
        elif inspect.isfunction(target) and not getattr(module, "__file__", None):  # a notebook
            parts += [target.__code__.co_code.hex(), *target.__code__.co_consts]
    elif _own_text(sys.modules.get(type(target).__module__)):
        parts = [type(target), *getattr(target, "__dict__", {}).items()]
    for part in parts:
        yield from _sources(part, root, seen)


def _settled(value: Any) -> Any:
    """Turn an imported collection into what can be followed, in a fixed order."""
    if isinstance(value, set | frozenset):
        return tuple(sorted(map(repr, value)))
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return tuple((key, _settled(item)) for key, item in items)
    return value


def _closure(function: Any) -> Iterator[Any]:
    for cell in getattr(function, "__closure__", None) or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _own_text(module: Any) -> str:
    file = getattr(module, "__file__", None) or ""
    is_own = file.endswith(".py") and not file.startswith(_LIBRARIES) and Path(file).is_file()
    return Path(file).read_text(encoding="utf-8-sig", errors="replace") if is_own else ""


def _reached(text: str, target: Any) -> tuple[list[str], list[str]]:
    """Return the module's statements that the target depends on, and the names that it imports."""
    lines, body = text.split("\n"), ast.parse(text).body
    line = target.__code__.co_firstlineno if inspect.isfunction(target) else 0
    chosen = {node for node in body if _first_line(node) <= line <= (node.end_lineno or 0)}
    names = {target.__qualname__.partition(".")[0]}
    while True:
        names |= {name for node in chosen for name in _names(node)}
        if not (more := {node for node in body if _bound(node) & names} - chosen):
            break
        chosen |= more
    code = [n for n in body if n in chosen and not isinstance(n, ast.Import | ast.ImportFrom)]
    imported = names & {name for node in chosen for name in _imported(node)}
    return ["\n".join(lines[_first_line(n) - 1 : n.end_lineno]) for n in code], sorted(imported)


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _imported(node: ast.AST) -> set[str]:
    aliases = (part for part in ast.walk(node) if isinstance(part, ast.alias))
    return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}


def _bound(node: ast.AST) -> set[str]:
    """Return the names that a statement sets or changes, as in `a = 1`, `a[0] = 1` or `a.add()`."""
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return _names(node)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return _names(node.value.func) if isinstance(node.value.func, ast.Attribute) else set()
    if isinstance(node, ast.alias):
        return _imported(node)
    return {name for child in ast.iter_child_nodes(node) for name in _bound(child)}
