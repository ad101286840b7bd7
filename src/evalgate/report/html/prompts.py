"""The changed lines of the prompts, which the page shows under the verdict."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from evalgate.report.changed_lines import changed_lines
from evalgate.report.html.case_list import parts_of
from evalgate.report.html.text import excerpt, name_line
from evalgate.report.model import PromptChange, Report
from evalgate.trials import Trial

MOST_EDITS = 100
_LONGEST = 20_000


class Edit(Struct):
    """One run of changed lines."""

    place: str
    removed: str
    added: str


class SentPrompts:
    """The system prompt that each side's steps sent first. It shows a prompt that lives in code."""

    def __init__(self) -> None:
        self._sent: defaultdict[tuple[str, str], tuple[set[str], set[str]]]
        self._sent = defaultdict(lambda: (set(), set()))

    def add(self, trial: Trial, side: int) -> None:
        """Note a trial of the old side, 0, or of the new one, 1."""
        for step in trial.steps:
            calls = step.attempts[0].calls if step.attempts and not step.turn else ()
            if calls and (request := calls[0].request):
                sent = self._sent[trial.workflow, step.id][side]
                if len(sent) < 2:
                    sent.add(request.system)

    def changes(self) -> Iterator[PromptChange]:
        """A prompt that varies from case to case is left out, as no one text is the prompt."""
        for (_, step), (old, new) in self._sent.items():
            if len(old) == len(new) == 1:
                for line, removed, added in changed_lines(*old, *new):
                    place = f"system prompt that {step} sent, line {line}"
                    yield PromptChange(step, place, removed, added)


def reported_changes(report: Report) -> list[PromptChange]:
    """Return the changes that the report itself names."""
    listed = [change for part in parts_of(report) for change in part.get("prompt_changes", ())]
    return msgspec.convert(msgspec.to_builtins(listed), list[PromptChange])


def edits_of(changes: list[PromptChange]) -> list[Edit]:
    """Return each change once, masked."""
    texts = ((name_line(c.place, 200), _text(c.removed), _text(c.added)) for c in changes)
    return [Edit(*each) for each in dict.fromkeys(texts)]


def _text(lines: list[str]) -> str:
    return excerpt("".join(f"{line}\n" for line in lines), _LONGEST)
