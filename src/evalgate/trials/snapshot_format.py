"""Snapshot format 2: a header, then one line of scores and digests for each case.

A line holds its trials as columns. A column in which all values are alike is that one value.
A long line has most of its fields compressed into `packed`: see `short_lines.py`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from evalgate.base.values import digest
from evalgate.trials.calls import Call, Record, Usage, no_usage
from evalgate.trials.lines import Lines, NewerFormatError
from evalgate.trials.record import (
    FORMAT,
    Attempt,
    CaseRecord,
    Fault,
    Origin,
    Run,
    Score,
    SnapshotRecord,
    StepRecord,
    SystemRecord,
    Trial,
)
from evalgate.trials.short_lines import LinePacker

SNAPSHOT_FORMAT = 2
Cell = int | float | str | None
Column = Cell | list[Cell]
_UNKNOWN = "?"
_KEPT = "kept-"  # starts the id of a call that comes from a snapshot
_MARK = 6  # hex digits; marks are compared only within a case
_STATUSES: Any = {"p": "passed", "f": "failed", "g": "flagged", "s": "skipped", "e": "error"}
_LETTERS = {status: letter for letter, status in _STATUSES.items()}


class CheckName(NamedTuple):
    """A check, as a snapshot knows it."""

    name: str
    type: str
    step: str
    digest: str
    required: bool


class Spent(Record, kw_only=True):  # so that a line starts with its id
    """What calls took in each trial: null for no call, and "?" where it is not known."""

    tokens: Column = None
    micro_usd: Column = None  # at list price
    paid_micro_usd: Column = None  # where caching or a batch made it another sum
    judge_tokens: Column = None
    judge_micro_usd: Column = None
    seen_tokens: Column = None  # where `tokens` is unknown, those of the calls that were recorded


class StepLine(Spent):
    """One step in each trial. `status` has a letter a trial, and "." where it is absent."""

    id: str = ""
    status: str = ""  # empty if it always passed
    ms: Column = None


class CaseLine(Spent):
    """A case. Its own usage is that of the judges at the end."""

    id: str = ""
    digest: str = ""
    tags: list[str] = []
    split: str | None = None
    ad_hoc: bool = False
    checks: list[CheckName] | None = None  # where they are not the header's
    passed: str = ""  # 1 or 0 for each trial, oldest first
    earlier: int = 0  # how many of the first are of earlier versions, and so have no usage
    faults: Column = None
    met: dict[str, str] = {}  # where unlike `passed`; "-" is not reached, and "." absent
    scores: dict[str, Column] = {}  # where unlike `met`
    copies: dict[str, dict[str, list[int]]] = {}  # by judge and what it saw: who shares a verdict
    metrics: dict[str, Column] = {}
    steps: list[StepLine] = []
    ms: Column = None  # where it is not the steps' sum
    next: int = 0  # the first unused repeat number, where it is not the number of trials
    samples: str = ""  # six digits for each trial's replies, so that none counts again as new
    replies: str = ""  # the digest of its file in .evalgate/replies/
    rounded: bool = False  # its usage and times are right only on average
    packed: str = ""  # the fields that are absent, compressed


class Header(Record):
    """The first line."""

    format: int
    kind: Literal["snapshot"]
    workflow: str
    variant: str
    trials: int
    cases: int  # how many the workflow had
    system: SystemRecord
    checks: list[CheckName]  # those of most cases
    steps: dict[str, str]  # each one's kind
    snapshot: SnapshotRecord
    commit: str | None = None
    origin: Origin | None = None

    def packer(self) -> LinePacker:
        """Return what writes and reads this snapshot's long lines."""
        return LinePacker((check.name for check in self.checks), self.steps)


def mark_of(trial: Trial) -> str:
    """Name a trial's replies briefly. A replay has the mark of its original; no replies, none."""
    ids = [c.id for c in trial.all_calls() if c.purpose == "step" and c.backend != "unseen"]
    if ids and all(name.startswith(_KEPT) for name in ids):
        return ids[0][len(_KEPT) :][:_MARK]
    return digest(ids)[:_MARK] if ids else ""


def kept_id(trial: Trial, number: int) -> str:
    """Return an id, of the same mark, for a call that is kept with a trial."""
    return f"{_KEPT}{mark_of(trial)}-{digest([trial.case.id, trial.repeat])}-{number}"


def checks_in(trials: Iterable[Trial]) -> list[CheckName]:
    """Return the checks that scored any of a case's trials."""
    scores = (score for trial in trials for score in trial.scores)
    named = {s.name: CheckName(s.name, s.type, s.step, s.digest, s.required) for s in scores}
    return list(named.values())


