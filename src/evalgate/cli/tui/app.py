"""The app: it leads from an action to its form, its run and its result."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.terminal_theme import TerminalTheme
from textual import work
from textual.app import App
from textual.binding import Binding
from textual.theme import Theme

from evalgate.base.errors import EvalgateError
from evalgate.base.threads import call_off_loop
from evalgate.cli.tui.action import Action, FileAction, Values
from evalgate.cli.tui.browser import Browser
from evalgate.cli.tui.fields import WORKFLOW
from evalgate.cli.tui.form import Form
from evalgate.cli.tui.home import Home
from evalgate.cli.tui.korean import KOREAN
from evalgate.cli.tui.menus import BROWSE, MENUS
from evalgate.cli.tui.messages import Ending, failure
from evalgate.cli.tui.picker import Picker
from evalgate.cli.tui.result import ResultScreen
from evalgate.cli.tui.running import Running
from evalgate.project.folder import Project

_THEME = Theme(
    "evalgate",
    primary="#6cb6ff",
    success="#6bc46d",
    warning="#daaa3f",
    error="#f47067",
    foreground="#d8dee9",
    background="#161b22",
    surface="#161b22",
    panel="#262d38",
    variables={"block-cursor-background": "#27507d", "block-cursor-foreground": "#ffffff"},
)
_ANSI = ("161b22", "f47067", "6bc46d", "daaa3f", "6cb6ff", "dcbdfb", "56d4dd", "d8dee9")
_RGB = [(red, green, blue) for red, green, blue in map(bytes.fromhex, _ANSI)]
PALETTE = TerminalTheme(_RGB[0], _RGB[-1], _RGB)


class EvalgateApp(App[None]):
    """The full-screen UI for one project."""

    TITLE = "evalgate"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding("q,ctrl+c", "quit")]

    def __init__(self, root: Path = Path()) -> None:
        super().__init__()
        self.root, self.language = root, "en"
        self._workflow = ""  # the one that was last used
        self._forms: dict[int, dict[str, str]] = {}
        self._quitting = False
        self.register_theme(_THEME)
        self.theme, self.ansi_theme_dark = _THEME.name, PALETTE

    async def on_mount(self) -> None:
        """Read the settings, and open the home screen."""
        await self._read_settings()
        self.push_screen(Home(self.root.resolve().name))

    def say(self, english: str) -> str:
        """Translate a phrase into the chosen language, or leave it if there is no translation."""
        return KOREAN.get(english, english) if self.language == "ko" else english

    async def in_project(self, work: Callable[[Project, Values], Any], values: Values) -> Any:
        """Work in a thread, on the project as it is on disk now."""
        return await call_off_loop(lambda: work(Project(self.root), values))

    async def _read_settings(self) -> None:
        def read(project: Project, _: Values) -> None:
            own = project.workflow_files(builtin=False)
            self._workflow = self._workflow or next(iter(own), "example")
            self.language = project.config.language

        with suppress(EvalgateError, OSError):  # the first action says what is wrong
            await self.in_project(read, {})

    def values_of(self, action: Action) -> dict[str, str]:
        """A form keeps its values, but follows the workflow that was last used."""
        values = self._forms.setdefault(id(action), dict(action.preset))
        if WORKFLOW in action.fields and values.get(WORKFLOW.label) != self._workflow:
            values.clear()
            values.update({**action.preset, WORKFLOW.label: self._workflow})
        return values

    def open(self, action: Action, given: dict[str, str] | None = None) -> None:
        """Ask for an action's values, or start it at once if it has no fields."""
        values = self.values_of(action) if given is None else {WORKFLOW.label: "", **given}
        if not action.fields:
            self.start(action, values)
        elif isinstance(action, FileAction) or action is BROWSE:
            (field,) = action.fields

            def take(value: str | None) -> None:
                if value:
                    self.start(action, {field.label: value})

            self.push_screen(Picker(self._heading(action), field, values), take)
        else:
            self.push_screen(Form(self._heading(action), action, values))

    def start(self, action: Action, values: Values) -> None:
        """Carry out an action, and show its progress or result."""
        if WORKFLOW in action.fields:
            self._workflow = values[WORKFLOW.label]
        heading = self._heading(action)
        if isinstance(action, FileAction):
            self._perform(action, values)
        elif action is BROWSE:
            self.push_screen(Browser(heading, values["Trace"]))
        else:
            line, arguments = action.command_line(values), action.arguments(values)
            try:
                self.push_screen(Running(heading, line, arguments))
            except (OSError, ValueError) as error:  # as for a pasted text past the system's limit
                self.push_screen(ResultScreen(heading, line, failure(f"{error}. Give -i a file.")))

    @work
    async def _perform(self, action: FileAction, values: Values) -> None:
        line = ""
        try:
            line = await self.in_project(action.equivalent, values)
            ending = Ending(await self.in_project(action.perform, values))
        except (EvalgateError, OSError) as error:
            ending = failure(str(error))
        await self._read_settings()
        self.push_screen(ResultScreen(self._heading(action), line, ending))

    def _heading(self, action: Action) -> str:
        menu = next(menu for menu in MENUS if action in menu.actions)
        return f"{self.say(menu.title)} › {self.say(action.title)}"

    def action_home(self) -> None:
        """Close every screen above the menu."""
        while not isinstance(self.screen, Home):
            self.pop_screen()

    async def action_quit(self) -> None:
        """Quit, asking first if a command is running."""
        running = next((each for each in self.screen_stack if isinstance(each, Running)), None)
        if running and not self._quitting:
            self._quit_after_asking(running)
        else:
            self.exit()

    @work
    async def _quit_after_asking(self, running: Running) -> None:
        self._quitting = True
        if await running.may_stop():
            self.exit()
        self._quitting = False


def open_ui() -> int:
    """Return the exit code. The root is the one that the commands will take."""
    app = EvalgateApp(Path(os.environ.get("EVALGATE_ROOT", "")))
    app.run()
    return EvalgateError.exit_code if app.return_code else 0
