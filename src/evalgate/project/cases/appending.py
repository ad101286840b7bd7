"""Adds cases to a file, written so that they read back unchanged."""

from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, read_text, write_text
from evalgate.base.files.yaml import parse_yaml
from evalgate.base.values import to_json
from evalgate.project.cases.documents import JSON_LINES
from evalgate.project.cases.sources import CaseReader
from evalgate.project.cases.table import LIMIT_MB
from evalgate.project.yaml_writer import as_yaml
from evalgate.spec import Case, CasesFile

_YAML = (".yaml", ".yml")


def cases_in(path: Path, root: Path) -> list[Case]:
    """Return the cases of a file that `append_cases` can add to."""
    if path.suffix.lower() not in JSON_LINES + _YAML:
        raise UsageError(
            "cases are added only to .jsonl and .yaml files, where text stays text. Name one, and "
            "list it beside your other file: cases: [cases.csv, new.jsonl].",
            display_path(path),
        )
    return CaseReader(root).file(path, CasesFile(path="")) if path.exists() else []


def as_json_lines(rows: list[dict[str, Any]]) -> str:
    """Write one case on each line."""
    return "".join(to_json(row).decode() + "\n" for row in rows)


def append_cases(path: Path, rows: list[dict[str, Any]]) -> None:
    """Add rows at the end, leaving what is there, comments included, as it is."""
    before = read_text(path, LIMIT_MB) if path.exists() else ""
    before += "\n" if before and not before.endswith("\n") else ""
    if path.suffix.lower() in JSON_LINES:
        write_text(path, before + as_json_lines(rows))
        return
    text = before + as_yaml(rows)
    try:
        after = parse_yaml(text, display_path(path))
    except UsageError:
        after = None
    if not isinstance(after, list) or after[-len(rows) :] != rows:
        problem = "new cases can go only at the end of a plain YAML list."
        raise UsageError(f"{problem} Name a .jsonl file instead.", display_path(path))
    write_text(path, text)
