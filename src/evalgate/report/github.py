"""A report on GitHub Actions: the step's summary, and annotations."""

from pathlib import Path

from evalgate.report import markdown
from evalgate.report.model import Report
from evalgate.report.safe_text import printable

_SUMMARY_LIMIT = 1_000_000  # past 1 MiB, GitHub drops a step's whole summary
_SHOWN = 10  # GitHub shows no more for a step


def append_summary(report: Report, path: Path) -> None:
    """Add the report to the step's summary, unless that would pass GitHub's limit."""
    page = (markdown.render(report) + "\n").encode()
    with path.open("ab") as summary:
        if summary.tell() + len(page) <= _SUMMARY_LIMIT:
            summary.write(page)


def annotations(report: Report) -> list[str]:
    """Return workflow commands for what failed. A passing report has none."""
    report = report.masked()
    bad = [o for o in report.with_verdict() if o.status in ("failed", "error") and report.exit_code]
    return [
        f"::error title={_property(f'{o.group}: {o.name}'[:200])}::{_data(o.message)[:2000]}"
        for o in bad[:_SHOWN]
    ]


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
