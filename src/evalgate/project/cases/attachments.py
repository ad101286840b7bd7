"""Finds the pictures and PDFs that cases name, and fingerprints them."""

import base64
import binascii
import hashlib
import mimetypes
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.text import MEGABYTE, atomic_write, display_path, ignored_folder
from evalgate.base.values import shorten
from evalgate.project.cases.table import column_name
from evalgate.spec import Case
from evalgate.trials.attached import structured
from evalgate.trials.calls import Attachment
from evalgate.trials.chats import is_chat, parts_of
from evalgate.trials.content_parts import file_of
from evalgate.trials.lines import LFS_POINTER, NOT_FETCHED

LIMIT_MB = 20  # for the files of one case together
PDF = "application/pdf"
# Kinds that no model takes are among these, so that they are refused and not sent as a path.
SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".bmp", ".tif", ".tiff", ".heic")
_SIGNATURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb".{0,1000}?%PDF-": PDF,
}
_INLINE = ("data:image/", f"data:{PDF}")
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+]+://")
_FOR_FILES = re.compile(
    r"(input_)?(image|img|picture|photo|screenshot|scan|pdf|attachment)s?(_?(path|file|url))?s?_?\d*"
)
_FOR_CITING = re.compile(r"(\w+_)?(source|reference|citation|origin)s?(_\w+)?")


