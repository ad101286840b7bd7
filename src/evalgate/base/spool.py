"""Data that waits on disk, in files with no name: even a kill leaves nothing behind."""

import io
import os
import shutil
import weakref
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import IO, Any, Generic, TypeVar

import msgspec

from evalgate.base.files.text import MEGABYTE
from evalgate.base.values import to_json

T = TypeVar("T")


class Spool(Generic[T]):
    """Holds records of one type until it is closed or dropped. Reads and writes may alternate."""

    def __init__(self, kind: type[T]) -> None:
        self._decoder = msgspec.json.Decoder(kind)
        self._file = SpooledTemporaryFile(MEGABYTE)  # noqa: SIM115
        self._size = 0
        self._at_end = True
        weakref.finalize(self, self._file.close)

    def add(self, record: T) -> int:
        """Keep a record, and return the offset by which `get` finds it."""
        if not self._at_end:  # a seek empties the buffer, so it is not made for each record
            self._file.seek(0, os.SEEK_END)
        offset, self._at_end = self._size, True
        self._size += self._file.write(to_json(record) + b"\n")
        return offset

    def get(self, offset: int) -> T:
        """Return a fresh copy of a record."""
        self._at_end = False
        self._file.seek(offset)
        return self._decoder.decode(self._file.readline())

    def close(self) -> None:
        """Free the space now."""
        self._file.close()


class SpooledCopy:
    """The rest of a stream, kept until this is dropped. Many can read it at once."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        shutil.copyfileobj(stream, self._file)
        self._file.flush()

    def open(self) -> IO[bytes]:
        """Return a reader at the start, with a position of its own."""
        return io.BufferedReader(_Reader(self))

    def fileno(self) -> int:
        """Return the descriptor, which all readers share."""
        return self._file.fileno()


class _Reader(io.RawIOBase):
    def __init__(self, copy: SpooledCopy) -> None:
        self._copy, self._position = copy, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        size = os.fstat(self._copy.fileno()).st_size
        self._position = offset + (0, self._position, size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._copy.fileno(), [buffer], self._position)
        self._position += count
        return count
