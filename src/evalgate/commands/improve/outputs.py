"""The files that a run writes: its audit, the finalist's prompts and, if asked, the real ones."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, write_text
from evalgate.commands.diff.sections import command_for
from evalgate.commands.improve.edits import PromptEdit, apply_edits
from evalgate.commands.improve.results import case_section
from evalgate.report.files import write_reports
from evalgate.report.model import Report, Section
from evalgate.report.wording import dollars, duration

REPORT_NAME = "optimization_report"


def publish(report: Report, folder: Path, *, apply: bool) -> None:
    """Save the work first, so that a prompt file that cannot be written loses none of it."""
    edits: list[PromptEdit] = report.data["edits"]
    copies = [folder / (re.sub(r"[^\w-]", "-", edit.role) + ".candidate.md") for edit in edits]
    for edit, copy in zip(edits, copies, strict=True):
        write_text(copy, edit.after)
    saved = ", ".join(map(display_path, [folder / f"{REPORT_NAME}.md", *copies]))
    report.notes.append(f"Saved {saved}")
    report.data["applied"] = False
    _write_audit(report, folder)
    if report.verdict != "pass":
        return
    if apply:
        try:
            write_edits(report, edits)
        except UsageError as error:
            raise UsageError(f"{error} The accepted text is in {display_path(folder)}.") from None
        _write_audit(report, folder)
    else:
        report.next = _copy_command(edits, copies)


def write_edits(report: Report, edits: Sequence[PromptEdit]) -> None:
    """Write all the edits to their prompt files, or none, and say so in the report."""
    apply_edits([(edit, edit.after) for edit in edits])
    report.data["applied"] = True
    if report.workflow and all(edit.validated for edit in edits):
        report.notes.append("It beat the prompt in use, which may be worse than your snapshot's.")
        report.next = command_for("test diff", report.workflow)
    report.notes += [f"Wrote {display_path(Path(edit.path))}" for edit in edits if edit.path]


def _copy_command(edits: Sequence[PromptEdit], copies: Sequence[Path]) -> str:
    pairs = zip(edits, copies, strict=True)
    return " && ".join(
        shlex.join(["cp", display_path(copy), display_path(Path(edit.path))])
        for edit, copy in pairs
        if edit.path
    )


def _write_audit(report: Report, folder: Path) -> None:
    """The saved report names every case, and what it would take to repeat the run."""
    data = report.data
    cases = case_section(data.get("cases", ()), whole=True)
    sections = [cases if section.title == cases.title else section for section in report.sections]
    trail = [
        ["calls", f"{data['calls']:,} of {data['settings']['max_calls']:,}"],
        ["cost", dollars(data["cost_usd"])],
        ["duration", duration(data["duration_seconds"])],
        ["started", data["started_at"]],
        ["model", data["model"] or "none"],
        ["seed", str(data["seed"])],
        *([f"digest of {name}", value] for name, value in data["digests"].items() if value),
        *(["trace", trace] for trace in report.traces),
    ]
    whole = replace(report, sections=[*sections, Section("Audit trail", rows=trail)])
    write_reports(whole, [folder / f"{REPORT_NAME}{ending}" for ending in (".json", ".md")])
