"""One case's line in the grid."""

from dataclasses import dataclass, field
from typing import Any

from evalgate.report.html.case_list import Listing, status_of
from evalgate.report.html.detail import CaseDetail
from evalgate.report.html.text import name_line, one_line
from evalgate.report.html.trial_detail import Entry, entry
from evalgate.trials import Trial
from evalgate.trials.attached import readable_input

MOST_CELLS = 40  # for one side of a case


@dataclass(slots=True)
class SideCells:
    """A case's trials under one variant, or on one side of a diff."""

    passed: int = 0
    trials: int = 0
    cells: str = ""  # the first letter of each trial's status
    order: list[tuple[str, int]] = field(default_factory=list)  # each cell's run and repeat


@dataclass(slots=True)
class Row:
    """It keeps a few figures of each trial, and the trials themselves only in `detail`."""

    id: str
    address: str  # names it in a link: its id, unless another row has that too
    group: str  # its workflow and variant, where the page has several
    listing: Listing
    sides: dict[int, SideCells] = field(default_factory=dict)
    preview: str = ""
    reason: str = ""
    tags: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()  # the checks that a new trial did not pass
    seconds: float = 0.0  # of its slowest new trial
    has_room: bool = True  # for a detail
    detail: CaseDetail | None = None

    def add(self, trial: Trial, index: int, run: str, *, saved: bool) -> int | None:
        """Count a trial on a side, and return the number of its cell if it gets one."""
        if not self.sides:
            self.preview = one_line(readable_input(trial.case.input, {}, last=True))
            self.tags = tuple(filter(None, (trial.case.split, *trial.case.tags)))
        side, status = self.sides.setdefault(index, SideCells()), status_of(trial)
        side.trials += 1
        side.passed += status == "passed"
        if not saved:
            self.seconds = max(self.seconds, trial.seconds)
            for score in trial.scores:
                if not (score.passed or score.skipped or score.name in self.failed):
                    self.failed += (score.name,)
        if not (self.reason or saved or self.listing.counts or trial.status == "passed"):
            self.reason = one_line(trial.reason)
        # Past the limit, a status that is not yet among the cells still gets one.
        if len(side.cells) >= MOST_CELLS and status[0] in side.cells:
            return None
        side.cells += status[0]
        side.order.append((run, trial.repeat))
        return len(side.cells) - 1

    def entry(self, sides: int) -> Entry:
        """Return what the page's script needs. `cut` is 1 if its detail is partial, 2 if gone."""
        is_partial = any(side.trials > len(side.cells) for side in self.sides.values())
        is_partial |= bool(self.detail and self.detail.is_cut)
        return entry(
            id=self.id,
            address=self.address != self.id and self.address,
            label=self.listing.label,
            labels=self.listing.labels,
            input=self.preview,
            reason=one_line(self.listing.reason) or self.reason,
            tags=[name_line(tag) for tag in self.tags],
            failed=[name_line(name) for name in self.failed],
            group=self.group,
            seconds=round(self.seconds, 3),
            cut=int(is_partial) if self.has_room else 2,
            sides=[self._cells(index) for index in range(sides)],
        )

    def _cells(self, index: int) -> list[Any]:
        """Return passes, trials, the cells as they came, their order, and the report's own cells.

        The report's counts stand. They differ from the trials where those are missing or were
        rescored, and the grid then draws the counts.
        """
        side = self.sides.get(index, SideCells())
        order = sorted(range(len(side.order)), key=side.order.__getitem__)
        counts = self.listing.counts[index] if index < len(self.listing.counts) else None
        passed, trials = counts or (side.passed, side.trials)
        drawn = ""
        if counts and (passed != side.passed or not side.trials):
            other = "e" if self.listing.label == "error" and index else "f"
            drawn = "p" * min(passed, MOST_CELLS) + other * min(trials - passed, MOST_CELLS)
        return [passed, trials, side.cells, order, drawn]
