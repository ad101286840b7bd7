"""The case grid: trials stream past, and what fits the page is kept, the worst news first."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from evalgate.base.errors import EvalgateError
from evalgate.base.values import pluralize
from evalgate.report.html.attachments import PageFiles
from evalgate.report.html.case_list import Key, System, labelled, recorded, standings, status_of
from evalgate.report.html.detail import CaseDetail
from evalgate.report.html.grid_row import Row
from evalgate.report.html.text import for_script, name_line
from evalgate.report.model import Report, TrialSource
from evalgate.spec import DEFAULT_VARIANT
from evalgate.trials import Trial
from evalgate.trials.reader import read_trials

DETAIL_BYTES = 8_000_000
MOST_SIDES = 12
View = dict[str, str]  # the fields of an address that the page's script opens; empty for none


class Grid:
    """Reads the trials behind a report, and gives the page's script its data."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._lacks: dict[str, None] = {}
        self._prompts: dict[str, int] = {}
        self._files = PageFiles()
        self._runs: dict[str, str] = {}  # one copy of each id
        self._size = 0
        self._pair = [report.data[side] for side in "ab" if side in report.data]
        self._sides = ["baseline", "new"] if report.read_snapshots else list(self._pair)
        self._paired = bool(self._sides)
        if not self._paired:
            self._sides = [v["variant"] for v in standings(report)][:MOST_SIDES]
        named = {case for section in report.sections for case in section.case}
        self._case_list = labelled(report)
        if not self._case_list.totals:
            self._case_list = recorded(report, self._new_trials(), named)
        self._rows = dict(self._empty_rows())
        # It shrinks from the end as room runs out. The cases that the findings name go last.
        by_need = sorted(self._rows, key=lambda key: key.case not in named)
        self._detailed = [self._rows[key] for key in by_need]
        if self._rows:
            self._fill()

    @property
    def is_empty(self) -> bool:
        """Whether there is no case to show."""
        return not self._rows

    @property
    def notes(self) -> list[str]:
        """Say what the page lacks, and what was cut."""
        notes, total = list(self._lacks), self._case_list.size
        if len(self._rows) < total:
            notes.append(f"Listed here: {len(self._rows):,} of {total:,} cases, the worst first.")
        if len(self._detailed) < len(self._rows):
            kept = pluralize(len(self._detailed), "case")
            notes.append(f"To keep the page small, only the worst {kept} have outputs and steps.")
        return notes

    def case_view(self, case: str, workflow: str = "", variant: str = "") -> View:
        """Return the view that opens a case, on this variant's trial if one is named."""
        rows = [
            row
            for key, row in self._by_case.get(case, ())
            if workflow in ("", key.workflow) and (not variant or key.variant in ("", variant))
        ]
        if len(rows) != 1:
            return {}
        if self._report.read_snapshots or not variant or len(self._sides) < 2:
            return {"case": rows[0].address}
        return {"case": rows[0].address, "side": name_line(variant)}

    def label_view(self, label: str, workflow: str, variant: str) -> View:
        """Return the view that lists one system's cases of a label."""
        totals = self._case_list.totals
        if not totals.get((workflow, variant), {}).get(label):
            return {}
        return {"label": f"{self._name((workflow, variant))}:{label}" if len(totals) > 1 else label}

    def slice_view(self, kind: str, name: str) -> View:
        """Return the view that lists the cases of a `tag`, or those that failed a `check`."""
        return {kind: name_line(name)} if (kind, name) in self._slices else {}

    def to_json(self) -> bytes:
        """Return all that the grid needs before a case is opened."""
        totals = [
            (self._name(system), [(label, count) for label, count in counts.items() if count])
            for system, counts in self._case_list.totals.items()
        ]
        page = {
            "sides": [name_line(side) for side in self._sides],
            "paired": self._paired,
            "totals": totals,
            "unlisted": self._case_list.size - len(self._rows),
            "prompts": list(self._prompts),
            "files": self._files.data,
            "rows": [row.entry(len(self._sides)) for row in self._rows.values()],
        }
        return for_script(page)

    def details(self) -> Iterator[bytes]:
        """Yield a line for each case, which the page parses only when it is needed."""
        for row in self._rows.values():
            yield (row.detail.to_json() if row.detail else b"") + b"\n"

    @cached_property
    def _by_case(self) -> dict[str, list[tuple[Key, Row]]]:
        found = defaultdict(list)
        for key, row in self._rows.items():
            found[key.case].append((key, row))
        return found

    @cached_property
    def _slices(self) -> set[tuple[str, str]]:
        tags = {("tag", tag) for row in self._rows.values() for tag in row.tags}
        return tags | {("check", name) for row in self._rows.values() for name in row.failed}

    def _name(self, system: System) -> str:
        workflow, variant = system
        if not self._report.read_snapshots and len(self._workflows) == 1 and variant:
            return name_line(variant)
        return name_line(workflow + f" ({variant})" * (variant not in ("", DEFAULT_VARIANT)))

    @cached_property
    def _workflows(self) -> set[str]:
        return {workflow for workflow, _ in self._case_list.totals}

    def _empty_rows(self) -> Iterator[tuple[Key, Row]]:
        groups = {key[:2]: "" for key in self._case_list.cases}
        if len(groups) > 1:
            groups = {system: self._name(system) for system in groups}
        taken: set[str] = set()
        for key, listing in self._case_list.cases.items():
            group, name = groups[key[:2]], name_line(key.case, 200)
            address = f"{group}/{name}" if group else name
            if address in taken:
                address += f"~{len(taken)}"
            taken.add(address)
            yield key, Row(name, address, group, listing)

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

    def _row_of(self, trial: Trial) -> Row | None:
        variant = trial.variant if self._report.read_snapshots else ""
        return self._rows.get(Key(trial.workflow, variant, trial.case.id))

    def _side_of(self, variant: str) -> int | None:
        if variant not in self._sides:
            if len(self._sides) == MOST_SIDES:
                self._lacks[f"The grid has room for only {MOST_SIDES} of the variants."] = None
                return None
            self._sides.append(variant)
        return self._sides.index(variant)

    def _add(self, row: Row, trial: Trial, index: int | None, *, saved: bool = False) -> None:
        if index is None:
            return
        cell = row.add(trial, index, self._runs.setdefault(trial.run.id, trial.run.id), saved=saved)
        if cell is not None and row.has_room:
            row.detail = detail = row.detail or CaseDetail(self._prompts, self._files)
            self._size -= detail.size
            detail.add(trial, index, cell, status_of(trial), saved=saved)
            self._size += detail.size
            self._make_room()

    def _make_room(self) -> None:
        while self._size > DETAIL_BYTES and len(self._detailed) > 1:
            last = self._detailed.pop()
            self._size -= last.detail.size if last.detail else 0
            last.detail, last.has_room = None, False