class AttachmentFinder:
    """Reads each file once. Files must lie in the project, or below the cases that name them."""

    def __init__(self, root: Path) -> None:
        self._root = Path(os.path.abspath(root))  # noqa: PTH100 (a link may lead to a data disk)
        self._read: dict[Path, Attachment] = {}

    def attach(self, cases: list[Case], folder: Path, only: tuple[str, ...] | None) -> None:
        """Give the cases, in place, the files that they name. `only` lists the columns to use."""
        named = [(n, list(_names(case))) for n, case in enumerate(cases) if _may_name_files(case)]
        if only is None:
            # One row that names a file shows what the column is for, so a slip in another is seen.
            columns = {
                column
                for _, names in named
                for column, name in names
                if column and self._is_for_files(column, name, folder)
            }
        else:
            columns = set(map(column_name, only))
        for number, names in named:
            case = cases[number]
            files = {
                name: self._attachment(name, folder, case.place)
                for column, name in names
                if not column or (column in columns and self._is_file_name(name, folder))
            }
            if files:
                sizes = (Path(file.path).stat().st_size for file in files.values() if file.path)
                _require_small(sum(sizes), case.place)
                cases[number] = replace(case, attachments=files)

    def of_file(self, path: Path, place: str) -> Attachment:
        """Read a picture or PDF, or refuse a file that is neither or is too large."""
        if path not in self._read:
            _require_small(path.stat().st_size, place)
            data = path.read_bytes()
            media_type = _media_type(data, display_path(path), place)
            self._read[path] = Attachment(
                media_type, hashlib.sha256(data).hexdigest(), str(path.absolute())
            )
        return self._read[path]

    def _is_for_files(self, column: str, name: str, folder: Path) -> bool:
        if _FOR_FILES.fullmatch(column) or name.startswith(_INLINE):
            return True
        return not _FOR_CITING.fullmatch(column) and self._find(name, folder) is not None

    def _is_file_name(self, name: str, folder: Path) -> bool:
        """A sentence may end in a file's name."""
        return " " not in name.partition("/")[0].strip() or self._find(name, folder) is not None

    def _find(self, name: str, folder: Path) -> Path | None:
        relative = name.strip().removeprefix("file://").replace("\\", "/")
        paths = (os.path.abspath(start / relative) for start in (folder, self._root))  # noqa: PTH100
        return next((Path(path) for path in paths if os.path.isfile(path)), None)  # noqa: PTH113

    def _attachment(self, name: str, folder: Path, place: str) -> Attachment:
        if name.startswith("data:"):
            return self._stored(name, place)
        if _URL.match(name):
            guessed = mimetypes.guess_type(name.partition("?")[0])[0]
            return Attachment(guessed or "image/*", url=name)
        if (path := self._find(name, folder)) is None:
            raise UsageError(
                f'there is no file "{shorten(name, 120)}". Give its path from the cases\' file or '
                "the project's root. If it is only text, write cases: {path: FILE, attach: []}.",
                place,
            )
        if not (path.is_relative_to(self._root) or path.is_relative_to(folder.absolute())):
            problem = f'"{name}" lies outside the project, so it is not sent.'
            raise UsageError(f"{problem} Move or link it into the project.", place)
        return self.of_file(path, place)

    def _stored(self, url: str, place: str) -> Attachment:
        """Keep inline data as a file, so that traces can refer to it."""
        _require_small(len(url) * 3 // 4, place)
        try:
            data = base64.urlsafe_b64decode(url.partition(",")[2] + "==")
        except (binascii.Error, ValueError):
            raise UsageError("a file's data is not valid base64. Encode it again.", place) from None
        media_type = _media_type(data, "the inline file", place)
        digest = hashlib.sha256(data).hexdigest()
        folder = ignored_folder(self._root / ".evalgate" / "attachments")
        path = folder / f"{digest[:16]}.{media_type.partition('/')[2]}"
        if not path.exists():
            with atomic_write(path) as file:
                file.write(data)
        return Attachment(media_type, digest, str(path))


def lacks_its_file(column: str, case: Case) -> bool:
    """Tell whether a column is named for pictures or PDFs, and holds something else."""
    if case.attachments or not _FOR_FILES.fullmatch(column_name(column)):
        return False
    return not any(_names_in(case.variables[column], column_name(column)))


def _require_small(size: int, place: str) -> None:
    if size > LIMIT_MB * MEGABYTE:
        problem = f"a case's pictures and PDFs may have {LIMIT_MB} MB together."
        raise UsageError(f"{problem} These have {size / MEGABYTE:.1f}. Make them smaller.", place)


def _media_type(data: bytes, name: str, place: str) -> str:
    """Go by the content: providers refuse a JPEG that is declared as a PNG."""
    for signature, media_type in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return media_type
    if data.startswith(LFS_POINTER.encode()):
        raise UsageError(f"{name}: {NOT_FETCHED}", place)
    raise UsageError(f"{name} is not a PNG, JPEG, GIF, WebP or PDF. Convert it to one.", place)


def _may_name_files(case: Case) -> bool:
    """A quick look, as most suites are plain text."""
    if case.attachments:
        return False  # it was read from another file, or built before
    for value in (case.input, *case.variables.values()):
        if type(value) is not str:
            if isinstance(value, list | dict):
                return True
        elif value.startswith(("[", "http")) or _could_be_file(value):
            return True
    return bool(case.turns or case.history)


def _could_be_file(text: str) -> bool:
    has_ending = text[-8:].rstrip().lower().endswith(SUFFIXES)
    return (has_ending and "\n" not in text.strip()) or text.startswith(_INLINE)


def _names(case: Case) -> Iterator[tuple[str, str]]:
    """Yield what may name a file, with its column; "" for a content part, which surely does."""
    for value in (case.history, case.input, *(turn.input for turn in case.turns)):
        yield from _names_in(value, "input")
    for column, value in case.shown_variables.items():
        yield from _names_in(value, column_name(column))


def _names_in(value: Any, column: str) -> Iterator[tuple[str, str]]:
    value = structured(value)
    if isinstance(value, str):
        # An address is a picture only in a column of pictures.
        if _FOR_FILES.fullmatch(column) if _URL.match(value) else _could_be_file(value):
            yield column, value
    elif is_chat(value):
        parts = (part for message in value for part in parts_of(message))
        yield from (("", name) for part in parts if (name := file_of(part)))
    elif (name := file_of(value)) and (_could_be_file(name) or "image" in value.get("type", "")):
        yield "", name  # {type: file, path: a.py} is a user's own data
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _names_in(item, column_name(str(key)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _names_in(item, column)
