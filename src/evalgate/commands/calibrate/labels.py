"""Reads people's labels, and the judge's recorded verdicts beside them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text, shorten
from evalgate.commands.calibrate.options import CalibrationOptions
from evalgate.project.cases import column_name, read_table
from evalgate.project.cases.table import TABLES

# The first of these that a table has, unless --column names another.
USUAL_NAMES = {
    "human": ("human", "human_label", "human_verdict", "label"),
    "judge": ("score", "judge_score", "verdict", "judge_verdict", "judge_label", "winner", "judge"),
    "swapped": ("winner_swapped", "verdict_swapped", "swapped"),
    "id": ("id", "case_id"),
    "reason": ("reason", "explanation"),
}
_PASS_OR_FAIL = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "good", "correct", "1", "1.0"), True),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "bad", "incorrect", "0", "0.0"), False),
}
_FIRST_OR_SECOND = {
    **dict.fromkeys(("1", "1.0", "a", "first"), True),
    **dict.fromkeys(("2", "2.0", "b", "second"), False),
    "tie": None,
}


@dataclass(frozen=True)
class Judged:
    """One output. Of a pair of answers, "passing" is that the first is the better."""

    id: str
    human: bool | None  # None: not labelled
    score: float | None  # None: the judge gave no verdict
    reason: str = ""
    swapped: float | None = None  # with the two answers shown the other way round


@dataclass(frozen=True)
class LabelledOutputs:
    """Labels beside the judge's verdicts. If `pairwise`, each is about two answers."""

    rows: list[Judged]
    pairwise: bool = False


def assignments(given: Iterable[str], flag: str, keys: Collection[str]) -> dict[str, str]:
    """Parse a repeated NAME=VALUE flag. Raises UsageError for a name not in `keys`."""
    found = {}
    for text in given:
        key, equals, value = text.partition("=")
        if not equals or column_name(key) not in keys:
            raise UsageError(f"{flag} {text} should read NAME=VALUE. {suggest(key, keys)}")
        found[column_name(key)] = value.strip()
    return found


def find_column(
    part: str, named: Mapping[str, str], columns: Collection[str], at: str
) -> str | None:
    """Return the column that was named for a part, or else one with a usual name."""
    if part not in named:
        return next((name for name in USUAL_NAMES[part] if name in columns), None)
    if (name := column_name(named[part])) not in columns:
        raise UsageError(f'there is no column "{named[part]}". {suggest(name, columns)}', at)
    return name


def human_column(named: Mapping[str, str], columns: Collection[str], place: str) -> str:
    """Return the column of people's labels. Raises UsageError if there is none."""
    if (name := find_column("human", named, columns, place)) is None:
        fix = 'Call it "human", or pass --column human=NAME.'
        raise UsageError(f"no column holds people's labels. {fix}", place)
    return name


def read_label(cell: Any, place: str, *, pairwise: bool = False) -> bool | None:
    """Return True for a pass or the first answer, and None for a blank or a tie."""
    words, word = _FIRST_OR_SECOND if pairwise else _PASS_OR_FAIL, as_text(cell).strip().lower()
    if word and word not in words:
        known = "1 or 2, A or B, or tie" if pairwise else "pass or fail, yes or no, or 1 or 0"
        raise UsageError(f'"{shorten(cell, 30)}" is not a label. Write {known}.', place)
    return words.get(word)


def _read_score(cell: str, place: str, pairwise: bool) -> float | None:
    if pairwise or not cell or cell.lower() in _PASS_OR_FAIL:
        label = read_label(cell, place, pairwise=pairwise)
        return None if label is None else float(label)
    try:
        if 0 <= (score := float(cell.replace(",", "."))) <= 1:
            return score
    except ValueError:
        pass
    problem = f'"{shorten(cell, 30)}" is not a judge\'s verdict.'
    raise UsageError(f"{problem} Write pass, fail or a score from 0 to 1.", place)


def read_evidence(options: CalibrationOptions) -> LabelledOutputs:
    """Read a table that holds both the labels and the judge's recorded verdicts."""
    if options.labels.suffix.lower() not in TABLES:
        fix = "Save them as one, or pass --workflow to run a judge on this file's outputs."
        raise UsageError(f"recorded verdicts are read from a table. {fix}", options.labels)
    named = assignments(options.columns, "--column", USUAL_NAMES)
    usual = [name for names in USUAL_NAMES.values() for name in names]
    table = read_table(options.labels, [*usual, *named.values()])
    header = f"{table.file}:{table.line}"
    human = human_column(named, table.columns, header)
    judge, swapped, name, reason = (
        find_column(part, named, [column for column in table.columns if column != human], header)
        for part in ("judge", "swapped", "id", "reason")
    )
    if judge is None:
        fix = "Pass --column judge=NAME, or --workflow NAME to run a judge."
        raise UsageError(f"no column holds the judge's verdicts. {fix}", header)
    rows = {
        f"{table.file}:{line}": dict(zip(table.columns, map(str.strip, cells), strict=True))
        for line, cells in table.rows
    }
    for column, value in assignments(options.only, "--only", table.columns).items():
        present = {row[column] for row in rows.values()}
        if value not in present:
            raise UsageError(f'no row has "{value}" as {column}. {suggest(value, present)}', header)
        rows = {place: row for place, row in rows.items() if row[column] == value}
    if name:
        _refuse_repeats(rows, name, (human, judge, swapped, reason))
    # A 2 among scores or ratings is another scale, which must be refused and not read as a pair.
    labels = {row[human].lower() for row in rows.values()} - {""}
    names_answers = labels <= _FIRST_OR_SECOND.keys() and not labels <= _PASS_OR_FAIL.keys()
    pairwise = bool(swapped) or names_answers
    judged = [
        Judged(
            row.get(name or "") or place,
            read_label(row[human], place, pairwise=pairwise),
            _read_score(row[judge], place, pairwise),
            row.get(reason or "", ""),
            _read_score(row.get(swapped or "", ""), place, pairwise),
        )
        for place, row in rows.items()
        if not (pairwise and row[human].lower() == "tie")
    ]
    return LabelledOutputs(judged, pairwise)


def _refuse_repeats(
    rows: Mapping[str, dict[str, str]], name: str, results: Sequence[str | None]
) -> None:
    """An output that counted twice would narrow every interval."""
    seen: dict[str, dict[str, str]] = {}
    for place, row in rows.items():
        if row[name] and (earlier := seen.setdefault(row[name], row)) is not row:
            differing = [c for c in row if c not in results and row[c] != earlier[c]]
            fix = "Keep one."
            if differing:
                choice = f"{differing[0]}={shorten(row[differing[0]])}"
                fix = f"Choose one set of rows, as in --only {choice}."
            raise UsageError(f'"{row[name]}" is here twice. {fix}', place)
