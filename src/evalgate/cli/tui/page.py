"""Shows text that may be long or hostile. No widget of the UI is ever given a bare `str`."""

import io
from collections.abc import Callable, Iterable

from rich.console import Console, RenderableType
from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from evalgate.base.redaction import redact
from evalgate.base.threads import call_off_loop
from evalgate.report.safe_text import printable

Parts = Callable[[int], Iterable[RenderableType]]  # given the width
_WIDEST = 110


def plain(text: str, style: str = "") -> Text:
    """Return text that is masked, and can act neither as markup nor on the terminal."""
    return Text(printable(redact(text)), style, overflow="fold")


class Page(ScrollView, can_focus=True):
    """It is laid out in a thread, and only the lines in view are drawn."""

    def __init__(self, parts: Parts = lambda _: (), *, widest: int = _WIDEST) -> None:
        super().__init__()
        self.lines: list[Strip] = []
        self._parts, self._widest = parts, widest

    def show(self, parts: Parts) -> None:
        """Replace the content, and scroll to the top."""
        self._parts = parts
        self.scroll_home(animate=False)
        self.on_resize()

    def on_resize(self) -> None:
        """Lay the content out again for the new width, in the background."""
        if width := min(self._widest, self.size.width - self.styles.scrollbar_size_vertical):
            self._width = max(width, 20)
            self.run_worker(self._lay_out, exclusive=True)  # type: ignore[arg-type]

    async def _lay_out(self) -> None:
        self.lines = await call_off_loop(_lines, self._parts, self._width)
        self.virtual_size = Size(self._width, len(self.lines))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        """Return the line at row `y` of the view, or a blank one past the end."""
        number, width = y + self.scroll_offset.y, self.size.width
        if number >= len(self.lines):
            return Strip.blank(width, self.rich_style)
        return self.lines[number].crop_extend(0, width, None).apply_style(self.rich_style)


def _lines(parts: Parts, width: int) -> list[Strip]:
    console = Console(file=io.StringIO(), width=width, markup=False, highlight=False, emoji=False)
    lines: list[Strip] = []
    for part in parts(width):
        if isinstance(part, Text):  # what a terminal would wrap by itself
            part.no_wrap, part.overflow = False, "fold"
        lines += map(Strip, console.render_lines(part, pad=False))
    return lines
