"""Records that wait on disk, so that only their offsets stay in memory."""

import os
import weakref
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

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
