"""Small real PDFs."""

from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject


def make_pdf(path, *pages, password=None):
    """Write one page for each text. An empty text gives a blank page, as a scan is to us."""
    writer = PdfWriter()
    font = _named({"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"})
    for text in pages:
        page = writer.add_blank_page(612, 792)
        page[NameObject("/Resources")] = _named({"/Font": _named({"/F1": font})})
        content = ContentStream(None, writer)
        content.set_data(f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer.write(path)
    return path


def _named(items):
    return DictionaryObject(
        {NameObject(k): NameObject(v) if isinstance(v, str) else v for k, v in items.items()}
    )
