"""Keeps a revision's programs from reading the change's files, which would hide what it broke."""

import filecmp
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.git import run_git
from evalgate.project.code.checkout import Checkout
from evalgate.worker import revision_start
from evalgate.worker.imports import is_library

_START = str(Path(revision_start.__file__).parent)
_LONGEST_SCRIPT = 1 << 20
_LOGGED = (".py", ".js", ".cjs", ".mjs", ".ts")
# Settings, and what an install writes: both sides should share these.
_SET_UP = re.compile(r"/node_modules/|\.egg-info/|/(\.env[^/]*|pyvenv\.cfg|_version\.[^/]+)$")


class WorkingTreeGuard:
    """Points paths into the checkout, and refuses the reads that go round that.

    With no checkout it does nothing.
    """

    def __init__(self, checkout: Checkout | None) -> None:
        self._checkout, self._refusal, self._offset = checkout, "", 0
        self._unchecked: list[str] = []
        self.moved = cache(checkout.moved_in) if checkout else str
        if checkout:
            self._log = checkout.folder.with_name(f"reads-{os.urandom(8).hex()}")
            self._log.touch()

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return the variables with their paths moved, and what has Python and Node log reads."""
        if not self._checkout:
            return dict(given)
        own = {name: self.moved(value) for name, value in given.items()}
        return own | {
            "EVALGATE_READS": str(self._log),
            "EVALGATE_WORKING_TREE": str(self._checkout.working_tree),
            "PYTHONPATH": os.pathsep.join(filter(None, (_START, own.get("PYTHONPATH")))),
            "NODE_OPTIONS": f'--require "{_START}/node.cjs" {own.get("NODE_OPTIONS", "")}'.strip(),
        }

    def command(self, words: Iterable[str], root: Path) -> list[str]:
        """Return a command with its paths moved.

        Most languages log no reads, so a path in its words or in its script counts as one.
        """
        moved = [*map(self.moved, words)]
        if checkout := self._checkout:
            for word in moved:
                with suppress(OSError):
                    self._unchecked += map(str, checkout.files_named_in(word))
                    file = root / word
                    is_script = file.is_file() and file.stat().st_size < _LONGEST_SCRIPT
                    if is_script and file.suffix not in _LOGGED:
                        text = file.read_text("utf-8", errors="replace")
                        self._unchecked += map(str, checkout.files_named_in(text))
        return moved

    def verify(self, *read: str) -> None:
        """Raise `UsageError`, now and from now on, if a file was read that the change altered.

        `read` adds paths that evalgate itself reads for the revision.
        """
        if not (checkout := self._checkout):
            return
        paths, self._unchecked = [*self._unchecked, *read], []
        if self._log.stat().st_size > self._offset:
            with self._log.open("rb") as log:
                log.seek(self._offset)
                entries = log.read().split(b"\0")[:-1]
            self._offset += sum(map(len, entries)) + len(entries)
            paths += map(os.fsdecode, entries)
            checkout.shared_reads.update(_shared_among(paths, checkout))
        if paths and not self._refusal and (file := _first_altered(paths, checkout)):
            self._refusal = (
                f"the revision's code read {file} from the working tree, where it differs. Give "
                "it a relative path, and merge that first. If both sides should share the file, "
                "have git ignore it."
            )
        if self._refusal:
            raise UsageError(self._refusal)


def _shared_among(paths: Iterable[str], checkout: Checkout) -> Iterator[Path]:
    shared = tuple(f"{path}/" for path in checkout.shared)
    for path in paths:
        if f"{path}/".startswith(shared) and not (is_library(path) or _SET_UP.search(path)):
            yield Path(path)


def _first_altered(paths: Iterable[str], checkout: Checkout) -> Path | None:
    tree, added = checkout.working_tree, []
    shared = tuple(f"{path}/" for path in (*checkout.shared, tree / ".git", checkout.folder.parent))
    for path in sorted(map(os.path.normpath, {*paths} - checkout.case_files)):
        with suppress(ValueError):
            path = source_from_cache(path)
        folder = f"{path}/"
        if not folder.startswith(f"{tree}/") or folder.startswith(shared) or is_library(path):
            continue
        for today in _differing(Path(path), checkout):
            if checkout.path(today).exists():
                return today.relative_to(tree)
            with suppress(OSError):  # what a run has just written is no part of the change
                added += [today] * (today.stat().st_ctime < checkout.made)
    if not added:
        return None
    asked = b"\0".join(map(os.fsencode, added))
    ignored = run_git(tree, "check-ignore", "-z", "--stdin", given=asked).stdout.split(b"\0")
    return next((p.relative_to(tree) for p in added if os.fsencode(p) not in ignored), None)


def _differing(today: Path, checkout: Checkout) -> Iterator[Path]:
    """Yield a file if the revision's is another, or the entries that one side's folder lacks."""
    then = checkout.path(today)
    with suppress(OSError):
        if today.is_dir() and then.is_dir():
            names = {p.name for p in today.iterdir()} ^ {p.name for p in then.iterdir()}
            yield from (today / name for name in sorted(names - {".git", "__pycache__"}))
        elif not (today.is_file() and then.is_file() and filecmp.cmp(today, then, shallow=False)):
            yield today
