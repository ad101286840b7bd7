"""promptfoo's assertions as checks. One that has no equal here is refused by name."""

import re
from collections.abc import Mapping
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.values import as_value, shorten

_TEXT_CHECKS = {
    "contains": "contains",
    "contains-any": "contains_any",
    "contains-all": "contains_all",
    "starts-with": "starts_with",
}
_SUPPORTED = (
    *_TEXT_CHECKS,
    *("icontains", "icontains-any", "icontains-all", "equals", "regex", "is-json", "latency"),
    *("cost", "rouge-n", "llm-rubric", "grade", "model-graded-closedqa", "factuality"),
    *("model-graded-factuality", "answer-relevance", "context-faithfulness"),
)
# In a cell, text that starts with none of promptfoo's types is the expected answer.
_UNSUPPORTED = re.compile(
    r"javascript|fn|eval|python|ruby|file|package|webhook|similar(:\w+)?|levenshtein|bleu|gleu"
    r"|meteor|rouge-\w|perplexity(-score)?|classifier|moderation|guardrails|g-eval|pi"
    r"|(is|contains)-(json|xml|sql|html|refusal|valid-[\w-]+)|context-(recall|relevance)"
    r"|conversation-relevance|select-best|max-score|finish-reason|assert-set|word-count"
    r"|(search|agent)-rubric|tool-call-f1|skill-used|trace-[\w-]+|trajectory"
)
_CELL = re.compile(r"(not-)?([a-z0-9-]+)(?:\(([0-9.]+)\))?(?::(.*))?", re.DOTALL)
_NO_VALUE = ("is-json", "latency", "cost", "answer-relevance", "context-faithfulness")
# A transform that only picks a part of a JSON output. `length` is JavaScript's own.
_PART = re.compile(
    r"(JSON\.stringify\()?(output|JSON\.parse\(output\))\.(?!.*\blength\b)(?P<path>[\w.\[\]]+)(?(1)\))"
)
_LISTED = re.compile(r'\s*"((?:[^"\\]|\\.|"")*)"\s*(?:,|$)|([^,]+)')
# Types that only a check has: "cost" or "python" could be the type of a user's own item.
_SURELY_CHECKS = re.compile(
    r"(not-)?(equals|i?contains([-_]\w+)?|(starts|ends)[-_]with|llm-rubric|is-json|judge|not_empty"
    r"|json_match|json_schema|tool_calls|forbidden_tools|groundedness|factuality)"
)


def is_check_type(kind: str) -> bool:
    """Tell whether a `type` can only be that of a check, promptfoo's or ours."""
    return _SURELY_CHECKS.fullmatch(kind) is not None


def assertion_of_cell(cell: str) -> dict[str, Any]:
    """Read an `__expected` cell: `TYPE: VALUE`, `TYPE(THRESHOLD): VALUE` or a plain answer."""
    match = _CELL.fullmatch(cell.strip())
    if not match or not (match[2] in _SUPPORTED or _UNSUPPORTED.fullmatch(match[2])):
        return {"type": "equals", "value": cell.strip()}
    negation, kind, threshold, value = match.groups()
    assertion = {"type": (negation or "") + kind, "threshold": threshold}
    return assertion | {"value": (value or "").strip() or None}


def check_of_assertion(assertion: Any, place: str) -> Located:
    """Translate one item of `assert`, or raise `UsageError` with its name."""
    if not isinstance(assertion, Mapping) or not isinstance(assertion.get("type"), str):
        raise UsageError(f'an assertion needs a type, but is "{shorten(assertion)}".', place)
    place = assertion.place() if isinstance(assertion, Located) else place
    kind = assertion["type"].removeprefix("not-")
    value = getattr(assertion, "as_typed", {}).get("value", assertion.get("value"))
    name = f'promptfoo\'s assertion "{assertion["type"]}"'
    instead = "Write it as a check under `checks`, or remove it."
    if kind not in _SUPPORTED:
        raise UsageError(f"{name} cannot be run here. {instead}", place)
    part = _PART.fullmatch(str(assertion.get("transform")).strip())
    known = {"type", "value", "threshold", "metric", "weight", *["transform"] * bool(part)}
    if others := assertion.keys() - known:
        raise UsageError(f'{name} cannot be run here with "{min(others)}". {instead}', place)
    if str(value).startswith(("file://", "package:")):
        raise UsageError(f"{name} takes its value from code or a file. Write it out.", place)
    if value is None and kind not in _NO_VALUE:
        raise UsageError(f"{name} needs a value. Add one after a colon.", place)
    try:
        threshold = None if assertion.get("threshold") is None else float(assertion["threshold"])
        check = _check(kind, value, threshold)
    except (TypeError, ValueError):
        raise UsageError(f"{name} needs a number as its threshold.", place) from None
    check |= {"name": assertion.get("metric"), "negate": kind != assertion["type"]}
    check |= {"field": part["path"]} if part else {}
    check |= {"required": False} if assertion.get("weight") == 0 else {}
    return Located({key: option for key, option in check.items() if option is not None}, file=place)


def _items(text: str) -> list[str]:
    """Split at commas that lie outside double quotes."""
    items = (
        re.sub(r'\\(["\\])|"(")', r"\1\2", quoted) or plain.strip()
        for quoted, plain in _LISTED.findall(text)
    )
    return list(filter(None, items))


def _check(kind: str, value: Any, threshold: float | None) -> dict[str, Any]:
    if text_check := _TEXT_CHECKS.get(kind.removeprefix("i")):
        if kind.endswith(("-any", "-all")) and isinstance(value, str):
            value = _items(value)
        return {"type": text_check, "value": value, "ignore_case": kind.startswith("i")}
    match kind:
        case "equals" if isinstance(value, dict | list):
            return {"type": "json_match", "value": value}
        case "equals":
            return {"type": "equals", "value": value, "exact": True}
        case "regex":
            return {"type": "regex", "pattern": value}
        case "is-json" if value is None:
            return {"type": "format", "format": "json"}
        case "is-json":
            return {"type": "json_schema", "schema": as_value(value)}
        case "latency":
            return {"type": "latency", "max_seconds": (threshold or float(value)) / 1000}
        case "cost":
            return {"type": "cost", "max_usd": threshold or float(value)}
        case "rouge-n":
            bound = 0.75 if threshold is None else threshold
            return {"type": "rouge", "value": value, "threshold": bound}
        case "factuality" | "model-graded-factuality":
            return {"type": "reference", "value": value, "threshold": threshold}
        case "answer-relevance":
            return {"type": "relevance", "threshold": threshold}
        case "context-faithfulness":
            return {"type": "groundedness", "column": "context", "threshold": threshold}
    return {"type": "judge", "rubric": value, "threshold": threshold}
