"""Trials and logs as new cases."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text, digest, pluralize
from evalgate.project.cases.answer_votes import Answer, AnswerVotes
from evalgate.project.cases.conversations import turn_of, written
from evalgate.project.cases.identity import content_id
from evalgate.spec import Case
from evalgate.spec.case import parse_case
from evalgate.trials import StepRecord, Trial
from evalgate.trials.attached import TEXT_OF, swap_files
from evalgate.trials.calls import Attachment, ToolCall
from evalgate.trials.chats import Exchange, exchanges, read_chat
from evalgate.trials.lines import Note

UNVERIFIED = "unverified"  # the tag of a case whose expected answer nobody has read
_ASKED = ("history", "input", "turns", "expected", "recorded")
_ORDER = (*_ASKED, "checks", "tags", "split", "variables")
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
    disputed: set[str] = field(default_factory=set)  # their questions with differing answers
    flawed: int = 0  # new ones with a logged answer that was unfit to be expected
    shows_tools: bool = False  # a log with no call at all may just not record them
    duplicates: int = 0
    without_input: int = 0  # trials, as in snapshots and eddgate's events


class _Draft(NamedTuple):
    row: Row
    own_id: str
    content_id: str
    rank: tuple[Answered, bool]  # with whether its answers are sound
    questions: Sequence[str]  # of a log, whose answers are put to the vote
    answers: Sequence[Answer]  # of a trial of ours


def new_cases(
    trials: Iterable[Trial],
    existing: Iterable[Case],
    root: Path,
    *,
    tags: Collection[str] = (),
    expect_output: bool = False,
    expect_tools: bool = False,
) -> NewCases:
    """Make one case for each distinct input that `existing` lacks.

    Logged inputs that differ only in letter case or spacing are one, and so are a chat and its
    own beginning. Of these, the one with the most answers stays. A logged answer is kept as
    `recorded`, which no step sees, unless the commonest sound one is to be expected.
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
    votes, expects = AnswerVotes(), expect_output or expect_tools
    for trial in trials:
        if _has_no_input(trial):
            found.without_input += 1
            continue
        is_logged = _is_logged(trial)
        fields, answers = _logged_fields(trial) if is_logged else _own_fields(trial)
        case = parse_case(fields | {"attachments": trial.case.attachments})
        *shorter, key = _beginnings(case) if is_logged else [_content(case)]
        counts = _answered(case)
        for beginning, count in zip(shorter, counts, strict=False):
            continued[beginning] = max(count, continued.get(beginning, count))
        questions: Sequence[str] = (*shorter, key) if is_logged and expects else ()
        if questions:
            votes.add(questions, answers, trial.started)
        found.shows_tools |= not is_logged or any(one.calls for one in answers)
        is_sound = not any(one.is_flawed for one in answers)
        rank = counts[-1], is_sound if is_logged else trial.status == "passed" and expects
        if key in drafts:
            found.duplicates += 1
            if rank <= drafts[key].rank:
                continue
        row = _row(trial, fields, root, [*trial.case.tags, *tags])
        own_id = "" if trial.case.ad_hoc else trial.case.id
        own: Sequence[Answer] = answers if expects and not is_logged else ()
        drafts[key] = _Draft(row, own_id, content_id(case), rank, questions, own)
    for key, (row, own_id, content, (answered, passed), questions, own) in drafts.items():
        chosen, disputed = _chosen(row, questions, votes) if questions else (own, [])
        if not found.shows_tools:
            chosen = [Answer(one.output) for one in chosen]
        if expects:
            _expect(row, chosen, output=expect_output, tools=expect_tools)
        if key in known:
            found.already_there += 1
            expected = sum(turn.get("expected") is not None for turn in turns_of(row))
            found.left_unexpected += expected > _answered(known[key])[-1][0]
        elif key in begun or (key in continued and continued[key] >= answered):
            found.duplicates += 1
        else:
            ids.add(new_id := own_id if own_id and own_id not in ids else content)
            found.rows.append(
                {"id": new_id} | {name: row.pop(name) for name in _ORDER if name in row}
            )
            found.disputed.update(disputed)
            turns, labels = turns_of(found.rows[-1]), found.rows[-1].get("tags", ())
            found.not_passed += bool(own) and not passed and UNVERIFIED in labels
            unfit = any("recorded" in turn and "expected" not in turn for turn in turns)
            found.flawed += expect_output and unfit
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


def _own_fields(trial: Trial) -> tuple[Row, list[Answer]]:
    """Return the case of a trial that was checked, and what each of its turns gave."""
    fields = case_fields(trial)
    last = (step.id for step in reversed(trial.steps) if step.output == trial.output)
    answering, turns = next(last, None), range(len(turns_of(fields)))
    by_turn = {step.turn: step.output for step in trial.steps if step.id == answering}
    outputs = [*map(by_turn.get, turns[:-1]), trial.output]
    steps = ([step for step in trial.steps if step.turn == turn] for turn in turns)
    return fields, list(map(_answer, outputs, steps))


