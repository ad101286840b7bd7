"""The folder that file tools are confined to, and what they may not see or change in it."""

import os
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from evalgate.runner.tools.tool import ToolFailure
from evalgate.spec.tools import ToolSettings

SECRETS = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".*_history"),
    *(".git", ".git-credentials", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker"),
    *(".config", ".claude", ".claude.json", ".mcp.json", "*.tfstate", "*.tfvars"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "id_rsa*", "id_ecdsa*", "id_ed25519*"),
    *("credentials", "credentials.json", "secrets.json", "secrets.y*ml", "secrets.toml"),
)
HARMLESS = (".env.example", ".env.sample", ".env.template")
CONFIGURATION = ("evalgate.y*ml", "eddgate.config.y*ml")
# These hold expected answers and thresholds: a model that saw or changed them could cheat.
EVALUATION = (
    *("workflows", "templates/workflows", "snapshots", "traces", "gate-rules", ".evalgate"),
    *("outputs/optimization_report.json", "outputs/optimization_report.md"),
)
_NOT_WALKED = {"node_modules", "__pycache__", ".venv", "venv"}


class Folder:
    """The folder that built-in tools work in, and which of its files they may reach."""

    def __init__(
        self, root: Path, settings: ToolSettings, workspace: Path | None, answers: Collection[str]
    ) -> None:
        """`answers` holds the case-folded real paths of the files that define the run's cases."""
        self._answers = answers
        self.path = (workspace or root / settings.folder).resolve()
        self.is_workspace = workspace is not None
        self._settings = settings
        self._grant_files = [file.resolve() for name in CONFIGURATION for file in root.glob(name)]
        evaluation = ((root / name).resolve() for name in EVALUATION)
        self._evaluation = [path for path in evaluation if not self.path.is_relative_to(path)]

    def name(self, path: Path) -> str:
        """Return a path as a model sees it: relative to the folder, with forward slashes."""
        return path.relative_to(self.path).as_posix()

    def locate(self, name: str) -> Path:
        """Return the real path for a name that a model gave, or refuse it."""
        try:
            path = (self.path / name).resolve()
        except (OSError, RuntimeError, ValueError):  # a loop of links, a NUL
            raise ToolFailure(f"{name} is not a usable path.") from None
        if not path.is_relative_to(self.path):
            raise ToolFailure(f"{name} is outside the working folder. Use a path inside it.")
        asked = Path(os.path.normpath(self.path / name))  # `.env` may be a link to a plain name
        if self._is_hidden(path) or (asked.is_relative_to(self.path) and self._is_hidden(asked)):
            raise ToolFailure(f"{name} is hidden from tools.")
        return path

    def locate_for_writing(self, name: str) -> Path:
        """No setting opens the grants, or git's hooks and settings, to writing."""
        path = self.locate(name)
        spellings = (self.name(path), Path(name).as_posix())
        if self._holds_grants(path) or any(
            _matches(s, (*CONFIGURATION, ".git")) for s in spellings
        ):
            raise ToolFailure(f"{name} is configuration, which tools never change.")
        return path

    def shows(self, path: Path) -> bool:
        """Whether a tool may read this path."""
        try:
            self.locate(self.name(path))
        except ToolFailure:
            return False
        return True

    def files(self, start: Path) -> Iterator[Path]:
        """Yield the visible files at or below `start`, in a fixed order."""
        if start.is_file():
            yield start
        for parent, folders, names in os.walk(start):
            walked = sorted(set(folders) - _NOT_WALKED)
            folders[:] = [name for name in walked if self.shows(Path(parent, name))]
            paths = (Path(parent, name) for name in sorted(names))
            yield from (path for path in paths if path.is_file() and self.shows(path))

    def _holds_grants(self, path: Path) -> bool:
        return any(_is_within(path, file) for file in self._grant_files)

    def _is_hidden(self, path: Path) -> bool:
        name = self.name(path)
        if _matches(name, self._settings.reveal):
            return False
        return (
            _matches(name, (*self._settings.hide, *CONFIGURATION))
            or _matches(name if path.name not in HARMLESS else str(Path(name).parent), SECRETS)
            or self._holds_grants(path)
            or any(_is_within(path, folder) for folder in self._evaluation)
            or str(path).casefold() in self._answers
        )


# Both ignore case, as the usual file systems of macOS and Windows do.
def _is_within(path: Path, other: Path) -> bool:
    return f"{path.as_posix()}/".casefold().startswith(f"{other.as_posix()}/".casefold())


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """A pattern matches any part of a path, or the path up to any part."""
    parts = name.casefold().split("/")
    spellings = {*parts, *("/".join(parts[:end]) for end in range(2, len(parts) + 1))} - {"."}
    wanted = [p.casefold().removeprefix("./").removeprefix("**/").strip("/") for p in patterns]
    return any(fnmatchcase(spelling, pattern) for spelling in spellings for pattern in wanted)
