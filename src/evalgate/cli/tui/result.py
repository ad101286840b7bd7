"""How an action ended: its report, or one message."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from rich.console import RenderableType
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding

from evalgate.base.errors import EvalgateError
from evalgate.cli.tui.action import Action
from evalgate.cli.tui.frame import Frame
from evalgate.cli.tui.menus import action_for
from evalgate.cli.tui.messages import Ending
from evalgate.cli.tui.page import Page, plain
from evalgate.cli.tui.review import decide
from evalgate.commands.improve import PromptEdit, review
from evalgate.report.terminal import renderables


class ResultScreen(Frame[None]):
    """The screen that shows a report, and leads on from it."""

    BINDINGS = [Binding("enter", "go_on"), Binding("m", "app.home")]

    def __init__(
        self, heading: str, line: str, ending: Ending, messages: Sequence[str] = ()
    ) -> None:
        super().__init__(heading)
        self.command_line, self.ending, self._messages = line, ending, messages
        self._reviewed: list[str] = []
        self._next: tuple[Action, dict[str, str]] | None = None
        with suppress(ValueError):  # not a line that a shell could split
            self._next = action_for(ending.report.next)

    def body(self) -> ComposeResult:
        yield Page(self._parts)

    def on_mount(self) -> None:
        report = self.ending.report
        problem = self.ending.is_error or report.misconfigured
        self.query_one(Page).add_class("fail" if problem else report.verdict or "neutral")
        self._offer()

    def _offer(self) -> None:
        keys = [("↑↓", self.say("scroll"))]
        if self.ending.edits:
            keys.append(("Enter", self.say("review edits")))
        elif self._next:
            keys.append(("Enter", f"{self.say('next')}: {self.say(self._next[0].title)}"))
        self.show_keys([*keys, ("m", self.say("menu")), *self.usual_keys()])

    def _parts(self, width: int) -> Iterator[RenderableType]:
        report = self.ending.report
        if self._reviewed:
            yield from (plain(line, "bold") for line in [*self._reviewed, ""])
        if self.ending.is_error:
            yield plain(report.headline)
        else:
            yield from renderables(report, width)
        if report.answer:
            yield from ("", plain(report.answer))
        if self._messages:
            yield from ("", plain(self.say("Messages"), "bold"))
            yield from (plain(line, "dim") for line in self._messages)

    def action_go_on(self) -> None:
        """Review the edits if there are any, or else open the suggested command."""
        if self.ending.edits:
            self._review()
        elif self._next:
            self.ui.action_home()
            self.ui.open(*self._next)

    @work(exclusive=True)
    async def _review(self) -> None:
        texts: list[str | None] = []

        async def ask(edit: PromptEdit) -> str | None:
            texts.append(await decide(self, edit))
            return texts[-1]

        try:
            self._reviewed = await review(self.ending.edits, ask)
        except (EvalgateError, OSError) as error:
            self._reviewed = [str(error)]
        else:
            if any(texts):  # skipped edits stay on offer
                self.ending.edits, self.ending.report.next, self._next = [], "", None
        self.query_one(Page).show(self._parts)
        self._offer()
