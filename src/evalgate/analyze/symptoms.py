"""Looks behind a failed check: a wrong answer may be a refusal, a cut reply or a bad search."""

import re

from evalgate.base.values import as_text, as_value
from evalgate.trials import Attempt, Score, StepRecord, Trial

_REFUSAL = re.compile(
    r"\W*(?:(?:I['’]m|I am) (?:\w+ )?sorry|I apologi[sz]e|sorry|unfortunately|as an AI[\w ]*)?"
    r"\W*(?:but )?I(?: can['’]?t| cannot| won['’]t| will not|(?:['’]m| am) (?:unable|not able) to)"
    r" (?:help|assist|provide|comply|do that|fulfil|answer|share|engage)",
    re.IGNORECASE,
)
_TERM = re.compile(r"\w{4,}|\d+")
_ABOUT_THE_OUTPUT = ("format", "wrong_answer", "ungrounded", "low_quality")


def explain(
    cause: str, score: Score, trial: Trial, step: StepRecord, attempt: Attempt
) -> tuple[str, StepRecord]:
    """Return the deepest cause that the record supports, and the step where it lies."""
    if cause == "wrong_tool" and score.kind == "wrong_arguments":
        return "wrong_arguments", step
    if cause not in _ABOUT_THE_OUTPUT:
        return cause, step
    if cause != "format" and trial.run.kind != "imported":  # those may lack passages and results
        for earlier in trial.steps:
            if _tool_never_worked(earlier):
                return "tool_error", earlier
            if earlier is step:
                break
        if searcher := _failed_search(trial, step):
            return "retrieval_miss", searcher
    output = attempt.output
    if attempt.fault and attempt.fault.kind == "truncation":
        # More room would not turn a sentence into a label.
        return "format" if _is_rambling(as_text(output), score, trial) else "truncation", step
    if isinstance(output, str):
        if not output.strip():
            return "empty", step
        if _REFUSAL.match(output[:200]):
            return "refusal", step
        if cause == "wrong_answer" and _is_misshapen(output, score, trial.case.expected):
            return "format", step
    return cause, step


def _is_rambling(output: str, score: Score, trial: Trial) -> bool:
    if not output.strip() or output.lstrip().startswith(("{", "[", "```")):
        return False
    expected = trial.case.expected
    if isinstance(expected, str) and score.type in ("equals", "enum"):
        return len(output) > len(expected)
    return score.type == "enum" and len(output.split()) > 3


def _tool_never_worked(step: StepRecord) -> bool:
    calls = step.attempts[-1].tool_calls if step.attempts else None
    return bool(calls and any({call.name: call.is_error for call in calls}.values()))


def _failed_search(trial: Trial, step: StepRecord) -> StepRecord | None:
    """Return the first search, if those up to this step found nothing or too little."""
    searches = []
    for each in trial.steps:
        if each.kind == "retrieve" and each.attempts and each.turn == step.turn:
            searches.append(each)
        if each is step:
            break
    if not searches:
        return None
    sources = [source for search in searches for source in search.attempts[-1].sources]
    if not sources:
        return searches[0]
    # Words of the question say nothing about whether its answer was found.
    wanted = _terms(as_text(trial.case.expected)) - _terms(as_text(trial.case.input))
    wanted -= {"true", "false"}
    found = _terms(" ".join(f"{source.source} {source.text}" for source in sources))
    return searches[0] if 2 * len(wanted & found) < len(wanted) else None


def _terms(text: str) -> set[str]:
    return set(_TERM.findall(text.casefold()))


def _is_misshapen(output: str, score: Score, expected: object) -> bool:
    """Tell an answer in the wrong wrapping from a wrong one."""
    is_json = not isinstance(as_value(output), str)
    if score.kind == "missing_field":
        return True
    if score.type == "json_match":
        return not is_json
    if score.type == "number":
        return not any(map(str.isdigit, output))
    wanted = as_text(expected).strip()
    if score.type != "equals" or is_json or not wanted or output.strip() == wanted:
        return False
    # 4 is not found in -4, 4.5 or 1,4.
    alone = rf"(?<![\w-])(?<!\d[.,]){re.escape(wanted[:200])}(?![\w-]|[.,]\d)"
    return re.search(alone, output[:2000], re.IGNORECASE) is not None
