"""Gets an updated snapshot onto a main branch that may be protected, or may have moved."""

import os
import re
import tempfile
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.git import GitError, git
from evalgate.base.values import digest
from evalgate.ci.hosts import GitHost, HostError

_TRIES = 5
_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "evalgate"), ("EMAIL", "evalgate@example.invalid"))
}
_WHY = "The gate is right without this, but calls more until it is merged."


class SnapshotBranch:
    """Call `prepare`, update the snapshot, then call `publish`.

    Where main refuses a push, the snapshot waits in one commit on a branch of its own.
    """

    def __init__(self, host: GitHost, snapshots: Path, workflow: str) -> None:
        self._host, self._top = host, snapshots.parent
        self._top = Path(self._git("rev-parse", "--show-toplevel"))
        self._folder = snapshots.resolve().relative_to(self._top).as_posix()
        name = re.sub(r"\W+", "-", Path(workflow).stem, flags=re.ASCII)
        self._branch = f"evalgate/snapshot-{name}-{digest([self._folder, workflow])[:6]}"
        self._title = f"Update the snapshot of {name}"
        self._waiting = ""  # the commit that this update went on from

    def prepare(self) -> None:
        """Start from the newest main and the newest snapshot, so that nothing is paid twice."""
        if self._succeeds("check-ignore", "-q", f"{self._folder}/new.jsonl"):
            raise UsageError("git ignores it, so no snapshot can be committed.", self._folder)
        tip = self._fetch(self._host.branch)
        if not self._is_ancestor("HEAD", tip):
            raise UsageError(f"the checkout is not part of {self._host.branch}. Update only there.")
        self._git("merge", "-q", "--ff-only", tip)
        if not self._git("ls-remote", self._host.remote, f"refs/heads/{self._branch}"):
            return
        waiting = self._fetch(self._branch)
        files = self._changed(f"{waiting}^", waiting, self._folder)
        is_newer = files and not self._changed(f"{waiting}^", "HEAD", *files)
        if is_newer and self._is_ancestor(f"{waiting}^", "HEAD"):
            self._git("restore", "--source", waiting, "--", *files)
            self._waiting = waiting

    def publish(self) -> str:
        """Commit the snapshot's files alone on top of main, and say where they went."""
        main = self._host.branch
        files = self._changed("HEAD", self._tree("HEAD", self._folder), self._folder)
        if not files:
            return f"The snapshot on {main} is up to date."
        tip = commit = ""
        for _ in range(_TRIES):
            before, tip = tip, self._fetch(main)
            if tip == before:  # the push was refused, and not because main had moved
                break
            if self._changed("HEAD", tip, *files):
                return f"The snapshot on {main} was replaced meanwhile, and that one stays."
            commit = self._git("commit-tree", self._tree(tip, *files), "-p", tip, "-m", self._title)
            # Anyone may push to the waiting branch, so what came from it goes through review.
            if self._waiting:
                break
            if self._succeeds("push", self._host.remote, f"{commit}:refs/heads/{main}"):
                return f"The snapshot was pushed to {main}."
        # Pushing the same files again would only reset the pull request's checks and approvals.
        if not self._waiting or self._changed(self._waiting, commit, *files):
            self._git("push", "--force", self._host.remote, f"{commit}:refs/heads/{self._branch}")
        try:
            address = self._host.propose(self._branch, self._title, _WHY)
        except HostError as error:
            raise UsageError(
                f"the snapshot is safe on the branch {self._branch}, but no pull request could be "
                f"opened ({error}). Open one from that branch, or let the job's token do so."
            ) from None
        return f"The snapshot waits to be merged: {address}"

    def _tree(self, base: str, *paths: str) -> str:
        """Return the tree of `base`, with these paths as they are on disk."""
        with tempfile.TemporaryDirectory() as scratch:
            index = f"{scratch}/index"
            self._git("read-tree", base, GIT_INDEX_FILE=index)
            self._git("add", "--all", "--", *paths, GIT_INDEX_FILE=index)
            return self._git("write-tree", GIT_INDEX_FILE=index)

    def _changed(self, old: str, new: str, *paths: str) -> list[str]:
        listed = self._git("diff-tree", "-r", "-z", "--name-only", old, new, "--", *paths)
        return listed.split("\0")[:-1]

    def _fetch(self, branch: str) -> str:
        self._git("fetch", "--no-recurse-submodules", self._host.remote, f"refs/heads/{branch}")
        return self._git("rev-parse", "FETCH_HEAD")

    def _is_ancestor(self, older: str, newer: str) -> bool:
        return self._succeeds("merge-base", "--is-ancestor", older, newer)

    def _succeeds(self, *words: str) -> bool:
        try:
            self._git(*words)
        except GitError:
            return False
        return True

    def _git(self, *words: str, **variables: str) -> str:
        author = {name: os.environ.get(name, value) for name, value in _AUTHOR.items()}
        return git(self._top, *words, env={**author, **self._host.git_environment, **variables})
