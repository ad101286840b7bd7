"""Runs git on the repository that holds a folder."""

import os
import subprocess
from pathlib import Path

from evalgate.base.errors import UsageError

# A hook sets these, and git would then take any folder for the top of that one repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE")


class GitError(UsageError):
    """git is missing, or one of its commands failed."""


def run_git(
    folder: Path, *words: str | Path, given: bytes = b"", env: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run a command and return how it ended, even if it failed. `env` adds variables."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    try:
        return subprocess.run(
            ["git", "-C", folder, "--no-optional-locks", *words],
            env={**inherited, "LC_ALL": "C", **(env or {})},
            input=given,
            capture_output=True,
        )
    except OSError as error:
        raise GitError(f"git is needed, and cannot be started: {error}. Install git.") from None


def git(folder: Path, *words: str | Path, env: dict[str, str] | None = None) -> str:
    """Return what a command prints, without its last line break. Raise if it fails."""
    done = run_git(folder, *words, env=env)
    if done.returncode:
        raise GitError(f"git {words[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")
