"""Shortens several long outputs alike, so that what is cut is what they share."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix

from evalgate.report.html.text import LONGEST_TEXT, cut

_CONTEXT = 300  # characters kept on each side of a difference
_ANCHOR = 80  # characters that all must share for a stretch to be split there
_DEPTH = 6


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
