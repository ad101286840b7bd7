"""Where a project's source lies, so that programs run it and not some installed copy."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalgate.base.files.text import repository_of
from evalgate.worker.installs import local_installs, sources_of, stale_copy

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_REST_OF_PATH = r"""[^\s:;,"'`<>|&()?*]*"""


@dataclass(frozen=True)
class Checkout:
    """A copy of the repository at another revision."""

    folder: Path
    working_tree: Path
    shared: Sequence[Path] = ()  # the working tree's ignored files, which the copy links to
    case_files: set[str] = field(default_factory=set)  # cases' attachments, which both sides get
    shared_reads: set[Path] = field(default_factory=set)  # what the copy's code read of `shared`
    made: float = field(default_factory=time.time)

    def path(self, today: Path) -> Path:
        """Return where a path of the working tree lies in the copy. Any other stays as it is."""
        inside = today.is_relative_to(self.working_tree)
        return self.folder / today.relative_to(self.working_tree) if inside else today

    def moved(self, path: str) -> str:
        """Return the copy's own version of an absolute path, if it leads into the working tree."""
        today = self._in_working_tree(path)
        if not today or not {today, *today.parents}.isdisjoint(self.shared):
            return path
        then = f"{self.path(today)}{'/' * path.endswith('/')}"
        return then if os.access(then, os.F_OK) else path

    def moved_in(self, text: str) -> str:
        """Apply `moved` to a text that is a path, or to each path in a list, URL or command."""
        whole = self.moved(text)
        return whole if whole != text else self._paths.sub(lambda path: self.moved(path[0]), text)

    def files_named_in(self, text: str) -> Iterator[Path]:
        """Yield the working tree's paths that a text names, and the revision's below them."""
        for today in filter(None, map(self._in_working_tree, self._paths.findall(text))):
            yield today
            for then in self.path(today).rglob("*"):
                yield self.working_tree / then.relative_to(self.folder)

    @property
    def _paths(self) -> re.Pattern[str]:
        start = rf"{re.escape(str(self.working_tree))}|~?/(?!/)"  # the first may hold a space
        return re.compile(rf"(?<![\w.~}})-])(?<!:/)(?:{start}){_REST_OF_PATH}")

    def _in_working_tree(self, path: str) -> Path | None:
        """Follow links as far as the working tree. Those inside it belong to the change."""
        if not path.startswith(("/", "~/")) or "\0" in path:
            return None
        if (full := Path(os.path.normpath(Path(path).expanduser()))).is_relative_to(self.folder):
            return None
        for start in (*reversed(full.parents), full):
            if (real := Path(os.path.realpath(start))).is_relative_to(self.working_tree):
                return real / full.relative_to(start)
        return None

    def sources(self, root: Path) -> Iterator[Path]:
        """Yield the copy's folders that an editable install would put on Python's path."""
        for folder in (root, self.folder):
            if any((folder / name).is_file() for name in _BUILD_FILES):
                yield folder / "src" if (folder / "src").is_dir() else folder


def installed_sources(program: Path, root: Path, checkout: Checkout | None) -> list[Path]:
    """Return the source folders of the project's packages that a program's environment copied.

    Raises `UsageError` for a package whose source is gone.
    """
    top = checkout.folder if checkout else repository_of(root) or root
    folders = []
    for name, source in local_installs(
        program.parents[1].glob("lib/python*/site-packages")
    ).items():
        source = checkout.path(source) if checkout else source
        if source.is_relative_to(top) and source.is_dir():
            if file := next(sources_of(name, [source]), None):
                folders.append(file.parents[file.name == "__init__.py"])
            elif namespace := next(
                (f for f in (source, source / "src") if (f / name).is_dir()), None
            ):
                folders.append(namespace)
            else:
                raise stale_copy(name)
    return list(dict.fromkeys(folders))
