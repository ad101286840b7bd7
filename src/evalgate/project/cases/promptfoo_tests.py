"""What promptfoo does with a test before it runs it: files are read, and lists multiplied out."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.files.text import read_text
from evalgate.project.cases.attachments import SUFFIXES as ATTACHED
from evalgate.project.cases.documents import read_value

# Given what cannot be carried over, and its place, it raises or makes a note.
Lose = Callable[[str, str], None]
FILE = "file://"
CODE = (".js", ".cjs", ".mjs", ".ts", ".py", ".rb")
_MAX_COMBINATIONS = 10_000
_NO_EQUAL = ("threshold", "provider", "providers", "prompts", "assertScoringFunction")
_HARMLESS_OPTIONS = ("runSerially", "disableVarExpansion", "disableConversationVar")


def is_promptfoo_test(item: Any) -> bool:
    """Tell whether a value is written as promptfoo's tests are."""
    return isinstance(item, Mapping) and ("vars" in item or "assert" in item)


def refuse(what: str, place: str) -> None:
    """Refuse a part of a test, as leaving it out could change a verdict."""
    raise UsageError(
        f"promptfoo's {what} cannot be run here. Remove it, or let `evalgate init --from` list "
        "all that does not carry over.",
        place,
    )


def expand_test(
    test: Mapping[str, Any], place: str, folders: tuple[Path, ...], lose: Lose = refuse
) -> Iterator[dict[str, Any]]:
    """Yield the rows that a test stands for. `file://` paths start at one of `folders`."""
    row = test.holding(test) if isinstance(test, Located) else Located(test, file=place)
    options: Mapping[str, Any] = {}
    if "input" not in row:  # beside an input, these are a user's own variables
        options = _without_settings(row, lose)
    if "providerOutput" in row:
        row["output"] = row.pop("providerOutput")
    if isinstance(row.get("assert"), list):
        row["assert"] = list(_assertions(row["assert"], row.place("assert"), folders))
    variables = row.get("vars")
    if isinstance(variables, str):
        variables = file_value(FILE + variables.removeprefix(FILE), row.place("vars"), folders)
    if not isinstance(variables, Mapping):
        yield row
        return
    multiplies = "assert" in row and "input" not in row and not options.get("disableVarExpansion")
    choices = [
        value if multiplies and _is_list_of_texts(value) else [value]
        for value in variables.values()
    ]
    if prod(map(len, choices)) > _MAX_COMBINATIONS:
        problem = f"its lists give over {_MAX_COMBINATIONS:,} cases. Shorten them."
        raise UsageError(problem, place)
    for values in product(*choices):
        filled = {
            name: variable_value(name, value, row.place("vars"), folders, lose)
            for name, value in zip(variables, values, strict=True)
        }
        held = variables.holding(filled) if isinstance(variables, Located) else filled
        yield row.holding({**row, "vars": held})


def file_value(name: str, place: str, folders: tuple[Path, ...]) -> Any:
    """Return what `file://PATH` holds: a value for JSON and YAML, and otherwise its text."""
    path = next((p for f in folders if (p := f / name.removeprefix(FILE)).is_file()), None)
    if path is None:
        raise UsageError(f'there is no file "{name}". Give its path from this file.', place)
    if not any(path.resolve().is_relative_to(folder.resolve()) for folder in folders):
        raise UsageError(f'"{name}" lies outside the project. Move it in.', place)
    is_value = path.suffix.lower() in (".json", ".yaml", ".yml")
    return read_value(path) if is_value else read_text(path).strip()


def names_code(name: str) -> bool:
    """Tell whether a `file://` path is a program that promptfoo would run, or a function in one."""
    return name.endswith(CODE) or name.rpartition(":")[0].endswith(CODE)


def _without_settings(row: Located, lose: Lose) -> Mapping[str, Any]:
    """Take promptfoo's own settings out of the row, and return its options."""
    for key in _NO_EQUAL:
        if key in row and (value := row.pop(key)) is not None and (key, value) != ("threshold", 1):
            lose(f'"{key}"', row.place(key))
    if not isinstance(row.get("options"), Mapping):
        return {}
    options: Mapping[str, Any] = row.pop("options")
    for key in options:
        if key not in _HARMLESS_OPTIONS:
            lose(f'"options.{key}"', row.place("options"))
    return options


def _assertions(listed: list[Any], place: str, folders: tuple[Path, ...]) -> Iterator[Any]:
    for one in listed:
        value = one.get("value") if isinstance(one, Mapping) else None
        is_set = isinstance(one, Mapping) and one.get("type") == "assert-set"
        if is_set and isinstance(one.get("assert"), list) and "threshold" not in one:
            yield from _assertions(one["assert"], place, folders)  # all must pass
        elif isinstance(value, str) and value.startswith(FILE) and not names_code(value):
            filled = {**one, "value": file_value(value, place, folders)}
            yield one.holding(filled) if isinstance(one, Located) else filled
        else:
            yield one


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def variable_value(
    name: str, value: Any, place: str, folders: tuple[Path, ...], lose: Lose = refuse
) -> Any:
    """Return a variable, with `file://` text read in. A picture or PDF keeps its path."""
    if not isinstance(value, str) or not value.startswith((FILE, "package:")):
        return value
    if names_code(value) or value.startswith("package:") or "*" in value:
        lose(f'variable "{name}: {value}"', place)
        return value
    return value if value.lower().endswith(ATTACHED) else file_value(value, place, folders)
