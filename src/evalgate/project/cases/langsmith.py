"""LangSmith's examples: a mapping of `inputs`, and one of reference `outputs`."""

from collections.abc import Mapping
from typing import Any

from evalgate.project.cases.columns import USUAL_NAMES
from evalgate.trials.chats import is_chat, is_message, read_chat

_BOOKKEEPING = ("dataset_id", "created_at", "modified_at", "source_run_id", "metadata", "name")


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
