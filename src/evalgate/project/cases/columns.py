"""Which column or key holds which part of a case."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from evalgate.base.errors import UsageError, suggest
from evalgate.project.cases.promptfoo import is_check_type
from evalgate.project.cases.table import column_name
from evalgate.spec import CasesFile
from evalgate.spec.base import snake_case

# Besides its own name, a part is found under one of these, if only one is there.
_NAMES = {
    "id": "case_id test_id",
    "input": "inputs question text prompt query message user_input user_message utterance",
    "expected": "answer label expected_output expected_answer expected_response expected_label "
    "expected_result ground_truth gold ideal reference target",
    "tags": "tag",
    "split": "",
    "output": "actual_output __provider_output __provideroutput",
    "checks": "",
    "assert": "",
    "variables": "vars",
    "turns": "",
    "history": "",
    "files": "",
    "recorded": "",
}
USUAL_NAMES = {part: tuple(names.split()) for part, names in _NAMES.items()}
_CHATS = ("messages", "conversation", "conversations", "chat", "dialogue", "dialog", "contents")
_NAMEABLE = ("id", "input", "expected", "tags", "split", "output")
_TYPOS_ALLOWED = {"expected": 2, "checks": 1, "tags": 1, "input": 1, "output": 1}
_MEANT_AS_CHECKS = re.compile(r"as+e+r+t+(ion)?s*|asse?tr|aser?t|assrt|evaluators")
_EXPECTATION = re.compile(
    r"(?:(?:un|not_)?expect(?:ed|s|ations?)?|excepted|must(?:nt)?|should(?:nt)?|assert(?:ions?|s)?"
    r"|forbid(?:den)?|banned|disallowed|prohibited)(?:_.+|[0-9]+)?"
    r"|.+_(?:expected|checks|assertions|(?:must|should)_(?:not_)?(?:contain|include|match|be))"
    r"|(?:not_|does_not_|output_|answer_|response_)?(?:i?contains?(?:_any|_all|_none)?|equals|regex"
    r"|starts_with|ends_with)|checks?_?[0-9]+|rubrics?|json_schema|max_(?:latency|cost)(?:_.+)?"
    r"|required_(?:keywords|phrases|words|terms|facts|fields|tools|tool_calls)"
    r"|(?:pass|success|acceptance|grading|eval|evaluation)_criteria"
)
_REMARK = re.compile(r".*_(?:notes?|comments?|remarks?|rationale|explanation)")
_ASSERTION = re.compile(r"__expected\d*")
_PROMPTFOO_LABELS = ("__description", "__metric", "__metadata")


class Layout(NamedTuple):
    """Positions in a row."""

    parts: list[tuple[str, int]]
    variables: list[tuple[str, int]]
    assertions: list[int]  # promptfoo's `__expected` columns
    expectations: list[tuple[str, int]]  # variables that are named as if they were checked
    chat: int | None = None  # with no input: the column that may hold a whole chat

    @property
    def asks(self) -> bool:
        """Whether a column holds an input or turns."""
        return any(part in ("input", "turns") for part, _ in self.parts)


def known_names(source: CasesFile) -> set[str]:
    """Return the names by which a table's header can be told from a title above it."""
    usual = (name for names in USUAL_NAMES.values() for name in names)
    return {*USUAL_NAMES, *usual, "__expected", "__expected1", *named_columns(source).values()}


