"""`test list`."""

from datetime import UTC, datetime
from typing import Any

from evalgate.base.errors import EvalgateError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.commands.diff.sections import title_of
from evalgate.commands.run.report import summarise
from evalgate.commands.snapshot.files import Snapshot, snapshot_files
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.report.model import Report, Section
from evalgate.report.wording import percent


def snapshots_report(project: Project) -> Report:
    """List the project's snapshots. A damaged one makes the report inconclusive."""
    entries, problems = [], []
    for path in snapshot_files(project.snapshots_dir):
        try:
            entries.append(_entry(Snapshot.open(path)))
        except EvalgateError as error:
            problems.append(str(error))
    rows = [
        [
            title_of(entry["workflow"], entry["variant"]),
            f"{entry['cases']:,}",
            percent(entry["pass_rate"] or 0.0),
            entry["model"],
            (entry["taken"] or "")[:10],
            (entry["commit"] or "")[:8],
        ]
        for entry in entries
    ]
    columns = ["workflow", "cases", "pass rate", "model", "taken", "commit"]
    return Report(
        "snapshots",
        f"{pluralize(len(entries), 'snapshot')} in {display_path(project.snapshots_dir)}",
        "inconclusive" if problems else None,
        sections=[Section(columns=columns, rows=rows), *(Section(text=p) for p in problems)],
        next="" if entries else "evalgate test snapshot WORKFLOW",
        data={"snapshots": entries, "problems": problems},
    )


def _entry(snapshot: Snapshot) -> dict[str, Any]:
    first, taken = snapshot.first, snapshot.record.taken
    found = summarise(Tally(snapshot.trials(), for_rules=False))
    return {
        "workflow": first.workflow,
        "variant": first.variant,
        "path": snapshot.name,
        **{key: found[key] for key in ("cases", "trials", "pass_rate")},
        "best": snapshot.record.best,
        "model": first.system.model,
        "commit": first.run.commit,
        "taken": datetime.fromtimestamp(taken, UTC).isoformat("T", "seconds") if taken else None,
    }
