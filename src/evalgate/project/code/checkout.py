"""Where a project's source lies, so that programs run it and not some installed copy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalgate.base.files.text import repository_of
from evalgate.worker.installs import local_installs, sources_of, stale_copy

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


@dataclass(frozen=True)
class Checkout:
    """A copy of the repository at another revision."""

    folder: Path
    working_tree: Path
    shared: Sequence[Path] = ()  # the working tree's ignored files, which the copy links to

    def path(self, today: Path) -> Path:
        """Return where a path of the working tree lies in the copy. Any other stays as it is."""
        inside = today.is_relative_to(self.working_tree)
        return self.folder / today.relative_to(self.working_tree) if inside else today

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