def _logged_fields(trial: Trial) -> tuple[Row, list[Answer]]:
    """Each earlier question becomes a turn, so that no logged answer is part of what is asked."""
    opening, earlier = exchanges(trial.case.history)
    # A history with no call may have been stripped of them.
    no_calls = () if any(one.tool_calls for one in trial.case.history) else None
    turns: list[tuple[Row, Answer]] = []
    for one in earlier:
        turns += [(turn_of(Exchange([m], []), "recorded"), Answer()) for m in one.asked[:-1]]
        answer = Answer(one.answer, one.tool_calls or no_calls, one.is_flawed)
        turns.append((turn_of(Exchange(one.asked[-1:], one.replies), "recorded"), answer))
    record, steps = trial.case, trial.steps
    if steps and steps[-1].turn:  # a session's
        own = zip(record.input, record.expected, steps, strict=True)
        turns += [_logged_turn(one, answer, step.output, [step]) for one, answer, step in own]
    else:
        turns.append(_logged_turn(record.input, record.expected, trial.output, steps))
    # A question that got no sound answer and was sent again is asked once.
    turns = [one for one, (then, _) in pairwise(turns) if not _is_retried(*one, then)] + turns[-1:]
    rows, answers = [row for row, _ in turns], [answer for _, answer in turns]
    fields = {"history": written(opening), "variables": record.variables}
    return fields | ({"turns": rows} if len(rows) > 1 else rows[0]), answers


def _is_retried(turn: Row, answer: Answer, then: Row) -> bool:
    return turn["input"] == then["input"] and (len(turn) == 1 or answer.is_flawed)


def _logged_turn(
    asked: Any, expected: Any, output: Any, steps: list[StepRecord]
) -> tuple[Row, Answer]:
    turn: Row = {"input": asked, "expected": expected}
    if output not in (None, ""):
        used = (call for step in steps for one in step.attempts for call in one.tool_calls)
        calls = [{"name": c.name, "arguments": c.arguments, "result": c.result} for c in used]
        turn["recorded"] = {"output": output} | ({"tool_calls": calls} if calls else {})
    return _filled(turn), _answer(output, steps)


def _answer(output: Any, steps: list[StepRecord]) -> Answer:
    attempts = [attempt for step in steps for attempt in step.attempts]
    calls = tuple(ToolCall(c.name, c.arguments) for one in attempts for c in one.tool_calls)
    are_known = attempts and not any(one.bare for one in attempts)
    is_flawed = any(one.fault for one in attempts[-1:])
    return Answer(output, calls if are_known else None, is_flawed)


def _chosen(
    row: Row, questions: Sequence[str], votes: AnswerVotes
) -> tuple[list[Answer], list[str]]:
    """Return what to expect of each logged turn, and the questions whose answers disagreed."""
    answers, disputed = [], []
    for turn, question in zip(turns_of(row), questions, strict=True):
        answer, had_others = votes.choose(question)
        if answer.output not in (None, "") and "recorded" not in turn:
            answer, had_others = Answer(), False  # here the user went on without waiting for it
        elif turn.get("expected") is not None:
            answer, had_others = Answer(None, answer.calls), False  # a log's own stays
        answers.append(answer)
        disputed += [question] * had_others
    return answers, disputed


def _expect(row: Row, answers: Sequence[Answer], *, output: bool, tools: bool) -> None:
    """Expect each turn's output, its tool calls or both, and tag the case if anything is."""
    for turn, answer in zip(turns_of(row), answers, strict=True):
        calls = None if answer.calls is None else list(map(_expected_call, answer.calls))
        if not output:
            turn.pop("expected", None)  # a text would be read as the names of tools
        expected = answer.output if output else calls
        new: Row = {} if expected in (None, "") else {"expected": expected}
        if output and calls is not None and (tools or (calls and new)):
            check = {"type": "tool_calls", "value": calls}
            new["checks"] = [check if tools else check | {"required": False}]
        if new:
            turn |= new
            turn.pop("recorded", None)  # it would only be compared with itself
            row["tags"] = list(dict.fromkeys([*row.get("tags", ()), UNVERIFIED]))


def _expected_call(call: ToolCall) -> Row:
    """Logged text must not become a check's template, so any arguments will do in its place."""
    is_plain = call.arguments is not None and not re.search(r"\{[{%]", as_text(call.arguments))
    return {"name": call.name} | ({"arguments": call.arguments} if is_plain else {})


def _answered(case: Case) -> list[Answered]:
    """Count the answers in a case's first turn, its first two and so on."""
    counts, expected, recorded = [], 0, 0
    for turn in case.turns or (case,):
        expected += turn.expected is not None
        recorded += turn.recorded is not None and turn.recorded.output not in (None, "")
        counts.append((expected, recorded))
    return counts


def _row(trial: Trial, fields: Row, root: Path, tags: list[str]) -> Row:
    def from_root(name: str, file: Attachment) -> str:
        return os.path.relpath(file.path, root) if file.path else name

    files = dict(trial.case.attachments)
    if whole := files.pop(TEXT_OF, None):
        fields = fields | {"input": from_root("", whole)}
    files |= {f.path: f for f in files.values() if f.path}  # as the history names them
    row: Row = swap_files(fields, files, from_root) if files else fields
    ordered = {key: row.get(key) for key in _ASKED}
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
