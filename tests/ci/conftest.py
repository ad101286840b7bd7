import subprocess
from pathlib import Path

import pytest
from fake_host import serve_host

REFUSE_MAIN = '#!/bin/sh\n[ "$1" != refs/heads/main ]\n'


class Remote:
    """A bare repository, whose first clone is the working directory."""

    def __init__(self, folder):
        self.folder, self.path, self.clones = folder, folder / "app.git", 0
        self.git("init", "-q", "--bare", "-b", "main", self.path)
        self.git("init", "-q", "-b", "main")
        self.git("remote", "add", "origin", self.path)

    def git(self, *words, at="."):
        command = ["git", "-C", at, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def merge(self):
        """Put the working directory on main, past any protection."""
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")
        self.git("pull", "-q", "--rebase", "origin", "main") if self.branches() else None
        self.git("fetch", "-q", Path.cwd(), "HEAD:main", at=self.path)

    def protect(self):
        (self.path / "hooks/update").write_text(REFUSE_MAIN)
        (self.path / "hooks/update").chmod(0o755)

    def clone(self):
        self.clones += 1
        self.git("clone", "-q", self.path, clone := self.folder / f"job{self.clones}")
        return clone

    def branches(self):
        return self.git("branch", "--format=%(refname:short)", at=self.path).split()

    def show(self, name):
        return self.git("show", name, at=self.path)


@pytest.fixture
def remote(tmp_path_factory):
    return Remote(tmp_path_factory.mktemp("remote"))


@pytest.fixture
def host():
    with serve_host() as fake:
        yield fake
