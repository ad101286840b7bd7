"""Approve, modify or skip an edit of a prompt."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import TextArea

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.cli.tui.frame import Frame
from evalgate.cli.tui.page import plain
from evalgate.cli.tui.question import QuestionScreen
from evalgate.commands.improve import PromptEdit, objection
from evalgate.report.safe_text import printable

SKIP, APPROVE, MODIFY = ANSWERS = ("Skip", "Approve", "Modify")
NOW, VALIDATED, UNVALIDATED = TITLES = ("now", "new, passed held-out cases", "new, unvalidated")


async def decide(screen: Frame[Any], edit: PromptEdit) -> str | None:
    """Ask about an edit. Returns the text to write, or None to skip it."""
    heading, text = f"{screen.heading} › {edit.role}", edit.after
    while True:
        try:
            problem = objection(edit, text)
        except UsageError as error:  # a fixed passage's mark has no partner
            problem = str(error)
        now = replace(edit, after=text, validated=edit.validated and text == edit.after)
        question = screen.say("This cannot be written: {}" if problem else "Write this to {}?")
        question = question.format(problem or display_path(Path(edit.path or "")))
        answers = (SKIP, MODIFY) if problem else ANSWERS
        asked = QuestionScreen(heading, partial(_side_by_side, screen, now), question, answers)
        answer = await screen.app.push_screen_wait(asked)
        if answer != MODIFY:
            return text if answer == APPROVE else None
        text = await screen.app.push_screen_wait(Editor(heading, text))


def _side_by_side(screen: Frame[Any], edit: PromptEdit, _: int) -> Iterator[RenderableType]:
    if edit.confidence:
        yield plain(f"{screen.say('confidence')}: {edit.confidence}", "dim")
    yield from (plain(cluster, "dim") for cluster in edit.clusters)
    table = Table(expand=True, box=box.MINIMAL, show_edge=False, pad_edge=False, border_style="dim")
    for title in (NOW, VALIDATED if edit.validated else UNVALIDATED):
        table.add_column(plain(screen.say(title)), ratio=1, overflow="fold")
    for old, new, differs in edit.side_by_side():
        if differs:
            table.add_row(_marked(old, "-", "red"), _marked(new, "+", "green"))
        else:
            table.add_row(_marked(old, " ", ""), _marked(new, " ", ""))
    yield table


def _marked(line: str | None, sign: str, colour: str) -> Text:
    return Text() if line is None else plain(f"{sign} {line}", colour)


class Editor(Frame[str]):
    """The screen on which a prompt is edited."""

    def __init__(self, heading: str, text: str) -> None:
        super().__init__(heading)
        self._area = TextArea(printable(text), id="body")

    def body(self) -> ComposeResult:
        yield self._area

    def on_mount(self) -> None:
        self.show_keys([("Esc", self.say("done")), ("Ctrl+Z", self.say("undo"))])

    def action_back(self) -> None:
        """Close the screen with the edited text as its result."""
        self.dismiss(self._area.text)
