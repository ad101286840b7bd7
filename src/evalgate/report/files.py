"""Writes a report to files, in the format that each one's ending names."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import write_text
from evalgate.report.model import Report

# Each module has `render(report) -> str`, and masks secrets before it escapes or cuts text.
_RENDERERS = {".html": "html", ".md": "markdown", ".xml": "junit"}


def check_paths(paths: Sequence[Path]) -> None:
    """Refuse, before any work, a file that could not be written after it."""
    for path in paths:
        if path.suffix.lower() not in (*_RENDERERS, ".json") or path.is_dir():
            raise UsageError("a report is a file ending in .html, .md, .xml or .json.", path)


def write_reports(report: Report, paths: Sequence[Path]) -> None:
    """Write the report to each path, which `check_paths` has accepted."""
    for path in paths:
        if renderer := _RENDERERS.get(path.suffix.lower()):
            write_text(path, import_module(f"evalgate.report.{renderer}").render(report))
        else:
            write_text(path, report.to_json() + "\n")


def remove_reports(names: Sequence[str]) -> None:
    """Remove the files that reports are about to replace. A link stays, and its target goes."""
    for path in map(Path, names):
        with suppress(UsageError, OSError):
            check_paths([path])
            if path.is_file():
                path.resolve().unlink()
