"""Tells from a log's own marks that a reply is an error, was filtered or was cut short."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from evalgate.spec.base import snake_case

BAD_ENDINGS = frozenset(
    {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "error"}
    | {"content_filter", "content_filtered", "refusal", "guardrail_intervened", "safety"}
    | {"recitation", "blocklist", "prohibited_content", "spii"}
)
_BAD_STATES = {"error", "failed", "failure", "timeout", "incomplete", "cancelled", "blocked"}
_NO_ERROR = {"", "none", "null", "false", "0"}
_MARKS = {
    **dict.fromkeys(("finish_reason", "stop_reason", "done_reason"), "ending"),
    **dict.fromkeys(("status", "status_code", "level"), "state"),
    **dict.fromkeys(("error", "is_error", "error_message", "exception"), "error"),
    **dict.fromkeys(("success", "ok"), "success"),
    **dict.fromkeys(("metadata", "meta", "response_metadata"), "details"),
    **dict.fromkeys(("response", "body", "output", "choices", "candidates", "message"), "reply"),
}
_OF_PROVIDERS = {"choices", "candidates", "body", "role", "object"}
_MAX_WRAPPERS = 5


def is_flawed(value: Any, *, is_answer: bool = False, depth: int = _MAX_WRAPPERS) -> bool:
    """Tell whether a record, a message or a provider's reply is marked as no sound answer.

    With `is_answer` it may be the application's own answer, in which a `status` is only data.
    """
    value = value[0] if isinstance(value, list) and value else value
    if not depth or not isinstance(value, Mapping):
        return False
    for key, mark in _marks(tuple(value)):
        given = value[key]
        if mark in ("details", "reply"):
            found = is_flawed(given, is_answer=is_answer or mark == "reply", depth=depth - 1)
        elif mark == "ending":
            found = str(given).lower().replace("-", "_") in BAD_ENDINGS
        else:
            is_data = is_answer and _OF_PROVIDERS.isdisjoint(value)
            found = not is_data and _reports_failure(mark, given)
        if found:
            return True
    return False


def _reports_failure(mark: str, given: Any) -> bool:
    text = str(given).strip().lower()
    if mark == "state":
        return text in _BAD_STATES or (len(text) == 3 and "400" <= text <= "599")
    return text == "false" if mark == "success" else bool(given) and text not in _NO_ERROR


@lru_cache(1024)
def _marks(keys: tuple[Any, ...]) -> list[tuple[Any, str]]:
    return [(key, _MARKS[name]) for key in keys if (name := snake_case(str(key))) in _MARKS]
