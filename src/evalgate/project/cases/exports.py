"""Data sets as a service's API returns them: in pages, and with items that were put away."""

from evalgate.base.errors import UsageError
from evalgate.base.values import pluralize
from evalgate.spec import Case
from evalgate.trials.lines import Note
from evalgate.trials.pages import Pages, snake_keys

_OF_LANGFUSE = {"dataset_id", "dataset_name", "source_trace_id", "source_observation_id"}


def require_all(pages: Pages) -> None:
    """Raise `UsageError` if the files so far hold only a part of some export."""
    if found := pages.partial():
        file, part = found
        raise UsageError(
            f"this is a page of a longer export, and your files hold {part}. Save every "
            "page and name them all, as in `cases: pages/*.json`. To test only these, "
            "keep the list alone in the file.",
            file,
        )


def without_archived(cases: list[Case], note: Note) -> list[Case]:
    """Leave out the items that Langfuse marks as archived."""
    kept = [
        case
        for case in cases
        if case.variables.get("status") != "ARCHIVED"
        or _OF_LANGFUSE.isdisjoint(snake_keys(case.variables))
    ]
    if len(kept) < len(cases):
        note(f"Left out {pluralize(len(cases) - len(kept), 'archived item')}.")
    return kept
