"""A project as it was at a git revision. The working tree and the index are never touched."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evalgate.base.errors import EvalgateError, UsageError
from evalgate.base.files.text import display_path
from evalgate.project.folder import Project

if TYPE_CHECKING:
    from git import Repo


@dataclass(frozen=True)
class Revision:
    name: str  # as the user wrote it
    commit: str
    project: Project  # a temporary copy
    repository: Path
    copy: Path
    has_parent: bool  # in this clone

    def path(self, today: Path) -> Path:
        """Return where a file of the repository lies in the copy. Any other stays as it is."""
        return _moved(today, self.repository, self.copy)


@contextmanager
def at_revision(project: Project, name: str) -> Iterator[Revision]:
    """Yield a copy of the project's committed files. Errors about them name the revision."""
    with _repository(project.root) as repo, tempfile.TemporaryDirectory() as scratch:
        commit = _commit(repo, name)
        top, copy = Path(repo.working_dir).resolve(), Path(scratch).resolve() / "files"
        folders = [project.root, project.workflows_dir, project.prompts_dir]
        _copy_out(repo, commit, [f for f in folders if f and f.is_relative_to(top)], copy)
        root, workflows, prompts = (f and _moved(f, top, copy) for f in folders)
        assert root
        has_parent = bool(repo.git.rev_parse(f"{commit}^@"))
        try:
            yield Revision(name, commit, Project(root, workflows, prompts), top, copy, has_parent)
        except EvalgateError as error:
            error.args = (str(error).replace(f"{display_path(copy)}/", f"{name}:"),)
            raise


def _moved(path: Path, top: Path, copy: Path) -> Path:
    # The file itself is not resolved: today it may be a link to somewhere else.
    full = path.absolute().parent.resolve() / path.name
    return copy / full.relative_to(top) if full.is_relative_to(top) else path


def _repository(root: Path) -> "Repo":
    try:
        import git
    except ImportError:
        raise UsageError("git is not installed, and revisions need it. Install git.") from None
    try:
        return git.Repo(root, search_parent_directories=True)
    except git.InvalidGitRepositoryError:
        problem = "this is not in a git repository, so it has no revisions. Run from a clone."
        raise UsageError(problem, display_path(root)) from None


def _commit(repo: "Repo", name: str) -> str:
    status, commit, complaint = repo.git.rev_parse(
        *("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"),
        with_exceptions=False,
        with_extended_output=True,
    )
    if not status:
        return str(commit)
    if status > 1:
        raise UsageError(f'git cannot read the revision "{name}": {complaint}')
    fix = "Check the name, or run `git fetch`."
    if repo.git.rev_parse("--is-shallow-repository") == "true":
        fix = (
            "This clone is shallow: run `git fetch --unshallow origin "
            '"+refs/heads/*:refs/remotes/origin/*"`, or give actions/checkout `fetch-depth: 0`.'
        )
    raise UsageError(f'git has no revision "{name}". {fix}')


def _copy_out(repo: "Repo", commit: str, folders: list[Path], copy: Path) -> None:
    """Check folders out through an index of their own. `git archive` can be told to omit files."""
    top = Path(repo.working_dir).resolve()
    for number, folder in enumerate(folders):
        inside = folder.relative_to(top)
        (copy / inside).mkdir(parents=True, exist_ok=True)
        tree = f"{commit}:{'/'.join(inside.parts)}"
        if not repo.git.rev_parse("--verify", "--quiet", tree, with_exceptions=False):
            continue
        with repo.git.custom_environment(GIT_INDEX_FILE=str(copy.with_name(f"index-{number}"))):
            repo.git.read_tree(tree)
            repo.git.checkout_index("--all", "--force", f"--prefix={copy / inside}/")