def pack(trials: Sequence[Trial], usual: list[CheckName]) -> CaseLine:
    """Return the line of one case's trials, of which those that are `earlier` come first."""
    case, fresh = trials[-1].case, [trial for trial in trials if not trial.earlier]
    line = CaseLine(**_spent([trial.calls for trial in fresh]))
    line.id, line.digest, line.tags, line.split = case.id, case.digest, case.tags, case.split
    line.ad_hoc, line.earlier = case.ad_hoc, len(trials) - len(fresh)
    line.passed = "".join("01"[trial.status == "passed"] for trial in trials)
    line.faults = _column([trial.fault and trial.fault.kind for trial in trials])
    checks = checks_in(trials)
    line.checks = None if checks == usual else checks
    named = [{score.name: score for score in trial.scores} for trial in trials]
    for name in (check.name for check in checks):
        scores = [each.get(name) for each in named]
        met = "".join("." if not s else "-" if s.skipped else "01"[s.passed] for s in scores)
        if met != line.passed:
            line.met[name] = met
        if any(s and not s.skipped and s.score != s.passed for s in scores):
            line.scores[name] = _column([s and _rounded(s.score, 12) for s in scores])
        for at, score in enumerate(scores):
            if score and score.copy_of:
                line.copies.setdefault(name, {}).setdefault(score.copy_of, []).append(at)
    for name in sorted({name for trial in fresh for name in trial.metrics}):
        line.metrics[name] = _column([trial.metrics.get(name) for trial in fresh])
    steps = [dict(numbered_steps(trial)) for trial in fresh]
    line.steps = [_step_line(k[0], [s.get(k) for s in steps]) for k in _union(steps)]
    line.ms = _column([_own_time(trial) for trial in fresh])
    line.next = following if (following := trials[-1].repeat + 1) > len(trials) else 0
    marks = [mark_of(trial) for trial in fresh]
    line.samples = "".join(mark.ljust(_MARK, ".") for mark in marks) if any(marks) else ""
    return line


def numbered_steps(trial: Trial) -> Iterator[tuple[tuple[str, int], StepRecord]]:
    """Yield each step with its id and how often that id came before."""
    seen: Counter[str] = Counter()
    for step in trial.steps:
        yield (step.id, seen[step.id]), step
        seen[step.id] += 1


def _union(mappings: Iterable[Mapping[tuple[str, int], object]]) -> list[tuple[str, int]]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))


def _column(cells: list[Any]) -> Column:
    return cells if any(cell != cells[0] for cell in cells) else next(iter(cells), None)


def _rounded(number: float | None, digits: int) -> int | float | None:
    if number is None:
        return None
    return int(near) if (near := round(number, digits)) % 1 == 0 else near


def _own_time(trial: Trial) -> int | None:
    in_steps = sum(step.working_seconds for step in trial.steps)
    return None if abs(trial.seconds - in_steps) < 0.005 else round(trial.seconds * 1000)


def _step_line(step_id: str, steps: list[StepRecord | None]) -> StepLine:
    calls = [[c for attempt in s.attempts for c in attempt.calls] if s else [] for s in steps]
    status = "".join(_LETTERS[step.status] if step else "." for step in steps)
    ms = _column([step and round(step.working_seconds * 1000) for step in steps])
    return StepLine(**_spent(calls), id=step_id, status=status.strip("p") and status, ms=ms)


def _spent(trials: list[list[Call]]) -> dict[str, Any]:
    def total(values: list[float | None], scale: float) -> Cell:
        known = [value for value in values if value is not None]
        if len(known) < len(values):
            return _UNKNOWN
        return _rounded(sum(known) * scale, 6) if known else None

    rows = []
    for calls in trials:
        own, judges = ([c for c in calls if c.purpose == which] for which in ("step", "judge"))
        listed = total([c.list_cost_usd or c.usage.cost_usd for c in own], 1e6)
        paid = total([c.usage.cost_usd for c in own], 1e6)
        tokens, judged = (total([c.usage.tokens for c in group], 1) for group in (own, judges))
        judge_cost = total([c.usage.cost_usd for c in judges], 1e6)
        seen = total([c.usage.tokens for c in own if c.backend != "unseen"], 1)
        paid, seen = None if paid == listed else paid, None if seen == tokens else seen
        rows.append((tokens, listed, paid, judged, judge_cost, seen))
    return {
        name: _column([row[i] for row in rows]) for i, name in enumerate(Spent.__struct_fields__)
    }


def read_snapshot(lines: Lines) -> Iterator[tuple[int, Trial]]:
    """Yield a snapshot's trials with their line numbers. The first carries the header's facts."""
    header: list[Header] = []

    def decode(text: bytes) -> list[Trial]:
        if not header:
            header.append(_header(text))
            return []
        try:
            return _unpack(case_line(text, header[0]), header[0])
        except (LookupError, TypeError) as error:
            raise msgspec.ValidationError(f"its columns do not fit ({error})") from None

    is_first = True
    for number, trials in lines.values(decode, "a line of a snapshot"):
        if trials and is_first:
            first, head, is_first = trials[0], header[0], False
            facts = {"commit": head.commit, "cases": head.cases, "origin": head.origin}
            first.run = replace(first.run, planned=head.trials, **facts)
            first.system, first.snapshot = head.system, head.snapshot
        yield from ((number, trial) for trial in trials)


