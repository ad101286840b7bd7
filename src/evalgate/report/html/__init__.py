"""A report as one offline HTML page. The verdict and the sections need no script."""

import base64
import hashlib
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import minijinja
import msgspec

from evalgate.base.redaction import redact_name
from evalgate.base.values import shorten
from evalgate.report.html.cases import Grid
from evalgate.report.html.charts import change_charts, cost_chart, place
from evalgate.report.html.prompts import MOST_EDITS, edits_of
from evalgate.report.html.sections import table_of
from evalgate.report.html.text import cut
from evalgate.report.model import Report
from evalgate.report.wording import totals_line

_FIELDS = ("kind", "verdict", "headline", "answer", "notes", "traces", "misconfigured")
_STYLES = ("page.css", "cases.css")
_SCRIPTS = ("elements.js", "differences.js", "findings.js")
_GRID_SCRIPTS = ("view.js", "search.js", "trial.js", "detail.js", "controls.js", "grid.js")
_LONGEST_BLOCK = 100_000
_ARROW = re.compile(r"(?<=[0-9%]) -> (?=[$0-9])")


def render(report: Report) -> str:
    """Return the page. It reads the trials behind the report again, and says if they are gone."""
    # As text, one emoji would make each copy of the page four times its size.
    return b"".join(_pieces(report)).decode()


def _pieces(report: Report) -> Iterator[bytes]:
    report = report.masked()
    grid = Grid(report)
    scripts = _SCRIPTS if grid.is_empty else _SCRIPTS + _GRID_SCRIPTS
    style, script = ("".join(map(_asset, names)) for names in (_STYLES, scripts))
    yield _document(report, grid, style=style, policy=_policy(style, script)).encode()
    if not grid.is_empty:
        yield b'\n<script type="application/json" id="grid">'
        yield grid.to_json()
        yield b'</script>\n<script type="application/jsonl" id="details">'
        yield from grid.details()
        yield b"</script>"
    yield f'\n<script type="module">{script}</script>\n</body>\n</html>\n'.encode()


def _document(report: Report, grid: Grid, **own: str) -> str:
    """Fill the template, which stops short of the scripts."""
    edits = edits_of(report)
    # The edits stand in for the sections that give only their first lines.
    sections = [s for s in report.sections if not (edits and s.syntax == "diff")]
    shown = {
        "steps": report.next_steps,
        "edits": edits[:MOST_EDITS],
        "more_edits": max(0, len(edits) - MOST_EDITS),
        **{name: getattr(report, name) for name in _FIELDS},
        "totals": report.totals and totals_line(report.totals).replace(", ", " · "),
        "changes": list(change_charts(report)),
        "costs": cost_chart(report),
        "sections": [
            {"title": s.title, "text": s.text, "syntax": s.syntax, "table": table_of(s, grid)}
            for s in sections
            if s.rows or s.text
        ],
        "lacks": grid.notes,
        "has_cases": not grid.is_empty,
    }
    pages = minijinja.Environment(
        templates={"page.html": _asset("page.html")},  # the ending turns escaping on
        undefined_behavior="strict",
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.add_global("place", place)
    pages.add_filter("shorten", shorten)
    pages.add_filter("arrows", lambda text: _ARROW.sub(" → ", text))
    pages.add_filter("signed", _signed)
    return pages.render_template("page.html", **_shortened(msgspec.to_builtins(shown)), **own)


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_shortened(each) for each in value]
    return cut(redact_name(value), _LONGEST_BLOCK) if isinstance(value, str) else value


def _signed(points: float) -> str:
    return f"{points:+.1f}".replace("-", "−") if round(points, 1) else "0.0"


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _policy(style: str, script: str) -> str:
    """Allow the page's own style and script, and nothing else: no request, no markup from text."""
    hashes = (hashlib.sha256(source.encode()).digest() for source in (style, script))
    style_hash, script_hash = (base64.b64encode(each).decode() for each in hashes)
    return (
        f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
