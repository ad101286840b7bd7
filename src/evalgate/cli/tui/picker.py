"""Asks for one field's value: type it, or choose it."""

import asyncio
from pathlib import Path

from rich.cells import cell_len
from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input, OptionList, Static

from evalgate.base.errors import EvalgateError
from evalgate.base.threads import call_off_loop
from evalgate.cli.tui import choices
from evalgate.cli.tui.action import Field, FieldChoice, Values
from evalgate.cli.tui.frame import Frame, row
from evalgate.cli.tui.page import plain


class Line(Input):
    """A one-line input that hands on a paste of several lines whole."""

    class Pasted(Message):
        """Text that one line cannot show. `Input` would keep only its first line."""

        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def on_paste(self, event: events.Paste) -> None:
        """Insert printable text. Text with line breaks or tabs is posted as `Pasted`."""
        text = event.text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n")
        if text.isprintable():
            self.insert_text_at_cursor(text)
        else:
            self.post_message(self.Pasted(self.value + text))
        event.prevent_default().stop()


class Picker(Frame[str | None]):
    """Gives None if the user went back, and "" to unset the field."""

    BINDINGS = [
        Binding("up", "move('cursor_up')"),
        Binding("down", "move('cursor_down')"),
        Binding("pageup", "move('page_up')"),
        Binding("pagedown", "move('page_down')"),
        Binding("tab", "complete"),
    ]

    def __init__(self, heading: str, field: Field, values: Values) -> None:
        super().__init__(heading)
        self._field, self._values = field, values
        self._current = values.get(field.label, "")
        self._offered: list[FieldChoice] = []
        self._listed: list[FieldChoice] = []
        self._listing = asyncio.Lock()  # Enter waits for the list that fits what was typed

    def body(self) -> ComposeResult:
        field = self._field
        hint = self.say("Type to filter" if field.kind == "choice" else "Type here")
        typed = "" if field.choices or not self._current.isprintable() else self._current
        self._typed = Line(typed, hint, select_on_focus=False)
        self._list = OptionList(id="choices")
        self._list.can_focus = False
        with Vertical(id="body"):
            yield self._typed
            yield self._list
            yield Static(plain(self.say(field.help)), id="help")

    def on_mount(self) -> None:
        self._typed.border_title = plain(self.say(self._field.label))
        keys = [("↑↓", self.say("move")), ("Enter", self.say("choose"))]
        self.show_keys([*keys, ("Tab", self.say("complete")), ("Esc", self.say("back"))])
        self._load()

    @work
    async def _load(self) -> None:
        async with self._listing:
            if self._field.choices:
                try:
                    self._offered = await self.ui.in_project(self._field.choices, self._values)
                    problem = "" if self._offered else self.say("There are none yet.")
                except (EvalgateError, OSError) as error:
                    problem = str(error)
                if problem:
                    self.query_one("#help", Static).update(plain(problem, "yellow"))
            await self._refill()

    @on(Input.Changed)
    async def _filter(self) -> None:
        async with self._listing:
            await self._refill()

    @on(Line.Pasted)
    def _take_pasted(self, event: Line.Pasted) -> None:
        if self._field.kind != "choice":
            self.dismiss(event.text)

    async def _refill(self) -> None:
        field, typed = self._field, self._typed.value
        listed = [each for each in self._offered if typed.lower() in each.value.lower()]
        listed = listed[: choices.LISTED]
        if field.kind == "path" and (typed or not field.choices):
            typed = _expanded(typed)
            known = {each.value for each in listed}
            found = await call_off_loop(choices.paths, typed)
            listed += [each for each in found if each.value not in known]
        wanted = typed or (
            self._current if field.choices or not self._current.isprintable() else ""
        )
        if wanted and field.kind != "choice" and wanted not in (each.value for each in listed):
            place = len(listed) if field.kind == "name" else 0
            listed.insert(place, FieldChoice(wanted, self.say("as typed")))
        if field.unset and not typed:
            listed.insert(0, FieldChoice(""))
        self._listed = listed
        names = [
            each.value.replace("\n", " ")[:200] or f"({self.say(field.unset)})" for each in listed
        ]
        noted = [cell_len(name) for name, each in zip(names, listed, strict=True) if each.note]
        width = min(max(noted, default=0), 60)
        self._list.set_options(
            row(name, max(width, cell_len(name)), plain(each.note, "dim"))
            for name, each in zip(names, listed, strict=True)
        )
        exact = (n for n, each in enumerate(listed) if each.value == wanted)
        is_part = typed and field.kind == "name" and all(c.value != typed for c in self._offered)
        self._list.highlighted = 0 if is_part else next(exact, 0)

    def action_move(self, how: str) -> None:
        """Move in the list of choices while the input keeps the focus."""
        getattr(self._list, f"action_{how}")()

    def action_complete(self) -> None:
        """Fill the input with the highlighted choice, or the next one that differs."""
        below = (each.value for each in self._listed[self._list.highlighted or 0 :])
        others = (each for each in below if each.isprintable() and each != self._typed.value)
        if value := next(filter(None, others), ""):
            self._typed.value, self._typed.cursor_position = value, len(value)

    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    async def _choose(self) -> None:
        async with self._listing:
            if self._list.highlighted is None or not self.is_active:
                return
            value = self._listed[self._list.highlighted].value
        if self._field.kind == "path" and value.endswith("/") and value != self._typed.value:
            self.action_complete()
        else:
            self.dismiss(value)


def _expanded(typed: str) -> str:
    """A quoted ~ would mean nothing to a shell."""
    return f"{Path.home()}{typed[1:]}" if typed.startswith("~/") else typed