def case_line(text: bytes, header: Header) -> CaseLine:
    """Read one case's line, packed or not. Raises `msgspec.DecodeError` if it is damaged."""
    line = msgspec.json.decode(text, type=CaseLine)
    if not line.packed:
        return line
    try:
        rest = msgspec.json.decode(header.packer().unpacked(line.packed))
        return msgspec.convert(rest | msgspec.json.decode(text), CaseLine)
    except (ValueError, TypeError):
        raise msgspec.ValidationError("its `packed` was altered, or is of another header") from None


def _header(text: bytes) -> Header:
    found = msgspec.json.decode(text, type=dict[str, Any])
    if found["format"] > SNAPSHOT_FORMAT:
        raise NewerFormatError(
            f"it has format {found['format']}, and {SNAPSHOT_FORMAT} is read here"
        )
    return msgspec.convert(found, Header)


def _cell(column: Column, index: int) -> Any:
    return column[index] if isinstance(column, list) else column


def _unpack(line: CaseLine, header: Header) -> list[Trial]:
    if not (line.id and line.passed) or line.passed.strip("01"):
        raise msgspec.ValidationError("it lacks an id, or its results")
    run = Run(f"snapshot-{digest([header.workflow, header.variant])[:6]}", 0, "snapshot")
    case = CaseRecord(line.id, line.digest, tags=line.tags, split=line.split, ad_hoc=line.ad_hoc)
    checks = header.checks if line.checks is None else line.checks
    trials = []
    for at, passed in enumerate(line.passed):
        repeat = at + max(0, line.next - len(line.passed))
        status: Literal["passed", "failed"] = "passed" if passed == "1" else "failed"
        facts = run, header.workflow, header.variant, case, repeat, status, SystemRecord("")
        trial = Trial(FORMAT, *facts, earlier=at < line.earlier, replies=line.replies)
        trial.fault = (kind := _cell(line.faults, at)) and Fault(kind, "")
        for name, kind, step, known_as, required in checks:
            if (met := line.met.get(name, line.passed)[at]) != ".":
                value = _cell(line.scores.get(name, float(met == "1")), at)
                score = Score(name, kind, value and value + 0.0, met == "1", "", step, required)
                score.digest, score.skipped = known_as, met == "-"
                copies = line.copies.get(name, {}).items()
                score.copy_of = next((seen for seen, among in copies if at in among), "")
                trial.scores.append(score)
        if not trial.earlier:
            _add_usage(trial, line, at - line.earlier, header.steps)
        trials.append(trial)
    return trials


def _add_usage(trial: Trial, line: CaseLine, at: int, kinds: Mapping[str, str]) -> None:
    call_id = f"{_KEPT}{line.samples[at * _MARK : (at + 1) * _MARK]}-{line.digest}-{at}"
    for step in line.steps:
        if (letter := step.status[at] if step.status else "p") != ".":
            turn = sum(other.id == step.id for other in trial.steps)
            calls = _calls(step, at, call_id)
            record = StepRecord(step.id, _STATUSES[letter], kind=kinds[step.id], turn=turn)
            record.attempts = [Attempt(calls=calls)] if calls else []
            record.seconds = _cell(step.ms, at) / 1000
            trial.steps.append(record)
    trial.calls = _calls(line, at, call_id)
    ms = _cell(line.ms, at)
    trial.seconds = sum(step.seconds for step in trial.steps) if ms is None else ms / 1000
    values = ((name, _cell(column, at)) for name, column in line.metrics.items())
    trial.metrics = {name: value + 0.0 for name, value in values if value is not None}


def _calls(spent: Spent, at: int, call_id: str) -> list[Call]:
    """One call stands for all of a step's own, and one for all of its judges'."""

    def usage(tokens: Any, cost: Any) -> Usage:
        counted = None if tokens == _UNKNOWN else tokens + 0
        return replace(no_usage(), input_tokens=counted, cost_usd=dollars(cost))

    def dollars(micro: Any) -> float | None:
        return None if micro == _UNKNOWN else float(micro / 1e6)

    calls = []
    if (tokens := _cell(spent.tokens, at)) is not None:
        listed, paid = _cell(spent.micro_usd, at), _cell(spent.paid_micro_usd, at)
        calls.append(Call(call_id, "", "", usage(tokens, listed if paid is None else paid)))
        calls[0].list_cost_usd = None if paid is None else dollars(listed)
        if (seen := _cell(spent.seen_tokens, at)) is not None:
            calls[0].backend = "unseen"
            calls.insert(0, Call(call_id, "", "", usage(seen, _UNKNOWN)))
    if (tokens := _cell(spent.judge_tokens, at)) is not None:
        calls.append(
            Call(call_id, "", "", usage(tokens, _cell(spent.judge_micro_usd, at)), "judge")
        )
    return calls
