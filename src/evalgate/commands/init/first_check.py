"""Picks a check for a new workflow, from what its cases expect and one real answer."""

import re
from collections.abc import Sequence
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.values import as_text, as_value
from evalgate.checks import CheckBuilder, Subject, run_checks
from evalgate.checks.subject import no_judge
from evalgate.project.folder import Project
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.spec import Case, Check

_NUMBER = re.compile(r"[-+$€£]?[0-9][0-9.,]*")
_MOST_LABELS = 30
_MOST_LABEL_WORDS, _MOST_PHRASE_WORDS = 3, 8
_PASSES_WHEN = {
    "equals": "is the expected text",
    "contains": "holds the expected text",
    "choice": "names the expected label, and no other",
    "number": "ends on the expected number",
    "json_match": "is the expected JSON",
    "tool_calls": "comes of the expected tool calls, and no others. Its text is not checked",
    "reference": "agrees with the expected one, as a judge model sees it",
}


async def first_check(
    cases: Sequence[Case], tried: Case, output: Any, builder: CheckBuilder
) -> tuple[dict[str, Any] | None, bool]:
    """Return a check, and whether the answer fails it. None if nothing is expected.

    It is the strictest fitting check that the answer passes, or else the loosest.
    """
    expected = [
        t.expected for case in cases for t in case.turns or (case,) if t.expected is not None
    ]
    if not expected:
        return None, False
    fitting = _fitting(expected)
    last = tried.turns[-1] if tried.turns else tried
    subject = Subject(output, last.input, last.expected)
    for check in fitting:
        if last.expected is None or check["type"] in ("reference", "tool_calls"):
            return fitting[-1], False
        (score,) = await run_checks(builder.build([Check(**check)]), lambda _: subject, no_judge)
        if score.passed:
            return check, False
    return fitting[-1], True


def snapshot_obstacle(project: Project, workflow: str) -> str:
    """Say why `test snapshot` would refuse the workflow's cases, if it would."""
    try:
        make_plan(project, workflow, RunOptions()).require_checks()
    except UsageError as error:
        return f"Before a snapshot: {error}"
    return ""


def meaning(check: dict[str, Any]) -> str:
    """Say what a check from `first_check` asks of an answer."""
    return f"An answer passes if it {_PASSES_WHEN[check['type']]}."


def _is_call(item: Any) -> bool:
    return isinstance(item, dict) and item.keys() - {"arguments"} == {"name"}


def _fitting(expected: list[Any]) -> list[dict[str, Any]]:
    """Return the checks that suit these values, strictest first."""
    values = [as_value(each) for each in expected]
    are_calls = all(isinstance(value, list) and all(map(_is_call, value)) for value in values)
    if are_calls and any("arguments" in call for value in values for call in value):
        return [{"type": "tool_calls"}]
    if all(isinstance(value, dict | list) for value in values):
        return [{"type": "json_match"}]
    texts = [as_text(each).strip() for each in expected]
    if all(map(_NUMBER.fullmatch, texts)):
        return [{"type": "number"}]
    labels = sorted({text.casefold(): text for text in texts}.values())
    words = max(len(text.split()) for text in texts)
    if words <= _MOST_LABEL_WORDS and 2 <= len(labels) <= min(_MOST_LABELS, len(texts) / 2):
        # `contains` would pass an answer that names every label.
        return [{"type": "choice", "choices": labels}]
    return [
        {"type": "equals"},
        {"type": "contains" if words <= _MOST_PHRASE_WORDS else "reference"},
    ]
