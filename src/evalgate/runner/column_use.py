"""Refuses columns that would go wrong in silence, by what the workflow and its code read.

Code is only searched as text. Where it may read a column, the column counts as read.
"""

import inspect
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.values import shorten
from evalgate.checks.json_values import is_number, parsed
from evalgate.checks.judges import Rubric
from evalgate.checks.python import Python
from evalgate.project.cases.error_values import failed_formula
from evalgate.project.cases.identity import content_id
from evalgate.project.cases.table import TABLES, column_name
from evalgate.project.fingerprint import project_files
from evalgate.project.outputs import is_source
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.system import System
from evalgate.spec import Case

_NOT_CODE = (".md", ".yaml", ".yml", ".toml")
# NAME as a key, an attribute or a parameter, and not as any word or text.
_AS_KEY = r"""(?:\[|\b(?:get|pop)\(|json:)\s*["']NAME["']|\.NAME\b|[{(,]\s*NAME\s*[,:=)}]"""
_IN_A_WORKFLOW = r"""(?:\{[{%][^}]*|\b(?:column|expected|input)["']?:\s*["']?)\bNAME\b"""
_ANY_VARIABLE = r"""\.variables\b(?!(?:\[|\.get\()\s*["'][^"']*["']\s*[\],)])"""


class ColumnUse:
    """Tells which of a case's variables a system reads. Files are opened only in doubt."""

    def __init__(self, loaded: LoadedWorkflow, system: System) -> None:
        self._loaded, self._system, self._steps = loaded, system, system.prepared_steps
        paths = (path for one in self._steps for each in one.templates for path in each.paths)
        self._in_prompts = {path.partition(".")[0] for path in paths}
        self._has_own_step = not all(one.model for one in self._steps)
        self._searched: dict[tuple[str, bool], bool] = {}

    def header_doubts(self, cases: Iterable[Case]) -> Iterator[str]:
        """Refuse a table whose first row nothing shows to be a header, as it may be a case.

        A user's own step gets a note instead: a server or a prompt file may know the names.
        """
        tables: dict[str, list[Case]] = {}
        for case in cases:
            if case.input is None and case.expected is None and not (case.turns or case.checks):
                tables.setdefault(case.place.rpartition(":")[0], []).append(case)
        for file, rows in tables.items():
            if file.lower().endswith((*TABLES, ".txt")) and not self._has_header(rows):
                row = f"the first row ({shorten(', '.join(rows[0].variables))})"
                fix = "If it is a case, add a header above it, such as input,expected."
                if self._has_own_step:
                    yield f"{file}: {row} was taken for the header. {fix}"
                    continue
                raise UsageError(
                    f"{row} has no known column name, and nothing reads a column by its name. "
                    f"{fix} If it is the header, use --column input=NAME, give the step a "
                    "`prompt`, or add an `id` column.",
                    file,
                )

    def require_no_error_values(self, case: Case) -> None:
        """Refuse a failed formula in a variable that is sent or compared with."""
        for name, doubt in (case.doubts or {}).items():
            if doubt == "error_value" and name in case.variables and self._is_read(name, case):
                raise failed_formula(name, case.variables[name], case.place)

    def require_expectations_read(self, case: Case) -> None:
        """Refuse a key such as `must_contain` that no check, template or code reads."""
        for name, doubt in (case.doubts or {}).items():
            if doubt == "expectation" and not (self._is_read(name, case) or self._is_shared(name)):
                raise UsageError(
                    f'"{name}" looks like an expectation, but nothing reads it. Add a check such '
                    f"as {{type: {_check_for(name)}}}. If it is a remark, rename "
                    f"it to {name}_note, or put it under `variables`.",
                    case.place,
                )

    def _is_shared(self, name: str) -> bool:
        """Tell whether a variant reads it, or another workflow, which may have the same cases."""
        return self._is_written(_IN_A_WORKFLOW, name, in_workflows=True) or (
            self._is_written(r"\bfunction\W?:", name, in_workflows=True)
            and self._is_written(_AS_KEY, name)
        )

    def _has_header(self, rows: list[Case]) -> bool:
        names = rows[0].variables.keys()
        if any(r.recorded or r.tags or r.split or r.files or r.history for r in rows):
            return True
        if not rows[0].id.startswith(content_id(rows[0])):  # it has an id column
            return True
        if names & (self._in_prompts | self._in_checks(rows[0])):
            return True
        if self._steps and not self._has_own_step:
            return False
        return any(row.attachments for row in rows) or any(
            all(is_number(parsed(row.variables.get(name))) for row in rows)
            or self._is_written(_AS_KEY, name)
            for name in names
        )

    def _in_checks(self, case: Case) -> set[str]:
        names: set[str] = set()
        for checker in self._system.checkers(case):
            names |= {checker.column, column_name(checker.column)} if checker.column else set()
            names |= checker.templates.names if checker.templates else set()
        return names

    def _is_read(self, name: str, case: Case) -> bool:
        if name in self._in_prompts or name in self._in_checks(case):
            return True
        options = [checker.options for checker in self._system.checkers(case)]
        rubrics = (str(one.rubric) for one in options if isinstance(one, Rubric))
        if case.input is None and any(re.search(_spelt(name), text) for text in rubrics):
            return True  # the judge is shown all the variables, and told about this one
        functions = [one.function for one in options if isinstance(one, Python)]
        for one in self._steps if name in case.shown_variables else ():
            if case.input is None and not (case.turns or one.templates):
                return True  # it is sent all the variables
            if one.function and one.function.description["takes_context"]:
                functions.append(self._loaded.functions.get(one.step.id) or one.step.python or "")
        return bool(functions) and (
            not all(map(self._can_see, functions))
            or self._is_written(rf"\bNAME\b|{_ANY_VARIABLE}", name)
        )

    def _can_see(self, function: Any) -> bool:
        """Tell whether a function, or `module:name`, lies in the files that are searched."""
        if not isinstance(function, str):
            return _file_of(function) in self._code_files
        module = function.partition(":")[0].removesuffix(".py").replace(".", "/")
        return module in self._modules

    @cached_property
    def _code_files(self) -> set[Path]:
        files = project_files(self._loaded.project)
        given = filter(None, map(_file_of, self._loaded.functions.values()))
        return {*given, *(f for f in files if is_source(f.name) and f.suffix not in _NOT_CODE)}

    @cached_property
    def _modules(self) -> set[str]:
        """Each file under every name by which it might be imported."""
        paths = (f.parent if f.stem == "__init__" else f.with_suffix("") for f in self._code_files)
        return {"/".join(path.parts[at:]) for path in paths for at in range(len(path.parts))}

    def _is_written(self, form: str, name: str, *, in_workflows: bool = False) -> bool:
        key = form.replace("NAME", _spelt(name)), in_workflows
        if key not in self._searched:
            self._searched[key] = any(map(re.compile(key[0]).search, self._texts(in_workflows)))
        return self._searched[key]

    def _texts(self, of_workflows: bool) -> Iterator[str]:
        if of_workflows:
            own = self._loaded.path
            files = {*self._loaded.project.workflow_files(builtin=False).values()} - {own}
            yield repr(self._loaded.workflow.variants)
        else:
            files = self._code_files
            yield from (word for one in self._steps for word in one.argv)
        for file in files:
            with suppress(OSError):
                yield file.read_text("utf-8", errors="replace")


def _spelt(name: str) -> str:
    return "(?i:{})".format("[ _-]?".join(map(re.escape, name.split("_"))))


def _file_of(function: Any) -> Path | None:
    with suppress(TypeError, OSError):
        if (file := inspect.getsourcefile(function)) and Path(file).is_file():
            return Path(file)
    return None


def _check_for(name: str) -> str:
    """Suggest the check that a key's name asks for."""
    if re.search(r"(?i)rubric|criteria", name):
        return f'judge, rubric: "{{{{ {name} }}}}"'
    is_ban = re.search(r"(?i)not|forbid|banned|disallowed|prohibited", name)
    if "tool" in name.lower():
        whole = f'forbidden_tools, tools: "{{{{ {name} }}}}"'
        return whole if is_ban else f"tool_calls, column: {name}"
    return f"contains_any, column: {name}, negate: true" if is_ban else f"contains, column: {name}"
