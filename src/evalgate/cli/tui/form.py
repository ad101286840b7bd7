"""An action's settings, with the command line that they make."""

from rich.cells import cell_len
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import OptionList, Static

from evalgate.base.values import shorten
from evalgate.cli.tui.action import ON, Action, Field
from evalgate.cli.tui.frame import Frame, row
from evalgate.cli.tui.page import plain
from evalgate.cli.tui.picker import Picker


class Form(Frame[None]):
    """The screen on which an action's fields are filled in. It edits `values` in place."""

    def __init__(self, heading: str, action: Action, values: dict[str, str]) -> None:
        super().__init__(heading)
        self._action, self._values = action, values

    def body(self) -> ComposeResult:
        self._rows = OptionList(id="fields")
        with Vertical(id="body"):
            yield self._rows
            yield Static(id="help")

    def on_mount(self) -> None:
        self._refill(0)

    def _refill(self, highlighted: int) -> None:
        action = self._action
        width = max(cell_len(self.say(field.label)) for field in action.fields) + 2
        start = plain(f"▶ {self.say('Start')}", "bold")
        rows = [row(f"  {self.say(f.label)}", width, self._shown(f)) for f in action.fields]
        self._rows.set_options([start, None, *rows])
        self._rows.highlighted = highlighted
        self.show_command(action.command_line(self._values))

    def _shown(self, field: Field) -> Text:
        if value := self._values.get(field.label):
            said = self.say(ON) if field.kind == "switch" else plain(value).plain
            return plain(shorten(said, 200), "bold")
        if field.unset:
            return plain(self.say(field.unset), "dim")
        return plain(self.say("required"), "italic")

    @on(OptionList.OptionHighlighted)
    def _explain(self, event: OptionList.OptionHighlighted) -> None:
        index = event.option_index
        text = self._action.fields[index - 1].help if index else self._action.summary
        self.query_one("#help", Static).update(plain(self.say(text)))
        enter = self.say("change") if index else self.say("start")
        self.show_keys([("↑↓", self.say("move")), ("Enter", enter), *self.usual_keys()])

    @on(OptionList.OptionSelected)
    def _select(self, event: OptionList.OptionSelected) -> None:
        index = event.option_index
        if not self.is_active:  # Enter twice must not start two runs
            return
        if field := self._action.fields[index - 1] if index else self._action.missing(self._values):
            self._change(field, index)
        else:
            self.ui.start(self._action, dict(self._values))

    def _change(self, field: Field, index: int) -> None:
        def take(value: str | None) -> None:
            if value is not None:
                self._values[field.label] = value
                self._refill(index)

        if field.kind == "switch":
            take("" if self._values.get(field.label) else ON)
        else:
            self.app.push_screen(Picker(self.heading, field, self._values), take)
