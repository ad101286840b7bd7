"""The numbered lines of a trace, in blocks, and what is said when one cannot be read."""

import json
import re
import shutil
import tempfile
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from typing import IO, Any, TypeVar

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.files.text import MEGABYTE

Note = Callable[[str], None]
T = TypeVar("T")

LINE_LIMIT_MB = 256
BLOCK_BYTES = 64 * 1024  # small enough to stay in the processor's cache
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
LFS_POINTER = "version https://git-lfs"
NOT_FETCHED = "this is a Git LFS pointer. Fetch the file: git lfs pull."
_CONFLICT = re.compile(rb"^<{7} ", re.MULTILINE)
_UNFINISHED = re.compile(r'"[^"]*|u[0-9a-fA-F]{0,4}|[-+.eE]*|t|tru?|f|fal?|fals|n|nul?')


class NewerFormatError(msgspec.ValidationError):
    """A sound line that a later release wrote. No one should be told to repair it."""


def no_note(text: str) -> None:
    """Drop a note that nobody is listening for."""


class Lines:
    """An open trace. `head` is its first block, from which its format is told."""

    def __init__(self, file: IO[bytes], name: str, note: Note) -> None:
        self.name = name
        self._file = file
        self.note = note
        self.head = self._next_block().removeprefix(BOM_UTF8)
        self._after_head = file.tell() if file.seekable() else 0

    @property
    def first_line(self) -> bytes:
        """The first line that is not blank."""
        return self.head.lstrip().partition(b"\n")[0]

    def _next_block(self) -> bytes:
        block = self._file.read(BLOCK_BYTES)
        rest_of_line = self._file.readline(LINE_LIMIT_MB * MEGABYTE)
        if len(rest_of_line) == LINE_LIMIT_MB * MEGABYTE:
            raise UsageError(f"a line is over the limit of {LINE_LIMIT_MB} MB.", self.name)
        return block + rest_of_line

    def blocks(self) -> Iterator[bytes]:
        """Yield runs of whole lines, from the start."""
        if self._file.seekable():
            self._file.seek(self._after_head)
        return chain([self.head], iter(self._next_block, b""))

    @contextmanager
    def rewindable(self) -> Iterator[None]:
        """Let `blocks` be called more than once, even on a pipe."""
        if self._file.seekable():
            yield
            return
        with tempfile.TemporaryFile() as spool:
            shutil.copyfileobj(self._file, spool)
            self._file = spool
            yield

    def decode(
        self, block: bytes, first: int, decode: Callable[[bytes], T], noun: str
    ) -> Iterator[tuple[int, T]]:
        """Decode a block line by line. Only a last line that a crash cut short is passed over."""
        lines = block.split(b"\n")
        last = first + len(lines) - 1
        for number, line in enumerate(lines, first):
            try:
                yield number, decode(line)
            except UNREADABLE as error:
                place = f"{self.name}:{number}"
                if not line.strip():
                    continue
                if number != last or not _is_cut_short(line):
                    refuse_conflict(line, self.name, number)
                    raise unreadable(error, noun, place) from None
                self.note(f"{place}: the last line was cut short, so it is left out.")

    def values(self, decode: Callable[[bytes], T], noun: str) -> Iterator[tuple[int, T]]:
        """Decode every line, and yield it with its number."""
        first = 1
        for block in self.blocks():
            yield from self.decode(block, first, decode, noun)
            first += block.count(b"\n")

    def whole(self, decode: Callable[[bytes], T], noun: str) -> T:
        """Decode the file as one JSON document."""
        data = bytearray()
        for block in self.blocks():
            data += block
            if len(data) > LINE_LIMIT_MB * MEGABYTE:
                problem = f"one JSON document is over the limit of {LINE_LIMIT_MB} MB."
                raise UsageError(f"{problem} Export it as JSON Lines.", self.name)
        try:
            return decode(document := bytes(data))
        except UNREADABLE as error:
            refuse_conflict(document, self.name)
            line = f":{flaw.lineno}" if (flaw := json_flaw(document.rstrip())) else ""
            raise unreadable(error, noun, self.name + line) from None

    def grouped(
        self,
        decode: Callable[[bytes, int], list[T]],
        keys: Callable[[bytes], Iterable[str]],
        key: Callable[[T], str],
    ) -> Iterator[list[T]]:
        """Gather items that lie anywhere in the file, holding each group only while it is open.

        `decode` takes a block and its first line's number; `keys` names the groups in a block.
        """
        with self.rewindable():
            last_block: dict[str, int] = {}
            for index, block in enumerate(self.blocks()):
                last_block.update(dict.fromkeys(keys(block), index))
            closing: defaultdict[int, list[str]] = defaultdict(list)
            for name, index in last_block.items():
                closing[index].append(name)
            groups: defaultdict[str, list[T]] = defaultdict(list)
            first = 1
            for index, block in enumerate(self.blocks()):
                for name, items in groupby(decode(block, first), key):
                    groups[name] += items
                first += block.count(b"\n")
                yield from (groups.pop(name) for name in closing.pop(index, ()) if name in groups)
            yield from groups.values()


def _is_cut_short(line: bytes) -> bool:
    """Tell whether a line was sound JSON until it ended, between two tokens or inside one."""
    if not line.startswith(b"{") or not (flaw := json_flaw(line)):
        return False
    rest = re.sub(r"\\.", "", flaw.doc[flaw.pos :])
    return bool(_UNFINISHED.fullmatch(rest))


def json_flaw(data: bytes) -> json.JSONDecodeError | None:
    """Return where text stops being JSON, which msgspec tells only in its message."""
    try:
        json.loads(data.decode(errors="ignore"))
    except json.JSONDecodeError as flaw:
        return flaw
    except (RecursionError, ValueError):
        pass
    return None


def readable(block: bytes, decoder: "msgspec.json.Decoder[T]") -> list[T]:
    """Decode what can be decoded, for a first look. The pass that follows reports the rest."""
    try:
        return decoder.decode_lines(block)
    except UNREADABLE:
        found: list[Any] = []
        for line in block.split(b"\n"):
            try:
                found.append(decoder.decode(line))
            except UNREADABLE:
                continue
        return found


def refuse_conflict(data: bytes, file: str, first: int = 1) -> None:
    """Raise if text that could not be read, from line `first` on, holds git's conflict marks."""
    if line := conflict_line(data):
        place = f"{file}:{first + line - 1}"
        fix = f"take one side whole with `git checkout --theirs {file}`, then take it again"
        raise conflict(place, f"For a snapshot, {fix} with `evalgate test snapshot`.")


def conflict_line(data: bytes) -> int:
    """Return the line of git's first conflict mark, or 0."""
    mark = _CONFLICT.search(data)
    return data.count(b"\n", 0, mark.start()) + 1 if mark else 0


def conflict(place: str, advice: str = "") -> UsageError:
    """Return the refusal of a file that holds git's conflict marks."""
    return UsageError(f"the file holds a merge conflict. Resolve it. {advice}".rstrip(), place)


def unreadable(error: Exception, noun: str, place: str) -> UsageError:
    """Say why text that should have been `noun` could not be decoded."""
    if isinstance(error, NewerFormatError):
        return UsageError(f"{error}. Upgrade evalgate.", place)
    if isinstance(error, msgspec.ValidationError):
        problem = f"this is JSON, but not {noun}: {error}."
    elif isinstance(error, RecursionError):
        problem = "this is nested too deeply to read."
    else:
        problem = f"this is not JSON in UTF-8 ({str(error).removeprefix('JSON is malformed: ')})."
    return UsageError(f"{problem} Repair or remove the line, or name another trace.", place)
