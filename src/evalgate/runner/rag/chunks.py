"""From folders of documents to passages."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from evalgate.base.errors import UsageError
from evalgate.base.files.documents import is_pdf, read_pages
from evalgate.base.files.text import display_path

CHUNK_SIZE = 1000  # characters
MARKDOWN = (".md", ".markdown", ".mdx")
SUFFIXES = (*MARKDOWN, ".txt", ".text", ".rst", ".pdf")
_NOT_WALKED = {"node_modules", "__pycache__", "venv"}
# The chunker recurses once for each length of gap that a text has.
_WIDE_GAP = re.compile(r"(\s{40})\s+(\s)")
_HEADING_OR_FENCE = re.compile(r"^(?:(#{1,6})[ \t]+(\S.*)| {0,3}(`{3,}|~{3,})(.*))", re.MULTILINE)


class Chunk(NamedTuple):
    """A passage of a document: the unit that is indexed and retrieved."""

    id: str  # guide.md#3, report.pdf#page2.1
    source: str
    headings: str  # those above it: they are searched too, since a passage seldom repeats them
    text: str


def find_documents(paths: Sequence[Path], note: Callable[[str], None]) -> dict[str, Path]:
    """Return each document by the name that hits will carry: its path below the common folder."""
    for path in paths:
        if not path.exists():
            raise UsageError("no such folder. Check the path.", display_path(path))
    places = [Path(os.path.normpath(path.absolute())) for path in paths]
    base = os.path.commonpath([place if place.is_dir() else place.parent for place in places])
    files = {file for place in places for file in _documents_in(place, note)}
    if not files:
        problem = f"there are no documents ({', '.join(SUFFIXES)}) here. Check the path."
        raise UsageError(problem, display_path(paths[0]))
    names = (os.fsencode(file.relative_to(base).as_posix()) for file in sorted(files))
    return dict(zip((name.decode(errors="replace") for name in names), sorted(files), strict=True))


def _documents_in(place: Path, note: Callable[[str], None]) -> Iterator[Path]:
    if place.is_file():
        yield place
    real = place.resolve()
    for parent, folders, names in os.walk(place, onerror=lambda error: note(f"Left out: {error}")):
        folders[:] = [f for f in folders if not f.startswith(".") and f not in _NOT_WALKED]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            if file.suffix.lower() not in SUFFIXES or not file.is_file():
                continue
            if file.is_symlink() and not file.resolve().is_relative_to(real):
                note(f"Left out {display_path(file)}: it links to a file outside the folder.")
            else:
                yield file


def chunk_document(source: str, path: Path) -> list[Chunk]:
    """Split a file into passages, none across a page or a Markdown section."""
    chunks = []
    for page_number, page in enumerate(read_pages(path), 1):
        prefix = f"{source}#page{page_number}." if is_pdf(path) else f"{source}#"
        sections = _sections(page) if path.suffix.lower() in MARKDOWN else [("", page)]
        passages = ((headings, text) for headings, whole in sections for text in _split(whole))
        chunks += [Chunk(f"{prefix}{n}", source, *found) for n, found in enumerate(passages, 1)]
    return chunks


def _split(text: str) -> list[str]:
    from semchunk.semchunk import chunk

    return cast(list[str], chunk(_WIDE_GAP.sub(r"\1\2", text), CHUNK_SIZE, len, memoize=False))


def _sections(markdown: str) -> Iterator[tuple[str, str]]:
    """Split at headings, outside code. A heading with no text joins the section after it."""
    trail: dict[int, str] = {}
    start = body = 0
    fence = ""
    for line in _HEADING_OR_FENCE.finditer(markdown):
        hashes, title, marker, rest = line.groups()
        if marker and not fence:
            fence = "" if "`" in rest else marker
        elif marker and marker.startswith(fence) and not rest.strip():
            fence = ""
        elif hashes and not fence:
            if markdown[body : line.start()].strip():
                yield " > ".join(trail.values()), markdown[start : line.start()].strip()
                start = line.start()
            trail = {level: text for level, text in trail.items() if level < len(hashes)}
            trail[len(hashes)], body = title[:200], line.end()
    yield " > ".join(trail.values()), markdown[start:].strip()
