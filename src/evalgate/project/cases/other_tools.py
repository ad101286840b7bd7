"""Other tools' cases with our keys: LangSmith's examples, edits of files, and batch requests."""

from collections.abc import Mapping
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.project.cases.columns import USUAL_NAMES
from evalgate.trials.chats import is_chat, is_message, read_chat

_BOOKKEEPING = ("dataset_id", "created_at", "modified_at", "source_run_id", "metadata", "name")
_KEYS = ("instruction", "file_name", "initial_content", "expected_output")


def is_example(item: Any) -> bool:
    """Tell whether a value is one of LangSmith's examples."""
    return isinstance(item, Mapping) and "outputs" in item and "inputs" in item


def example_as_ours(item: Mapping[str, Any]) -> dict[str, Any]:
    """A lone input or output is unwrapped. Other outputs become `expected_` variables."""
    row = {key: value for key, value in item.items() if key not in _BOOKKEEPING}
    inputs, outputs = row.pop("inputs"), row.pop("outputs")
    variables = dict(inputs) if isinstance(inputs, Mapping) else {}
    asked = next(iter(variables.values())) if len(variables) == 1 else inputs
    if isinstance(outputs, Mapping):
        usual = [key for key in outputs if key in ("output", "response", *USUAL_NAMES["expected"])]
        if len(main := usual if len(outputs) > 1 else list(outputs)) == 1:
            variables |= {f"expected_{k}": value for k, value in outputs.items() if k != main[0]}
            outputs = outputs[main[0]]
    if is_chat(outputs) or (isinstance(outputs, Mapping) and is_message(outputs)):
        messages = read_chat(outputs if is_chat(outputs) else [outputs])
        outputs = messages[-1].content if messages and messages[-1].content else outputs
    expected = None if outputs == {} else outputs
    return row | {"input": asked, "expected": expected, "variables": variables}


def is_file_edit(item: Any) -> bool:
    """Tell whether a value is a gategrid case that edits a file."""
    return isinstance(item, Mapping) and "initial_content" in item


def file_edit_as_ours(item: Mapping[str, Any], place: str) -> dict[str, Any]:
    """Rewrite it as a case with `files` and a `files` check."""
    values = {**item, **getattr(item, "as_typed", {})}
    for key in _KEYS:
        if not isinstance(values.get(key), str):
            raise UsageError(f'a file-editing case needs "{key}" as text. Add it.', place)
    instruction, name, before, after = (values.pop(key) for key in _KEYS)
    others = values.pop("checks", None) or []
    checks = [
        {"type": "files", "value": {name: after}},
        *(others if isinstance(others, list) else [others]),
    ]
    case = {"id": values.pop("name", None), "input": instruction, "file_name": name}
    return case | values | {"files": {name: before}, "checks": checks}


def batch_request(item: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return what a line of OpenAI's or Anthropic's batch files asks, with its system prompt."""
    body = item.get("body", item.get("params"))
    if not isinstance(body, Mapping) or not (asked := body.get("messages") or body.get("input")):
        return None
    if system := body.get("system") or body.get("instructions"):
        chat = asked if isinstance(asked, list) else [{"role": "user", "content": asked}]
        asked = [{"role": "system", "content": system}, *chat]
    rest = {
        k: v for k, v in item.items() if k not in ("custom_id", "method", "url") and v is not body
    }
    return {"id": item["custom_id"], "input": asked} | rest
