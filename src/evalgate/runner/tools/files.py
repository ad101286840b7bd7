"""The file tools. A method's docstring is the description that the model reads."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Annotated

from pydantic import Field

from evalgate.base.files.documents import is_pdf, read_document
from evalgate.base.files.text import MEGABYTE, write_text
from evalgate.base.redaction import redact_known
from evalgate.runner.tools.folder import Folder
from evalgate.runner.tools.tool import ToolFailure

LIMIT_MB = 16
MAX_LISTED = 500
MAX_MATCH_WIDTH = 300
PATTERN_SECONDS = 1.0
Positive = Annotated[int, Field(ge=1)]
_editing = Lock()  # two edits of one file, made at once, must both land


class FileTools:
    """Built-in tools for files. A model reads each method's docstring."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def ls(self, path: str = ".") -> str:
        """List a folder. The names of folders end in a slash."""
        entries = filter(self.folder.shows, sorted(self.folder.locate(path).iterdir()))
        return _listing((e.name + "/" * e.is_dir() for e in entries), "The folder is empty.")

    def glob(self, pattern: str) -> str:
        """Find the files whose path matches a pattern such as **/*.py."""
        wanted = Path(pattern).parts
        names = map(self.folder.name, self.folder.files(self.folder.path))
        return _listing((n for n in names if _fits(n.split("/"), wanted)), "No file matches.")

    def grep(self, pattern: str, path: str = ".") -> str:
        """Find the lines that match a regular expression, in a file or below a folder."""
        return _listing(self._matching_lines(pattern, self._existing(path)), "No line matches.")

    def read_file(self, path: str, start_line: Positive = 1, lines: Positive = 2000) -> str:
        """Read a text file or a PDF, or list a folder. The path "." is the working folder."""
        file = self._existing(path)
        if file.is_dir():
            return self.ls(path)
        text = read_document(file) if is_pdf(file) and file.is_file() else self._text(file)
        all_lines = text.split("\n")
        end = start_line - 1 + lines
        part = "\n".join(all_lines[start_line - 1 : end])
        if any(all_lines[end:]):
            return f"{part}\n[The file goes on. Read from start_line {end + 1}.]"
        return part

    def file_write(self, path: str, content: str) -> str:
        """Create a file, or replace all that it holds."""
        file = self.folder.locate_for_writing(path)
        if file.exists() and not file.is_file():
            raise ToolFailure(f"{path} is not a file.")
        with _editing:
            write_text(file, content)
        return f"Wrote {self.folder.name(file)}."

    def str_replace(self, path: str, old_str: str, new_str: str) -> str:
        """Replace a piece of text in a file. old_str must occur in it exactly once."""
        self._existing(path)
        file = self.folder.locate_for_writing(path)
        with _editing:
            text = self._text(file)
            if "\r\n" in text and "\n" not in text.replace("\r\n", ""):
                old_str, new_str = (_with_crlf(piece) for piece in (old_str, new_str))
            start = text.find(old_str)
            if start < 0:
                raise ToolFailure(f"old_str is not in {path}. Copy it exactly, with its spaces.")
            if start != text.rfind(old_str):
                raise ToolFailure(f"old_str occurs more than once in {path}. Give more of it.")
            write_text(file, text.replace(old_str, new_str, 1))
        return f"Edited {self.folder.name(file)}."

    def _existing(self, path: str) -> Path:
        found = self.folder.locate(path)
        if not found.exists():
            raise ToolFailure(f"{path} does not exist.")
        return found

    def _text(self, file: Path) -> str:
        """Line ends and byte-order marks stay, so that an edit changes nothing else."""
        name = self.folder.name(file)
        if not file.is_file() or file.stat().st_size > LIMIT_MB * MEGABYTE:
            raise ToolFailure(f"{name} is not a file of at most {LIMIT_MB} MB.")
        try:
            return file.read_bytes().decode()
        except UnicodeDecodeError:
            raise ToolFailure(f"{name} is not UTF-8 text.") from None

    def _matching_lines(self, pattern: str, start: Path) -> Iterator[str]:
        import regex

        try:
            search = regex.compile(pattern).search
        except regex.error as error:
            raise ToolFailure(f"The pattern is not valid: {error}.") from None
        for file in self.folder.files(start):
            try:
                text = self._text(file)
            except (ToolFailure, PermissionError):
                if file == start:
                    raise
                continue
            for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
                try:
                    found = search(line, timeout=PATTERN_SECONDS)
                except TimeoutError:
                    raise ToolFailure("The pattern takes too long. Simplify it.") from None
                if found:
                    shown = redact_known(line)[:MAX_MATCH_WIDTH]
                    yield f"{self.folder.name(file)}:{number}:{shown}"


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _listing(lines: Iterable[str], if_none: str) -> str:
    first = list(islice(lines, MAX_LISTED + 1))
    if len(first) > MAX_LISTED:
        first[-1] = f"[Only the first {MAX_LISTED} are listed. Narrow the search.]"
    return "\n".join(first) or if_none


def _fits(parts: list[str], pattern: tuple[str, ...]) -> bool:
    """Match part by part, where ** stands for any number of parts."""
    matched = {0}  # how many parts the pattern so far can have covered
    for piece in pattern:
        if piece == "**":
            matched = set(range(min(matched, default=len(parts) + 1), len(parts) + 1))
        else:
            matched = {n + 1 for n in matched if n < len(parts) and fnmatchcase(parts[n], piece)}
    return len(parts) in matched
