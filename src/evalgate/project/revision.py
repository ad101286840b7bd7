"""A project as it was at a git revision. The working tree and the index are never touched."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from evalgate.base.errors import EvalgateError, UsageError
from evalgate.base.files.text import display_path
from evalgate.base.git import GitError, git, run_git
from evalgate.project.code import Checkout
from evalgate.project.code.environment import env_file
from evalgate.project.folder import Project

_SUBMODULE = "160000"  # its mode in a tree


@dataclass(frozen=True)
class Revision:
    """The project as it was at one git commit."""

    name: str  # as the user wrote it
    commit: str
    project: Project  # a temporary copy
    repository: Path
    copy: Path
    has_parent: bool  # in this clone

    def path(self, today: Path) -> Path:
        """Return where a file of the repository lies in the copy. Any other stays as it is."""
        return _moved(today, self.repository, self.copy)

    def would_track(self, today: Path) -> bool:
        """Tell whether a file lies in the repository, and is not ignored."""
        if self.path(today) == today:
            return False
        return run_git(self.repository, "check-ignore", "--", today).returncode != 0

    def commits_ahead(self, *paths: Path) -> int:
        """Count its commits that HEAD lacks, or those that touch `paths`. 0 if git cannot tell."""
        if run_git(self.repository, "merge-base", "HEAD", self.commit).returncode:
            return 0
        lacked = f"HEAD..{self.commit}"
        return int(git(self.repository, "rev-list", "--count", lacked, "--", *paths))

    def undoes_edit_since(self, today: Path) -> bool:
        """Tell whether the working tree takes back a line edited since this file's last commit."""
        top = self.repository
        since = git(top, "log", "-1", "--format=%H", self.commit, "--", today)
        if not since:
            return False
        merged, now = _edits(top, since, self.commit), _edits(top, self.commit)
        return any((file, not is_added, line) in merged for file, is_added, line in now)

    def read_from_change(self) -> Path | None:
        """Return an ignored file that its code read, and that is newer than the change's edits.

        Such a file, a generated prompt or a cache, may carry the change to this side too.
        """
        checkout = self.project.checkout
        if not (checkout and (read := sorted(filter(Path.is_file, checkout.shared_reads)))):
            return None
        names = git(self.repository, "diff", "--name-only", "-z", self.commit, "--").split("\0")
        edited = filter(Path.is_file, (self.repository / name for name in names))
        began = min((file.stat().st_mtime for file in edited), default=math.inf)
        return next((file for file in read if file.stat().st_mtime >= began), None)


def _edits(top: Path, *revisions: str) -> set[tuple[str, bool, str]]:
    """Return each line that differs and has a word: its file, whether it was added, its text."""
    edits, file = set(), ""
    plain = "--unified=0", "--no-color", "--no-ext-diff", "--no-renames"
    for line in git(top, "diff", *plain, *revisions, "--").split("\n"):
        if line.startswith("diff --git "):
            file = line
        elif line[:1] in "+-" and any(map(str.isalnum, line)):
            edits.add((file, line[0] == "+", line[1:]))
    return edits


@contextmanager
def at_revision(project: Project, name: str) -> Iterator[Revision]:
    """Yield a copy of the repository's committed files. Errors about them name the revision."""
    top = _top(project.root)
    commit = _commit(top, name)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch).resolve() / "files"
        _copy_out(top, commit, copy, copy.with_name("index"))
        folders = [project.root, project.workflows_dir, project.prompts_dir]
        root, workflows, prompts = (f and _moved(f, top, copy) for f in folders)
        for folder in filter(None, (root, workflows, prompts)):
            folder.mkdir(parents=True, exist_ok=True)
        assert root
        has_parent = bool(git(top, "rev-parse", f"{commit}^@"))
        with Project(root, workflows, prompts) as then:
            then.today = project
            then.checkout = Checkout(copy, top, _link_ignored(top, project, copy))
            _move_links(then.checkout)
            try:
                yield Revision(name, commit, then, top, copy, has_parent)
            except EvalgateError as error:
                error.args = (str(error).replace(f"{display_path(copy)}/", f"{name}:"),)
                raise


