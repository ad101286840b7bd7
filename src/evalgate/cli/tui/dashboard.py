"""A run as it goes: its trials, steps, tokens and cost."""

from collections.abc import Callable, Sequence
from time import monotonic

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static

from evalgate.cli.tui.messages import Progress, StepProgress
from evalgate.cli.tui.page import plain
from evalgate.report import figures
from evalgate.report.wording import duration

COLOURS = {"passed": "green", "failed": "red", "error": "yellow"}
MARKS = {"passed": "✓", "failed": "✗", "error": "!"}
COLUMNS = ("step", "running", "passed", "failed", "error", "time", "tokens", "cost")
FIGURES = ("calls", "tokens", "cost", "reused replies")
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STEPS_SHOWN = 8


class Dashboard(Vertical):
    """The widget that shows a running command's progress."""

    def __init__(self, say: Callable[[str], str]) -> None:
        super().__init__()
        self._say, self._began = say, monotonic()
        self._totals, self._steps = Static(id="totals"), Static(id="steps")
        self._trials, self._printed = Static(id="trials"), Static(id="printed")

    def compose(self) -> ComposeResult:
        """Yield the panels: totals, steps, latest trials and messages."""
        self._steps.border_title = plain(self._say("Steps"))
        self._trials.border_title = plain(self._say("Latest trials"))
        self._printed.border_title = plain(self._say("Messages"))
        yield from (self._totals, self._steps, self._trials, self._printed)

    def show(self, progress: Progress, printed: Sequence[str], state: str) -> None:
        """Redraw with the latest progress and the lines that the command printed."""
        seconds = monotonic() - self._began
        spinner = _SPINNER[int(seconds * 10) % len(_SPINNER)]
        lines = [Text.assemble((spinner, "cyan"), f" {state}  ", (duration(seconds), "dim"))]
        if progress.planned:
            lines[0] += self._counts(progress)
            lines += [self._bar(progress), self._spending(progress)]
        self._totals.update(Text("\n").join(lines))
        self._steps.update(self._table(progress, spinner))
        latest = list(progress.trials)[::-1][: max(1, self._trials.size.height)]
        self._trials.update(Text("\n").join(_trial(*trial) for trial in latest))
        said = [*progress.notes, *printed][-3:]
        self._printed.update(Text("\n").join(plain(line, "dim") for line in said))
        self._steps.display = self._trials.display = bool(progress.steps)
        self._printed.display = bool(said)

    def _counts(self, progress: Progress) -> Text:
        text = Text()
        for status, colour in COLOURS.items():
            if number := progress.statuses[status]:
                text.append(f"   {number:,} {self._say(status)}", colour)
        return text

    def _bar(self, progress: Progress) -> Text:
        count = f"  {progress.statuses.total():,}/{progress.planned:,}"
        width = max(10, self._totals.size.width - len(count))
        whole = max(progress.planned, progress.statuses.total())
        bar, done = Text(), 0
        for status, colour in COLOURS.items():
            done += progress.statuses[status]
            bar.append("━" * (width * done // whole - len(bar)), colour)
        return Text.assemble(bar, ("─" * (width - len(bar)), "dim"), count)

    def _spending(self, progress: Progress) -> Text:
        spend = progress.spend
        values = [f"{spend.calls:,}", figures.tokens(spend), figures.cost(spend)]
        values += [f"{progress.reused:,}"] if progress.reused else []
        return Text("   ").join(
            Text.assemble((f"{self._say(name)} ", "dim"), (value, "bold"))
            for name, value in zip(FIGURES, values, strict=False)
        )

    def _table(self, progress: Progress, spinner: str) -> Table:
        table = Table(box=None, expand=True, pad_edge=False, header_style="dim")
        table.add_column(plain(self._say(COLUMNS[0])), ratio=1, no_wrap=True)
        for name in COLUMNS[1:]:
            table.add_column(plain(self._say(name)), justify="right", no_wrap=True)
        steps = list(progress.steps.items())
        busy = next((n for n, (_, step) in enumerate(steps) if step.running), 0)
        first = max(0, min(busy - 1, len(steps) - _STEPS_SHOWN))
        for name, step in steps[first : first + _STEPS_SHOWN]:
            table.add_row(*_step(name, step, spinner))
        return table


def _step(name: str, step: StepProgress, spinner: str) -> list[Text]:
    counts = {status: step.statuses[status] for status in COLOURS}
    counts["failed"] += step.statuses["flagged"]
    worst = next((status for status in reversed(counts) if counts[status]), "")
    mark = (spinner, "cyan") if step.running else (MARKS.get(worst, "·"), COLOURS.get(worst, "dim"))
    done, spend = sum(counts.values()), step.spend
    return [
        Text.assemble(mark, " ", plain(name)),
        _number(step.running, "cyan"),
        *(_number(number, COLOURS[status]) for status, number in counts.items()),
        Text(figures.seconds(step.seconds / done if done else None)),
        Text(figures.tokens(spend) if spend.calls else "-"),
        Text(figures.cost(spend) if spend.calls else "-"),
    ]


def _number(number: int, colour: str) -> Text:
    return Text(f"{number:,}", colour) if number else Text("·", "dim")


def _trial(status: str, case: str, reason: str) -> Text:
    mark = (MARKS[status], COLOURS[status])
    return Text.assemble(mark, " ", plain(case), "  ", plain(reason, "dim"))
