"""Which column or key holds which part of a case."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from evalgate.base.errors import UsageError, suggest
from evalgate.project.cases.table import column_name
from evalgate.spec import CasesFile
from evalgate.spec.base import snake_case

# Besides its own name, a part is found under one of these, if only one is there.
_USUAL_NAMES = {
    "id": "case_id test_id",
    "input": "inputs question text prompt query message user_input user_message utterance",
    "expected": "answer label expected_output expected_answer expected_response expected_label "
    "expected_result ground_truth gold ideal reference target",
    "tags": "tag",
    "split": "",
    "output": "actual_output",
    "checks": "",
    "assert": "",
    "variables": "vars",
    "turns": "",
    "history": "",
    "files": "",
    "recorded": "",
}
_NAMEABLE = ("id", "input", "expected", "tags", "split", "output")
_TYPOS_ALLOWED = {"expected": 2, "checks": 1, "tags": 1, "input": 1, "output": 1}
_MEANT_AS_CHECKS = ("asserts", "assertions", "evaluators", "expected_tool_use")
_ASSERTION = re.compile(r"__expected\d*")
_PROMPTFOO_LABELS = ("__description", "__metric", "__metadata")


class Layout(NamedTuple):
    """Positions in a row."""

    parts: list[tuple[str, int]]
    variables: list[tuple[str, int]]
    assertions: list[int]  # promptfoo's `__expected` columns


def known_names(source: CasesFile) -> set[str]:
    usual = " ".join(_USUAL_NAMES.values()).split()
    return {*_USUAL_NAMES, *usual, "__expected", "__expected1", *named_columns(source).values()}


def named_columns(source: CasesFile) -> dict[str, str]:
    return {part: name for part in _NAMEABLE if (name := getattr(source, part)) is not None}


def require_named(source: CasesFile, columns: Iterable[str], place: str) -> None:
    """Refuse a column that the workflow names and the file lacks."""
    present = {_plain(column): column for column in columns}
    for part, name in named_columns(source).items():
        if _plain(name) not in present:
            advice = suggest(name, present.values())
            raise UsageError(f'there is no column "{name}" to use as {part}. {advice}', place)


def lay_out(columns: Sequence[str], source: CasesFile, place: Callable[[str], str]) -> Layout:
    """`place` says where a column's name is written."""
    names = [_plain(column) for column in columns]
    named = {part: _plain(name) for part, name in named_columns(source).items()}
    parts = {part: names.index(name) for part, name in named.items() if name in names}
    for part, usual in _USUAL_NAMES.items():
        free = [index for index in range(len(names)) if index not in parts.values()]
        found = [index for index in free if names[index] == part] or [
            index for index in free if names[index] in usual.split()
        ]
        if part in named or not found:
            continue
        if len(found) > 1:
            raise _ambiguous(
                part, [columns[index] for index in found], source, place(columns[found[0]])
            )
        parts[part] = found[0]

    layout = Layout(list(parts.items()), [], [])
    for index, name in enumerate(names):
        if _ASSERTION.fullmatch(name):
            layout.assertions.append(index)
        elif name.startswith(_PROMPTFOO_LABELS) or name in ("input", "expected", "output"):
            continue  # the last two, once another column has their place, stay hidden from steps
        elif name.startswith("__"):
            problem = f'promptfoo\'s column "{columns[index]}" is not supported.'
            raise UsageError(
                f"{problem} Remove it, or use a check or the prompt.", place(columns[index])
            )
        elif index == parts.get("input"):
            layout.variables.append((columns[index], index))  # so that {{ question }} works too
        elif index not in parts.values():
            _refuse_misspelt(columns[index], parts.keys(), place(columns[index]))
            layout.variables.append((columns[index], index))
    return layout


def _plain(column: str) -> str:
    return snake_case(column_name(column))


def _ambiguous(part: str, columns: list[str], source: CasesFile, place: str) -> UsageError:
    choices = " or ".join(f'"{column}"' for column in columns)
    if source.path and part in _NAMEABLE:
        fix = f"Say which in the workflow: cases: {{path: {source.path}, {part}: {columns[0]}}}."
    else:
        fix = f'Rename one to "{part}".'
    return UsageError(f'"{part}" could be {choices}. {fix}', place)


def _refuse_misspelt(column: str, found: Iterable[str], place: str) -> None:
    """A mistyped `checks` that became a variable would let a case pass unchecked."""
    from rapidfuzz.distance import OSA

    name = _plain(column)
    for part, typos in _TYPOS_ALLOWED.items():
        is_near = OSA.distance(name, part) <= typos and not name[-1:].isdigit()
        if (is_near and part not in found) or (part == "checks" and name in _MEANT_AS_CHECKS):
            raise UsageError(
                f'unknown key "{column}". Did you mean "{part}"? If it is a template variable, '
                "give it a less similar name.",
                place,
            )
