"""Where an index's documents came from, to tell whether it still holds today's."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evalgate.base.errors import UsageError
from evalgate.base.values import digest
from evalgate.runner.rag.chunks import find_documents

REBUILD = "Build it again with `evalgate advanced rag index`."


class Documents(NamedTuple):
    """The folders that were indexed, from the project's root, and a digest of what they held."""

    folders: list[str]
    digest: str

    @classmethod
    def of(cls, root: Path, paths: Sequence[Path], found: Mapping[str, Path]) -> "Documents":
        """Describe the documents that `find_documents` found in these paths."""
        places = (path.absolute().parent.resolve() / path.name for path in paths)
        folders = [os.path.relpath(place, root) for place in places]
        return cls(folders, digest({name: _content(path) for name, path in found.items()}))

    def paths(self, root: Path) -> list[Path]:
        """Return the folders as they lie in this copy of the project."""
        return [root / folder for folder in self.folders]

    def today(self, root: Path) -> "Documents":
        """Describe what the same folders hold now. Folders that are gone are refused."""
        paths = self.paths(root)
        try:
            return self.of(root, paths, find_documents(paths, lambda _: None))
        except UsageError:
            problem = f"the indexed documents are no longer in {', '.join(self.folders)}."
            raise UsageError(f"{problem} {REBUILD}") from None


def _content(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # indexing leaves it out, and says so
        return ""
