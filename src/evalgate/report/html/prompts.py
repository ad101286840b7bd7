"""The changed lines of the prompts, which the page shows under the verdict."""

import msgspec
from msgspec import Struct

from evalgate.report.html.case_list import parts_of
from evalgate.report.html.text import excerpt, name_line
from evalgate.report.model import PromptChange, Report

MOST_EDITS = 100
_LONGEST = 20_000


class Edit(Struct):
    """One run of changed lines."""

    place: str
    removed: str
    added: str


def edits_of(report: Report) -> list[Edit]:
    """Return each change that the report names once, masked."""
    listed = [change for part in parts_of(report) for change in part.get("prompt_changes", ())]
    changes = msgspec.convert(msgspec.to_builtins(listed), list[PromptChange])
    texts = ((name_line(c.place, 200), _text(c.removed), _text(c.added)) for c in changes)
    return [Edit(*each) for each in dict.fromkeys(texts)]


def _text(lines: list[str]) -> str:
    return excerpt("".join(f"{line}\n" for line in lines), _LONGEST)