def main_branch(folder: Path) -> str:
    """Return the branch that pull requests go to: the remote's default, else main or master."""
    remote = "refs/remotes/origin/"
    with suppress(GitError):
        return git(folder, "symbolic-ref", f"{remote}HEAD").removeprefix(remote)
    for name in ("main", "master"):
        with suppress(GitError):
            git(folder, "show-ref", "--verify", f"refs/heads/{name}")
            return name
    return "main"


def _moved(path: Path, top: Path, copy: Path) -> Path:
    # The file itself is not resolved: today it may be a link to somewhere else.
    full = path.absolute().parent.resolve() / path.name
    return copy / full.relative_to(top) if full.is_relative_to(top) else path


def _top(root: Path) -> Path:
    try:
        return Path(git(root, "rev-parse", "--show-toplevel")).resolve()
    except GitError as error:
        if "not a git repository" not in str(error):
            raise
    problem = "this is not in a git repository, so it has no revisions. Run from a clone."
    raise UsageError(problem, display_path(root))


def _commit(top: Path, name: str) -> str:
    found = run_git(
        top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
    )
    if not found.returncode:
        return found.stdout.decode().strip()
    if found.returncode > 1:
        complaint = found.stderr.decode(errors="replace").strip()
        raise UsageError(f'git cannot read the revision "{name}": {complaint}')
    fix = "Check the name, or run `git fetch`."
    if git(top, "rev-parse", "--is-shallow-repository") == "true":
        fix = (
            "This clone is shallow: run `git fetch --unshallow origin "
            '"+refs/heads/*:refs/remotes/origin/*"`, or give actions/checkout `fetch-depth: 0`.'
        )
    raise UsageError(f'git has no revision "{name}". {fix}')


def _copy_out(top: Path, commit: str, copy: Path, index: Path) -> None:
    """Check a commit out through an index of its own. `git archive` can be told to omit files."""
    copy.mkdir(parents=True, exist_ok=True)
    env = {"GIT_INDEX_FILE": str(index)}
    git(top, "read-tree", "--no-sparse-checkout", commit, env=env)
    git(top, "checkout-index", "--all", "--force", f"--prefix={copy}/", env=env)
    if not (copy / ".gitmodules").is_file():
        return
    for entry in git(top, "ls-tree", "-r", "-z", "-d", commit).split("\0"):
        facts, _, name = entry.partition("\t")
        if facts.startswith(_SUBMODULE) and (top / name / ".git").exists():
            # One that is not fetched stays empty, and what needs it is refused.
            with suppress(GitError):
                _copy_out(top / name, facts.split()[2], copy / name, index)


def _move_links(checkout: Checkout) -> None:
    """A link to a file of the working tree must lead to the revision's, even an ignored link."""
    shared = set(checkout.shared)
    for link in [*filter(Path.is_symlink, checkout.folder.rglob("*"))]:
        if (target := link.parent / link.readlink()) in shared:
            if not target.is_symlink():
                continue
            target = target.parent / target.readlink()
        if (moved := checkout.moved(str(target))) != str(target):
            link.unlink()
            link.symlink_to(moved)


def _link_ignored(top: Path, project: Project, copy: Path) -> list[Path]:
    """Let the copy use what no revision holds: .env, installed packages, large or built files."""
    ours = [project.traces_dir, project.state_dir, project.snapshots_dir, project.rules_dir]
    ours += project.workflow_files(builtin=False).values()
    listed = git(
        top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    names = listed.split("\0")
    if settings := env_file(project.root):  # one that git tracks belongs to the change
        names += git(top, "ls-files", "-z", "--others", "--", settings).split("\0")
    linked = []
    for name in filter(None, names):
        today, link = top / name, copy / name
        is_ours = any(today.is_relative_to(p) or p.is_relative_to(today) for p in ours)
        if is_ours or "__pycache__" in today.parts or os.path.lexists(link):
            continue
        if link.parent.is_dir() and link.parent.resolve().is_relative_to(copy):
            link.symlink_to(today)
            linked.append(today)
    return linked
