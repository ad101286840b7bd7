"""Trials and logs as new cases."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text, digest, pluralize
from evalgate.project.cases.conversations import turn_of, written
from evalgate.project.cases.identity import content_id
from evalgate.spec import Case
from evalgate.spec.case import parse_case
from evalgate.trials import Trial
from evalgate.trials.attached import TEXT_OF, swap_files
from evalgate.trials.calls import Attachment
from evalgate.trials.chats import exchanges, read_chat
from evalgate.trials.lines import Note

UNVERIFIED = "unverified"  # the tag of a case whose expected answer nobody has read
Row = dict[str, Any]


@dataclass(frozen=True)
class TrialChoice:
    """Which trials to take. With no status: the failed ones, and all that another tool logged."""

    status: str | None = None  # or "all"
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
            if self._takes(trial):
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

    def _takes(self, trial: Trial) -> bool:
        if self.status:
            return self.status in ("all", trial.status)
        return bool(self.case_ids) or trial.status == "failed" or _is_logged(trial)


@dataclass
class NewCases:
    """The new cases, and counts of what was left out."""

    rows: list[Row] = field(default_factory=list)
    already_there: int = 0
    duplicates: int = 0
    without_input: int = 0  # trials, as in snapshots and eddgate's events


def new_cases(
    trials: Iterable[Trial],
    existing: Iterable[Case],
    root: Path,
    *,
    tags: Collection[str] = (),
    expect_output: bool = False,
) -> NewCases:
    """Make one case for each distinct input that `existing` lacks.

    Logged inputs that differ only in letter case or spacing are one, and so are a chat and its
    own beginning. A logged answer is kept as `recorded`, which no step sees.
    """
    found = NewCases()
    known, ids = set(), set()
    for case in existing:
        known |= {_content(case), *_beginnings(case)}
        ids.add(case.id)
    rows: dict[str, tuple[str, Row, str]] = {}  # its own id, the row, and an id made for it
    continued = set()
    for trial in trials:
        if _has_no_input(trial):
            found.without_input += 1
            continue
        fields = _logged_fields(trial) if _is_logged(trial) else case_fields(trial)
        case = parse_case(fields | {"attachments": trial.case.attachments})
        *shorter, key = _beginnings(case) if _is_logged(trial) else [_content(case)]
        continued.update(shorter)
        if key in rows:
            found.duplicates += 1
            continue
        row = _row(trial, fields, root, [*trial.case.tags, *tags], expect_output)
        rows[key] = "" if trial.case.ad_hoc else trial.case.id, row, content_id(case)
    for key, (case_id, row, content) in rows.items():
        if key in known:
            found.already_there += 1
        elif key in continued:
            found.duplicates += 1
        else:
            ids.add(new_id := case_id if case_id and case_id not in ids else content)
            found.rows.append({"id": new_id, **row})
    return found


def sampled(rows: list[Row], count: int) -> list[Row]:
    """Return `count` of the rows, on topics as different as can be found."""
    from evalgate.project.cases.variety import varied

    asked = ([turn.get("input") for turn in row.get("turns", [row])] for row in rows)
    texts = [
        " ".join(map(as_text, (*inputs, *row.get("variables", {}).values())))
        for row, inputs in zip(rows, asked, strict=True)
    ]
    return [rows[index] for index in varied(texts, count)]


def case_fields(trial: Trial) -> Row:
    """Return what a trial knows of what its case asked and expected."""
    record = trial.case
    fields: Row = {"variables": record.variables, "history": written(record.history)}
    inputs, answers = record.input, record.expected
    # A conversation is recorded as two lists. Only its digest tells it from a case of lists.
    if isinstance(inputs, list) and isinstance(answers, list) and len(inputs) == len(answers):
        pairs = zip(inputs, answers, strict=True)
        talk = {"turns": [{"input": one, "expected": answer} for one, answer in pairs], **fields}
        if any(step.turn for step in trial.steps) or parse_case(talk).digest == record.digest:
            return talk
    return {"input": inputs, "expected": answers, **fields}


def _is_logged(trial: Trial) -> bool:
    return trial.run.kind == "imported" and not trial.scores


def _has_no_input(trial: Trial) -> bool:
    """An empty text is an input that one of our own cases may test."""
    asked = trial.case.input
    return not trial.case.variables and (asked is None or (asked == "" and _is_logged(trial)))


def _logged_fields(trial: Trial) -> Row:
    """Each earlier question becomes a turn, so that no logged answer is part of what is asked."""
    opening, earlier = exchanges(trial.case.history)
    last: Row = {"input": trial.case.input, "expected": trial.case.expected}
    if trial.output not in (None, ""):
        used = (call for step in trial.steps for one in step.attempts for call in one.tool_calls)
        calls = [{"name": c.name, "arguments": c.arguments, "result": c.result} for c in used]
        last["recorded"] = {"output": trial.output} | ({"tool_calls": calls} if calls else {})
    turns = [turn_of(exchange, "recorded") for exchange in earlier]
    fields = {"history": written(opening), "variables": trial.case.variables}
    return fields | ({"turns": [*turns, _filled(last)]} if turns else last)


def _row(trial: Trial, fields: Row, root: Path, tags: list[str], expect_output: bool) -> Row:
    def from_root(name: str, file: Attachment) -> str:
        return os.path.relpath(file.path, root) if file.path else name

    files = dict(trial.case.attachments)
    if whole := files.pop(TEXT_OF, None):
        fields = fields | {"input": from_root("", whole)}
    files |= {f.path: f for f in files.values() if f.path}  # as the history names them
    row: Row = swap_files(fields, files, from_root) if files else fields
    if expect_output and trial.output not in (None, ""):
        last = row["turns"][-1] if "turns" in row else row
        last["expected"] = trial.output
        last.pop("recorded", None)  # it would only be compared with itself
        tags = [*tags, UNVERIFIED]
    ordered = {key: row.get(key) for key in ("history", "input", "turns", "expected", "recorded")}
    labels = {"tags": list(dict.fromkeys(tags)), "split": trial.case.split}
    return _filled(ordered | labels | {"variables": row["variables"]})


def _filled(row: Row) -> Row:
    kept = ("input", "expected")
    return {
        key: value for key, value in row.items() if value or (key in kept and value is not None)
    }


def _content(case: Case) -> str:
    """Name what a case asks, whatever the paths of its files."""
    turns = [turn.input for turn in case.turns]
    asked = [case.input, case.other_variables, turns, written(read_chat(case.history))]
    return digest(swap_files(asked, case.attachments or {}, lambda _, f: f.digest or f.url))


def _beginnings(case: Case) -> list[str]:
    """Name a case's first turn, its first two and so on, whatever their letter case and spacing."""
    names = [""]
    for turn in case.turns or (case,):
        text = unicodedata.normalize("NFKC", as_text(turn.input)).casefold()
        names.append(digest([names[-1], text.split()]))
    return names[1:]
