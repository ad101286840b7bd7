"""Where things are in a user's project, and among the built-ins."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import display_path
from evalgate.base.redaction import register_env_files

if TYPE_CHECKING:
    from evalgate.project.code import Checkout, ProjectCode
    from evalgate.spec import Config

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the data folders; an editable install reads them from the repository.
BUILTIN = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1]
YAML = (".yaml", ".yml")
PROMPT_ENDINGS = (".md", ".txt")
CONFIG_NAMES = ("evalgate.yaml", "eddgate.config.yaml")


class Project:
    """A user's folder. The last to leave it as a context manager ends the worker for its code."""

    def __init__(
        self,
        root: Path = Path(),
        workflows_dir: Path | None = None,
        prompts_dir: Path | None = None,
    ) -> None:
        for folder in (root, workflows_dir, prompts_dir):
            if folder is not None and not folder.is_dir():
                raise UsageError("no such folder. Check the path.", folder)
        self.root = root.resolve()
        self.workflows_dir = workflows_dir.resolve() if workflows_dir else None
        self.prompts_dir = prompts_dir.resolve() if prompts_dir else None
        self.builtin_dir = BUILTIN
        self.traces_dir = self.root / "traces"
        self.snapshots_dir = self.root / "snapshots"
        self.rules_dir = self.root / "gate-rules"
        self.state_dir = self.root / ".evalgate"
        register_env_files(self.root)
        # Set on a copy of the project at another revision
        self.checkout: Checkout | None = None
        self.today: Project | None = None
        self._code: list[ProjectCode] = []  # copies of this object share it
        self._users = 0

    def __enter__(self) -> Self:
        self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        for code in () if self._users else self._code:
            code.close()

    @property
    def code(self) -> "ProjectCode":
        """The way to the project's Python. Every revision runs under today's interpreter."""
        if not self._code:
            from evalgate.project.code import ProjectCode

            today = self.today or self
            self._code.append(ProjectCode(self.root, today.config.python, self.checkout))
        return self._code[0]

    @cached_property
    def config(self) -> "Config":
        """The project's settings, read at first use."""
        from evalgate.project.config import load_config

        config = load_config(self.root)
        if not self.checkout:
            return config
        tools = config.tools.model_copy(update={"folder": self.checkout.moved(config.tools.folder)})
        return config.model_copy(update={"tools": tools})

    def _folders(self, name: str, chosen: Path | None = None) -> list[Path]:
        return [chosen] if chosen else [self.root / name, self.root / "templates" / name]

    def workflow_files(self, *, builtin: bool = True) -> dict[str, Path]:
        """Return workflows by their file's stem. The project's own hide built-in ones."""
        own = _by_stem(self._folders("workflows", self.workflows_dir), YAML)
        if not self.workflows_dir:
            loose = _by_stem([self.root], YAML)
            own |= {stem: path for stem, path in loose.items() if stem not in own}
        found = {stem: path for stem, path in own.items() if self._is_workflow(path)}
        if builtin:
            for stem, path in _by_stem([BUILTIN / "workflows"], YAML).items():
                if self._is_workflow(path):
                    found.setdefault(stem, path)
        return found

    def _is_workflow(self, path: Path) -> bool:
        """Tell workflows from the YAML cases beside them, and from other files in the root."""
        if path.name in CONFIG_NAMES:
            return False
        with path.open("rb") as file:
            lines = file.read(65536).removeprefix(b"\xef\xbb\xbf").splitlines()
        keys = {line.partition(b":")[0] for line in lines if line[:1] not in b"# "}
        if path.parent == self.root:
            return b"steps" in keys and b"jobs" not in keys
        is_list = b"steps" not in keys and any(key.startswith(b"- ") for key in keys)
        return b"steps" in keys or b"checks" in keys or not (is_list or keys <= {b"cases", b"---"})

    def find_workflow(self, name_or_path: str) -> Path:
        """Return a workflow's file by its name or path, or raise `UsageError`."""
        given = Path(name_or_path)
        if given.suffix in YAML or len(given.parts) > 1:
            found = next((p for p in (given, self.root / given) if p.is_file()), None)
            if found is None:
                raise UsageError("no such workflow file. Check the path.", display_path(given))
            return found.resolve()
        for path in (
            folder / f"{given}{end}" for folder in self._own_workflow_dirs for end in YAML
        ):
            if path.is_file():
                return self._only_workflow(path)
        files = self.workflow_files()
        if name_or_path not in files:
            raise UsageError(
                f'there is no workflow "{name_or_path}". {suggest(name_or_path, files)}'
            )
        return self._only_workflow(files[name_or_path])

    def _only_workflow(self, path: Path) -> Path:
        """A file of cases may share a workflow's name. A second workflow may not."""
        twins = (twin for twin in map(path.with_suffix, YAML) if twin.is_file())
        return refuse_twins(path, tuple(t.suffix for t in twins if self._is_workflow(t)))

    @property
    def _own_workflow_dirs(self) -> list[Path]:
        return self._folders("workflows", self.workflows_dir)

    def prompt_files(self, near: Path | None = None) -> dict[str, Path]:
        """Return system prompts by role. `near` is a workflow file, which may bring its own."""
        folders = self._folders("prompts", self.prompts_dir)
        if near and not self.prompts_dir:
            folders += [near.parent / "prompts", near.parent.parent / "prompts"]
        return _by_stem([*folders, BUILTIN / "prompts"], PROMPT_ENDINGS)

    def prompt_path(self, role: str, near: Path | None = None) -> Path | None:
        """Return the file of a role's prompt, or None if it has none."""
        return self.prompt_files(near).get(role)

    def role_files(self) -> dict[str, Path]:
        """Return the YAML files that define roles, by name without the suffix."""
        files = _by_stem(self._folders("roles"), YAML)
        return {stem: refuse_twins(path, YAML) for stem, path in files.items()}

    def is_builtin(self, path: Path) -> bool:
        """Whether a workflow or prompt file came with evalgate, and not with the project."""
        return self.root != BUILTIN and path.parent in (BUILTIN / "workflows", BUILTIN / "prompts")


def _by_stem(folders: Iterable[Path], endings: tuple[str, ...]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in folders:
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            if path.suffix in endings and not path.name.startswith(".") and path.is_file():
                found.setdefault(path.stem, path)
    return found


def refuse_twins(path: Path, endings: tuple[str, ...]) -> Path:
    """Return the path, unless a file beside it has the same name and another of these endings."""
    for twin in map(path.with_suffix, endings):
        if twin != path and twin.is_file() and not twin.samefile(path):
            problem = f"{twin.name} lies beside it, and only one of the two would be read."
            raise UsageError(f"{problem} Keep one.", display_path(path))
    return path
