"""Documents as text: Markdown, plain text and PDF."""

import logging
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import MEGABYTE, display_path, read_text, require_file
from evalgate.base.values import shorten

LIMIT_MB = 64
MAX_PAGES = 5000


def is_pdf(path: Path) -> bool:
    """Tell a PDF by its file name alone."""
    return path.suffix.lower() == ".pdf"


def read_document(path: Path, *, scans: bool = False) -> str:
    """Return a document's text. A PDF with none is refused, unless `scans` allows it."""
    pages = _pdf_pages(path, scans) if is_pdf(path) else read_pages(path)
    return "\n\n".join(page for page in pages if page)


def read_pages(path: Path) -> list[str]:
    """Return the text of each page of a PDF. Any other document is one page."""
    if is_pdf(path):
        return _pdf_pages(path)
    text = read_text(path, LIMIT_MB)
    if "\0" in text:
        raise UsageError("the file is not UTF-8 text. Save it as UTF-8.", display_path(path))
    return [text]


def _pdf_pages(path: Path, scans: bool = False) -> list[str]:
    import pypdf

    require_file(path, LIMIT_MB)
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it logs each flaw that it gets past
    too_long = UsageError(
        f"the PDF is over the limit of {MAX_PAGES:,} pages or {LIMIT_MB} MB of text. Split it.",
        display_path(path),
    )
    pages, size = [], 0
    try:
        reader = pypdf.PdfReader(path)
        if len(reader.pages) > MAX_PAGES:
            raise too_long
        for page in reader.pages:
            # A font's broken character map can yield lone surrogates, which nothing can store.
            pages.append(page.extract_text().encode(errors="replace").decode().strip())
            if (size := size + len(pages[-1])) > LIMIT_MB * MEGABYTE:
                raise too_long
    except (UsageError, OSError):
        raise
    except pypdf.errors.FileNotDecryptedError:
        raise UsageError(
            "the PDF needs a password. Save a copy without.", display_path(path)
        ) from None
    except Exception as error:  # a damaged file surfaces as almost any type
        problem = f"the PDF cannot be read ({shorten(str(error))}). Export it again."
        raise UsageError(problem, display_path(path)) from None
    if not any(pages) and not scans:
        problem = "the PDF holds no text, so it is probably a scan. Run OCR on it first."
        raise UsageError(problem, display_path(path))
    return pages
