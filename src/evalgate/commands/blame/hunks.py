"""Splits the difference between two versions of a file into hunks, and applies any of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from evalgate.base.files.text import MEGABYTE

_PROSE = (".md", ".txt", ".prompt", ".j2", ".jinja", ".jinja2")
_LARGEST_SPLIT = MEGABYTE // 2
_SIMILAR = 0.6
Span = tuple[int, int, int, int]  # the start and end among the old lines, then among the new


@dataclass(frozen=True)
class Hunk:
    """One run of changed lines, or a whole file where it has no `span`."""

    file: str  # from the top of the repository
    removed: Sequence[bytes]
    added: Sequence[bytes]
    span: Span | None = None
    summary: str = ""  # for a whole file: what happened to it

    @property
    def line(self) -> int:
        """Its first line in today's file, or the line that follows what it removed."""
        return self.span[2] + 1 if self.span else 1

    @property
    def text(self) -> str:
        """Its lines as a diff shows them, or its summary if it has none."""
        sides = ("-", self.removed), ("+", self.added)
        lines = (sign + _decoded(line) for sign, side in sides for line in side)
        return "\n".join(lines) or self.summary


def lines_of(path: Path) -> list[bytes] | None:
    """Return a text file's lines, each with an ending; None for anything that is not split."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _LARGEST_SPLIT:
        return None
    if b"\0" in (content := path.read_bytes()):
        return None
    lines = content.splitlines(keepends=True)
    return [line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines]


def whole_file(name: str, old: Path, new: Path) -> Hunk:
    """Return all that happened to a file as one hunk."""
    if not (old.exists() or old.is_symlink()):
        return Hunk(name, (), lines_of(new) or (), summary="a new file")
    if not (new.exists() or new.is_symlink()):
        return Hunk(name, lines_of(old) or (), (), summary="a deleted file")
    return Hunk(name, (), (), summary="a changed file")


def split_file(name: str, old: Path, new: Path, *, by_line: bool) -> list[Hunk]:
    """Return a file's hunks. `by_line` also parts neighbouring lines that look independent."""
    before, after = lines_of(old), lines_of(new)
    if before is None or after is None:
        return [whole_file(name, old, new)]
    then, now = ([line.rstrip(b"\r\n") for line in lines] for lines in (before, after))
    matcher = SequenceMatcher(None, then, now, autojunk=len(after) > 2000)
    spans = [(a, b, c, d) for kind, a, b, c, d in matcher.get_opcodes() if kind != "equal"]
    if by_line:
        is_prose = name.lower().endswith(_PROSE)
        spans = [part for span in spans for part in _parts(span, before, after, prose=is_prose)]
    hunks = [Hunk(name, before[a:b], after[c:d], (a, b, c, d)) for a, b, c, d in spans]
    return hunks or [whole_file(name, old, new)]


def patched(lines: Sequence[bytes], hunks: Collection[Hunk]) -> bytes:
    """Return the old lines of a file with some of its hunks applied."""
    result = list(lines)
    for hunk in sorted(hunks, key=lambda each: each.span or (), reverse=True):
        assert hunk.span
        result[hunk.span[0] : hunk.span[1]] = hunk.added
    return b"".join(result)


def _parts(span: Span, old: list[bytes], new: list[bytes], *, prose: bool) -> Iterator[Span]:
    start, end, first, last = span
    pairs = list(zip(range(start, end), range(first, last), strict=False))
    alike = (SequenceMatcher(None, old[a], new[b]).quick_ratio() > _SIMILAR for a, b in pairs)
    if end - start == last - first and (prose or all(alike)):
        yield from ((a, a + 1, b, b + 1) for a, b in pairs)
    elif prose:
        yield from ((a, b, first, first) for a, b in _paragraph_lines(old, start, end))
        yield from ((end, end, a, b) for a, b in _paragraph_lines(new, first, last))
    else:
        yield span


def _paragraph_lines(lines: list[bytes], start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the range of each line that has text. Blank lines go with a neighbour."""
    cuts = [index for index in range(start, end) if lines[index].strip()][1:]
    yield from zip([start, *cuts], [*cuts, end], strict=True) if start < end else ()


def _decoded(line: bytes) -> str:
    return line.decode("utf-8-sig", errors="replace").rstrip("\r\n")
