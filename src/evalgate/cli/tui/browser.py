"""A trace's cases on the left, and the timeline of one on the right."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace
from rich.console import RenderableType
from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import OptionList

from evalgate.base.errors import EvalgateError
from evalgate.base.threads import call_off_loop
from evalgate.base.values import pluralize, shorten
from evalgate.cli.tui.dashboard import COLOURS, MARKS
from evalgate.cli.tui.frame import Frame
from evalgate.cli.tui.menus import TIMELINE
from evalgate.cli.tui.messages import failure
from evalgate.cli.tui.page import Page, plain
from evalgate.cli.tui.result import ResultScreen
from evalgate.commands.trace import timeline
from evalgate.report.model import Report, Section
from evalgate.report.terminal import renderables
from evalgate.trials.reader import read_trials

LISTED = 1000
_ROOM_FOR_BARS = 70


@dataclass
class CaseView:
    """A case's first trial that did not pass, or else its first: what `advanced trace` draws."""

    id: str
    status: str
    sections: list[Section]
    statuses: Counter[str] = field(default_factory=Counter)


def read_cases(trace: str) -> tuple[list[CaseView], int, list[str]]:
    """Return the cases to list, those that did not pass first; how many there are; and notes."""
    counts: dict[str, Counter[str]] = {}
    bad: dict[str, CaseView] = {}
    good: dict[str, CaseView] = {}
    notes: list[str] = []
    for trial in read_trials([trace], note=notes.append):
        case = trial.case.id
        counts.setdefault(case, Counter())[trial.status] += 1
        alike = good if trial.status == "passed" else bad
        if case not in alike and len(alike) < LISTED:
            alike[case] = CaseView(case, trial.status, timeline(trial), counts[case])
    cases = [*bad.values(), *(view for case, view in good.items() if case not in bad)]
    return cases[:LISTED], len(counts), notes


def _fitted(report: Report, width: int) -> Iterator[RenderableType]:
    """In a narrow panel the bars are drawn at half scale, as they would otherwise wrap."""
    if width < _ROOM_FOR_BARS:
        sections = [
            replace(section, rows=[list(map(_halved, row)) for row in section.rows])
            if "start" in map(str.strip, section.columns)
            else section
            for section in report.sections
        ]
        report = replace(report, sections=sections)
    return renderables(report, width)


def _halved(cell: str) -> str:
    return cell if cell.strip("·█") else "".join(map(max, cell[::2], cell[1::2]))


class Browser(Frame[None]):
    """The screen that lists a trace's cases and draws the chosen one."""

    BINDINGS = [
        Binding("right", "app.focus('timeline')", priority=True),
        Binding("left", "app.focus('cases')", priority=True),
    ]

    def __init__(self, heading: str, trace: str) -> None:
        super().__init__(heading)
        self._trace = trace
        self._cases: list[CaseView] = []
        self._notes: list[str] = []
        self.command_line = TIMELINE.command_line({"Trace": trace})

    def body(self) -> ComposeResult:
        self._list = OptionList(id="cases")
        self._page = Page(lambda _: [plain(self.say("Reading…"), "dim")])
        self._page.id = "timeline"
        with Horizontal(id="body"):
            yield from (self._list, self._page)

    def on_mount(self) -> None:
        keys = [("↑↓", self.say("move")), ("Tab", self.say("other panel"))]
        self.show_keys([*keys, *self.usual_keys()])
        self._read()

    @work
    async def _read(self) -> None:
        try:
            self._cases, count, self._notes = await call_off_loop(read_cases, self._trace)
            problem = "" if count else self.say("This trace holds no trials.")
        except (EvalgateError, OSError) as error:
            problem = str(error)
        if problem:
            self.app.switch_screen(ResultScreen(self.heading, self.command_line, failure(problem)))
            return
        if count > LISTED:
            self._notes.append(f"Listed {LISTED:,} of {count:,} cases. Timeline draws any other.")
        self._list.border_title = plain(self.say("cases: {}").format(f"{count:,}"))
        self._list.set_options(
            Text.assemble((MARKS[c.status], COLOURS[c.status]), " ", plain(shorten(c.id)))
            for c in self._cases
        )
        self._list.highlighted = 0

    @on(OptionList.OptionHighlighted)
    def _draw(self, event: OptionList.OptionHighlighted) -> None:
        case = self._cases[event.option_index]
        said = ", ".join(f"{number:,} {status}" for status, number in sorted(case.statuses.items()))
        headline = f"{pluralize(case.statuses.total(), 'trial')}: {said}"
        report = Report("trace", headline, sections=case.sections, notes=self._notes)
        self._page.show(partial(_fitted, report))
        self.show_command(TIMELINE.command_line({"Trace": self._trace, "Case": case.id}))

    @on(OptionList.OptionSelected)
    def _enter(self) -> None:
        self._page.focus()
