"""promptfoo's tests as cases. Each assertion becomes a check, or is recorded as lost."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located, items_as_typed
from evalgate.base.files.text import display_path
from evalgate.base.template import Template
from evalgate.base.values import as_text, shorten
from evalgate.checks import CheckBuilder
from evalgate.commands.init.conversion import Conversion, slug, unused
from evalgate.commands.init.promptfoo_prompts import Prompt
from evalgate.commands.init.shapes import listed, mapping, take_mapping
from evalgate.project.cases.attachments import SUFFIXES as ATTACHED
from evalgate.project.cases.documents import read_items
from evalgate.project.cases.promptfoo import assertion_of_cell, check_of_assertion
from evalgate.project.cases.promptfoo_tests import FILE, expand_test, file_value, names_code
from evalgate.project.cases.sources import find_files
from evalgate.project.cases.table import TABLES, column_name, read_table
from evalgate.spec import Check, parse

LOST_CHECK = "lost-check"  # the tag of a case that had an assertion which did not carry over
_OWN_CHECK = "Write it as a check; a `python` check can do anything."
_FOR_THE_GRADER = ("provider", "rubricPrompt")
_COLUMNS = {"__description": "description", "__provider_output": "providerOutput"}
_MAX_FILES_DEEP = 8


class CaseConverter:
    """Turns `defaultTest` into the workflow's checks, and `tests` and `scenarios` into cases."""

    def __init__(self, new: Conversion, default: Located, prompts: list[Prompt]) -> None:
        self._new, self._default = new, default
        self._folders = new.source.parent, new.project.root
        self._prompted = {name for one in prompts for name in Template(one.template).required}
        self._ids: set[str] = set()
        self._shared = self._variables(default)

    def convert(self, config: Located) -> None:
        """Take `tests` and `scenarios` out of the configuration, and add the cases."""
        new, place = self._new, config.place("tests")
        (default,) = self._expanded(self._default.holding({**self._default, "vars": None}))
        new.workflow["checks"] = self._checks(default)[0]
        new.lose_rest({k: v for k, v in default.items() if k != "description"}, "defaultTest.")
        tests = list(self._tests(config.pop("tests", None), place, 0))
        for scenario in self._tests(config.pop("scenarios", None), place, 0):
            inner = list(self._tests(scenario.get("tests"), place, 0)) or [Located(file=place)]
            for shared in self._tests(scenario.get("config"), place, 0):
                tests += (self._merged(shared, test) for test in inner)
        rows = [self._row(one) for test in tests for one in self._with_shared(test)]
        if not rows:
            new.lose("the cases, as no test carried over", place, "Add `cases` to the workflow.")
            return
        self._fit_to_templates(rows)
        new.add_cases(
            [{key: value for key, value in row.items() if value or key == "input"} for row in rows]
        )

    def _tests(self, given: Any, place: str, depth: int) -> Iterator[Located]:
        for item in listed(given):
            name = item.get("path") if isinstance(item, dict) else item
            if not isinstance(name, str):
                yield mapping(item, "tests", place)
            elif names_code(name) or re.match(r"(?!file:)\w+://", name) or depth > _MAX_FILES_DEEP:
                self._new.lose(f'the tests in "{name}"', place, "Save them as CSV, JSON or YAML.")
            else:
                for path in find_files(name.removeprefix(FILE), self._folders, place):
                    yield from self._in_file(path, depth)

    def _in_file(self, path: Path, depth: int) -> Iterator[Located]:
        if path.suffix.lower() not in TABLES:
            for place, item in read_items(path)[0]:
                yield from self._tests([item], place, depth + 1)
            return
        table = read_table(path, ["__expected", "__expected1", *self._prompted])
        for line, cells in table.rows:
            test = Located({"vars": {}, "assert": []}, file=display_path(path), line=line)
            for column, cell in zip(table.columns, cells, strict=True):
                if not column.startswith("__"):
                    test["vars"][column] = cell
                elif cell.strip() and column.startswith("__expected"):
                    test["assert"].append(assertion_of_cell(cell))
                elif cell.strip() and column.startswith("__metadata:"):
                    test.setdefault("metadata", {})[column.partition(":")[2].strip("[]")] = cell
                elif cell.strip():
                    test[_COLUMNS.get(column, column)] = cell
            yield test

    def _variables(self, test: Located) -> dict[str, Any]:
        given = test.get("vars")
        if isinstance(given, dict | None):
            return dict(given or {})
        files = (FILE + str(name).removeprefix(FILE) for name in listed(given))
        values = (file_value(name, test.place("vars"), self._folders) for name in files)
        return {k: v for one in values for k, v in mapping(one, "vars", test.place()).items()}

    def _merged(self, shared: Located, test: Located) -> Located:
        assertions = [*listed(shared.get("assert")), *listed(test.get("assert"))]
        variables = self._variables(shared) | self._variables(test)
        return test.holding({**shared, **test, "vars": variables, "assert": assertions})

    def _with_shared(self, test: Located) -> Iterator[Located]:
        if not test.keys() & {"vars", "assert", "description", "providerOutput", "$ref"}:
            test = test.holding({"vars": dict(test)})  # a row of bare variables
        options = {"disableVarExpansion": self._default["options"].get("disableVarExpansion")}
        options |= mapping(test.get("options"), "options", test.place())
        variables = self._shared | self._variables(test)
        whole = {
            **test,
            "vars": variables,
            "options": options,
            "assert": listed(test.get("assert")),
        }
        return self._expanded(test.holding(whole))

    def _expanded(self, test: Located) -> Iterator[Located]:
        for one in expand_test(test, test.place(), self._folders, self._new.lose):
            yield test.holding(one)

    def _row(self, test: Located) -> dict[str, Any]:
        checks, is_whole = self._checks(test)
        metadata = take_mapping(test, "metadata").items()
        tags = [f"{key}:{shorten(one, 40)}" for key, value in metadata for one in listed(value)]
        name = slug(as_text(test.pop("description", None)))
        self._ids.add(name := unused(name, self._ids) if name else "")
        row = {
            "id": name,
            "variables": {key: self._located(value) for key, value in test.pop("vars").items()},
            "checks": checks,
            "tags": tags if is_whole else [*tags, LOST_CHECK],
        }
        if "output" in test:
            self._new.lose('"providerOutput"', test.place(), "A workflow with no steps scores it.")
            row["output"] = test.pop("output")
        self._new.lose_rest(test, "tests.")
        return row

    def _located(self, value: Any) -> Any:
        """A picture's path must lead to it from the new file."""
        if isinstance(value, str) and value.startswith(FILE) and value.lower().endswith(ATTACHED):
            return self._new.from_root(self._new.source.parent / value.removeprefix(FILE))
        return value

    def _checks(self, test: Located) -> tuple[list[dict[str, Any]], bool]:
        """Take the assertions out, and return their checks and whether none was lost."""
        given = listed(test.pop("assert", None))
        checks = [self._check(mapping(one, "assert", test.place())) for one in given]
        return [check for check in checks if check], all(checks)

    def _check(self, assertion: Located) -> dict[str, Any] | None:
        new, place = self._new, assertion.place()
        name = f'assertion "{assertion.get("type") or assertion.get("$ref")}"'
        for key in _FOR_THE_GRADER:
            if assertion.pop(key, None):
                new.lose(f'"{key}" of the {name}', place, "The workflow's `judge_model` grades it.")
        if isinstance(assertion.get("value"), list):
            assertion["value"] = items_as_typed(assertion["value"])
        try:
            check = check_of_assertion(assertion, place)
            CheckBuilder(new.project.code).build([parse(Check, check)])
        except UsageError:
            others = sorted(assertion.keys() & {"transform", "contextTransform", "config"})
            new.lose(name + (f' with "{others[0]}"' if others else ""), place, _OWN_CHECK)
            return None
        return {k: value for k, value in check.items() if value is not False or k == "required"}

    def _fit_to_templates(self, rows: list[dict[str, Any]]) -> None:
        """Spell variables as templates do; one that a test lacks is empty, as in promptfoo."""
        templates = as_text([self._new.workflow, *(row["checks"] for row in rows)])
        used = self._prompted | set(re.findall(r"\{\{\s*(\w+)", templates))
        spelled = {column_name(name): name for name in sorted(used)}
        for row in rows:
            given = row["variables"].items()
            row["variables"] = {k if k in used else spelled.get(k, k): v for k, v in given}
        lacking = (
            name for name in sorted(self._prompted) for row in rows if name not in row["variables"]
        )
        self._new.workflow["data"] = dict.fromkeys(lacking, "")
        for name in ("expected", "input"):
            is_shown = name == "expected" and name in self._prompted
            if not is_shown and all(row["variables"].get(name) is not None for row in rows):
                rows[:] = [
                    {"id": row["id"], name: row["variables"].pop(name), **row} for row in rows
                ]
