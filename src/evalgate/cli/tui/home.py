"""The first screen: menus on the left, their actions on the right."""

from rich.cells import cell_len
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widgets import OptionList, Static

from evalgate.cli.tui.action import Action, FileAction
from evalgate.cli.tui.frame import Frame, row
from evalgate.cli.tui.menus import MENUS
from evalgate.cli.tui.page import plain

FIRST_STEPS = (
    (("Settings", "Init"), "Write an example. It needs no key."),
    (("Test", "Snapshot"), "Save how it behaves."),
    (("Test", "Diff"), "After an edit: did it get worse?"),
    (("Analyze", "Failures"), "See why cases fail."),
)


class Home(Frame[None]):
    """The menu screen, which is never closed."""

    BINDINGS = [Binding("right", "enter_menu"), Binding("left", "back")]

    def body(self) -> ComposeResult:
        self._menus, self._actions = OptionList(id="menus"), OptionList(id="actions")
        with Horizontal(id="body"):
            yield self._menus
            with Vertical():
                yield self._actions
                yield Static(id="first-steps")

    def on_screen_resume(self) -> None:
        """The language may have changed."""
        menu, action = self._menus.highlighted or 0, self._actions.highlighted
        with self.prevent(OptionList.OptionHighlighted):
            self._menus.set_options(plain(self.say(each.title)) for each in MENUS)
            self._menus.highlighted = menu
        self._list_actions(action or 0)
        places = [" › ".join(map(self.say, place)) for place, _ in FIRST_STEPS]
        width = max(map(cell_len, places))
        steps = self.query_one("#first-steps", Static)
        steps.border_title = plain(self.say("First steps"))
        steps.update(
            Text("\n").join(
                row(place, width, plain(self.say(does), "dim"))
                for place, (_, does) in zip(places, FIRST_STEPS, strict=True)
            )
        )

    @property
    def _offered(self) -> tuple[Action, ...]:
        return MENUS[self._menus.highlighted or 0].actions

    def _list_actions(self, highlighted: int) -> None:
        width = max(cell_len(self.say(action.title)) for action in self._offered)
        self._actions.border_title = plain(self.say(MENUS[self._menus.highlighted or 0].title))
        self._actions.set_options(
            row(self.say(action.title), width, plain(self.say(action.summary), "dim"))
            for action in self._offered
        )
        self._actions.highlighted = highlighted

    @on(OptionList.OptionHighlighted, "#menus")
    def _menu_changed(self) -> None:
        self._list_actions(0)

    @on(OptionList.OptionHighlighted, "#actions")
    def on_descendant_focus(self) -> None:
        """Show the highlighted action's command, and the keys that work in this panel."""
        action = self._offered[self._actions.highlighted or 0]
        has_command = not isinstance(action, FileAction)
        self.show_command(action.command_line(self.ui.values_of(action)) if has_command else "")
        keys = [("↑↓", self.say("move")), ("Enter", self.say("open"))]
        back = [("Esc", self.say("back"))] if self._actions.has_focus else []
        self.show_keys([*keys, ("Tab", self.say("other panel")), *back, ("q", self.say("quit"))])

    @on(OptionList.OptionSelected, "#menus")
    def action_enter_menu(self) -> None:
        """Move to the chosen menu's actions."""
        self.set_focus(self._actions)

    @on(OptionList.OptionSelected, "#actions")
    def _open(self, event: OptionList.OptionSelected) -> None:
        self.ui.open(self._offered[event.option_index])

    def action_back(self) -> None:
        """Move back to the menus."""
        self.set_focus(self._menus)
