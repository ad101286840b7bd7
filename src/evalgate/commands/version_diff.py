"""The verb `version-diff`: the text of prompts, workflows and rules at two revisions."""

import difflib
import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from msgspec import Struct

from evalgate.base.errors import UsageError
from evalgate.base.files.text import MEGABYTE, read_text
from evalgate.base.values import pluralize
from evalgate.project.folder import CONFIG_NAMES, Project
from evalgate.project.revision import Revision, at_revision
from evalgate.report.model import Report, Section

WORKING_TREE = "the working tree"
MOST_LINES_SHOWN = 200
# Finding the changed lines can take time that grows with the square of their number.
MOST_LINES_COMPARED = 5000
_FOLDERS = ("workflows", "prompts", "roles", "gate-rules", "templates")


@dataclass(frozen=True)
class Version:
    """The project at one revision, or in the working tree."""

    project: Project
    revision: Revision | None = None  # None for the working tree

    @property
    def name(self) -> str:
        """What a report calls this version."""
        return self.revision.name if self.revision else WORKING_TREE


class FileChange(Struct):
    """How one file differs between the two versions."""

    path: str
    change: str  # added, removed or edited
    lines_added: int | None = None  # None for a file that is too large, or not text
    lines_removed: int | None = None
    diff: str = ""


@contextmanager
def open_sides(
    project: Project, old: str | None, new: str | None
) -> Iterator[tuple[Version, Version]]:
    """With no revision, take the uncommitted changes, or else the last commit's."""
    if old is None:
        with at_revision(project, "HEAD") as head:
            clean = not any(_changes(head.project, project))
            old = "HEAD~1" if clean and head.has_parent else "HEAD"
    elif ".." in old and new is None:
        old, new = (name or "HEAD" for name in old.split("..", 1))
    with _side(project, old) as before, _side(project, new) as after:
        yield before, after


@contextmanager
def _side(project: Project, name: str | None) -> Iterator[Version]:
    if name is None:
        yield Version(project)
        return
    with at_revision(project, name) as revision:
        yield Version(revision.project, revision)


def diff_versions(project: Project, old: str | None = None, new: str | None = None) -> Report:
    """Report the prompt, workflow and rule files that differ between two versions."""
    with open_sides(project, old, new) as (before, after):
        changes = list(_changes(before.project, after.project))
    what = pluralize(len(changes), "file") if changes else "no prompt, workflow or rule"
    report = Report("version-diff", f"{what} changed from {before.name} to {after.name}")
    report.sections = [Section(rows=[[c.change, c.path, _size(c)] for c in changes])]
    for change in (change for change in changes if change.diff):
        lines = change.diff.split("\n")
        if (more := len(lines) - MOST_LINES_SHOWN) > 0:
            lines[MOST_LINES_SHOWN:] = [f"({pluralize(more, 'more line')}; --json has them all)"]
        report.sections.append(Section(change.path, text="\n".join(lines), syntax="diff"))
    report.data = {"old": before.name, "new": after.name, "files": changes}
    return report


def _size(change: FileChange) -> str:
    if change.lines_added is None:
        return "too large to show, or not text"
    return f"+{change.lines_added} -{change.lines_removed}"


def _changes(old: Project, new: Project) -> Iterator[FileChange]:
    before, after = _files(old), _files(new)
    for name in sorted(before.keys() | after.keys()):
        first, second = before.get(name), after.get(name)
        change = "edited" if first and second else "added" if second else "removed"
        was, now = _lines(first), _lines(second)
        if was is None or now is None:
            if not (first and second and filecmp.cmp(first, second, shallow=False)):
                yield FileChange(name, change)
        elif was != now or change != "edited":
            lines = list(difflib.unified_diff(was, now, n=2, lineterm=""))[2:]
            added, removed = (sum(line[0] == mark for line in lines) for mark in "+-")
            yield FileChange(name, change, added, removed, "\n".join(lines))


def _files(project: Project) -> dict[str, Path]:
    """Return the files that say what runs and how it is judged, by their path in the project."""
    root = project.root
    folders = {name: root / name for name in _FOLDERS}
    folders |= {f.name: f for f in (project.workflows_dir, project.prompts_dir) if f}
    loose = chain(project.workflow_files(builtin=False).values(), map(root.joinpath, CONFIG_NAMES))
    found = {path.name: path for path in loose if path.parent == root}
    for name, folder in folders.items():
        for path in folder.rglob("*"):
            inside = path.relative_to(folder)
            if not any(part.startswith((".", "__pycache__")) for part in inside.parts):
                found[f"{name}/{inside.as_posix()}"] = path
    return {name: path for name, path in found.items() if path.is_symlink() or path.is_file()}


def _lines(path: Path | None) -> list[str] | None:
    if path is None:
        return []
    if path.is_symlink():  # as git keeps it: what it points to may be no part of the project
        return [f"a link to {path.readlink()}"]
    try:
        lines = read_text(path).splitlines() if path.stat().st_size <= MEGABYTE else None
    except UsageError:
        return None
    return lines if lines is not None and len(lines) <= MOST_LINES_COMPARED else None
