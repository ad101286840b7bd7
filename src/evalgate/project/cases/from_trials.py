"""Trials as new cases, written so that they read back unchanged."""

import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import display_path, read_text, write_text
from evalgate.base.files.yaml import parse_yaml
from evalgate.base.values import pluralize, to_json
from evalgate.project.cases.documents import JSON_LINES
from evalgate.project.cases.identity import content_id
from evalgate.project.cases.sources import file_cases
from evalgate.project.cases.table import LIMIT_MB
from evalgate.spec import Case, CasesFile
from evalgate.spec.case import parse_case
from evalgate.trials import Trial
from evalgate.trials.lines import Note

_YAML = (".yaml", ".yml")


@dataclass(frozen=True)
class TrialChoice:
    status: str  # or "all"
    case_ids: Collection[str] = ()
    workflow: str | None = None

    def among(self, trials: Iterable[Trial], note: Note) -> Iterator[Trial]:
        """Yield the chosen trials, then refuse a name that none of the trials had."""
        workflows, ids, unchecked = set(), set(), 0
        for trial in trials:
            workflows.add(trial.workflow)
            if self.workflow not in (None, trial.workflow):
                continue
            ids.add(trial.case.id)
            if self.case_ids and trial.case.id not in self.case_ids:
                continue
            if self.status in ("all", trial.status):
                yield trial
            else:
                unchecked += trial.status == "passed" and not trial.scores
        if not workflows:
            raise UsageError("there are no trials. Run a workflow first, or name a trace.")
        if self.workflow and self.workflow not in workflows:
            advice = suggest(self.workflow, workflows)
            raise UsageError(f'no trial is of the workflow "{self.workflow}". {advice}')
        for case_id in self.case_ids:
            if case_id not in ids:
                raise UsageError(f'no trial is of the case "{case_id}". {suggest(case_id, ids)}')
        if unchecked:
            note(
                f"Left out {pluralize(unchecked, 'unchecked trial')}: --status all takes those too."
            )


@dataclass
class NewCases:
    rows: list[dict[str, Any]] = field(default_factory=list)
    already_there: int = 0
    without_input: int = 0  # trials, as in snapshots and eddgate's events


def new_cases(
    trials: Iterable[Trial],
    existing: Iterable[Case] = (),
    *,
    tags: Collection[str] = (),
    expect_output: bool = False,
) -> NewCases:
    """Make one case for each distinct input that `existing` lacks."""
    found = NewCases()
    known, ids = set(), set()
    for case in existing:
        known.add(content_id(case))
        ids.add(case.id)
    seen = set()
    for trial in trials:
        record = trial.case
        if record.input is None and not record.variables:
            found.without_input += 1
            continue
        asked = _asked(trial, expect_output)
        content = content_id(parse_case(asked | {"variables": record.variables}))
        if content in seen:
            continue
        seen.add(content)
        if content in known:
            found.already_there += 1
            continue
        case_id = content if record.ad_hoc or record.id in ids else record.id
        ids.add(case_id)
        row = {
            "id": case_id,
            **asked,
            "tags": list(dict.fromkeys([*record.tags, *tags])) or None,
            "split": record.split,
            "variables": record.variables or None,
        }
        found.rows.append({key: value for key, value in row.items() if value is not None})
    return found


def _asked(trial: Trial, expect_output: bool) -> dict[str, Any]:
    record = trial.case
    inputs, answers = record.input, record.expected
    # A conversation is recorded as two lists. Only its digest tells it from a case of lists.
    if isinstance(inputs, list) and isinstance(answers, list) and len(inputs) == len(answers):
        turns = [
            {"input": one, "expected": answer} for one, answer in zip(inputs, answers, strict=True)
        ]
        conversation = parse_case({"turns": turns, "variables": record.variables})
        if conversation.digest == record.digest or any(step.turn for step in trial.steps):
            if expect_output:
                turns[-1]["expected"] = trial.output
            return {"turns": turns}
    return {"input": inputs, "expected": trial.output if expect_output else answers}


def cases_in(path: Path) -> list[Case]:
    """Return the cases of a file that `append_cases` can add to."""
    if path.suffix.lower() not in JSON_LINES + _YAML:
        raise UsageError(
            "cases are added only to .jsonl and .yaml files, where text stays text. Name one, and "
            "list it beside your other file: cases: [cases.csv, new.jsonl].",
            display_path(path),
        )
    return list(file_cases(path, CasesFile(path=""))) if path.exists() else []


def as_json_lines(rows: list[dict[str, Any]]) -> str:
    return "".join(to_json(row).decode() + "\n" for row in rows)


def append_cases(path: Path, rows: list[dict[str, Any]]) -> None:
    """Add rows at the end, leaving what is there, comments included, as it is."""
    before = read_text(path, LIMIT_MB) if path.exists() else ""
    before += "\n" if before and not before.endswith("\n") else ""
    if path.suffix.lower() in JSON_LINES:
        write_text(path, before + as_json_lines(rows))
        return
    writer, stream = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = writer.representer.sort_base_mapping_type_on_output = False
    writer.width = 2**31
    writer.dump(rows, stream)
    try:
        after = parse_yaml(before + stream.getvalue(), display_path(path))
    except UsageError:
        after = None
    if not isinstance(after, list) or after[-len(rows) :] != rows:
        problem = "new cases can go only at the end of a plain YAML list."
        raise UsageError(f"{problem} Name a .jsonl file instead.", display_path(path))
    write_text(path, before + stream.getvalue())
