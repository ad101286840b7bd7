"""Applies checkers to outputs, and turns what they find into scores."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evalgate.base.values import as_text, at_path
from evalgate.checks.asking import together
from evalgate.checks.base import SyncCheck, same_field
from evalgate.checks.finding import CheckError, Finding, MissingField, OutputMismatch, quoted
from evalgate.checks.json_values import parsed
from evalgate.checks.judges import Judge
from evalgate.checks.prepared_check import PreparedCheck
from evalgate.checks.python import OnlyMetrics
from evalgate.checks.structure import is_blank
from evalgate.checks.subject import Ask, Subject
from evalgate.trials import Score

Grade = Callable[[PreparedCheck, Judge, str], Awaitable[Finding]]


async def run_checks(
    checkers: Sequence[PreparedCheck],
    subject_for: Callable[[PreparedCheck], Subject],
    ask: Ask,
    *,
    judges: bool = True,
    grade: Grade | None = None,
) -> list[Score]:
    """Score with each checker. Judges are asked only if every required rule check passed.

    `grade` stands in for `Judge.grade`, so that a run can share verdicts.
    """
    scores: dict[PreparedCheck, Score] = {}
    measured: set[str] = set()
    waiting = []
    for checker in checkers:
        if checker.models:
            waiting.append(checker)
        else:
            scores[checker] = score = await _apply(checker, subject_for(checker), ask, measured)
            judges = judges and (score.passed or not score.required)
    if not waiting:
        return list(scores.values())
    if judges:
        judged = await together([_apply(c, subject_for(c), ask, measured, grade) for c in waiting])
    else:
        judged = skipped_scores(waiting, "not judged, as something failed earlier")
    scores.update(zip(waiting, judged, strict=True))
    return [scores[checker] for checker in checkers]


def skipped_scores(checkers: Sequence[PreparedCheck], reason: str) -> list[Score]:
    """Return a failing score, marked as skipped, for each check that was not reached."""
    return [_score(checker, 0.0, False, reason, skipped=True) for checker in checkers]


async def _apply(
    checker: PreparedCheck,
    subject: Subject,
    ask: Ask,
    measured: set[str],
    grade: Grade | None = None,
) -> Score:
    path = checker.check.field
    try:
        options = checker.options_for(subject)
        if checker.check.all_messages:
            said = dict.fromkeys([*subject.said, as_text(subject.output)])
            subject = replace(subject, output="\n\n".join(filter(None, said)))
        if path is None:
            output = parsed(subject.output) if options.parses else subject.output
        else:
            output = _field(subject.output, path)
            if options.needs_expected:
                subject = replace(subject, expected=same_field(subject.expected, path))
        try:
            if isinstance(options, SyncCheck):
                finding = options.examine(output, subject)
            elif grade and isinstance(options, Judge):
                finding = await grade(checker, options, options.material(output, subject))
            else:
                finding = await options.examine(output, subject, ask)
        except OnlyMetrics as given:
            _record(given.metrics, subject, measured)
            if checker.check.required:
                raise
            return _score(checker, None, True)
        # An agent that says nothing has not earned "does not contain".
        if checker.check.negate and options.reads_output and not options.accepts_nothing:
            _require_output(subject.output)
            if not finding.holds and (slip := options.slip(output, subject)):
                raise OutputMismatch(slip)
        if finding.metrics:
            _record(finding.metrics, subject, measured)
    except OutputMismatch as mismatch:
        kind = "missing_field" if isinstance(mismatch, MissingField) else ""
        score = _failure(checker, 0.0, str(mismatch), kind)
        score.labels = None if checker.check.negate else mismatch.labels
        return score
    except CheckError as error:
        return _score(checker, None, False, str(error))
    except RecursionError:
        return _score(checker, None, False, "the output or the check is nested too deeply.")
    return score_of(checker, finding)


def score_of(checker: PreparedCheck, finding: Finding) -> Score:
    """Return the score that a finding earns under the check's `negate` and `message`."""
    score = _verdict(checker, finding)
    score.labels = None if checker.check.negate else finding.labels
    score.copy_of = finding.copy_of
    return score


def _require_output(output: Any) -> None:
    if is_blank(output):
        raise OutputMismatch(f"expected an output to check, got {quoted(output)}")


def _field(output: Any, path: str) -> Any:
    try:
        return at_path(parsed(output), path)
    except LookupError:
        raise MissingField(f"expected JSON with this field, got {quoted(output)}") from None


def _record(metrics: Mapping[str, float], subject: Subject, measured: set[str]) -> None:
    if twice := measured & metrics.keys():
        raise CheckError(f'two evaluators give the metric "{min(twice)}". Rename one.')
    measured.update(metrics)
    subject.metrics.update(metrics)


def _verdict(checker: PreparedCheck, finding: Finding) -> Score:
    negate = checker.check.negate
    score = float(finding.holds if finding.score is None else finding.score)
    score = 1.0 - score if negate else score
    if finding.holds != negate:
        return _score(checker, score, True, "" if negate else finding.said)
    if finding.said:
        said = f"negated, but {finding.said}" if negate else finding.said
        return _failure(checker, score, said, finding.kind)
    verb = "did not expect" if negate else "expected"
    return _failure(checker, score, f"{verb} {finding.wanted}, got {finding.got}", finding.kind)


def _failure(checker: PreparedCheck, value: float, reason: str, kind: str = "") -> Score:
    check = checker.check
    score = _score(checker, value, False, f"{check.field}: {reason}" if check.field else reason)
    score.kind = kind
    if check.message:
        score.message, score.reason = check.message, f"{check.message} ({score.reason})"
    return score


def _score(
    checker: PreparedCheck,
    value: float | None,
    passed: bool,
    reason: str = "",
    *,
    skipped: bool = False,
) -> Score:
    check = checker.check
    return Score(
        checker.name,
        check.type,
        value,
        passed,
        reason,
        required=check.required,
        digest=checker.digest,
        skipped=skipped,
    )
