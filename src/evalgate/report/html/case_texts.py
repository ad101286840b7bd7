"""The texts of one case, each stored once and named by its number."""

import zlib
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

from evalgate.report.html.text import LONGEST_TEXT, cut, for_script, masked

WHOLE_OUTPUT = 20_000  # characters
_CONTEXT = 300  # characters kept on each side of a difference
_ANCHOR = 80  # characters that all must share for a stretch to be split there
_DEPTH = 6


class CaseTexts:
    """Two texts have the same number only if they were the same before any cut."""

    def __init__(self) -> None:
        self.size = 0  # in bytes, as encoded
        self.is_cut = False
        self._numbers: dict[str | int, int] = {"": 0}  # by the text or, if it is cut, its hash
        self._shown = [""]
        self._long_outputs: dict[int, bytes] = {}
        self._has_cut_output = False

    def add(self, value: Any, limit: int = LONGEST_TEXT) -> int:
        """Store a value as masked text of about `limit` characters. 0 stands for no text."""
        return self._add(masked(value), limit)

    def add_output(self, value: Any) -> int:
        """Store an output, which is cut only once those that it may be set beside are known."""
        text = masked(value)
        too_long = len(text) > WHOLE_OUTPUT
        number = self._add(text, LONGEST_TEXT if too_long else WHOLE_OUTPUT)
        if len(text) > LONGEST_TEXT and number not in self._long_outputs:
            self._long_outputs[number] = zlib.compress(text.encode(errors="surrogatepass"), 1)
            self._has_cut_output |= too_long
        return number

    def shown(self) -> list[str]:
        """Return the texts in the order of their numbers."""
        if not self._has_cut_output:
            return self._shown
        packed = self._long_outputs
        texts = [zlib.decompress(each).decode(errors="surrogatepass") for each in packed.values()]
        outputs = dict(zip(packed, around_differences(texts), strict=True))
        return [outputs.get(number, text) for number, text in enumerate(self._shown)]

    def _add(self, text: str, limit: int) -> int:
        if text in self._numbers:
            return self._numbers[text]
        key = text if len(text) <= limit else hash(text)
        if key not in self._numbers:
            self._numbers[key] = len(self._shown)
            self._shown.append(shown := cut(text, limit))
            self.size += len(for_script(shown))
            self.is_cut |= len(text) > limit
        return self._numbers[key]


def around_differences(texts: Sequence[str]) -> list[str]:
    """Return each text at about `LONGEST_TEXT` characters, with its earliest differences kept."""
    if len(texts) == 1:
        return [cut(texts[0])]
    return [cut("".join(pieces)) for pieces in zip(*_stretches(texts, _DEPTH), strict=True)]


def _stretches(texts: Sequence[str], depth: int) -> Iterator[Sequence[str]]:
    """Yield stretch after stretch, each as every text has it."""
    start = len(commonprefix(list(texts)))  # noqa: RUF071
    end = len(commonprefix([text[start:][::-1] for text in texts]))  # noqa: RUF071
    middles = [text[start : len(text) - end] for text in texts]
    yield [_shared(texts[0][:start])] * len(texts)
    shares = (0.5, 0.4, 0.6, 0.25, 0.75) if depth and len(middles[0]) > 4 * _CONTEXT else ()
    if places := next(filter(None, (_anchor(middles, share) for share in shares)), None):
        halves = [(text[:at], text[at:]) for text, at in zip(middles, places, strict=True)]
        for half in zip(*halves, strict=True):
            yield from _stretches(half, depth - 1)
    else:
        yield [cut(text, LONGEST_TEXT // 2) for text in middles]
    yield [_shared(texts[0][len(texts[0]) - end :])] * len(texts)


def _anchor(texts: Sequence[str], share: float) -> list[int] | None:
    """Take words this far into the first text, and find their nearest place in each."""
    at = int(len(texts[0]) * share)
    anchor, places = texts[0][at : at + _ANCHOR], []
    for text in texts:
        found = [n for n in (text.find(anchor, at), text.rfind(anchor, 0, at + _ANCHOR)) if n >= 0]
        if not found:
            return None
        places.append(min(found, key=lambda place: abs(place - at)))
    return places


def _shared(text: str) -> str:
    if len(text) <= 3 * _CONTEXT:
        return text
    gap = f"\n[… {len(text) - 2 * _CONTEXT:,} unchanged characters cut …]\n"
    return text[:_CONTEXT] + gap + text[-_CONTEXT:]
