"""One digest of every file that a project's own code could depend on.

In a git repository these are all its tracked and unignored files, known by git's object ids.
Elsewhere they are the files below the project's root. Reports, logs and caches are left out, and
so are workflow and rule files, which have digests of their own.
"""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

import msgspec

from evalgate.base.files.text import MEGABYTE, ignored_folder, repository_of, write_text
from evalgate.base.git import GitError, run_git
from evalgate.project.folder import Project
from evalgate.project.outputs import (
    CACHE_FOLDERS,
    HEAD_BYTES,
    OUTPUT_FOLDERS,
    is_cache,
    is_output,
    is_source,
)

MAX_UNTRACKED_FILES = 20_000
MAX_WALKED_BYTES = 512 * MEGABYTE
MAX_READ_BYTES = 16 * MEGABYTE  # a larger uncommitted file is known by its size and time
_MADE = "made-by-runs.json"


class _UnknownError(Exception):
    """The files cannot all be listed."""


def fingerprint(project: Project, revision: str | None = None, *, since: str | None = None) -> str:
    """Return the digest of today's files or of a revision's; "" if they cannot all be listed.

    The same content has the same digest, committed or not, in any clone. To compare with the
    digest of an earlier run, give that run's commit as `since`: a log that was committed after
    it is then still taken for a log.
    """
    try:
        return _digest(_files(project, revision, since)[1])
    except (_UnknownError, OSError):
        return ""


@contextmanager
def watch_run(project: Project) -> Iterator[str]:
    """Yield today's fingerprint, and note the data files that appear before the block ends.

    Those are taken for the run's own, such as an agent's cache. They stay out of fingerprints
    until they are committed, or edited between runs.
    """
    try:
        before = _files(project, None, None)[1]
    except (_UnknownError, OSError):
        before = None
    try:
        yield "" if before is None else _digest(before)
    finally:
        with suppress(_UnknownError, OSError):
            if before is not None:
                after = _listing(project, None, None)[1]
                made = {n: c for n, c in after.items() if n not in before and not is_source(n)}
                if made != _made_by_runs(project):
                    write_text(ignored_folder(project.state_dir) / _MADE, json.dumps(made))


def edited_after(project: Project, time: float, *, since: str | None = None) -> list[Path]:
    """Return the fingerprinted files that were written after a Unix time, as a hint for people."""
    try:
        top, files = _files(project, None, since)
        return [top / name for name in sorted(files) if (top / name).lstat().st_mtime > time]
    except (_UnknownError, OSError):
        return []


def changed_files(project: Project, commit: str) -> list[str] | None:
    """Return what differs from a commit, from the repository's top; None if it cannot be listed.

    These are the fingerprinted files that differ, and all workflow and rule files, whether or not
    they do.
    """
    try:
        (top, then), (here, now) = _files(project, commit, commit), _files(project, None, commit)
        others = _listed(top, "ls-files", "--cached", "--others", "--exclude-standard")
        own = (project.rules_dir, *project.workflow_files(builtin=False).values())
        names = {*_tree(top, commit), *others}
    except (_UnknownError, OSError):
        return None
    starts = tuple(f"{p.relative_to(top).as_posix()}/" for p in own if p.is_relative_to(top))
    named = {name for name in names if f"{name}/".startswith(starts)}
    differing = {name for name in then | now if then.get(name) != now.get(name)}
    return sorted(differing | named) if here == top else None


def project_files(project: Project) -> list[Path]:
    """Return the files that the fingerprint covers, or none if they cannot all be listed."""
    try:
        top, files = _files(project, None, None)
    except (_UnknownError, OSError):
        return []
    return [top / name for name in files]


def head_commit(folder: Path) -> str | None:
    """Return the commit that is checked out, if there is one."""
    with suppress(_UnknownError):
        if repository_of(folder):
            return _git(folder, "rev-parse", "HEAD").decode().strip()
    return None


def _made_by_runs(project: Project) -> dict[str, str]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((project.state_dir / _MADE).read_bytes(), type=dict[str, str])
    return {}


def _files(
    project: Project, revision: str | None, since: str | None
) -> tuple[Path, dict[str, str]]:
    top, files = _listing(project, revision, since)
    if not revision and (made := _made_by_runs(project)):
        committed = _committed(top, since) if (top / ".git").exists() else ()
        files = {n: c for n, c in files.items() if made.get(n) != c or n in committed}
    return top, files


def _listing(
    project: Project, revision: str | None, since: str | None
) -> tuple[Path, dict[str, str]]:
    """Return a folder, and the content id of each file that counts, by its path from there."""
    top = repository_of(project.root)
    if revision:
        if not top:
            raise _UnknownError
        tree = _tree(top, revision)
        counts = _filter(
            project,
            top,
            _committed(top, since) if since else tree,
            lambda name: _git(top, "cat-file", "blob", tree[name])[:HEAD_BYTES],
        )
        return top, {name: content for name, content in tree.items() if counts(name)}
    if top and not _is_ignored(project.root, top):
        counts = _filter(project, top, _committed(top, since), partial(_head, top))
        return top, _working_tree(top, counts)
    return project.root, _walk(
        project.root, _filter(project, project.root, (), partial(_head, project.root))
    )