def named_columns(source: CasesFile) -> dict[str, str]:
    """Return the parts whose columns the workflow names, with those names."""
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
    for part, usual in USUAL_NAMES.items():
        free = [index for index in range(len(names)) if index not in parts.values()]
        found = [index for index in free if names[index] == part] or [
            index for index in free if names[index] in usual
        ]
        if part in named or not found:
            continue
        if len(found) > 1:
            raise _ambiguous(
                part, [columns[index] for index in found], source, place(columns[found[0]])
            )
        parts[part] = found[0]

    chats = (
        index for index, name in enumerate(names) if name in _CHATS and index not in parts.values()
    )
    chat = None if parts.keys() & {"input", "turns"} else next(chats, None)
    layout = Layout(list(parts.items()), [], [], [], chat)
    for index, name in enumerate(names):
        if _ASSERTION.fullmatch(name):
            layout.assertions.append(index)
        elif name.startswith(_PROMPTFOO_LABELS) or name in ("input", "expected", "output"):
            continue  # the last two, once another column has their place, stay hidden from steps
        elif name.startswith("__") and index != parts.get("output"):
            problem = f'promptfoo\'s column "{columns[index]}" is not supported.'
            raise UsageError(
                f"{problem} Remove it, or use a check or the prompt.", place(columns[index])
            )
        elif index == parts.get("input"):
            layout.variables.append((columns[index], index))  # so that {{ question }} works too
        elif index not in parts.values():
            _refuse_misspelt(columns[index], parts.keys(), place(columns[index]))
            layout.variables.append((columns[index], index))
            was_passed_over = "expected" in named and name in USUAL_NAMES["expected"]
            if _names_an_expectation(name) and not was_passed_over:
                layout.expectations.append((columns[index], index))
    return layout


def refuse_stray_checks(variables: Mapping[str, Any], place: Callable[[str], str]) -> None:
    """Checks that a slip of the indentation or the name made a variable would never be run."""
    for name, value in variables.items():
        if not value or not isinstance(value, list | dict):
            continue
        listed = value if isinstance(value, list) else [value]
        kinds = [str(one.get("type", "")) if isinstance(one, Mapping) else "" for one in listed]
        is_named = name in ("assert", "checks") or _MEANT_AS_CHECKS.fullmatch(name)
        if any(kinds) if is_named else isinstance(value, list) and all(map(is_check_type, kinds)):
            raise UsageError(
                f'"{name}" holds checks, but is a variable here, so they would not be run. Put '
                "them under `checks` or `assert`, indented as `input` or `vars` is.",
                place(name),
            )


def is_case(value: Any, *, surely: bool = False) -> bool:
    """Tell whether a value has a case's keys. To be sure takes more: a passage has a `text` too."""
    keys = set(map(snake_case, map(str, value))) if isinstance(value, dict) else set()
    asks = keys & {"input", "turns", "messages", "vars", "variables", *USUAL_NAMES["input"]}
    expects = keys & {"expected", "checks", "assert", *USUAL_NAMES["expected"]}
    if not surely:
        return bool(asks or expects)
    return "role" not in keys and bool(asks - {"text", "message"} or (asks and expects))


def refuse_group(item: Mapping[str, Any], place: Callable[[str], str]) -> None:
    """Refuse a mapping that is no case itself and lists some, as they would run as one."""
    for name, value in () if is_case(item) else item.items():
        if name not in USUAL_NAMES and name not in _CHATS and _lists_cases(value):
            raise UsageError(
                f'"{name}" holds cases, which would all run as one. List them at the top of the '
                "file, with tags for their groups. If it is a variable, put it under `variables`.",
                place(name),
            )


def _lists_cases(value: Any) -> bool:
    if isinstance(value, list):
        return any(is_case(one, surely=True) or _lists_cases(one) for one in value)
    return isinstance(value, dict) and any(map(_lists_cases, value.values()))


def _plain(column: str) -> str:
    return snake_case(column_name(column))


def _names_an_expectation(name: str) -> bool:
    from rapidfuzz.distance import OSA

    is_misspelt = OSA.distance(name.partition("_")[0], "expected") <= 1
    return bool(is_misspelt or _EXPECTATION.fullmatch(name)) and not _REMARK.fullmatch(name)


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
    if name == "expected_tool_use":
        problem = f'"{column}" is read from ADK\'s JSON files only. Rename it to expected_tools,'
        raise UsageError(f"{problem} and add {{type: tool_calls, column: expected_tools}}.", place)
    for part, typos in _TYPOS_ALLOWED.items():
        is_near = OSA.distance(name, part) <= typos and not name[-1:].isdigit()
        if (is_near and part not in found) or (
            part == "checks" and _MEANT_AS_CHECKS.fullmatch(name)
        ):
            raise UsageError(
                f'unknown key "{column}". Did you mean "{part}"? If it is a template variable, '
                "give it a less similar name.",
                place,
            )
