"""A scratch checkout of a revision, to which any mix of today's hunks can be applied."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from evalgate.commands.blame.hunks import Hunk, lines_of, patched, split_file, whole_file
from evalgate.project.folder import Project
from evalgate.project.revision import Revision

MOST_HUNKS = 200
_MOST_BY_LINE = 64


class Scratch:
    """Writes only inside the revision's copy. The working tree is read once, at the start."""

    def __init__(self, revision: Revision, files: Sequence[str]) -> None:
        """`files` are those that differ, from the top of the repository."""
        self.revision = revision
        self._old, self._new = (revision.copy.with_name(side) for side in ("old", "new"))
        for name in files:
            _copy(revision.copy, self._old, name)
            _copy(revision.repository, self._new, name)
        self._held: dict[str, object] = dict.fromkeys(files, self._old)
        self._clock = int(time.time())

    def split(self, files: Sequence[str]) -> list[Hunk]:
        """Return these files' hunks: lines where they are few, and whole files where very many."""
        sides = [(name, self._old / name, self._new / name) for name in files]
        if len(files) <= MOST_HUNKS:
            for by_line, most in ((True, _MOST_BY_LINE), (False, MOST_HUNKS)):
                hunks = [hunk for side in sides for hunk in split_file(*side, by_line=by_line)]
                if len(hunks) <= most:
                    return hunks
        return [whole_file(*side) for side in sides]

    @contextmanager
    def project(self, hunks: Sequence[Hunk], applied: Collection[int]) -> Iterator[Project]:
        """Yield the project with only these of the hunks applied. Other files are today's."""
        by_file: dict[str, list[int]] = defaultdict(list)
        for number, hunk in enumerate(hunks):
            by_file[hunk.file].append(number)
        for name in self._held:
            chosen = [hunks[number] for number in by_file[name] if number in applied]
            if len(chosen) == len(by_file[name]):
                self._write(name, self._new)
            elif chosen:
                self._write(name, patched(lines_of(self._old / name) or (), chosen))
            else:
                self._write(name, self._old)
        then = self.revision.project
        for folder in filter(None, (then.root, then.workflows_dir, then.prompts_dir)):
            folder.mkdir(parents=True, exist_ok=True)
        with Project(then.root, then.workflows_dir, then.prompts_dir) as project:
            project.today, project.checkout = then.today, then.checkout
            yield project

    def _write(self, name: str, content: Path | bytes) -> None:
        """Give a file the content that it has under a folder, or these bytes."""
        if self._held[name] == content:
            return
        self._held[name] = content
        _copy(self._new if isinstance(content, bytes) else content, self.revision.copy, name)
        path = self.revision.copy / name
        if _is_inside(self.revision.copy, name) and path.is_file() and not path.is_symlink():
            if isinstance(content, bytes):
                path.chmod(path.stat().st_mode | 0o200)
                path.write_bytes(content)
            # A command's bytecode or build cache may go by the second at which a file changed.
            self._clock = max(self._clock + 1, int(time.time()))
            os.utime(path, (self._clock, self._clock))


def _is_inside(top: Path, name: str) -> bool:
    """Tell that no link lies on the way to a file, as one may lead to the working tree."""
    return not any((top / folder).is_symlink() for folder in Path(name).parents)


def _copy(source_top: Path, target_top: Path, name: str) -> None:
    """Make a path below one folder as it is below another: a file, link, submodule or nothing."""
    source, target = source_top / name, target_top / name
    exists = _is_inside(source_top, name) and os.path.lexists(source)
    for folder in reversed(Path(name).parents[:-1]) if exists else ():
        if (target_top / folder).is_symlink() or (target_top / folder).is_file():
            (target_top / folder).unlink()
    if not _is_inside(target_top, name):
        return
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    elif os.path.lexists(target):
        target.unlink()
    if not exists:
        with suppress(OSError):  # Python would import an empty folder as a package
            target.parent.rmdir() if target.parent != target_top else None
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    elif source.is_symlink() or source.is_file():
        shutil.copy(source, target, follow_symlinks=False)
