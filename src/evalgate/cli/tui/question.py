"""Shows something, and asks for one of a few answers."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widgets import Button, Static

from evalgate.cli.tui.frame import Frame
from evalgate.cli.tui.page import Page, Parts, plain


class QuestionScreen(Frame[str]):
    """The first answer is the harmless one: it has the focus, and Esc gives it."""

    AUTO_FOCUS = "Button"
    BINDINGS = [
        Binding("left", "app.focus_previous"),
        Binding("right", "app.focus_next"),
        Binding("up", "scroll('up')"),
        Binding("down", "scroll('down')"),
        Binding("pageup", "scroll('page_up')"),
        Binding("pagedown", "scroll('page_down')"),
    ]

    def __init__(self, heading: str, parts: Parts, question: str, answers: Sequence[str]) -> None:
        super().__init__(heading)
        self._page, self._question, self._answers = Page(parts, widest=200), question, answers
        self._page.can_focus = False

    def body(self) -> ComposeResult:
        with Vertical(id="body"):
            yield self._page
            yield Static(plain(self._question), id="question")
            with Horizontal(id="answers"):
                for answer in self._answers:
                    yield Button(plain(self.say(answer)), name=answer, compact=True)

    def on_mount(self) -> None:
        keys = [("←→", self.say("move")), ("Enter", self.say("choose"))]
        self.show_keys([*keys, ("↑↓", self.say("scroll")), ("Esc", self.say(self._answers[0]))])

    def on_button_pressed(self, event: Button.Pressed) -> None:
        """Close the screen with the button's name as the answer."""
        if self.is_active:
            self.dismiss(event.button.name)

    def action_scroll(self, how: str) -> None:
        """Scroll the text while a button keeps the focus."""
        getattr(self._page, f"scroll_{how}")(animate=False)

    def action_back(self) -> None:
        """Give the first answer."""
        self.dismiss(self._answers[0])
