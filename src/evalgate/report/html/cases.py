"""The case grid: trials stream past, and what fits the page is kept, the worst news first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalgate.base.errors import EvalgateError
from evalgate.base.values import pluralize
from evalgate.report.html.attachments import PageFiles
from evalgate.report.html.case_list import Key, Listing, labelled, recorded, standings, status_of
from evalgate.report.html.detail import CaseDetail, for_script
from evalgate.report.html.text import name_line, one_line
from evalgate.report.model import Report, TrialSource
from evalgate.trials import Trial
from evalgate.trials.attached import readable_input
from evalgate.trials.reader import read_trials

DETAIL_BYTES = 8_000_000
MOST_SIDES = 12
MOST_CELLS = 40  # for one side of a case
_MOST_TAGS = 12


@dataclass(slots=True)
class _Side:
    passed: int = 0
    trials: int = 0
    cells: str = ""  # the first letter of each trial's status
    order: list[tuple[str, int]] = field(default_factory=list)  # each cell's run and repeat


@dataclass(slots=True)
class _Row:
    rank: int
    listing: Listing
    sides: dict[int, _Side] = field(default_factory=dict)
    preview: str = ""
    reason: str = ""
    tags: list[str] = field(default_factory=list)
    detail: CaseDetail | None = None


class Grid:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._lacks: dict[str, None] = {}
        self._prompts: dict[str, int] = {}
        self._files = PageFiles()
        self._runs: dict[str, str] = {}  # one copy of each id
        self._size = 0
        self._pair = [report.data[side] for side in "ab" if side in report.data]
        self._sides = ["snapshot", "new"] if report.read_snapshots else list(self._pair)
        self._paired = bool(self._sides)
        if not self._paired:
            self._sides = [v["variant"] for v in standings(report)][:MOST_SIDES]
        self._case_list = labelled(report)
        if not self._case_list.totals:
            self._case_list = recorded(self._new_trials())
        listings = enumerate(self._case_list.cases.items())
        self._rows = {key: _Row(rank, listing) for rank, (key, listing) in listings}
        self._detailed = list(self._rows.values())  # it shrinks from the end as room runs out
        if self._rows:
            self._fill()

    @property
    def is_empty(self) -> bool:
        return not self._rows

    @property
    def notes(self) -> list[str]:
        """Say what the page lacks, and what was cut."""
        notes, total = list(self._lacks), sum(self._case_list.totals.values())
        if len(self._rows) < total:
            notes.append(f"Listed here: {len(self._rows):,} of {total:,} cases, the worst first.")
        if len(self._detailed) < len(self._rows):
            kept = pluralize(len(self._detailed), "case")
            notes.append(f"To keep the page small, only the first {kept} have outputs and steps.")
        return notes

    def to_json(self) -> bytes:
        groups = {key[:2] for key in self._rows}
        page = {
            "sides": [name_line(side) for side in self._sides],
            "paired": self._paired,
            "totals": [(label, count) for label, count in self._case_list.totals.items() if count],
            "prompts": list(self._prompts),
            "files": self._files.data,
            "detailed": len(self._detailed),
            "rows": [self._row(key, row, len(groups) > 1) for key, row in self._rows.items()],
        }
        return for_script(page)

    def details(self) -> Iterator[bytes]:
        """Yield a line for each case, which the page parses only when it is needed."""
        for row in self._detailed:
            yield (row.detail.to_json() if row.detail else b"") + b"\n"

    def _new_trials(self) -> Iterator[Trial]:
        report = self._report
        for trial in self._read(report.read_trials or self._traced, "The trials"):
            wanted = report.workflow in ("", trial.workflow)
            if wanted and (not self._pair or trial.variant in self._pair):
                yield trial

    def _traced(self) -> Iterator[Trial]:
        files = [name for name in self._report.traces if name != "-" and Path(name).is_file()]
        for name in self._report.traces:
            if name not in files:
                why = "went to stdout" if name == "-" else f"in {name} cannot be read again"
                self._lacks[f"The trials {why}, so this page lacks their outputs and steps."] = None
        return read_trials(files)

    def _read(self, source: TrialSource, what: str) -> Iterator[Trial]:
        """The verdict is already in, so a file that has since gone must not cost the page."""
        try:
            yield from source()
        except (EvalgateError, OSError) as error:
            lack = f"{what} cannot all be read again, so this page lacks outputs and steps"
            self._lacks[f"{lack} ({str(error).rstrip('.')})."] = None

    def _fill(self) -> None:
        snapshots = self._report.read_snapshots
        for trial in self._new_trials():
            if row := self._row_of(trial):
                self._add(row, trial, 1 if snapshots else self._side_of(trial.variant))
        for snapshot in snapshots:
            for trial in self._read(snapshot, "The snapshot's trials"):
                if row := self._row_of(trial):
                    self._add(row, trial, 0, saved=True)

    def _row_of(self, trial: Trial) -> _Row | None:
        variant = trial.variant if self._report.read_snapshots else ""
        return self._rows.get(Key(trial.workflow, variant, trial.case.id))

    def _side_of(self, variant: str) -> int | None:
        if variant not in self._sides:
            if len(self._sides) == MOST_SIDES:
                self._lacks[f"The grid has room for only {MOST_SIDES} of the variants."] = None
                return None
            self._sides.append(variant)
        return self._sides.index(variant)

    def _add(self, row: _Row, trial: Trial, index: int | None, *, saved: bool = False) -> None:
        if index is None:
            return
        if not row.sides:
            row.preview = one_line(readable_input(trial.case.input, {}, last=True))
            tags = filter(None, (trial.case.split, *trial.case.tags[:_MOST_TAGS]))
            row.tags = [name_line(tag, 40) for tag in tags]
        side, status = row.sides.setdefault(index, _Side()), status_of(trial)
        side.trials += 1
        side.passed += status == "passed"
        if not (row.reason or saved or row.listing.counts or trial.status == "passed"):
            row.reason = one_line(trial.reason)
        # Past the limit, a status that is not yet among the cells still gets one.
        if len(side.cells) >= MOST_CELLS and status[0] in side.cells:
            return
        side.cells += status[0]
        side.order.append((self._runs.setdefault(trial.run.id, trial.run.id), trial.repeat))
        if row.rank < len(self._detailed):
            row.detail = detail = row.detail or CaseDetail(self._prompts, self._files)
            self._size -= detail.size
            detail.add(trial, index, len(side.cells) - 1, status, saved=saved)
            self._size += detail.size
            self._make_room()

    def _make_room(self) -> None:
        while self._size > DETAIL_BYTES and len(self._detailed) > 1:
            last = self._detailed.pop()
            self._size -= last.detail.size if last.detail else 0
            last.detail = None

    def _row(self, key: Key, row: _Row, grouped: bool) -> dict[str, Any]:
        group = key.workflow + (f" ({key.variant})" if key.variant not in ("", "default") else "")
        fields = {
            "id": name_line(key.case, 200),
            "label": row.listing.label,
            "input": row.preview,
            "reason": one_line(row.listing.reason) or row.reason,
            "tags": [name_line(group), *row.tags] if grouped else row.tags,
            "group": grouped and name_line(group),
            "sides": [_cells(row, index) for index in range(len(self._sides))],
        }
        return {name: value for name, value in fields.items() if value}


def _cells(row: _Row, index: int) -> list[Any]:
    """Return passes, trials, the cells as they came, their order, and the report's own cells.

    The report's counts stand. They differ from the trials where those are missing or were
    rescored, and the grid then draws the counts.
    """
    side = row.sides.get(index, _Side())
    order = sorted(range(len(side.order)), key=side.order.__getitem__)
    counts = row.listing.counts[index] if index < len(row.listing.counts) else None
    passed, trials = counts or (side.passed, side.trials)
    drawn = ""
    if counts and (passed != side.passed or not side.trials):
        other = "e" if row.listing.label == "error" and index else "f"
        drawn = "p" * min(passed, MOST_CELLS) + other * min(trials - passed, MOST_CELLS)
    return [passed, trials, side.cells, order, drawn]