def _filter(
    project: Project, top: Path, committed: Collection[str], head: Callable[[str], bytes]
) -> Callable[[str], bool]:
    root = project.root
    own = [root / "traces", root / "snapshots", project.rules_dir]
    own += project.workflow_files(builtin=False).values()
    left_out = tuple(f"{p.relative_to(top).as_posix()}/" for p in own if p.is_relative_to(top))
    tops = {PurePosixPath(), PurePosixPath(root.relative_to(top))}
    tops |= {folder / name for folder in tops for name in OUTPUT_FOLDERS}

    def counts(name: str) -> bool:
        path = PurePosixPath(name)
        if f"{name}/".startswith(left_out) or is_cache(path):
            return False
        at_top = path.parent in tops
        return not is_output(path, partial(head, name), committed=name in committed, at_top=at_top)

    return counts


def _head(top: Path, name: str) -> bytes:
    """Return a file's start. What this process is printing to reads as empty."""
    path = top / name
    if not path.is_file():
        return b""
    for stream in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(stream), path.stat()):
                return b""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _working_tree(top: Path, counts: Callable[[str], bool]) -> dict[str, str]:
    """Take ids from git's index, and read only the files that it cannot vouch for."""
    kinds = ("--stage", "--modified", "--others", "--exclude-standard")
    files, unread, others = {}, set(), []
    for entry in _listed(top, "ls-files", "-v", *kinds):
        if entry.startswith("? "):
            others.append(entry[2:])
            continue
        facts, _, name = entry.partition("\t")
        state, mode, files[name], _ = facts.split()
        # Edited or deleted files, links, submodules, and those that git was told not to look at
        is_doubtful = state != "H" or not mode.startswith("100")
        if state in "Cc" or (is_doubtful and os.path.lexists(top / name)):
            unread.add(name)
    environments = tuple(n.removesuffix("pyvenv.cfg") for n in others if n.endswith("/pyvenv.cfg"))
    unread.update(name.rstrip("/") for name in others if not name.startswith(environments))
    files = {
        name: content for name, content in files.items() if name not in unread and counts(name)
    }
    names = [name for name in unread if os.path.lexists(top / name) and counts(name)]
    if len(names) > MAX_UNTRACKED_FILES:
        raise _UnknownError
    # git hashes these itself, as it may convert line endings on the way to a commit.
    plain = [name for name in names if _is_small_file(top / name) and name.isprintable()]
    asked = b"".join(os.fsencode(f"./{name}\n") for name in plain)
    hashed = _git(top, "hash-object", "--stdin-paths", given=asked).decode() if plain else ""
    files.update(zip(plain, hashed.split(), strict=True))
    return files | {name: _content(top / name, top) for name in names if name not in files}


def _walk(folder: Path, counts: Callable[[str], bool]) -> dict[str, str]:
    names: list[str] = []
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        folders[:] = [
            name
            for name in folders
            if name not in CACHE_FOLDERS and not os.access(here / name / "pyvenv.cfg", os.F_OK)
        ]
        links = [name for name in folders if (here / name).is_symlink()]
        found = ((here / name).relative_to(folder).as_posix() for name in (*files, *links))
        names += filter(counts, found)
        if len(names) > MAX_UNTRACKED_FILES:
            raise _UnknownError
    sizes = ((folder / name).lstat().st_size for name in names)
    if sum(size for size in sizes if size <= MAX_READ_BYTES) > MAX_WALKED_BYTES:
        raise _UnknownError
    return {name: _content(folder / name, folder) for name in names}


def _content(path: Path, top: Path) -> str:
    """Return git's id where git would have one. A link that leaves `top` is followed."""
    if path.is_symlink():
        target = Path(os.path.realpath(path))
        if target.is_relative_to(top) or top.is_relative_to(target) or not target.exists():
            return _blob_id(os.fsencode(os.readlink(path)))  # noqa: PTH115 - as written
        path = target
    if path.is_dir():
        if (path / ".git").exists() and not _git(path, "status", "--porcelain"):
            return _git(path, "rev-parse", "HEAD").decode().strip()
        return _digest(_walk(path, lambda name: not is_cache(PurePosixPath(name))))
    if _is_small_file(path):
        return _blob_id(path.read_bytes())
    return f"{path.stat().st_size} {path.stat().st_mtime_ns}" if path.is_file() else ""


def _is_small_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_READ_BYTES


def _blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _digest(files: dict[str, str]) -> str:
    listing = "".join(f"{name}\0{files[name]}\0" for name in sorted(files))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()[:16]


def _is_ignored(folder: Path, top: Path) -> bool:
    with suppress(_UnknownError):
        return folder != top and bool(_git(top, "check-ignore", str(folder)))
    return False


def _committed(top: Path, commit: str | None) -> Collection[str]:
    for name in filter(None, (commit, "HEAD")):  # a shallow clone may lack the commit
        with suppress(_UnknownError):
            return _tree(top, name)
    return ()


def _tree(top: Path, revision: str) -> dict[str, str]:
    entries = (
        e.partition("\t") for e in _listed(top, "ls-tree", "-r", "--end-of-options", revision)
    )
    return {name: facts.split()[2] for facts, _, name in entries}


def _listed(top: Path, command: str, *words: str) -> list[str]:
    return os.fsdecode(_git(top, command, "-z", *words)).split("\0")[:-1]


def _git(folder: Path, *words: str, given: bytes = b"") -> bytes:
    with suppress(GitError):
        if not (done := run_git(folder, *words, given=given)).returncode:
            return done.stdout
    raise _UnknownError
