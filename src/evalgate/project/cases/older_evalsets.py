"""ADK's first format for tests, rewritten in the shape of today's evalsets."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from evalgate.base.errors import UsageError
from evalgate.project.cases.documents import JSON_LINES, Placed


class _ToolUse(msgspec.Struct):
    tool_name: str
    tool_input: dict[str, Any] = {}


class _Turn(msgspec.Struct):
    query: str
    reference: str | None = None
    expected_tool_use: list[_ToolUse] | None = None


class _Session(msgspec.Struct):
    name: str
    data: list[_Turn]
    initial_session: dict[str, Any] | None = None


def is_older_eval(item: Any) -> bool:
    """Tell whether a value is a turn of a `.test.json` file, or a session of an older evalset."""
    if not isinstance(item, Mapping):
        return False
    turns = item.get("data")
    if "name" in item and isinstance(turns, list) and turns and isinstance(turns[0], Mapping):
        return "query" in turns[0]
    return "query" in item and "expected_tool_use" in item


def as_eval_cases(items: Iterable[Placed], path: Path) -> Iterator[Placed]:
    """Yield today's eval cases. As in ADK, a list of turns is one conversation."""
    listed = list(items)
    if "data" not in listed[0][1]:
        if path.suffix.lower() in JSON_LINES:
            listed = [(place, {"name": "", "data": [turn]}) for place, turn in listed]
        else:
            name = path.stem.removesuffix(".test")
            listed = [(listed[0][0], {"name": name, "data": [turn for _, turn in listed]})]
    for place, item in listed:
        try:
            session = msgspec.convert(item, _Session)
        except msgspec.ValidationError as error:
            raise UsageError(f"not one of ADK's tests: {error}. Correct it.", place) from None
        case = {"eval_id": session.name, "conversation": list(map(_invocation, session.data))}
        yield place, case | {"session_input": session.initial_session}


def _invocation(turn: _Turn) -> dict[str, Any]:
    uses = [{"name": use.tool_name, "args": use.tool_input} for use in turn.expected_tool_use or ()]
    return {
        "user_content": {"parts": [{"text": turn.query}]},
        "final_response": {"parts": [{"text": turn.reference}]},
        "intermediate_data": {"tool_uses": uses},
    }
