"""ADK and tRPC evalsets as cases, with their metrics as checks."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import as_text
from evalgate.project.cases.documents import Placed, read_value
from evalgate.project.cases.evalset_metrics import (
    ADK_METRICS,
    TRPC_METRICS,
    EvalsetMetric,
    EvalsetRubric,
    normalised,
    read_metrics,
    turn_checks,
)
from evalgate.project.cases.rows import placed_case
from evalgate.spec import Case, CasesFile
from evalgate.trials.lines import Note

CONFIG_FILE = "test_config.json"


class _ToolUse(msgspec.Struct):
    name: str
    args: dict[str, Any] = {}
    id: str = ""
    response: Any = None


class _Part(msgspec.Struct):
    text: str | None = None
    thought: bool = False
    function_call: _ToolUse | None = None
    function_response: _ToolUse | None = None
    inline_data: Any = None
    file_data: Any = None


class _Content(msgspec.Struct):
    parts: list[_Part] = []
    role: str = "user"

    @property
    def text(self) -> str:
        return "\n".join(p.text for p in self.parts if p.text is not None and not p.thought)

    @property
    def said(self) -> Any:
        """The text, or content parts where there are files."""
        files = filter(None, (part.inline_data or part.file_data for part in self.parts))
        parts = [{"type": "file", "file": file} for file in files]
        return [*parts, {"type": "text", "text": self.text}] if parts else self.text


class _Event(msgspec.Struct):
    content: _Content | None = None


class _Intermediate(msgspec.Struct):
    tool_uses: list[_ToolUse] = []
    tool_responses: list[_ToolUse] = []
    invocation_events: list[_Event] = []


class _Turn(msgspec.Struct):
    user_content: _Content
    final_response: _Content | None = None
    intermediate_data: _Intermediate = msgspec.field(default_factory=_Intermediate)
    rubrics: list[EvalsetRubric] = []

    def tool_calls(self, *, with_results: bool) -> list[dict[str, Any]]:
        data = self.intermediate_data
        parts = [part for e in data.invocation_events if e.content for part in e.content.parts]
        uses = data.tool_uses + [part.function_call for part in parts if part.function_call]
        answers = data.tool_responses + [p.function_response for p in parts if p.function_response]
        calls: list[dict[str, Any]] = [{"name": use.name, "arguments": use.args} for use in uses]
        for use, call in zip(uses, calls, strict=True) if with_results else ():
            for answer in answers:
                if answer.name == use.name and (answer.id == use.id or not (answer.id and use.id)):
                    call["result"] = as_text(answer.response)
                    answers.remove(answer)
                    break
        return calls


class _Session(msgspec.Struct):
    state: dict[str, Any] = {}


class _EvalCase(msgspec.Struct):
    eval_id: str = ""
    case_id: str = ""  # as some write it by hand
    id: str | int = ""
    eval_mode: str = ""
    conversation: list[_Turn] = []
    actual_conversation: list[_Turn] = []
    conversation_scenario: Any = None
    session_input: _Session | None = None
    context_messages: list[_Content] = []
    rubrics: list[EvalsetRubric] = []
    final_session_state: dict[str, Any] = {}

    def __post_init__(self) -> None:
        self.eval_id = self.eval_id or self.case_id or str(self.id)


def is_eval_case(item: Any) -> bool:
    """Tell whether a value is one of an evalset's cases."""
    if not isinstance(item, Mapping):
        return False
    talks = [turns for key, turns in item.items() if "conversation" in str(key).lower()]
    first = (turns[0] for turns in talks if isinstance(turns, list) and turns)
    keys = {*item, *(key for turn in first if isinstance(turn, Mapping) for key in turn)}
    return bool(talks and keys & {"eval_id", "evalId", "user_content", "userContent"})


def evalset_cases(
    items: Iterable[Placed], path: Path, source: CasesFile, note: Note
) -> Iterator[Case]:
    """Read an evalset's cases, with the checks that its metrics and rubrics stand for."""
    cases = []
    for place, item in items:
        try:
            cases.append((place, msgspec.convert(item := normalised(item), _EvalCase)))
        except msgspec.ValidationError as error:
            raise UsageError(f"not an evalset's case: {error}. Correct it.", place) from None
        for key in _stray_contents(item.get("conversation", ())):
            problem = f'a turn\'s "{key}" holds a message that would not be checked.'
            fix = "Put the answer under `final_response`, and tool calls under `tool_uses`."
            raise UsageError(f"{problem} {fix}", place)
    # Only these keys tell tRPC's evalsets from ADK's.
    is_trpc = any(c.eval_mode or c.actual_conversation or c.context_messages for _, c in cases)
    metrics = _metrics(path, source, TRPC_METRICS if is_trpc else ADK_METRICS)
    for place, case in cases:
        try:
            if problem := _problem(case):
                raise ValueError(problem)
            fields = _fields(case, metrics)
        except ValueError as error:
            raise UsageError(f'case "{case.eval_id}" {error}', place) from None
        yield placed_case(fields, place)
    if any(case.final_session_state for _, case in cases):
        problem = "`final_session_state` is not checked, as an agent's state is not seen here."
        note(f"{display_path(path)}: {problem} Check it with a `python` check.")


def _metrics(path: Path, source: CasesFile, default: Mapping[str, Any]) -> list[EvalsetMetric]:
    if isinstance(source.metrics, dict):
        return read_metrics(source.metrics, display_path(path))
    config = path.parent / (source.metrics or CONFIG_FILE)
    if source.metrics or config.exists():
        return read_metrics(read_value(config), display_path(config))
    return read_metrics(default, display_path(path))


def _problem(case: _EvalCase) -> str:
    expected, actual = case.conversation, case.actual_conversation
    if case.conversation_scenario is not None and not expected:
        return "needs a simulated user, which cannot be run here. Write its turns out."
    if case.eval_mode == "trace" and not actual:
        return "is in trace mode, but has no actual_conversation. Add it."
    if not expected and not actual:
        return "has no turns. Add a conversation."
    if expected and actual and len(expected) != len(actual):
        return f"expects {len(expected)} turns, but recorded {len(actual)}. Make them agree."
    return ""


def _stray_contents(turns: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for key, value in (pair for turn in turns for pair in turn.items()):
        is_message = isinstance(value, Mapping) and "parts" in value
        if is_message and key not in ("user_content", "final_response"):
            yield key


def _fields(case: _EvalCase, metrics: list[EvalsetMetric]) -> dict[str, Any]:
    turns = []
    for index, turn in enumerate(case.conversation or case.actual_conversation):
        answer = turn.final_response.text if case.conversation and turn.final_response else None
        tools = turn.tool_calls(with_results=False) if case.conversation else None
        checks = list(turn_checks(metrics, answer or None, tools, case.rubrics + turn.rubrics))
        fields: dict[str, Any] = {"input": turn.user_content.said, "checks": checks}
        fields["expected"] = answer or None
        if case.actual_conversation:
            actual = case.actual_conversation[index]
            output = actual.final_response.text if actual.final_response else ""
            calls = actual.tool_calls(with_results=True)
            fields["recorded"] = {"output": output, "tool_calls": calls}
        turns.append(fields)
    history = [
        {"role": "user" if content.role == "user" else "assistant", "content": content.said}
        for content in case.context_messages
    ]
    variables = case.session_input.state if case.session_input else {}
    shared = {"id": case.eval_id, "history": history, "variables": variables}
    return shared | (turns[0] if len(turns) == 1 else {"turns": turns})
