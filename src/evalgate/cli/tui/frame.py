"""What every screen has: where you are, the command line, and the keys that work."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar, cast

from rich.cells import set_cell_size
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from evalgate.cli.tui.page import plain

if TYPE_CHECKING:
    from evalgate.cli.tui.app import EvalgateApp

T = TypeVar("T")
Keys = list[tuple[str, str]]
_LONGEST_COMMAND = 2000


def row(first: str, width: int, rest: Text) -> Text:
    """Return a line of a list with two columns."""
    return Text.assemble(set_cell_size(plain(first).plain, width), "  ", rest)


class Frame(Screen[T]):
    """The base of every screen. A subclass supplies `body`."""

    BINDINGS = [Binding("escape", "back"), Binding("c", "copy_command")]

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self.command_line = ""

    @property
    def ui(self) -> "EvalgateApp":
        """The app, with its own type."""
        return cast("EvalgateApp", self.app)

    def say(self, english: str) -> str:
        """Translate a phrase into the chosen language."""
        return self.ui.say(english)

    def body(self) -> ComposeResult:
        """Yield the widgets between the heading and the command line."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        """Yield the heading, the screen's own body, the command line and the keys."""
        yield Static(id="heading")
        yield from self.body()
        yield Static(id="command")
        yield Static(id="keys")

    def on_mount(self) -> None:
        """Fill in the heading and the command line."""
        self.show_heading(self.heading)
        self.show_command(self.command_line)

    def show_heading(self, heading: str) -> None:
        """Replace the text at the top."""
        name = Content.styled(" evalgate ", "bold $background on $primary")
        self.query_one("#heading", Static).update(name + f"  {plain(heading).plain}")

    def show_command(self, line: str) -> None:
        """Show the command line that `c` copies. An empty one is hidden."""
        self.command_line = line
        bar = self.query_one("#command", Static)
        bar.update(Text.assemble(("$ ", "dim"), plain(line)[:_LONGEST_COMMAND]))
        bar.display = bool(line)

    def show_keys(self, keys: Iterable[tuple[str, str]]) -> None:
        """List these keys at the bottom, each with what it does."""
        parts = [Content.assemble((key, "bold $primary"), f" {does}") for key, does in keys]
        self.query_one("#keys", Static).update(Content("   ").join(parts))

    def usual_keys(self) -> Keys:
        """Return the keys that work on every screen."""
        copy = [("c", self.say("copy"))] if self.command_line else []
        return [*copy, ("Esc", self.say("back")), ("q", self.say("quit"))]

    def action_back(self) -> None:
        """Close the screen with no result."""
        self.dismiss()

    def action_copy_command(self) -> None:
        """Send the command line to the terminal's clipboard."""
        if self.command_line:
            self.app.copy_to_clipboard(self.command_line)
            self.notify(self.say("Sent the command to the clipboard."), timeout=2, markup=False)
