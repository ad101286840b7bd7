"""gategrid's cases and evaluators, read from their source. None of it is run."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, read_text
from evalgate.base.files.yaml import read_yaml
from evalgate.commands.init.conversion import Conversion
from evalgate.project.cases.columns import USUAL_NAMES
from evalgate.project.cases.other_tools import file_edit_as_ours, is_file_edit

_INPUTS = ("input", "user_prompt", "instruction", *USUAL_NAMES["input"])


class _Marked(NamedTuple):
    """A function or class under one of gategrid's decorators."""

    name: str
    path: Path
    place: str
    options: dict[str, Any]  # those that are written out
    is_whole: bool  # none of its options is computed


def read_cases(new: Conversion, root: Path, ids: list[str]) -> list[dict[str, Any]]:
    """Return the cases with these ids, and record each one that is not found."""
    known: dict[str, dict[str, Any]] = {}
    for path in sorted((root / "cases").rglob("*.y*ml")):
        if is_file_edit(item := read_yaml(path)):
            row = file_edit_as_ours(item, display_path(path))
            name = str(row["id"] or path.stem)
            known[name] = row | {"id": name}
    for one in _marked(root / "cases", "case"):
        data = one.options.get("data") or {}
        if one.is_whole and isinstance(data, dict):
            row = {"id": str(one.options.get("id", one.name)), "tags": one.options.get("tags")}
            row["input"] = next((data[name] for name in _INPUTS if name in data), data or row["id"])
            row["expected"] = data.get("expected")
            row["variables"] = {k: v for k, v in data.items() if k not in ("input", "expected")}
            module = one.path.relative_to(root / "cases").with_suffix("").parts
            qualified = ".".join((*module[: -1 if module[-1] == row["id"] else None], row["id"]))
            for name in (row["id"], qualified):
                known[name] = {k: v for k, v in (row | {"id": name}).items() if v not in (None, {})}
    for name in ids:
        if name not in known:
            new.lose(f'case "{name}"', instead="Code makes it. Write it into the file of cases.")
    return [known[name] for name in ids if name in known]


def read_evaluators(new: Conversion, root: Path) -> list[dict[str, Any]]:
    """Return a check for each evaluator. Until it is rewritten it is an error, never a pass."""
    checks = []
    for one in _marked(root / "evaluators", "evaluator"):
        name = str(one.options.get("id", one.name))
        function = f"{new.from_root(one.path).removesuffix('.py').replace('/', '.')}:{one.name}"
        check = {"type": "python", "name": name, "function": function}
        checks.append(check | ({"required": False} if one.options.get("role") == "metric" else {}))
        instead = "A check names it. Make it take one Subject, and import from evalgate.api."
        new.lose(f'evaluator "{name}"', one.place, instead)
    for path, tree in _modules(root / "evaluators"):
        for node in ast.walk(tree):
            is_ready_made = isinstance(node, ast.ImportFrom) and "contrib" in (node.module or "")
            if is_ready_made and "file_edit" not in (line := ast.unparse(node)):
                new.lose(line, display_path(path), "Write what it checks as a check.")
    return checks


def _modules(folder: Path) -> Iterator[tuple[Path, ast.Module]]:
    for path in sorted(folder.rglob("*.py")):
        try:
            yield path, ast.parse(read_text(path))
        except SyntaxError as error:
            place = f"{display_path(path)}:{error.lineno}"
            raise UsageError(f"not valid Python: {error.msg}. Correct it.", place) from None


def _marked(folder: Path, decorator: str) -> Iterator[_Marked]:
    for path, tree in _modules(folder):
        for node in ast.walk(tree):
            marks = [(mark, node) for mark in getattr(node, "decorator_list", ())]
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
                marks = [(node.value.func, node.targets[0])]  # judge = evaluator(...)(Judge())
            for mark, target in marks:
                called = mark.func if isinstance(mark, ast.Call) else mark
                if ast.unparse(called).rpartition(".")[2] == decorator:
                    name = getattr(target, "name", None) or ast.unparse(target)
                    place = f"{display_path(path)}:{mark.lineno}"
                    yield _Marked(name, path, place, *_literal(getattr(mark, "keywords", [])))


def _literal(keywords: list[ast.keyword]) -> tuple[dict[str, Any], bool]:
    options = {}
    for keyword in keywords:
        try:
            options[keyword.arg or ""] = ast.literal_eval(keyword.value)
        except (ValueError, TypeError):
            continue
    return options, len(options) == len(keywords) and "" not in options
