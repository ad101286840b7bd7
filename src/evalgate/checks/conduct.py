"""Checks on what an answer took and left behind: time, money, turns and files."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import Field

from evalgate.base.files.text import MEGABYTE
from evalgate.base.values import as_value, pluralize
from evalgate.checks.base import Amount, Comparing, SyncCheck
from evalgate.checks.equal_text import verbatim
from evalgate.checks.finding import (
    CheckError,
    Finding,
    OutputMismatch,
    contrasted,
    quoted,
    quoted_list,
)
from evalgate.checks.subject import Subject
from evalgate.spec.base import Names

FILE_LIMIT_MB = 16


class Conduct(SyncCheck):
    """A check on what the steps did, whatever their output."""

    reads_output = False
    output_only = False


class Latency(Conduct):
    """The steps worked for no longer than this."""

    max_seconds: Amount

    def examine(self, output: Any, subject: Subject) -> Finding:
        if (seconds := subject.seconds) is None:
            raise CheckError("the time is unknown, as the output was made elsewhere.")
        wanted = f"at most {self.max_seconds:g} s"
        return Finding(seconds <= self.max_seconds, wanted, f"{seconds:.4g} s")


class Cost(Conduct):
    """The steps' model calls cost no more than this."""

    max_usd: Amount

    def examine(self, output: Any, subject: Subject) -> Finding:
        if subject.usage is None or (cost := subject.usage.cost_usd) is None:
            fix = "Give the model a price in evalgate.yaml, or return usage from the step."
            raise CheckError(f"the cost is unknown. {fix}")
        holds = round(cost, 12) <= self.max_usd
        return Finding(holds, f"at most ${self.max_usd:g}", f"${cost:.4g}")


class MaxTurns(Conduct):
    """The model spoke no more often than this."""

    max: int = Field(ge=1)

    def examine(self, output: Any, subject: Subject) -> Finding:
        if (turns := subject.turns) is None:
            raise CheckError("the number of turns is unknown. Return messages from the step.")
        return Finding(turns <= self.max, f"at most {pluralize(self.max, 'turn')}", str(turns))


def _require_inside(name: str) -> None:
    path = PureWindowsPath(name)  # it knows both kinds of slash
    if path.anchor or ".." in path.parts or not path.parts:
        raise ValueError(f'the file "{name}" lies outside the case\'s folder. Rename it.')


class Files(Comparing, Conduct):
    """The case's folder ends with these files, and without those that are `absent`."""

    absent: Names = ()

    @property
    def needs_expected(self) -> bool:
        return not self.absent and super().needs_expected

    def prepare(self, root: Path) -> Any:
        for name in self.absent:
            _require_inside(name)
        return super().prepare(root)

    def read(self, value: Any) -> Any:
        files = as_value(value)
        if not isinstance(files, Mapping) or not files:
            raise ValueError(f"{quoted(value)} names no files. Write {{path: its text}}.")
        for name in files:
            _require_inside(name)
        return files

    def examine(self, output: Any, subject: Subject) -> Finding:
        if (folder := subject.workspace) is None:
            raise CheckError("there is no folder to look in. Run a case that has `files`.")
        only_absences = self.absent and self.value is None and self.column is None
        files = {} if only_absences else self.wanted(subject)
        for name in self.absent:
            if (folder / name).exists() or (folder / name).is_symlink():
                return Finding(False, f'no file "{name}"', "one")
        for name, text in files.items():
            # Programs read files, and to them a curly quote is no quote.
            wanted, got = verbatim(text).strip(), verbatim(_content(folder, name)).strip()
            if wanted != got:
                wanted, got = contrasted(wanted, got)
                return Finding(False, f"{wanted} in {name}", got)
        return Finding(True, f"this state of {quoted_list([*files, *self.absent])}", "it")


def _content(folder: Path, name: str) -> str:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()) or not path.is_file():
        raise OutputMismatch(f'expected the file "{name}", got none in the case\'s folder')
    if path.stat().st_size > FILE_LIMIT_MB * MEGABYTE:
        raise OutputMismatch(f'expected text in "{name}", got over {FILE_LIMIT_MB} MB')
    return path.read_text(encoding="utf-8-sig", errors="replace")
