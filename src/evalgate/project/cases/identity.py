"""Every case gets an id that does not depend on where its row stands."""

from collections import Counter
from collections.abc import Callable, Sequence

from pydantic_core import to_jsonable_python

from evalgate.base.errors import UsageError
from evalgate.base.values import digest, pluralize
from evalgate.spec import Case

# Snapshots hold ids made from these, so a new field of a case must not join them.
_CONTENT: tuple[str, ...] = (
    "input",
    "expected",
    "tags",
    "split",
    "checks",
    "variables",
    "turns",
    "history",
)
_CONTENT += ("files", "recorded")


def content_id(case: Case) -> str:
    """Name a case by what it asks, so that the name outlasts an edit of what is expected."""
    turns = [turn.input for turn in case.turns]
    return digest([case.input, case.other_variables, turns, case.history, case.files])[:12]


def identify(cases: Sequence[Case], note: Callable[[str], None]) -> None:
    """Fill in the missing ids of cases that were just built, and refuse one given twice."""
    _name([case for case in cases if not case.id], note)
    places: dict[str, str] = {}
    for case in cases:
        if case.id in places:
            first = f" It is first used at {places[case.id]}." if places[case.id] else ""
            raise UsageError(f'the id "{case.id}" is used twice.{first} Rename one.', case.place)
        places[case.id] = case.place


def _name(unnamed: Sequence[Case], note: Callable[[str], None]) -> None:
    ids = [content_id(case) for case in unnamed]
    times = Counter(ids)
    copies: Counter[str] = Counter()
    for case, case_id in zip(unnamed, ids, strict=True):
        if times[case_id] > 1:
            case_id = _told_apart(case, case_id)
            copies[case_id] += 1
            case_id += f"-{copies[case_id]}" if copies[case_id] > 1 else ""
        object.__setattr__(case, "id", case_id)  # a copy of each would cost as much as reading it
    if repeated := copies.total() - len(copies):
        note(
            f"Found {pluralize(repeated, 'exact copy', 'exact copies')} of a case. Each one counts."
        )


def _told_apart(case: Case, shared_id: str) -> str:
    """Cases that ask the same are told apart by the rest of their content, never by order."""
    content = {name: getattr(case, name) for name in _CONTENT}
    return f"{shared_id}-{digest(to_jsonable_python(content))[:6]}"
