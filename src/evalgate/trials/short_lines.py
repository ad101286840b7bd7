"""Keeps a snapshot's line short: by compressing it, and then by rounding its usage and times."""

import re
import zlib
from base64 import b85decode, b85encode
from binascii import unhexlify
from collections.abc import Iterable, Iterator
from io import BytesIO
from statistics import fmean, pstdev
from typing import Any

import msgspec

from evalgate.base.values import to_json

LINE_BYTES = 370  # with the header, 35 cases or more then take at most 400 each
_READABLE = ("id", "tags", "split", "passed")  # what a reviewer looks for
_USAGE = ("ms", "tokens", "micro_usd", "paid_micro_usd", "judge_tokens", "judge_micro_usd")
_MOST_UNPACKED = 2**24
# Deflate cannot shorten digests, so they follow its stream as bytes, and leave their length behind.
_DIGEST = re.compile(rb'(?<=":")(?:[0-9a-f]{2}){8,}(?=")|(?<=")[0-9a-f]{16}(?=":)')
_GAP = re.compile(rb"\0(\d+)")
# Part of the format: deflate refers back to these bytes, and then to the header's names.
_DICTIONARY = (
    b'"metrics":{"earlier":"next":"faults":[null,"crash",null,null,"checks":[["turn1.equals",'
    b'"contains","",true],"status":"pppp","paid_micro_usd":"copies":{"judge":{"\x008":[1,2,3]}},'
    b'{"digest":"\x008","met":{"111111111111011111101"},"scores":{"judge":[0.9,0.8,1,0.7,0.5,0.6,'
    b']},"steps":[{"id":"agent","ms":[],"tokens":[],"micro_usd":[]}],"samples":"\x0042",'
    b'"replies":"\x008","judge_tokens":[],"judge_micro_usd":[],"rounded":true}'
)


class LinePacker:
    """Writes and reads the long lines of a snapshot whose header has these checks and steps."""

    def __init__(self, checks: Iterable[str], steps: Iterable[str]) -> None:
        names = to_json([dict.fromkeys(checks, "1111"), [{"id": s, "ms": 1} for s in steps]])
        self.dictionary = _DICTIONARY + names

    def shortened(self, line: msgspec.Struct, *, exact: bool) -> bytes:
        """Return the first form of a case's line that fits, or else the shortest.

        Results and scores are never rounded. With `exact`, nor is anything else.
        """
        forms = [to_json(line)]
        if len(forms[0]) > LINE_BYTES:
            for fields in _versions(msgspec.json.decode(forms[0]), exact):
                forms.append(self._packed(fields))
                if len(forms[-1]) <= LINE_BYTES:
                    break
        return min(forms, key=len)

    def unpacked(self, packed: str) -> bytes:
        """Return the JSON of the fields in a line's `packed`. Raises `ValueError` if damaged."""
        data, inflate = b85decode(packed), zlib.decompressobj(-15, self.dictionary)
        try:
            text = inflate.decompress(data[2:], _MOST_UNPACKED)
        except zlib.error as error:
            raise ValueError(str(error)) from None
        digests = BytesIO(inflate.unused_data)
        text = _GAP.sub(lambda gap: digests.read(int(gap[1])).hex().encode(), text)
        if _checksum(text) != data[:2]:
            raise ValueError("the checksum differs")
        return text

    def _packed(self, fields: dict[str, Any]) -> bytes:
        text = to_json({key: value for key, value in fields.items() if key not in _READABLE})
        deflate = zlib.compressobj(9, wbits=-15, zdict=self.dictionary)
        data = deflate.compress(_DIGEST.sub(lambda found: b"\0%d" % (len(found[0]) // 2), text))
        data += deflate.flush() + unhexlify(b"".join(_DIGEST.findall(text)))
        readable = {key: fields[key] for key in _READABLE if key in fields}
        return to_json(readable | {"packed": b85encode(_checksum(text) + data).decode()})


def _checksum(text: bytes) -> bytes:
    return zlib.crc32(text).to_bytes(4)[:2]


def _versions(fields: dict[str, Any], exact: bool) -> Iterator[dict[str, Any]]:
    yield fields
    for keeps_spread in () if exact else (True, False):
        steps = [_rounded(step, keeps_spread) for step in fields.get("steps", ())]
        yield _rounded(fields, keeps_spread) | {"steps": steps, "rounded": True}


def _rounded(fields: dict[str, Any], keeps_spread: bool) -> dict[str, Any]:
    columns = (key for key in _USAGE if isinstance(fields.get(key), list))
    return fields | {key: _levelled(fields[key], keeps_spread) for key in columns}


def _levelled(cells: list[Any], keeps_spread: bool) -> Any:
    """Replace a column's numbers by two of the same mean and variance, or by the mean alone."""
    numbers = [cell for cell in cells if isinstance(cell, int | float)]
    if len(set(numbers)) < 2:
        return cells
    mean, count = fmean(numbers), len(numbers)
    highs = min(max(sum(number > mean for number in numbers), 1), count - 1)
    low = max(0, mean - keeps_spread * pstdev(numbers) * (highs / (count - highs)) ** 0.5)
    high = low + (mean - low) * count / highs
    is_whole = low >= 1000 or all(isinstance(number, int) for number in numbers)
    high, low = (round(level) if is_whole else float(f"{level:.4g}") for level in (high, low))
    levels = iter([high] * highs + [low] * (count - highs))
    cells = [next(levels) if isinstance(cell, int | float) else cell for cell in cells]
    return cells if len(set(cells)) > 1 else cells[0]
