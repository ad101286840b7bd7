"""Trials and logs as new cases."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text, digest, pluralize
from evalgate.project.cases.conversations import turn_of, written
from evalgate.project.cases.identity import content_id
from evalgate.spec import Case
from evalgate.spec.case import parse_case
from evalgate.trials import StepRecord, Trial
from evalgate.trials.attached import TEXT_OF, swap_files
from evalgate.trials.calls import Attachment
from evalgate.trials.chats import Exchange, exchanges, read_chat
from evalgate.trials.lines import Note

UNVERIFIED = "unverified"  # the tag of a case whose expected answer nobody has read
Row = dict[str, Any]
Answered = tuple[int, int]  # how many turns have an expected answer, and a recorded one


@dataclass(frozen=True)
class TrialChoice:
    """Which trials to take. With no status: the failed ones, and all that another tool logged."""

    status: str | None = None  # or "all"
    case_ids: Collection[str] = ()
    workflow: str | None = None

    def among(self, trials: Iterable[Trial], source: str, note: Note) -> Iterator[Trial]:
        """Yield the chosen trials of `source`, then refuse a name that none of the trials had."""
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
            problem = "there are no chats or trials here."
            raise UsageError(f"{problem} Name a log that has some, or run a workflow.", source)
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
    left_unexpected: int = 0  # of those, the ones that expect less than they now would
    not_passed: int = 0  # new ones that expect the output of a trial that did not pass
    duplicates: int = 0
    without_input: int = 0  # trials, as in snapshots and eddgate's events


class _Draft(NamedTuple):
    row: Row
    own_id: str
    content_id: str
    rank: tuple[Answered, bool]  # with whether the outputs that it expects had passed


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
    own beginning. Of these, the one with the most answers stays. A logged answer is kept as
    `recorded`, which no step sees.
    """
    found = NewCases()
    known: dict[str, Case] = {}
    continued: dict[str, Answered] = {}  # the beginnings of longer chats
    begun, ids = set(), set()
    for case in existing:
        *shorter, key = _beginnings(case)
        known[key] = known[_content(case)] = case
        begun.update(shorter)
        ids.add(case.id)
    drafts: dict[str, _Draft] = {}
    for trial in trials:
        if _has_no_input(trial):
            found.without_input += 1
            continue
        is_logged = _is_logged(trial)
        fields = _logged_fields(trial) if is_logged else case_fields(trial)
        case = parse_case(fields | {"attachments": trial.case.attachments})
        *shorter, key = _beginnings(case) if is_logged else [_content(case)]
        counts = _answered(case)
        for beginning, count in zip(shorter, counts, strict=False):
            continued[beginning] = max(count, continued.get(beginning, count))
        passed = is_logged or trial.status == "passed"
        rank = counts[-1], passed and expect_output
        if key in drafts:
            found.duplicates += 1
            if rank <= drafts[key].rank:
                continue
        row = _row(trial, fields, root, [*trial.case.tags, *tags], expect_output)
        own_id = "" if trial.case.ad_hoc else trial.case.id
        drafts[key] = _Draft(row, own_id, content_id(case), rank)
    for key, (row, own_id, content, (answered, passed)) in drafts.items():
        if key in known:
            found.already_there += 1
            expected = sum(turn.get("expected") is not None for turn in turns_of(row))
            found.left_unexpected += expected > _answered(known[key])[-1][0]
        elif key in begun or (key in continued and continued[key] >= answered):
            found.duplicates += 1
        else:
            ids.add(new_id := own_id if own_id and own_id not in ids else content)
            found.rows.append({"id": new_id, **row})
            found.not_passed += expect_output and not passed and UNVERIFIED in row.get("tags", ())
    return found


def turns_of(row: Row) -> list[Row]:
    """Return a case's turns. A case with one question is its own turn."""
    turns: list[Row] = row.get("turns", [row])
    return turns


def sampled(rows: list[Row], count: int) -> list[Row]:
    """Return `count` of the rows, on topics as different as can be found."""
    from evalgate.project.cases.variety import varied

    asked = ([turn.get("input") for turn in turns_of(row)] for row in rows)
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
    turns = []
    for asked, replies in earlier:
        turns += [turn_of(Exchange([one], []), "recorded") for one in asked[:-1]]
        turns.append(turn_of(Exchange(asked[-1:], replies), "recorded"))
    record, steps = trial.case, trial.steps
    if steps and steps[-1].turn:  # a session's
        own = zip(record.input, record.expected, steps, strict=True)
        turns += [_logged_turn(one, answer, step.output, [step]) for one, answer, step in own]
    else:
        turns.append(_logged_turn(record.input, record.expected, trial.output, steps))
    # A question that got no answer and was sent again is asked once.
    turns = [one for one, then in pairwise(turns) if one != {"input": then["input"]}] + turns[-1:]
    fields = {"history": written(opening), "variables": record.variables}
    return fields | ({"turns": turns} if len(turns) > 1 else turns[0])


def _logged_turn(asked: Any, expected: Any, output: Any, steps: list[StepRecord]) -> Row:
    turn: Row = {"input": asked, "expected": expected}
    if output not in (None, ""):
        used = (call for step in steps for one in step.attempts for call in one.tool_calls)
        calls = [{"name": c.name, "arguments": c.arguments, "result": c.result} for c in used]
        turn["recorded"] = {"output": output} | ({"tool_calls": calls} if calls else {})
    return _filled(turn)


def _expect_outputs(trial: Trial, turns: list[Row]) -> bool:
    """Make each turn's answer the expected one, and tell whether any was. A log's own stays."""
    if _is_logged(trial):
        outputs = [
            turn.get("recorded", {}).get("output") if turn.get("expected") is None else None
            for turn in turns
        ]
    else:
        last = (step.id for step in reversed(trial.steps) if step.output == trial.output)
        answering = next(last, None)
        by_turn = {step.turn: step.output for step in trial.steps if step.id == answering}
        outputs = [*map(by_turn.get, range(len(turns) - 1)), trial.output]
    answered = [pair for pair in zip(turns, outputs, strict=True) if pair[1] not in (None, "")]
    for turn, output in answered:
        turn["expected"] = output
        turn.pop("recorded", None)  # it would only be compared with itself
    return bool(answered)


def _answered(case: Case) -> list[Answered]:
    """Count the answers in a case's first turn, its first two and so on."""
    counts, expected, recorded = [], 0, 0
    for turn in case.turns or (case,):
        expected += turn.expected is not None
        recorded += turn.recorded is not None and turn.recorded.output not in (None, "")
        counts.append((expected, recorded))
    return counts


def _row(trial: Trial, fields: Row, root: Path, tags: list[str], expect_output: bool) -> Row:
    def from_root(name: str, file: Attachment) -> str:
        return os.path.relpath(file.path, root) if file.path else name

    files = dict(trial.case.attachments)
    if whole := files.pop(TEXT_OF, None):
        fields = fields | {"input": from_root("", whole)}
    files |= {f.path: f for f in files.values() if f.path}  # as the history names them
    row: Row = swap_files(fields, files, from_root) if files else fields
    if expect_output and _expect_outputs(trial, turns_of(row)):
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
    opening = written(one for one in read_chat(case.history) if one.role != "system")
    names = [digest(opening) if opening else ""]
    for turn in case.turns or (case,):
        text = unicodedata.normalize("NFKC", as_text(turn.input)).casefold()
        names.append(digest([names[-1], text.split()]))
    return names[1:]
