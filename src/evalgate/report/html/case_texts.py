"""The texts of one case, each stored once and named by its number."""

import zlib
from typing import Any

from evalgate.report.html.long_outputs import around_differences
from evalgate.report.html.text import LONGEST_TEXT, cut, for_script, masked

WHOLE_OUTPUT = 20_000  # characters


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
