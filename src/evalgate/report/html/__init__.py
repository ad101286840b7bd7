"""A report as one offline HTML page."""

from html import escape

from evalgate.redaction import redact
from evalgate.report.model import Report
from evalgate.report.safe_text import printable


def render(report: Report) -> str:
    verdict = (report.verdict or report.kind).upper()
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'">',
        f"<title>{_text(report.headline)}</title><h1>{verdict} {_text(report.headline)}</h1>",
    ]
    for section in report.sections:
        rows = ("".join(f"<td>{_text(c)}" for c in row) for row in [section.columns, *section.rows])
        parts.append(f"<h2>{_text(section.title)}</h2><table><tr>{'<tr>'.join(rows)}</table>")
        parts.append(f"<pre>{_text(section.text)}</pre>")
    parts += (f"<p>{_text(note)}</p>" for note in [*report.notes, report.next])
    return "\n".join(parts) + "</html>\n"


def _text(text: str) -> str:
    return escape(printable(redact(text)))
