"""Text files: read within a limit, replaced atomically."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from evalgate.base.errors import UsageError

MEGABYTE = 1024 * 1024


def display_path(path: Path) -> str:
    """Return a path as a message shows it: relative, where it lies below the current folder."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def repository_of(folder: Path) -> Path | None:
    """Return the top of the git repository that holds a folder."""
    return next((f for f in (folder, *folder.parents) if (f / ".git").exists()), None)


def require_file(path: Path, limit_mb: int) -> None:
    """Refuse a path that is missing, a folder, or larger than the limit."""
    if not path.exists():
        raise UsageError("no such file. Check the path.", display_path(path))
    if path.is_dir():
        raise UsageError("this is a folder. Name a file.", display_path(path))
    if path.stat().st_size > limit_mb * MEGABYTE:
        raise UsageError(
            f"the file is over the limit of {limit_mb} MB. Split it.", display_path(path)
        )


def read_text(path: Path, limit_mb: int = 64) -> str:
    """Return a UTF-8 file's text, less any byte order mark. Raises UsageError."""
    require_file(path, limit_mb)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        place = f"{display_path(path)}:{line}"
        raise UsageError("the file is not UTF-8 text. Save it as UTF-8.", place) from None


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is wholly written."""
    if path.exists() and not path.is_file():  # a device or a pipe cannot be swapped
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, display_path(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace a file atomically with UTF-8 text, creating its folder if need be."""
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


def ignored_folder(path: Path) -> Path:
    """Make sure that a folder exists and git ignores it. A user's own rules there stay."""
    path.mkdir(parents=True, exist_ok=True)
    rules = path / ".gitignore"
    with suppress(OSError):  # what is written next reports a read-only folder
        if not rules.exists() or not rules.stat().st_size:
            rules.write_text("*\n")
    return path
